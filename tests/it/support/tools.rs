//! What `make tools` installs.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use alloy::{hex, primitives::Bytes};
use serde_json::Value;
use tokio::{io::AsyncWriteExt, process::Command};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn installed(path: &str) -> PathBuf {
    let path = root().join(path);
    assert!(path.exists(), "{path:?} is missing: run `make tools`");
    path
}

pub fn json_file(path: &str) -> Value {
    serde_json::from_slice(&fs::read(installed(path)).unwrap()).unwrap()
}

/// The runtime code of a contract in `tests/contracts`.
pub fn test_contract(name: &str) -> Vec<u8> {
    hex::decode(fs::read(installed(&format!("tests/tools/build/{name}.hex"))).unwrap()).unwrap()
}

/// The creation code in a Hardhat artifact of an npm package.
pub fn npm_bytecode(artifact: &str) -> Bytes {
    let artifact = json_file(&format!("tests/tools/node_modules/{artifact}"));
    artifact["bytecode"].as_str().unwrap().parse().unwrap()
}

pub async fn node(script: &str, question: &str, input: &Value) -> Value {
    installed("tests/tools/node_modules");
    exchange(Command::new("node").arg(script).arg(question), input).await
}

pub async fn python(script: &str, input: &Value) -> Value {
    exchange(Command::new(installed("tests/tools/.venv/bin/python")).arg(script), input).await
}

async fn exchange(command: &mut Command, input: &Value) -> Value {
    command.current_dir(root().join("tests/tools"));
    let output = run_with_input(command, input.to_string().as_bytes()).await;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

pub async fn run_with_input(command: &mut Command, input: &[u8]) -> std::process::Output {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn().unwrap();
    // A program that refuses its arguments may exit without reading.
    child.stdin.take().unwrap().write_all(input).await.ok();
    child.wait_with_output().await.unwrap()
}

/// Of the client's certificate.
pub const SPIFFE_ID: &str = "spiffe://example.org/caller";

/// Writes `ca`, `server` and `client`, each as `.crt` and `.key`, and gives a file's path.
pub fn certificates(directory: &Path) -> impl Fn(&str) -> String {
    let issue = |name: &str, more: &str| {
        let line = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
             -keyout {name}.key -out {name}.crt {more}"
        );
        let made = std::process::Command::new("openssl")
            .args(line.split_whitespace())
            .current_dir(directory)
            .output();
        assert!(made.unwrap().status.success());
    };
    let leaf = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName";
    issue("ca", "");
    issue("server", &format!("{leaf}=DNS:localhost,IP:127.0.0.1"));
    issue("client", &format!("{leaf}=URI:{SPIFFE_ID}"));
    |file| directory.join(file).to_str().unwrap().to_owned()
}
