//! The real binary.

use std::{env, fs, path::Path, process::Stdio, time::Duration};

use tempfile::NamedTempFile;
use tokio::process::{Child, Command};

use super::{Api, app::Variables, tools};

/// `anteroom`, with itself and anvil on PATH, and none of the developer's own settings.
/// `TEST_BINARY` names another build.
pub fn anteroom(arguments: &[&str]) -> Command {
    let mut command =
        with_tools(env::var("TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_anteroom").into()));
    command.args(arguments);
    command
}

pub fn with_tools(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let own = Path::new(env!("CARGO_BIN_EXE_anteroom")).parent().unwrap().to_owned();
    let inherited = env::var_os("PATH").unwrap();
    let path =
        [own, tools::installed(".tools/bin")].into_iter().chain(env::split_paths(&inherited));
    let mut command = Command::new(program);
    command.env("PATH", env::join_paths(path).unwrap()).stdin(Stdio::null()).kill_on_drop(true);
    for (name, _) in env::vars().filter(|(name, _)| name.starts_with("ANTEROOM_")) {
        command.env_remove(name);
    }
    command
}

/// A process that is serving. Its stdout and stderr go to one file.
pub struct Running {
    pub api: Api,
    child: Child,
    log: NamedTempFile,
}

impl Running {
    pub async fn serve(variables: Variables) -> Self {
        Self::start(anteroom(&["serve"]).envs(variables)).await
    }

    /// As a supervisor would: again and again, until the start succeeds.
    pub async fn restart(variables: &Variables) -> Self {
        loop {
            if let Ok(running) =
                Self::try_until(anteroom(&["serve"]).envs(variables.clone()), "listening").await
            {
                return running;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// Waits until the process has named its URL.
    pub async fn start(command: &mut Command) -> Self {
        let mut running = Self::until(command, "http://127.0.0.1:").await;
        let output = running.output();
        let (_, rest) = output.split_once("http://127.0.0.1:").unwrap();
        let port: String = rest.chars().take_while(char::is_ascii_digit).collect();
        running.api = Api::new(format!("http://127.0.0.1:{port}"));
        running
    }

    /// Waits until the process has written a line with these words.
    pub async fn until(command: &mut Command, words: &str) -> Self {
        Self::try_until(command, words).await.unwrap_or_else(|output| panic!("it exited: {output}"))
    }

    async fn try_until(command: &mut Command, words: &str) -> Result<Self, String> {
        let log = NamedTempFile::new().unwrap();
        let sink = || log.as_file().try_clone().unwrap();
        let child = command.stdout(sink()).stderr(sink()).spawn().unwrap();
        let mut running = Self { api: Api::new(""), child, log };
        for _ in 0..60_000 {
            let output = running.output();
            if words.is_empty() || (output.contains(words) && output.ends_with('\n')) {
                return Ok(running);
            }
            if running.child.try_wait().unwrap().is_some() {
                return Err(running.output());
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        panic!("it did not start: {}", running.output());
    }

    pub fn output(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn id(&self) -> String {
        self.child.id().unwrap().to_string()
    }

    /// Sends a signal, such as `KILL` or `TERM`, and waits for the exit.
    pub async fn signal(&mut self, name: &str) -> std::process::ExitStatus {
        super::signal(name, &self.id());
        self.exit().await
    }

    pub async fn exit(&mut self) -> std::process::ExitStatus {
        self.child.wait().await.unwrap()
    }
}
