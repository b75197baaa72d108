//! `anteroom room` and `anteroom credits`.

use std::{
    fs::{File, OpenOptions},
    io::Write,
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::json;

use super::{
    Connection,
    actions::{self, Done},
    exit::{EXIT_CODES, Failure, NotSaved},
    requests::{Claim, Declare, Join, Kick, Leave, Pass, Read, Watch},
    table,
};
use crate::{
    billing::Credits,
    cli::{is_closed_pipe, say},
    client::{ClientError, Reader},
    primitives::{Clock, Invalid, SystemClock},
    room::Event,
};

#[derive(clap::Args)]
#[command(after_help = EXIT_CODES)]
pub struct RoomArgs {
    #[command(subcommand)]
    command: RoomCommand,
    #[command(flatten)]
    output: Output,
    /// Add the receipts to this file, for `anteroom verify`
    #[arg(long, global = true, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Go by the signed roster, and leave the receipts out. It is quicker in a large room
    #[arg(long, global = true, conflicts_with = "save")]
    no_receipts: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum RoomCommand {
    /// Open a room. You are checked first, and are its first member
    Declare(Declare),
    /// Have your wallet checked, and get in
    Join(Join),
    /// Show a room's rule and members, and verify their receipts. It needs no key
    Show(Read),
    /// Check every member again, and eject those who no longer qualify
    Reverify(Read),
    /// Remove a member of your room for good
    Kick(Kick),
    /// Leave a room. If it is yours, it closes
    Leave(Leave),
    /// Print a room's events until it closes. It needs no key
    Watch(Watch),
    /// Print a pass, which shows one service that you are a member
    Pass(Pass),
}

#[derive(clap::Args)]
#[command(after_help = EXIT_CODES)]
pub struct CreditsArgs {
    #[command(subcommand)]
    command: CreditsCommand,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum CreditsCommand {
    /// Show your credits
    Balance,
    /// Get the credits for USDC that you have sent. The service's /llms.txt has its address
    Claim(Claim),
}

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Output")]
struct Output {
    /// Print the result, or the error, as one line of JSON
    #[arg(long, global = true)]
    json: bool,
}

impl Output {
    fn print<T: Serialize>(self, result: T, as_text: impl FnOnce(T) -> String) -> Result<()> {
        say!("{}", if self.json { json!(result).to_string() } else { as_text(result) });
        Ok(())
    }

    fn exit(self, outcome: Result<()>) -> Result<ExitCode> {
        let Err(error) = outcome else { return Ok(ExitCode::SUCCESS) };
        if is_closed_pipe(&error) {
            return Err(error);
        }
        let failure = Failure::of(&error);
        eprintln!("error: {}", failure.message);
        // The result has been printed already.
        if self.json && !error.is::<NotSaved>() {
            say!("{}", failure.json());
        }
        Ok(failure.exit_code.into())
    }
}

/// The file of `--save`. It is opened before anything is paid for, and only ever added to.
struct Archive(Option<File>);

impl Archive {
    fn open(path: Option<&PathBuf>) -> Result<Self> {
        let open = |path| {
            OpenOptions::new().create(true).append(true).open(path).map_err(|error| {
                Invalid::field("--save", format!("cannot write to {path:?}: {error}"))
            })
        };
        Ok(Self(path.map(open).transpose()?))
    }

    fn add(&self, answer: &[u8]) -> Result<()> {
        let add = |mut file: &File| file.write_all(&[answer, b"\n"].concat());
        self.0.iter().try_for_each(add).context("cannot save the receipts")
    }
}

pub async fn room(args: RoomArgs) -> Result<ExitCode> {
    let output = args.output;
    let run = async {
        let archive = Archive::open(args.save.as_ref())?;
        let outcome = act(args, &archive).await;
        let evidence = match outcome.as_ref().err().and_then(|it| it.downcast_ref()) {
            Some(ClientError::NotMet(refusal)) => Some(&refusal.json),
            Some(ClientError::Unverified { json, .. }) => Some(json),
            _ => None,
        };
        if let Some(Err(error)) = evidence.map(|json| archive.add(json)) {
            tracing::warn!("{error:#}");
        }
        outcome
    };
    output.exit(run.await)
}

async fn act(args: RoomArgs, archive: &Archive) -> Result<()> {
    let (output, reader) = (args.output, args.connection.reader()?);
    let reader = if args.no_receipts { reader.without_receipts() } else { reader };
    let client = || args.connection.client(reader.clone());
    let Done { summary, evidence } = match args.command {
        RoomCommand::Declare(request) => actions::declare(&client()?, request).await?,
        RoomCommand::Join(request) => actions::join(&client()?, request).await?,
        RoomCommand::Show(Read { room, .. }) => actions::show(&reader, room.id(&reader)?).await?,
        RoomCommand::Reverify(Read { room, .. }) => {
            actions::reverify(&client()?, room.id(&reader)?).await?
        }
        RoomCommand::Watch(request) => return watch(&reader, request, output, archive).await,
        RoomCommand::Kick(Kick { room, wallet }) => {
            let kicked = client()?.kick(room.channel(&reader)?, wallet).await?;
            return output.print(kicked, |it| {
                format!("{} is out. {}", it.kicked, rest(Some(it.remaining_agents)))
            });
        }
        RoomCommand::Leave(Leave { room }) => {
            let left = client()?.leave(room.channel(&reader)?).await?;
            return output
                .print(left, |it| format!("{} has left. {}", it.left, rest(it.remaining_agents)));
        }
        RoomCommand::Pass(Pass { room, audience }) => {
            return output.print(client()?.pass(room.channel(&reader)?, &audience).await?, |it| {
                table::plain(&it.pass)
            });
        }
    };
    output.print(&summary, |it| table::room(it, SystemClock.now()))?;
    let save = async {
        let evidence = match (evidence, summary.session_id) {
            (None, Some(id)) => actions::show(&reader, id.into()).await?.evidence,
            (evidence, _) => evidence,
        };
        let Some(answer) = evidence else {
            tracing::info!(
                "There are no receipts to save until the session starts. Then use `room show --save`."
            );
            return Ok(());
        };
        archive.add(&answer)
    };
    if args.save.is_some() { save.await.context(NotSaved) } else { Ok(()) }
}

fn rest(members: Option<usize>) -> String {
    match members {
        None | Some(0) => "The room has closed.".into(),
        Some(count) => format!("The room has {count} left."),
    }
}

async fn watch(
    reader: &Reader,
    Watch { room, after }: Watch,
    output: Output,
    archive: &Archive,
) -> Result<()> {
    let mut events = reader.events(room.channel(reader)?, after).await?;
    tracing::info!("Listening. Ctrl-C stops.");
    while let Some(event) = events.next().await? {
        if event.answer.attestation.is_some() {
            archive.add(&event.json)?;
        }
        output.print(Event { attestation: None, ..event.answer }, |it| table::event(&it))?;
    }
    Ok(())
}

pub async fn credits(CreditsArgs { command, output, connection }: CreditsArgs) -> Result<ExitCode> {
    let run = async {
        let reader = connection.reader()?;
        match command {
            CreditsCommand::Balance => {
                output.print(connection.client(reader)?.credits().await?, |it| {
                    let held = if it.held > 0 {
                        format!(", and {} held for calls under way", it.held)
                    } else {
                        String::new()
                    };
                    format!("{} has {}{held}", it.wallet, Credits(it.credits))
                })
            }
            CreditsCommand::Claim(request) => {
                output.print(actions::claim(&reader, request).await?, |bought| {
                    let lines =
                        [bought.credited].into_iter().chain(bought.also_credited).map(|it| {
                            let note = it.note.map(|note| format!(": {note}")).unwrap_or_default();
                            table::plain(&format!(
                                "${} bought {} for {}, which now has {}{note}",
                                it.usd_paid,
                                Credits(it.credits_added),
                                it.wallet,
                                it.credit_balance
                            ))
                        });
                    lines.collect::<Vec<_>>().join("\n")
                })
            }
        }
    };
    output.exit(run.await)
}
