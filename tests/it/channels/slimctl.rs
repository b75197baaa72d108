//! SLIM's own command line. It takes minutes to install, so `make test-slimctl` runs this.

use super::stage::*;

#[tokio::test]
#[ignore = "make test-slimctl"]
async fn slimctl_drives_every_command_over_mutual_tls() {
    let (stage, owner, operator) = (Stage::new().await, key(), key());
    let (path, address) = (tools::certificates(stage.directory.path()), free_address());
    let tls = json!({
        "source": { "type": "file", "cert": path("server.crt"), "key": path("server.key") },
        "client_ca": { "type": "file", "path": path("ca.crt") },
    });
    let settings = json!({
        "api-server": { "endpoint": address, "tls": tls },
        "require-signatures": true,
        "operators": [operator.did()],
    });
    tokio::spawn(stage.bind(settings).await.run(None, Default::default()));
    stage.file("owner.pem", &owner.pem);
    stage.file("operator.pem", &operator.pem);
    let slimctl = async |line: String| {
        let mut command = with_tools(tools::installed(".tools/bin/slimctl").to_str().unwrap());
        let line = format!(
            "--server {address} --tls.ca_file ca.crt --tls.cert_file client.crt --tls.key_file client.key cm {line}"
        );
        command
            .args(line.split_whitespace())
            .current_dir(&stage.directory)
            .env("HOME", stage.directory.path());
        let output = command.output().await.unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(text) } else { Err(text) }
    };
    let says = async |line: String, words: &str| slimctl(line).await.unwrap().contains(words);
    let (alice, bob, did) =
        (stage.participant("alice").await, stage.participant("bob").await, owner.did().to_string());

    assert!(says("did-key --key owner.pem".into(), &did).await);
    let create = format!(
        "create-channel {LOBBY} --ttl-seconds 600 --owner-callback-name a/b/c --key owner.pem --audience {MANAGER}"
    );
    slimctl(create.clone()).await.unwrap();
    assert!(
        slimctl(create).await.unwrap_err().contains(&format!("channel {LOBBY} already exists"))
    );
    stage.file(
        "create.json",
        owner
            .signs(CreateChannelRequest { mls_enabled: false, ..unsigned("a/b/plain") }, json!({}))
            .owner_proof
            .unwrap(),
    );
    slimctl("create-channel a/b/plain --disable-mls --signed-request-file create.json".into())
        .await
        .unwrap();
    assert!(says("list-channels".into(), LOBBY).await && says("list-channels".into(), &did).await);

    slimctl(format!("add-participant {LOBBY} {} --key owner.pem", alice.name)).await.unwrap();
    stage.file("grant.json", owner.grants("add", &bob.name).unwrap());
    slimctl(format!("add-participant {LOBBY} {} --grant-file grant.json", bob.name)).await.unwrap();
    assert!(says(format!("list-participants {LOBBY}"), &bob.name).await);
    assert_heard(&alice, &[&bob], &[]).await;
    assert!(
        slimctl(format!("delete-participant {LOBBY} {} --key operator.pem", bob.name))
            .await
            .unwrap_err()
            .contains("invalid grant")
    );
    slimctl(format!("delete-participant {LOBBY} {} --key owner.pem", bob.name)).await.unwrap();
    assert!(
        bob.gets(false, PATIENCE).await
            && !says(format!("list-participants {LOBBY}"), &bob.name).await
    );

    slimctl(format!("delete-channel {LOBBY} --key owner.pem --audience {MANAGER}")).await.unwrap();
    slimctl(format!("delete-channel a/b/plain --key operator.pem --audience {MANAGER}"))
        .await
        .unwrap();
    assert!(!says("list-channels".into(), &did).await);
}
