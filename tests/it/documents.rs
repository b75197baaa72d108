//! What the project says about itself has to be true.

use std::{env, fs};

use crate::support::*;

#[test]
fn the_committed_openapi_document_is_current() {
    let file = tools::root().join("openapi/openapi.json");
    let generated = anteroom::http::openapi_document().to_pretty_json().unwrap() + "\n";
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

#[tokio::test]
async fn the_readmes_curl_walk_through_works() {
    let readme = fs::read_to_string(tools::root().join("README.md")).unwrap();
    let section =
        readme.split_once("## Walk through it with curl").unwrap().1.split("\n## ").next().unwrap();
    let blocks: Vec<_> =
        section.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let sandbox =
        Running::start(&mut anteroom(&["sandbox", "--json", "--listen", "127.0.0.1:0"])).await;

    // The first block points at the default port and at `make sandbox`'s binary. This is its stand-in.
    assert!(blocks[0].contains("export ANTEROOM_URL=") && blocks[0].lines().count() == 2);
    let mut shell = with_tools("bash");
    shell
        .args(["-euo", "pipefail", "-c", &blocks[1..].concat()])
        .env("ANTEROOM_URL", &sandbox.api.url);
    let output = shell.output().await.unwrap();

    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    let promised: Vec<_> = section.lines().filter_map(|line| line.strip_prefix("# → ")).collect();
    assert!(promised.len() >= 4);
    assert_eq!(printed.lines().collect::<Vec<_>>(), promised);
}
