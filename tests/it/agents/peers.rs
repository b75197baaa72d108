//! The examples, and other people's tools on our OpenAPI document.

use std::{fs, path::PathBuf};

use super::*;

const TSC: &str = "--noEmit --strict --skipLibCheck --module nodenext --target es2022";

fn python(program: &str) -> PathBuf {
    tools::installed(&format!("tests/tools/.venv/bin/{program}"))
}

fn node(program: &str) -> PathBuf {
    tools::installed(&format!("tests/tools/node_modules/.bin/{program}"))
}

/// With a copy of `file`, and below the tools, whose packages Node then finds.
fn workshop(file: &str) -> tempfile::TempDir {
    let (directory, file) = (
        tempfile::tempdir_in(tools::installed("tests/tools/build")).unwrap(),
        tools::installed(file),
    );
    fs::copy(&file, directory.path().join(file.file_name().unwrap())).unwrap();
    directory
}

fn assert_two_qualify(printed: &str) {
    let lines: Vec<_> = printed.lines().map(str::to_lowercase).collect();
    assert!(
        lines.len() == 2 && lines.iter().all(|it| it.ends_with(" qualifies: true")),
        "{printed}"
    );
}

#[tokio::test]
async fn the_examples_run() {
    let (sandbox, directory) = (Sandbox::start().await, workshop("examples/typescript/room.mts"));
    let (script, typescript) =
        (tools::installed("examples/python/room.py"), directory.path().join("room.mts"));

    exits_with(
        0,
        sandbox.command(python("mypy")).args(["--strict", "--follow-untyped-imports"]).arg(&script),
    )
    .await;
    assert_two_qualify(&exits_with(0, sandbox.command(python("python")).arg(script)).await);
    exits_with(0, sandbox.command(node("tsc")).args(TSC.split(' ')).arg(&typescript)).await;
    assert_two_qualify(&exits_with(0, sandbox.command(node("tsx")).arg(typescript)).await);
    assert_two_qualify(
        &exits_with(0, &mut sandbox.command(tools::installed("examples/curl/room.sh"))).await,
    );
}

#[tokio::test]
async fn a_generated_python_client_plays_the_story() {
    let (sandbox, directory) = (Sandbox::start().await, workshop("tests/tools/sdk_story.py"));
    let run = async |program, line: &str| {
        let mut command = sandbox.command(python(program));
        let path = std::env::join_paths([
            python("ruff").parent().unwrap(),
            std::path::Path::new(env!("CARGO_BIN_EXE_anteroom")).parent().unwrap(),
            "/bin".as_ref(),
        ]);
        exits_with(
            0,
            command.args(line.split(' ')).env("PATH", path.unwrap()).current_dir(&directory),
        )
        .await
    };

    let url = format!("{}/.well-known/openapi.json", sandbox.process.api.url);
    run("openapi-python-client", &format!("generate --url {url} --meta none --fail-on-warning"))
        .await;
    // The generator's own template for `client.py` fails this one check, whatever the document.
    fs::write(
        directory.path().join("mypy.ini"),
        "[mypy]\n[mypy-anteroom_client.client]\ndisable_error_code = arg-type\n",
    )
    .unwrap();
    run("mypy", "--strict --follow-untyped-imports sdk_story.py").await;
    assert_eq!(run("python", "sdk_story.py").await, "The room has closed.\n");
}

#[tokio::test]
async fn a_generated_typescript_client_plays_the_story() {
    let (sandbox, directory) = (Sandbox::start().await, workshop("tests/tools/sdk_story.mts"));
    let run = async |program, line: &str| {
        exits_with(0, sandbox.command(node(program)).args(line.split(' ')).current_dir(&directory))
            .await
    };

    run(
        "openapi-typescript",
        &format!("{}/.well-known/openapi.json --output anteroom.d.mts", sandbox.process.api.url),
    )
    .await;
    run("tsc", &format!("{TSC} sdk_story.mts")).await;
    assert_eq!(run("tsx", "sdk_story.mts").await, "The room has closed.\n");
}

#[tokio::test]
async fn schemathesis_finds_no_5xx_and_no_answer_outside_the_document() {
    let (sandbox, directory) = (Sandbox::start().await, workshop("tests/tools/signing_hooks.py"));
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,response_schema_conformance";
    let (url, examples, seed) =
        (&sandbox.process.api.url, number_from("FUZZ_ROUNDS", 30), number_from("SEED", 1));
    let line = format!(
        "run {url}/.well-known/openapi.json --checks {checks} --max-examples {examples} --seed {seed} --phases examples,coverage,fuzzing --suppress-health-check all --no-color"
    );
    let mut command = sandbox.command(python("schemathesis"));
    let report = exits_with(
        0,
        command
            .args(line.split(' '))
            .env("SCHEMATHESIS_HOOKS", "signing_hooks")
            .current_dir(&directory),
    )
    .await;
    println!("{report}");

    let metrics = sandbox.process.api.get("/metrics").await.text;
    for route in ["declare", "join", "session", "credits"] {
        let line =
            format!(r#"status="200",code="",method="POST",route="/api/skyeskiff/{route}"}}"#);
        let count =
            metrics.lines().find_map(|it| it.split_once(&line)?.1.trim().parse::<u64>().ok());
        assert!(count > Some(1), "{route} was hardly reached: {metrics}");
    }
}
