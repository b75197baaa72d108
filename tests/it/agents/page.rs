use super::*;

/// `SCREENSHOTS=directory` keeps pictures of it.
#[tokio::test]
async fn in_chromium_the_page_shows_an_ejection_unasked_and_a_label_as_text() {
    let sandbox = Sandbox::start().await;
    let label = "<script>alert('let me in')</script>";
    let labelled = with(holds(USDC, "100"), json!({ "label": label })).to_string();
    let payment = exits_with(
        0,
        &mut sandbox.by("alice", &["sandbox", "pay", sandbox.wallet("alice", "address"), "5"]),
    )
    .await;
    exits_with(0, &mut sandbox.by("alice", &["credits", "claim", payment.trim()])).await;
    let terms = [
        "room",
        "declare",
        "--any",
        "--holds",
        "1000000 ETH on base",
        "--condition",
        &labelled,
        "--watch",
        "--auto-start",
        "--capacity",
        "5",
    ];
    let room = json_of(&mut sandbox.by("alice", &terms)).await;
    let (page, bob) = (room["page"].as_str().unwrap(), sandbox.wallet("bob", "address"));
    for name in ["bob", "carol"] {
        exits_with(0, &mut sandbox.by(name, &["room", "join", page])).await;
    }

    let seen: Value = serde_json::from_str(
        &exits_with(0, sandbox.command("node").args(["page_story.js", page, bob])).await,
    )
    .unwrap();

    let says = |part: &str, words: &str| seen[part].as_str().unwrap().contains(words);
    assert!(
        says("rule", label)
            && says("rule", "Any of:")
            && says("rule", "Holds at least 100 USDC on Base"),
        "{seen}"
    );
    assert!(says("before", bob) && !says("after", bob) && says("after", "Fresh"), "{seen}");
    assert!(says("events", &format!("{bob} was ejected")), "{seen}");
    assert_eq!(
        json!([seen["loads"], seen["faults"], seen["overflow"], seen["receipts"]]),
        json!([1, [], 0, 2])
    );
    assert!(says("reference", "/api/skyeskiff/declare"));
    let unknown = sandbox.process.api.get("/rooms/%3Cscript%3Ealert(1)").await;
    assert!(
        unknown.status == 404
            && !unknown.text.contains("alert")
            && unknown.headers["referrer-policy"] == "no-referrer"
    );
}
