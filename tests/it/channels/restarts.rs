//! Stopping the real binary, and the node.

use super::stage::*;

#[tokio::test]
async fn channels_owners_nonces_and_keys_survive_a_kill() {
    let (stage, owner) = (Stage::new().await, key());
    let [alice, bob, carol] = [
        stage.participant("alice").await,
        stage.participant("bob").await,
        stage.participant("carol").await,
    ];
    let (mut process, manager) = stage.process(stage.persistence(false)).await;
    let with_ttl = CreateChannelRequest { ttl_seconds: Some(600), ..unsigned(LOBBY) };
    manager.create(owner.signs(with_ttl, json!({}))).await.unwrap();
    let spent = owner.grants("add", &bob.name);
    manager.add(LOBBY, &alice.name, owner.grants("add", &alice.name)).await.unwrap();
    manager.add(LOBBY, &bob.name, spent.clone()).await.unwrap();
    for name in ["test/rooms/empty", "test/rooms/deleted"] {
        manager.create(unsigned(name)).await.unwrap();
    }
    manager.delete("test/rooms/deleted", None).await.unwrap();
    let (channels, session) =
        (manager.channels().await, alice.session.borrow().as_ref().unwrap().id());
    process.signal("KILL").await;
    assert_heard(&alice, &[&bob], &[]).await;

    let (_process, manager) = stage.process(stage.persistence(false)).await;
    assert_eq!(manager.channels().await, channels);
    assert_eq!(manager.participants(LOBBY).await.unwrap(), ["alice", "bob", "manager"]);
    manager.remove(LOBBY, &bob.name, owner.grants("delete", &bob.name)).await.unwrap();
    assert_eq!(
        manager.add(LOBBY, &bob.name, spent).await,
        Err("grant has already been used".into())
    );
    manager.add(LOBBY, &carol.name, owner.grants("add", &carol.name)).await.unwrap();
    assert_heard(&alice, &[&carol], &[&bob]).await;
    assert_eq!(alice.session.borrow().as_ref().unwrap().id(), session);
    manager.add("test/rooms/empty", &bob.name, None).await.unwrap();
}

#[tokio::test]
async fn a_clean_stop_deletes_the_channels_unless_told_not_to() {
    let stage = Stage::new().await;
    let (mut process, manager) = stage.process(stage.persistence(true)).await;
    let [alice] = stage.lobby_of(&manager, ["alice"]).await;
    assert!(process.signal("TERM").await.success());
    assert!(!alice.gets(false, SILENCE).await);

    let (mut process, manager) = stage.process(stage.persistence(false)).await;
    assert_eq!(manager.participants(LOBBY).await.unwrap(), ["alice", "manager"]);
    assert!(process.signal("TERM").await.success());
    assert!(alice.gets(false, PATIENCE).await);
    assert_eq!(stage.process(stage.persistence(false)).await.1.channels().await, []);
}

#[tokio::test]
async fn state_that_is_not_ours_stops_the_start_and_is_kept() {
    let stage = Stage::new().await;
    let (mut process, manager) = stage.process(stage.persistence(true)).await;
    manager.create(unsigned(LOBBY)).await.unwrap();
    process.signal("TERM").await;

    let state = stage.directory.path().join("state");
    stage.file("slim-0123.db", "");
    let rows = [
        (
            json!({ "persistence": { "path": state, "encryption-passphrase": "another" } }),
            "passphrase",
        ),
        (json!({ "persistence": { "path": state, "insecure": true } }), "passphrase"),
        (json!({ "local-name": "a/b/c" }), "`local-name`"),
        (json!({ "auth": key().auth(&[]) }), "`auth`"),
        (
            json!({ "auth": { "type": "shared_secret", "secret": "another secret of thirty-two bytes" } }),
            "`auth`",
        ),
        (
            json!({ "persistence": { "path": stage.directory.path(), "insecure": true } }),
            "SLIM's own",
        ),
    ];
    for (changes, words) in rows {
        let (file, _) = stage.config_file(with(stage.persistence(true), changes));
        let output =
            anteroom(&["channel-manager", "--config-file"]).arg(file).output().await.unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && error.contains(words), "{error}");
    }
    let (_process, manager) = stage.process(stage.persistence(true)).await;
    assert_eq!(manager.channel_names().await, [LOBBY]);
    let (file, _) = stage.config_file(stage.persistence(true));
    let second = anteroom(&["channel-manager", "--config-file"]).arg(file).output().await.unwrap();
    assert!(String::from_utf8(second.stderr).unwrap().contains("another process"));
}

#[tokio::test]
async fn channels_outlive_a_restart_of_the_node() {
    let (mut stage, manager) = Stage::with_manager(json!({})).await;
    let [alice, bob] = stage.lobby_of(&manager, ["alice", "bob"]).await;
    let address = stage.node.url.replace("http://", "");
    stage.node = Node::start().await.unwrap();
    tokio::time::sleep(SILENCE).await;
    stage.node = Node::start_at(&address, json!({ "insecure": true })).await.unwrap();

    let carol = stage.participant("carol").await;
    eventually(async || manager.add(LOBBY, &carol.name, None).await.is_ok()).await;
    manager.remove(LOBBY, &bob.name, None).await.unwrap();
    // One who was still away at a commit catches up at the next heartbeat.
    eventually(async || alice.say("hello").await.is_ok() && carol.hear(SILENCE).await.is_some())
        .await;
}
