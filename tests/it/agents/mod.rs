//! The ways in for agents and people: our client, commands, MCP tools and page, and other people's tools.

mod client;
mod commands;
mod mcp;
mod page;
mod peers;

use tokio::process::Command;

use crate::support::*;

struct Sandbox {
    process: Running,
    description: Value,
}

impl Sandbox {
    async fn start() -> Self {
        let process =
            Running::start(&mut anteroom(&["sandbox", "--json", "--listen", "127.0.0.1:0"])).await;
        Self { description: serde_json::from_str(&process.output()).unwrap(), process }
    }

    fn wallet(&self, name: &str, field: &str) -> &str {
        let wallet =
            self.description["wallets"].as_array().unwrap().iter().find(|it| it["name"] == name);
        wallet.unwrap()[field].as_str().unwrap()
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = with_tools(program);
        command
            .env("ANTEROOM_URL", &self.process.api.url)
            .current_dir(tools::root().join("tests/tools"));
        command
    }

    /// `anteroom`, with the key of that test wallet.
    fn by(&self, name: &str, arguments: &[&str]) -> Command {
        let mut command = self.command("anteroom");
        command.args(arguments).env("ANTEROOM_PRIVATE_KEY", self.wallet(name, "privateKey"));
        command
    }
}

/// All that it prints.
async fn exits_with(code: i32, command: &mut Command) -> String {
    let output = command.output().await.unwrap();
    let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    text
}

async fn json_of(command: &mut Command) -> Value {
    serde_json::from_str(exits_with(0, command.arg("--json")).await.lines().last().unwrap())
        .unwrap()
}
