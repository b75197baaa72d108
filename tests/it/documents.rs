//! What the project says about itself has to be true.

use std::{env, fs};

use crate::support::*;

#[test]
fn the_committed_openapi_document_is_current() {
    let file = tools::root().join("openapi/openapi.json");
    let generated = format!("{:#}\n", anteroom::http::openapi_document());
    if env::var_os("UPDATE_OPENAPI").is_some() {
        fs::write(&file, &generated).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == generated, "run `make generated`");
}

#[test]
fn every_reference_in_the_openapi_document_resolves() {
    let document = tools::json_file("openapi/openapi.json");
    let text = document.to_string();
    let references: Vec<_> =
        text.split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();

    assert!(references.len() > 30);
    for reference in references {
        assert!(document.pointer(reference).is_some(), "{reference}");
    }
}

#[tokio::test]
async fn the_served_documents_name_the_deployments_own_url() {
    let app = TestApp::start(StoreKind::Embedded).await;

    let expected =
        with(tools::json_file("openapi/openapi.json"), json!({ "servers": [{ "url": app.url }] }));
    assert_eq!(app.get("/.well-known/openapi.json").await.ok(), expected);
    let guide = app.get("/llms.txt").await.text;
    assert!(guide.contains(&format!("{}/api/skyeskiff", app.url)) && !guide.contains(":8402"));
    assert_eq!(app.get("/healthz").await.status, 200);
}

/// Runs the shell blocks after the first, which starts a sandbox or names one. Gives what they print.
async fn follow(text: &str) -> String {
    let blocks = text.split("```sh\n").skip(2).map(|rest| rest.split("```").next().unwrap());
    let sandbox =
        Running::start(&mut anteroom(&["sandbox", "--json", "--listen", "127.0.0.1:0"])).await;
    let mut shell = with_tools("bash");
    shell
        .args(["-euo", "pipefail", "-c", &blocks.collect::<String>()])
        .env("ANTEROOM_URL", &sandbox.api.url);
    let output = shell.output().await.unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    printed
}

#[tokio::test]
async fn the_readmes_first_steps_end_in_an_ejection() {
    let printed = follow(include_str!("../../README.md").split_once("## Try it").unwrap().1).await;

    assert!(printed.contains("/rooms/ch_") && printed.contains("Ejected  0x"), "{printed}");
}

#[tokio::test]
async fn the_curl_walk_through_works() {
    let page = include_str!("../../docs/curl.md");

    let promised: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("# → ")).collect();
    assert!(promised.len() >= 4);
    assert_eq!(follow(page).await.lines().collect::<Vec<_>>(), promised);
}
