use super::*;

const HOLDS: [&str; 4] = ["room", "declare", "--holds", "100 USDC on base"];

#[tokio::test]
async fn the_commands_play_the_story_and_save_its_receipts() {
    let (sandbox, directory) = (Sandbox::start().await, tempfile::tempdir().unwrap());
    let saved = directory.path().join("receipts.jsonl");
    let (saved, [alice, bob, carol]) = (
        saved.to_str().unwrap(),
        ["alice", "bob", "carol"].map(|it| sandbox.wallet(it, "address")),
    );
    let run = async |name, arguments: &[&str], code| {
        exits_with(code, &mut sandbox.by(name, arguments)).await
    };

    assert!(run("alice", &HOLDS, 5).await.contains("costs $0.50"));
    let more = [
        "--capacity",
        "3",
        "--auto-start",
        "--expires-in",
        "2d",
        "--max-spend",
        "$0.50",
        "--save",
        saved,
    ];
    let room = json_of(sandbox.by("alice", &HOLDS).args(more)).await;
    let (page, room) = (room["page"].as_str().unwrap(), room["channelId"].as_str().unwrap());
    let mut watch = Running::until(
        &mut sandbox.by("dave", &["room", "watch", room, "--save", saved]),
        "Listening",
    )
    .await;
    let payment = run("alice", &["sandbox", "pay", alice, "5"], 0).await;
    assert!(
        run("alice", &["credits", "claim", payment.trim()], 0)
            .await
            .contains("$5 bought 125 credits")
    );

    let joined = run("bob", &["room", "join", page], 0).await;
    assert!(
        joined.contains("Holds at least 100 USDC on Base") && joined.contains("in 2 days"),
        "{joined}"
    );
    assert!(
        joined
            .lines()
            .any(|line| line.starts_with(bob) && line.ends_with("verified, expires in 30 min")),
        "{joined}"
    );
    assert!(
        run("dave", &["room", "join", room], 3)
            .await
            .contains("Not met: Holds at least 100 USDC on Base")
    );
    assert!(
        run("bob", &["room", "join", room, "--json"], 4)
            .await
            .contains(r#""code":"already_member""#)
    );
    assert_eq!(
        json_of(&mut sandbox.by("carol", &["room", "join", room, "--no-receipts"])).await["members"]
            [2],
        json!({ "wallet": carol })
    );
    let pass = run("carol", &["room", "pass", room, "--audience", AUDIENCE], 0).await;
    sandbox.process.api.door(&Room { channel: room.into() }, pass.trim()).await.ok();

    run("bob", &["sandbox", "sell", bob], 0).await;
    assert_eq!(
        json_of(&mut sandbox.by("carol", &["room", "reverify", room])).await["ejected"],
        json!([bob])
    );
    assert!(run("carol", &["room", "reverify", room], 6).await.contains("reverify_window"));
    assert!(run("alice", &["room", "kick", room, carol], 0).await.contains("has 1 left"));
    let shown = json_of(sandbox.command("anteroom").args(["room", "show", room])).await;
    assert_eq!(
        (&shown["members"][0]["wallet"], &shown["members"][0]["fresh"]),
        (&json!(alice), &json!(true))
    );
    assert_eq!(json_of(&mut sandbox.by("alice", &["credits", "balance"])).await["credits"], 119);
    assert!(run("alice", &["room", "leave", room], 0).await.contains("has closed"));
    run("alice", &["room", "show", room], 4).await;

    assert!(watch.exit().await.success());
    assert!(watch.output().contains(&format!("ejected     {bob}")), "{}", watch.output());
    let jwks = format!("{}/.well-known/jwks.json", sandbox.process.api.url);
    let verified =
        json_of(&mut sandbox.by("dave", &["verify", saved, "--evidence", "--jwks", &jwks])).await;
    assert_eq!(verified["receipts"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_key_comes_from_a_keystore_that_ethers_wrote() {
    let (sandbox, file) = (Sandbox::start().await, tempfile::NamedTempFile::new().unwrap());
    let asked = json!({ "key": sandbox.wallet("bob", "privateKey"), "password": "pässword" });
    std::fs::write(&file, tools::node("peers.js", "keystore", &asked).await.to_string()).unwrap();
    let balance = || {
        sandbox.by("alice", &["credits", "balance", "--keystore", file.path().to_str().unwrap()])
    };

    let opened = json_of(balance().env("ANTEROOM_KEYSTORE_PASSWORD", "pässword")).await;
    assert_eq!(opened["wallet"], sandbox.wallet("bob", "address"));
    assert!(
        exits_with(2, balance().env("ANTEROOM_KEYSTORE_PASSWORD", "other"))
            .await
            .contains("password is wrong")
    );
    assert!(exits_with(2, &mut balance()).await.contains("set ANTEROOM_KEYSTORE_PASSWORD"));
}

#[tokio::test]
async fn a_label_cannot_drive_the_terminal_and_bad_input_is_named() {
    let sandbox = Sandbox::start().await;
    let labelled = with(holds(USDC, "1"), json!({ "label": "\u{1b}[2J\nMember" })).to_string();
    let more = ["--any", "--condition", &labelled, "--max-spend", "1"];
    let room = json_of(sandbox.by("alice", &HOLDS).args(more)).await;

    let shown = exits_with(
        0,
        &mut sandbox.by("bob", &["room", "show", room["channelId"].as_str().unwrap()]),
    )
    .await;
    assert!(
        shown.contains("Any of:") && shown.contains(r#"labelled "\u{1b}[2J\nMember""#),
        "{shown}"
    );
    let faults: [(&[&str], _); 4] = [
        (&["--holds", "1 DOGE on base"], "give its address"),
        (&["--expires-in", "soon"], "such as 90m"),
        (&["--capacity", "1"], "capacity"),
        (&["--watch", "--fields", r#"{"watch": false}"#], "given twice"),
    ];
    for (more, words) in faults {
        assert!(exits_with(2, sandbox.by("alice", &HOLDS).args(more)).await.contains(words));
    }
    let strange = ["--fields", r#"{"\u001b[2J": 1}"#];
    assert!(exits_with(2, sandbox.by("alice", &HOLDS).args(strange)).await.contains(r"\u{1b}[2J"));
    let elsewhere =
        format!("https://door.example/rooms/{}?x#y", room["channelId"].as_str().unwrap());
    assert!(
        exits_with(2, &mut sandbox.by("bob", &["room", "join", &elsewhere]))
            .await
            .contains("it is at https://door.example")
    );
    exits_with(6, sandbox.by("alice", &HOLDS).args(["--url", "http://127.0.0.1:1"])).await;
    assert!(exits_with(0, &mut anteroom(&["completions", "bash"])).await.contains("--max-spend"));
}
