//! The YAML file: what it may hold, and config mode.

use anteroom::service::{ChannelManager, ManagerConfig};

use super::stage::*;

const NODE: &str = "http://127.0.0.1:1";

fn api(more: Value) -> Value {
    json!({ "api-server": with(json!({ "endpoint": "127.0.0.1:0", "tls": { "insecure": true } }), more) })
}

async fn start_error(text: &str) -> Option<String> {
    let bind = async {
        ChannelManager::bind(ManagerConfig::parse(text)?, std::sync::Arc::new(TestClock::default()))
            .await
    };
    bind.await.err().map(|error| format!("{error:#}"))
}

#[tokio::test]
async fn a_setting_works_or_stops_the_start_by_name() {
    let public = || json!({ "endpoint": "192.0.2.1:10356" });
    let rows = [
        (json!({ "require-signature": true }), "require-signature"),
        (json!({ "local-name": "manager" }), "`local-name`"),
        (
            json!({ "slim-connection": { "endpoint": "https://127.0.0.1:1", "tls": { "insecure": true } } }),
            "`slim-connection.tls.insecure`",
        ),
        (json!({ "audience": "" }), "`audience`"),
        (json!({ "operators": ["did:web:example.org"] }), "`operators[0]`"),
        (json!({ "auth": { "type": "shared_secret", "secret": "short" } }), "`auth`"),
        (json!({ "auth": with(shared_secret(), json!({ "secrets": "x" })) }), "`auth.secrets`"),
        (
            json!({ "auth": { "type": "shared_secret", "secret": "${env:ANTEROOM_UNSET}" } }),
            "`auth.secret`: cannot read \"${env:ANTEROOM_UNSET}\"",
        ),
        (json!({ "auth": { "type": "spire", "socket_path": "x" } }), "`auth.type`"),
        (
            json!({ "auth": with(key().auth(&[]), json!({ "trusted_keys": { "file": "missing" } })) }),
            "`auth.trusted_keys.file`",
        ),
        (
            json!({ "auth": with(key().auth(&[]), json!({ "trusted_keys": { "data": "{" } })) }),
            "`auth`",
        ),
        (
            json!({ "slim-connection": { "endpoint": NODE, "tls": { "insecure": true }, "retries": 3 } }),
            "`slim-connection.retries`",
        ),
        (json!({ "persistence": { "path": "x" } }), "`encryption-passphrase`"),
        (
            json!({ "persistence": { "path": "x", "insecure": true, "encryption-passphrase": "y" } }),
            "`encryption-passphrase`",
        ),
        (json!({ "channels": [{ "name": LOBBY, "participants": [] }] }), "`participants`"),
        (
            json!({ "channels": [{ "name": LOBBY, "participants": ["a/b/c"], "mls": false }] }),
            "mls",
        ),
        (
            api(json!({ "tls": { "cert_file": "x", "key_file": "y" } })),
            "`api-server.tls.cert_file`",
        ),
        (api(json!({ "tls": {} })), "`api-server.tls`"),
        (
            api(
                json!({ "tls": { "source": { "type": "file", "cert": "missing", "key": "missing" } } }),
            ),
            "`api-server.tls`",
        ),
        (
            api(
                json!({ "tls": { "insecure": true, "client_ca": { "type": "file", "path": "x" } } }),
            ),
            "`client_ca`",
        ),
        (api(json!({ "read_buffer_size": 1 })), "`api-server.read_buffer_size`"),
        (api(json!({ "auth": { "type": "none", "password": "x" } })), "`api-server.auth.password`"),
        (api(json!({ "auth": { "type": "spire" } })), "`api-server.auth`"),
        (
            api(json!({ "auth": { "type": "jwt", "key": { "type": "autoresolve" } } })),
            "`api-server.auth.key.type`",
        ),
        (api(json!({ "endpoint": "unix:///x" })), "`api-server.endpoint`"),
        (api(public()), "`require-signatures: true`"),
    ];
    for (settings, name) in rows {
        let error = start_error(&yaml(NODE, settings.clone())).await;
        assert!(error.as_ref().is_some_and(|it| it.contains(name)), "{settings}: {error:?}");
    }

    let password = json!({ "auth": { "type": "basic", "username": "a", "password": "b" } });
    for settings in
        [with(api(public()), json!({ "require-signatures": true })), api(with(public(), password))]
    {
        ManagerConfig::parse(&yaml(NODE, settings)).unwrap();
    }
    let misplaced = yaml(NODE, json!({ "auth": "a secret in the wrong place" }));
    assert!(!start_error(&misplaced).await.unwrap().contains("wrong place"));
}

#[tokio::test]
async fn a_file_as_people_save_it_is_read() {
    let stage = Stage::new().await;
    let secret = stage.file("secret", "a secret of at least thirty-two bytes");
    let text = yaml(
        NODE,
        json!({ "auth": { "type": "shared_secret", "secret": format!("${{file:{}}}", secret.display()) } }),
    );
    let saved =
        format!("\u{feff}# A comment\n{text}  operators:\n  channels: []\n").replace('\n', "\r\n");
    assert_eq!(start_error(&saved).await, None);

    let manual = std::fs::read_to_string(tools::root().join("docs/channels.md")).unwrap();
    let sample = manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let directory = stage.directory.path();
    let make_keys = manual.split("```sh\n").nth(2).unwrap().split("```").next().unwrap();
    assert!(
        with_tools("sh")
            .args(["-ec", make_keys])
            .current_dir(directory)
            .status()
            .await
            .unwrap()
            .success()
    );
    let sample = sample.replace("http://127.0.0.1:46357", &stage.node.url).replace(":10356", ":0");
    let mut command = anteroom(&["channel-manager"]);
    stage.file("config.yaml", sample);
    Running::until(command.current_dir(directory).env("STATE_PASSPHRASE", "x"), "is listening")
        .await;
}

#[tokio::test]
async fn in_config_mode_the_channels_follow_the_file_alone() {
    let stage = Stage::new().await;
    let [alice, bob] = [stage.participant("alice").await, stage.participant("bob").await];
    let listing = |participants: [&str; 2]| {
        with(
            stage.persistence(true),
            json!({ "channels": [{ "name": LOBBY, "participants": participants }] }),
        )
    };
    let (mut process, manager) = stage.process(stage.persistence(true)).await;
    manager.create(unsigned("test/rooms/unlisted")).await.unwrap();
    process.signal("TERM").await;

    let (mut process, manager) = stage.process(listing([&alice.name, &bob.name])).await;
    manager.await_participants(LOBBY, &["alice", "bob", "manager"]).await;
    assert_eq!(
        manager.channels().await,
        [ChannelInfo { channel_name: LOBBY.into(), owner: None, expires_at: None }]
    );
    let refusal = "channel manager is running in config mode; modify the config file and restart to change channels or participants";
    let outcomes = [
        manager.create(unsigned("bad")).await,
        manager.delete(LOBBY, None).await,
        manager.add(LOBBY, "a/b/c", None).await,
        manager.remove(LOBBY, &bob.name, None).await,
    ];
    assert_eq!(outcomes.to_vec(), vec![Err(refusal.to_owned()); 4]);
    process.signal("TERM").await;

    let (_process, manager) = stage.process(listing([&alice.name, "test/agents/carol"])).await;
    manager.await_participants(LOBBY, &["alice", "manager"]).await;
    let carol = stage.participant("carol").await;
    manager.await_participants(LOBBY, &["alice", "carol", "manager"]).await;
    assert_heard(&alice, &[&carol], &[&bob]).await;
}
