//! The commands, through the real binary.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::*;

const KEY: &str = "0x0707070707070707070707070707070707070707070707070707070707070707";

async fn succeeds(command: &mut tokio::process::Command, input: &str) -> String {
    let output = tools::run_with_input(command, input.as_bytes()).await;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

async fn fails(command: &mut tokio::process::Command, input: &str) -> String {
    let output = tools::run_with_input(command, input.as_bytes()).await;
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn the_demo_ends_with_an_ejection() {
    let story = succeeds(&mut anteroom(&["demo"]), "").await;

    assert!(story.contains("Nobody asks") && story.contains("(not_member)"), "{story}");
    assert!(story.contains("is genuine: bob, pass = false"), "{story}");
}

#[tokio::test]
async fn without_anvil_the_sandbox_and_the_demo_say_how_to_get_it() {
    for arguments in [&["demo"][..], &["sandbox", "--listen", "127.0.0.1:0"]] {
        let error = fails(anteroom(arguments).env("PATH", "/nonexistent"), "").await;
        assert!(error.contains("npm install --global @foundry-rs/anvil"), "{error}");
    }
}

#[tokio::test]
async fn the_sandbox_leaves_no_chain_behind_however_it_ends() {
    for signal in ["INT", "TERM", "KILL"] {
        let scratch = tempfile::tempdir().unwrap();
        let mut command = anteroom(&["sandbox", "--json", "--listen", "127.0.0.1:0"]);
        let mut sandbox = Running::start(command.env("TMPDIR", scratch.path())).await;
        let description: Value = serde_json::from_str(&sandbox.output()).unwrap();
        let chain = anteroom::sandbox::DevChain::connect(
            description["rpcUrl"].as_str().unwrap().parse().unwrap(),
        )
        .unwrap();
        let answers = async || chain.request::<Value>("eth_chainId", json!([])).await.is_ok();
        assert!(answers().await);

        let status = sandbox.signal(signal).await;

        eventually(async || !answers().await).await;
        if signal != "KILL" {
            assert!(status.success());
            assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
        }
    }
}

#[tokio::test]
async fn fund_and_sell_move_the_sandboxs_tokens() {
    let sandbox = Running::start(&mut anteroom(&["sandbox", "--listen", "127.0.0.1:0"])).await;
    let wallet = random_address().to_string();
    let trade = |verb, more: &[&str]| {
        let mut command = anteroom(&[&["sandbox", verb, &wallet], more].concat());
        command.env("ANTEROOM_URL", &sandbox.api.url);
        command
    };
    let steps = [
        ("fund", &["100.5"][..], "100.50 USDC and 0 NFT"),
        ("fund", &["--nft"], "100.50 USDC and 1 NFT"),
        ("sell", &["0.25"], "100.25 USDC and 1 NFT"),
        ("sell", &["--nft"], "100.25 USDC and 0 NFT"),
    ];

    for (verb, more, holdings) in steps {
        assert!(succeeds(&mut trade(verb, more), "").await.ends_with(holdings));
    }
    assert!(fails(&mut trade("sell", &["101"]), "").await.contains("holds only 100.25 USDC"));
    assert!(fails(&mut trade("fund", &["0.0000001"]), "").await.contains("at most 6 decimals"));
}

#[tokio::test]
async fn wallet_sign_gives_the_known_signature() {
    let signature =
        succeeds(anteroom(&["wallet", "sign"]).env("ANTEROOM_PRIVATE_KEY", KEY), "Anteroom test\n")
            .await;

    assert_eq!(
        signature,
        "0x7cf8532dc758683169e2ec835123cc6dbf592368e68017c29507d270ca5fdbeb\
         0b483672afe8a6aa0173b0688b4f8a0fefab3f5d38ffe0074c72ad3466209f071c"
    );
}

#[tokio::test]
async fn wallet_sign_takes_a_challenge_however_it_was_saved() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let new: Value =
        serde_json::from_str(&succeeds(&mut anteroom(&["wallet", "new"]), "").await).unwrap();
    let key = new["privateKey"].as_str().unwrap();
    let agent = Agent::new(&app, key.parse().unwrap());
    assert_eq!(new["address"], agent.wallet);
    let challenge = agent.challenge("join").await.ok();
    let message = challenge["message"].as_str().unwrap();
    let sign = |key| {
        let mut command = anteroom(&["wallet", "sign", "--json"]);
        command.env("ANTEROOM_PRIVATE_KEY", key);
        command
    };
    let saved = [
        challenge.to_string(),
        format!("\u{feff}{challenge:#}\r\n"),
        challenge["message"].to_string(),
        format!("{}\r\n", message.replace('\n', "\r\n")),
    ];

    for input in saved {
        assert_eq!(succeeds(&mut sign(key), &input).await, agent.sign(&challenge).to_string());
    }
    assert!(fails(&mut sign(KEY), message).await.contains("the challenge is for"));
    assert!(
        fails(&mut sign(key), &agent.challenge("fly").await.text)
            .await
            .contains("gave no challenge: action")
    );
    assert!(!fails(&mut sign("5ecret"), message).await.contains("5ecret"));
}

#[tokio::test]
async fn serve_makes_its_own_private_files_and_stops_cleanly() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = anteroom(&["serve"]);
    let mut service =
        Running::start(command.current_dir(&directory).env("ANTEROOM_LISTEN", "127.0.0.1:0")).await;

    assert_eq!(service.api.get("/healthz").await.status, 200);
    for file in ["keys.json", "anteroom.sqlite", "anteroom.sqlite-wal"] {
        let mode = fs::metadata(directory.path().join("anteroom-data").join(file))
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o777, 0o600, "{file}");
    }
    assert!(service.signal("TERM").await.success());
}

#[tokio::test]
async fn a_damaged_key_file_stops_the_start_and_is_left_alone() {
    let store = TestStore::new(StoreKind::Embedded);
    let (file, damaged) =
        (store.directory.path().join("keys.json"), r#"{"format":1,"receiptEs256":"5ecret"}"#);
    fs::write(&file, damaged).unwrap();

    let error =
        fails(anteroom(&["serve"]).envs(store.variables("http://127.0.0.1:1", &[])), "").await;

    assert!(error.contains("keys.json") && !error.contains("5ecret"), "{error}");
    assert_eq!(fs::read_to_string(file).unwrap(), damaged);
}

#[apply(on_both_stores!)]
async fn only_the_deployments_keys_start_a_service_and_rotation_keeps_old_receipts_good(
    store: StoreKind,
) {
    use anteroom::{primitives::Clock, receipt};
    let app = TestApp::start(store).await;
    let old_receipt = app.stranger().declares(terms(json!({}))).await.not_met();
    let file = |name| app.store.directory.path().join(name).to_str().unwrap().to_owned();
    let run = |arguments: &[&str], key_file: &str| {
        let mut command = anteroom(arguments);
        command.envs(app.store.variables(&app.chain.url, &[("KEY_FILE", key_file)]));
        command
    };
    fs::copy(file("keys.json"), file("old.json")).unwrap();
    assert!(
        fails(&mut run(&["serve"], &file("typo.json")), "")
            .await
            .contains("has been used with keys")
    );

    succeeds(&mut run(&["keys", "rotate"], ""), "").await;
    app.replica().await;
    // Even with the file lost, the public keys are not.
    fs::remove_file(file("keys.json")).unwrap();
    succeeds(&mut run(&["keys", "rotate"], ""), "").await;

    let restarted = app.replica().await;
    let jwks = restarted.get("/.well-known/jwks.json").await.ok();
    let keys = receipt::KeySet::from_jwks(&jwks).unwrap();
    let new_receipt = restarted.stranger().declares(terms(json!({}))).await.not_met();
    let policy =
        receipt::Policy { require_post_quantum: true, ..receipt::Policy::at(app.clock.now()) };
    let passes =
        |receipt, keys| receipt::verify(receipt, keys, policy).unwrap().first_failure().is_none();
    assert!(passes(&old_receipt, &keys) && passes(&new_receipt, &keys));
    let current = receipt::KeySet::from_jwks(&jwks).unwrap().current();
    assert!(!passes(&old_receipt, &current) && passes(&new_receipt, &current));
    let retired = jwks["keys"].as_array().unwrap().iter().rfind(|key| key["kty"] == "EC").unwrap();
    assert_eq!(tools::node("peers.js", "thumbprint", retired).await, retired["kid"]);
    assert!(
        fails(&mut run(&["serve"], &file("old.json")), "").await.contains("does not hold the keys")
    );
}

#[tokio::test]
async fn no_key_and_no_rpc_url_reaches_an_answer_or_the_log() {
    let (chain, upstream, store) =
        (TestNode::base().await, Upstream::start().await, TestStore::new(StoreKind::Embedded));
    let endpoints = format!("http://user:{RPC_KEY}@127.0.0.1:1/{RPC_KEY},{}", chain.url);
    let jwks_url = format!("{}/jwks.json", upstream.url);
    let mut seen = String::new();

    let mut local = Running::serve(store.variables(&endpoints, &[])).await;
    for fault in [Fault::RateLimited, Fault::Status(401), Fault::NotJson] {
        chain.fail(fault);
        seen += &local.api.stranger().declares(terms(json!({}))).await.no_verdict().text;
    }
    for path in ["/.well-known/jwks.json", "/.well-known/openapi.json", "/llms.txt"] {
        seen += &local.api.get(path).await.text;
    }
    let beside = fails(anteroom(&["serve"]).envs(store.variables(&endpoints, &[])), "").await;
    assert!(beside.contains("a service or an import is using it"), "{beside}");
    local.signal("TERM").await;
    let insumer = Running::serve(store.variables(&endpoints, &upstream.settings(&jwks_url))).await;
    for status in [400, 401] {
        upstream.world().behaviour =
            Behaviour::Fails(status, r#"{"error":"Not for insr_live_5ecret"}"#);
        seen += &insumer.api.stranger().declares(terms(json!({}))).await.text;
    }

    seen += &(local.output() + &insumer.output());
    assert!(
        seen.contains("an endpoint failed") && seen.contains("Not for") && seen.contains("401"),
        "{seen}"
    );
    let key_file: Value =
        serde_json::from_slice(&fs::read(store.directory.path().join("keys.json")).unwrap())
            .unwrap();
    let private_keys =
        key_file.as_object().unwrap().values().filter_map(Value::as_str).map(|key| &key[2..]);
    for secret in private_keys.chain([
        RPC_KEY,
        API_KEY,
        chain.url.trim_end_matches(RPC_KEY),
        "\"d\":",
        "\"priv\":",
    ]) {
        assert!(!seen.contains(secret), "{secret}");
    }
}
