//! The `anteroom` command. Results go to stdout; logs and errors go to stderr.

mod agent;
mod channel_manager;
mod demo;
mod key;
mod operator;
mod sandbox;
mod serve;
mod verify;
mod wallet;

use std::{io::IsTerminal, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

/// Like `println!`, but a closed pipe is an error to return and not a panic.
macro_rules! say {
    ($($text:tt)*) => {
        std::io::Write::write_fmt(&mut std::io::stdout(), format_args!("{}\n", format_args!($($text)*)))?
    };
}
use say;

/// A door for rooms of AI agents
#[derive(Parser)]
#[command(name = "anteroom", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How to write the log, which goes to stderr
    #[arg(
        long,
        global = true,
        env = "ANTEROOM_LOG_FORMAT",
        default_value = "text",
        hide_short_help = true
    )]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service
    Serve(serve::ConfigArgs),
    /// Run the service on a throwaway local chain, with funded test wallets
    Sandbox(sandbox::Args),
    /// Run SLIM's Channel Manager alone (Cargo feature `slim`)
    ChannelManager(channel_manager::Args),
    /// Play the story on a sandbox: admit, refuse, sell, eject, verify
    Demo,
    /// Open, join, read and leave rooms
    Room(Box<agent::RoomArgs>),
    /// Claim credits, and show them
    Credits(agent::CreditsArgs),
    /// Offer the room and credits commands as MCP tools, over stdio
    Mcp(agent::Connection),
    /// Make keys and sign challenges, since curl cannot
    Wallet {
        #[command(flatten)]
        key: key::KeyArgs,
        #[command(subcommand)]
        command: wallet::Command,
    },
    /// Check saved receipts offline
    Verify(verify::Args),
    /// Audit the ledger, grant credits, and back the store up or move it
    Ledger {
        #[command(flatten)]
        config: serve::ConfigArgs,
        #[command(subcommand)]
        command: operator::LedgerCommand,
    },
    /// Rotate the signing keys
    Keys {
        #[command(flatten)]
        config: serve::ConfigArgs,
        #[command(subcommand)]
        command: operator::KeysCommand,
    },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let Cli { command, log_format } = Cli::parse();
    start_logging(log_format, &command);
    match run(command) {
        Ok(code) => code,
        // As when `head` has seen enough.
        Err(error) if is_closed_pipe(&error) => ExitCode::FAILURE,
        Err(error) => {
            match log_format {
                LogFormat::Text => eprintln!("error: {error:#}"),
                LogFormat::Json => tracing::error!("{error:#}"),
            }
            ExitCode::FAILURE
        }
    }
}

#[tokio::main]
async fn run(command: Command) -> Result<ExitCode> {
    let done = match command {
        Command::Verify(args) => return Ok(verify::run(args).await),
        Command::Room(args) => return agent::room(*args).await,
        Command::Credits(args) => return agent::credits(args).await,
        Command::Mcp(connection) => agent::mcp(connection).await,
        Command::Completions { shell } => completions(shell),
        Command::Serve(args) => serve::run(args).await,
        Command::Sandbox(args) => sandbox::run(args).await,
        Command::ChannelManager(args) => channel_manager::run(args).await,
        Command::Demo => demo::run().await,
        Command::Wallet { key, command } => wallet::run(key, command),
        Command::Ledger { config, command } => operator::ledger(config, command).await,
        Command::Keys { config, command } => operator::keys(config, command).await,
    };
    done.map(|()| ExitCode::SUCCESS)
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|it| it.kind() == std::io::ErrorKind::BrokenPipe)
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "anteroom", &mut script);
    say!("{}", String::from_utf8(script)?);
    Ok(())
}

/// Only our own events are logged: a library's could quote a URL that holds a key.
fn start_logging(format: LogFormat, command: &Command) {
    let is_for_agents = matches!(command, Command::Room(_) | Command::Credits(_) | Command::Mcp(_));
    let lines = fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false);
    let lines = match format {
        LogFormat::Text if is_for_agents => lines.without_time().with_level(false).boxed(),
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    // The demo's story would drown in its service's log.
    let least = if matches!(command, Command::Demo) { Level::ERROR } else { Level::INFO };
    let ours = Targets::new().with_target("anteroom", least);
    tracing_subscriber::registry().with(lines).with(ours).init();
}

/// A token that Ctrl-C or SIGTERM cancels.
fn stop_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
