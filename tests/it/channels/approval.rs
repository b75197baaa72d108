//! Asking the owner over SlimRPC.

use std::{path::PathBuf, time::Duration};

use anteroom::moderator::APPROVAL_RPC;
use approval_response::Decision;
use prost::Message;
use slim_rpc::{RpcError, Server};
use tokio::sync::mpsc;

use super::stage::{network::Online, *};

pub const DESK: &str = "test/owners/desk";
const NOT_ASKED: &str = "could not ask the channel owner for approval";

pub fn with_callback(owner: &Key) -> CreateChannelRequest {
    owner.signs(
        CreateChannelRequest { owner_callback_name: Some(DESK.into()), ..unsigned(LOBBY) },
        json!({}),
    )
}

pub fn example(name: &str) -> PathBuf {
    let path = PathBuf::from(env!("CARGO_BIN_EXE_anteroom")).with_file_name("examples").join(name);
    assert!(path.exists(), "{path:?} is missing: run the tests without --test");
    path
}

/// An endpoint that answers by the participant's name. It gives each request that it gets.
pub async fn owner_endpoint(
    stage: &Stage,
    owner: &Key,
) -> mpsc::UnboundedReceiver<ApprovalRequest> {
    let it = network::credentials(DESK, shared_secret()).await.unwrap();
    let (online, calls) =
        Online::connect(&stage.node.url, DESK, it.provider, it.verifier).await.unwrap();
    let name = online.app.app_name().clone();
    let server = Server::new_with_connection_and_runtime(
        online.app.clone(),
        name,
        Some(online.connection),
        calls,
        None,
    );
    let (owner, (seen, requests)) =
        (Key::from_pem(owner.pem.clone()).unwrap(), mpsc::unbounded_channel());
    server.register_unary_unary(APPROVAL_RPC.0, APPROVAL_RPC.1, move |request: Vec<u8>, _| {
        let request = ApprovalRequest::decode(&request[..]).unwrap();
        seen.send(request.clone()).ok();
        let grant = Decision::Grant(owner.grant(LOBBY, "test/agents/alice", "delete"));
        async move {
            let decision = match request.participant_name.rsplit('/').next().unwrap() {
                "slow" => std::future::pending().await,
                "failing" => return Err(RpcError::internal("out of order")),
                "garbled" => return Ok(vec![0xff]),
                "undecided" => None,
                "denied" => Some(Decision::Denied("not today".into())),
                _ => Some(grant),
            };
            Ok(ApprovalResponse { decision }.encode_to_vec())
        }
    });
    tokio::spawn(async move { (server.serve().await, online) });
    requests
}

#[tokio::test]
async fn the_example_endpoint_approves_one_request_and_denies_another() {
    let (ours, owner, alice_key) = (key(), key(), key());
    let settings =
        json!({ "auth": ours.auth(&[owner.did(), alice_key.did()]), "require-signatures": true });
    let (stage, manager) = Stage::with_manager(settings).await;
    let alice = stage.participant_with("alice", alice_key.auth(&[ours.did()])).await;
    let mut command = tokio::process::Command::new(example("owner_endpoint"));
    command.args([
        "--node",
        &stage.node.url,
        "--name",
        DESK,
        "--manager",
        &ours.did().to_string(),
        &alice.name,
    ]);
    let endpoint = Running::until(
        command.arg("--key").arg(stage.file("owner.pem", &owner.pem)).kill_on_drop(true),
        "answers",
    )
    .await;
    manager.create(with_callback(&owner)).await.unwrap();

    manager.add(LOBBY, &alice.name, None).await.unwrap();
    assert!(alice.gets(true, PATIENCE).await);
    assert_refused(
        manager.add(LOBBY, "test/agents/mallory", None).await,
        "channel owner denied the request: only the guests",
    );
    assert_eq!(manager.participants(LOBBY).await.unwrap(), ["alice", "manager"]);
    assert!(endpoint.output().contains("approved") && endpoint.output().contains("denied"));
}

#[tokio::test]
async fn only_a_fitting_grant_from_the_owner_makes_the_change() {
    let (stage, owner) = (Stage::new().await, key());
    let mut bound = stage.bind(json!({})).await;
    bound.approval_deadline = Duration::from_secs(5);
    let (manager, mut requests) = (run(bound).await, owner_endpoint(&stage, &owner).await);
    manager.create(with_callback(&owner)).await.unwrap();
    let alice = stage.participant("alice").await;
    manager.add(LOBBY, &alice.name, owner.grants("add", &alice.name)).await.unwrap();
    assert_refused(manager.remove(LOBBY, &alice.name, Some(b"{}".into())).await, "invalid grant");
    assert!(requests.is_empty(), "the owner is asked only when no grant was sent");

    let rows = [
        ("denied", "channel owner denied the request: not today".to_owned()),
        ("failing", format!("{NOT_ASKED}: approval call failed: ")),
        ("garbled", format!("{NOT_ASKED}: malformed approval response: ")),
        ("undecided", format!("{NOT_ASKED}: malformed approval response: ")),
        ("bob", "grant does not authorize this change".into()),
        ("slow", "channel owner did not answer the approval request in time".into()),
    ];
    for (name, start) in rows {
        assert_refused(manager.add(LOBBY, &format!("test/agents/{name}"), None).await, &start);
        assert_eq!(requests.recv().await.unwrap().action(), ParticipantAction::Add);
    }
    manager.remove(LOBBY, &alice.name, None).await.unwrap();
    let asked = ApprovalRequest {
        channel_name: LOBBY.into(),
        participant_name: alice.name.clone(),
        action: ParticipantAction::Delete.into(),
        requester: None,
    };
    assert_eq!(requests.recv().await, Some(asked));
}

#[tokio::test]
async fn an_absent_owner_approves_nothing() {
    let ((_stage, manager), owner) = (Stage::with_manager(json!({})).await, key());
    manager.create(with_callback(&owner)).await.unwrap();
    assert_refused(
        manager.add(LOBBY, "a/b/c", None).await,
        &format!("{NOT_ASKED}: approval call failed: "),
    );
}
