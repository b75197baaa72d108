//! The rows of the API reference's error tables, but for those of approvals, and the order of checks.

use std::sync::Arc;

use anteroom::{
    moderator::{BadDocument, CreateRequest, DeleteRequest, DidKeyVerifier, Grant, Verifier},
    primitives::{Clock, SystemClock},
};
use futures_util::future::join_all;

use super::stage::*;

const ALICE: &str = "test/agents/alice";
const NOT_VERIFIED: &str = "the signature does not verify against the signer's key";

fn now() -> u64 {
    SystemClock.now().secs()
}

fn refusal(text: impl Into<String>) -> Outcome {
    Err(text.into())
}

fn edited(document: Option<Vec<u8>>, changes: Value) -> Option<Vec<u8>> {
    Some(with(serde_json::from_slice(&document?).unwrap(), changes).to_string().into())
}

fn grant(key: &Key, changes: Value) -> Option<Vec<u8>> {
    let document = json!({ "channel": LOBBY, "invitee": ALICE, "action": "add", "role": "member" });
    Some(key.sign("SLIM-CHANNEL-GRANT/1", with(document, changes)))
}

#[tokio::test]
async fn a_create_is_checked_in_order_and_a_refusal_leaves_nothing() {
    let ((_stage, manager), owner) = (Stage::with_manager(json!({})).await, key());
    let bad_proof = CreateChannelRequest { owner_proof: Some(b"{".into()), ..unsigned(LOBBY) };
    let bad_callback =
        CreateChannelRequest { owner_callback_name: Some("a/b".into()), ..bad_proof.clone() };
    let bad_name = CreateChannelRequest { channel_name: "a//c".into(), ..bad_callback.clone() };
    let zero_ttl = CreateChannelRequest { ttl_seconds: Some(0), ..bad_name.clone() };
    let signed = |changes| owner.signs(unsigned(LOBBY), changes);
    let proof = |owner_proof| CreateChannelRequest { owner_proof, ..unsigned(LOBBY) };
    let tampered = |changes| proof(edited(signed(json!({})).owner_proof, changes));
    let invalid = |rest: &str| format!("invalid signed create request: {rest}");
    let mismatch = || "signed create request does not match this request".to_owned();
    let rows = [
        (zero_ttl, "ttl-seconds must be positive".into()),
        (bad_name, "invalid channel name: invalid name format: a//c".into()),
        (unsigned("a/b/c/d"), "invalid channel name: invalid name format: a/b/c/d".into()),
        (bad_callback, "invalid owner callback name: invalid name format: a/b".into()),
        (
            CreateChannelRequest { owner_callback_name: Some("a/b/c".into()), ..unsigned(LOBBY) },
            "owner-callback-name needs a signed create request: a channel with no owner has no one to ask".into(),
        ),
        (bad_proof, invalid("malformed: ")),
        (proof(Some(Vec::new())), invalid("malformed: ")),
        (signed(json!({ "owner_callback_name": "" })), invalid("malformed: owner_callback_name")),
        (signed(json!({ "nonce": "a\0b", "owner": "mailto:x" })), invalid("malformed: a field contains a NUL")),
        (signed(json!({ "owner": "mailto:x" })), invalid("unsupported owner identifier format: mailto:x")),
        (tampered(json!({ "signature": "AA" })), invalid("malformed: the signature")),
        (tampered(json!({ "signature": "AA==" })), invalid(NOT_VERIFIED)),
        (tampered(json!({ "nonce": "another" })), invalid(NOT_VERIFIED)),
        (signed(json!({ "owner": key().did() })), invalid(NOT_VERIFIED)),
        (signed(json!({ "channel": "a/b/c", "audience": "x" })), mismatch()),
        (signed(json!({ "mls_enabled": false })), mismatch()),
        (signed(json!({ "ttl_seconds": 5 })), mismatch()),
        (signed(json!({ "owner_callback_name": "a/b/c" })), mismatch()),
        (
            signed(json!({ "audience": "x", "not_after": 1 })),
            format!(r#"signed create request is for "x", not this channel manager ("{MANAGER}")"#),
        ),
        (
            signed(json!({ "not_after": now() + 25 * 3600 })),
            "signed create request is valid for too long: not_after may be at most 24 hours ahead".into(),
        ),
        (signed(json!({ "not_after": now() - 1 })), "signed create request has expired".into()),
    ];
    for (request, start) in rows {
        assert_refused(manager.create(request).await, &start);
    }
    assert_eq!(manager.channels().await, []);

    let request = owner.creates(LOBBY);
    manager.create(request.clone()).await.unwrap();
    let again = CreateChannelRequest { ttl_seconds: Some(0), ..unsigned(LOBBY) };
    assert_eq!(manager.create(again).await, refusal(format!("channel {LOBBY} already exists")));
    manager.delete(LOBBY, owner.deletes(LOBBY, json!({}))).await.unwrap();
    assert_eq!(
        manager.create(request).await,
        refusal("signed create request has already been used")
    );
}

#[tokio::test]
async fn a_delete_needs_the_owner_or_an_operator() {
    let (owner, operator) = (key(), key());
    let (_stage, manager) =
        Stage::with_manager(json!({ "operators": [key().did(), operator.did()] })).await;
    manager.create(owner.signs(unsigned(LOBBY), json!({ "nonce": "once" }))).await.unwrap();
    let signed = |changes| owner.deletes(LOBBY, changes);
    let rows = [
        (None, format!("channel {LOBBY} can only be deleted with a request signed by its owner")),
        (Some(b"[]".into()), "invalid signed delete request: malformed: ".into()),
        (key().deletes(LOBBY, json!({})), format!("invalid signed delete request: {NOT_VERIFIED}")),
        (
            signed(json!({ "channel": "a/b/c", "audience": "x" })),
            "signed delete request is for a different channel".into(),
        ),
        (
            signed(json!({ "audience": "x" })),
            format!(r#"signed delete request is for "x", not this channel manager ("{MANAGER}")"#),
        ),
        (
            signed(json!({ "not_after": u64::MAX })),
            "signed delete request is valid for too long: not_after may be at most 24 hours ahead"
                .into(),
        ),
        (signed(json!({ "not_after": 1 })), "signed delete request has expired".into()),
        (signed(json!({ "nonce": "once" })), "signed delete request has already been used".into()),
    ];
    for (proof, start) in rows {
        assert_refused(manager.delete(LOBBY, proof).await, &start);
    }
    assert_refused(manager.add(LOBBY, ALICE, operator.grants("add", ALICE)).await, "invalid grant");
    manager.delete(LOBBY, operator.deletes(LOBBY, json!({}))).await.unwrap();
    assert_eq!(manager.delete(LOBBY, None).await, refusal(format!("channel {LOBBY} not found")));
    assert_eq!(manager.participants(LOBBY).await, Err(format!("channel {LOBBY} not found")));
}

#[tokio::test]
async fn a_change_needs_the_owners_grant_and_each_works_once() {
    let ((stage, manager), owner) = (Stage::with_manager(json!({})).await, key());
    assert_eq!(
        manager.add(LOBBY, "bad", None).await,
        refusal(format!("channel {LOBBY} not found"))
    );
    manager.create(owner.creates(LOBBY)).await.unwrap();
    assert_eq!(
        manager.add(LOBBY, "bad", None).await,
        refusal(format!("channel {LOBBY} requires a grant from its owner"))
    );
    let rows = [
        (Some(Vec::new()), "invalid grant: malformed: ".to_owned()),
        (grant(&owner, json!({ "action": "promote" })), "invalid grant: malformed: action".into()),
        (grant(&owner, json!({ "role": "\0" })), "invalid grant: malformed: ".into()),
        (grant(&key(), json!({})), format!("invalid grant: {NOT_VERIFIED}")),
        (
            edited(grant(&owner, json!({})), json!({ "role": "admin" })),
            format!("invalid grant: {NOT_VERIFIED}"),
        ),
        (
            grant(&owner, json!({ "channel": "a/b/c" })),
            "grant does not authorize this change".into(),
        ),
        (
            grant(&owner, json!({ "invitee": "a/b/c" })),
            "grant does not authorize this change".into(),
        ),
        (
            grant(&owner, json!({ "action": "delete", "not_after": 1 })),
            "grant does not authorize this change".into(),
        ),
        (grant(&owner, json!({ "not_after": 1 })), "grant has expired".into()),
    ];
    for (grant, start) in rows {
        assert_refused(manager.add(LOBBY, ALICE, grant).await, &start);
    }
    let bad_name = manager.add(LOBBY, "bad", owner.grants("add", "bad")).await;
    assert_eq!(bad_name, refusal("invalid participant name: invalid name format: bad"));
    let not_removed = manager.remove(LOBBY, ALICE, owner.grants("delete", ALICE)).await;
    assert_refused(
        not_removed,
        &format!("failed to remove participant {ALICE} from channel {LOBBY}: "),
    );

    let _alice = stage.participant("alice").await;
    let for_later = grant(&owner, json!({ "not_after": now() + 365 * 86400 }));
    let mut outcomes = join_all((0..8).map(|_| manager.add(LOBBY, ALICE, for_later.clone()))).await;
    outcomes.retain(|it| *it != refusal("grant has already been used"));
    assert_eq!(outcomes, [Ok(())]);
    let twice = manager.add(LOBBY, ALICE, owner.grants("add", ALICE)).await;
    assert_refused(twice, &format!("failed to invite participant {ALICE} to channel {LOBBY}: "));
    manager.remove(LOBBY, ALICE, owner.grants("delete", ALICE)).await.unwrap();
}

#[tokio::test]
async fn with_signatures_required_an_ownerless_channel_is_an_operators_to_delete() {
    let (stage, operator) = (Stage::new().await, key());
    let (mut process, manager) = stage.process(stage.persistence(true)).await;
    manager.create(unsigned(LOBBY)).await.unwrap();
    process.signal("TERM").await;

    let strict = with(stage.persistence(true), json!({ "require-signatures": true }));
    let (mut process, manager) = stage.process(strict.clone()).await;
    let with_callback =
        CreateChannelRequest { owner_callback_name: Some(ALICE.into()), ..unsigned("a/b/c") };
    assert_eq!(
        manager.create(with_callback).await,
        refusal("this channel manager requires a create request signed by the channel's owner")
    );
    assert_eq!(
        manager.add(LOBBY, ALICE, None).await,
        refusal(format!(
            "channel {LOBBY} has no owner to sign for changes, and this channel manager refuses unsigned ones"
        ))
    );
    assert_eq!(
        manager.delete(LOBBY, None).await,
        refusal(format!(
            "channel {LOBBY} has no owner: only a delete request signed by an operator can delete it"
        ))
    );
    assert_eq!(
        manager.delete(LOBBY, operator.deletes(LOBBY, json!({}))).await,
        refusal(format!(
            "channel {LOBBY} has no owner and this channel manager has no operators, so it can't be deleted"
        ))
    );
    process.signal("TERM").await;
    assert!(process.output().contains("has no operators"), "refusals are logged");

    let (_process, manager) =
        stage.process(with(strict, json!({ "operators": [operator.did()] }))).await;
    manager.delete(LOBBY, operator.deletes(LOBBY, json!({}))).await.unwrap();
}

#[tokio::test]
async fn what_cannot_be_written_down_is_refused() {
    let (stage, owner) = (Stage::new().await, key());
    let manager = run(stage.bind(stage.persistence(true)).await).await;
    manager.create(owner.creates(LOBBY)).await.unwrap();
    let file = stage.directory.path().join("state/anteroom/slim-617069.db");
    let database = rusqlite::Connection::open(file).unwrap();
    let fail_writes_of = |prefix| {
        let trigger = format!(
            "DROP TRIGGER IF EXISTS fault; CREATE TRIGGER fault BEFORE INSERT ON kvs \
             WHEN NEW.key LIKE '{prefix}%' BEGIN SELECT RAISE(FAIL, 'disk full'); END"
        );
        database.execute_batch(&trigger).unwrap();
    };

    fail_writes_of("nonce:");
    let (create, delete) = (owner.creates("a/b/c"), owner.deletes(LOBBY, json!({})));
    assert_refused(
        manager.create(create.clone()).await,
        "could not record the signed create request's use: ",
    );
    assert_refused(
        manager.delete(LOBBY, delete.clone()).await,
        "could not record the signed delete request's use: ",
    );
    assert_refused(
        manager.add(LOBBY, ALICE, owner.grants("add", ALICE)).await,
        "could not record the grant's use: ",
    );
    fail_writes_of("channel:");
    assert_eq!(manager.create(create).await, refusal("failed to record state of channel a/b/c"));
    assert_eq!(manager.channel_names().await, [LOBBY]);
    manager.delete(LOBBY, delete).await.unwrap();
}

/// A create request is its own JSON, unsigned, and its owner is a login.
struct Logins;

impl Verifier for Logins {
    fn create_request(&self, proof: &[u8]) -> Result<CreateRequest, BadDocument> {
        Ok(serde_json::from_slice(proof).unwrap())
    }

    fn delete_request(&self, proof: &[u8], signer: &str) -> Result<DeleteRequest, BadDocument> {
        DidKeyVerifier.delete_request(proof, signer)
    }

    fn grant(&self, grant: &[u8], owner: &str) -> Result<Grant, BadDocument> {
        DidKeyVerifier.grant(grant, owner)
    }
}

#[tokio::test]
async fn another_verifier_changes_what_a_proof_means() {
    let (stage, signer) = (Stage::new().await, key());
    let mut bound = stage.bind(json!({})).await;
    bound.policy.verifier = Arc::new(Logins);
    let manager = run(bound).await;
    manager.create(signer.signs(unsigned(LOBBY), json!({ "owner": "login:owner" }))).await.unwrap();
    assert_eq!(manager.channels().await[0].owner.as_deref(), Some("login:owner"));
    let unsupported = "unsupported owner identifier format: login:owner";
    assert_eq!(
        manager.add(LOBBY, ALICE, signer.grants("add", ALICE)).await,
        refusal(format!("invalid grant: {unsupported}"))
    );
    let deleted = manager.delete(LOBBY, signer.deletes(LOBBY, json!({}))).await;
    assert_eq!(deleted, refusal(format!("invalid signed delete request: {unsupported}")));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_name_has_one_owner_however_it_is_spelt_or_raced_for() {
    let (stage, owners) = (Stage::new().await, [key(), key(), key(), key()]);
    let manager = run(stage.bind(stage.persistence(true)).await).await;
    let spellings = [LOBBY, "test/rooms/lobby ", " test / rooms / lobby", LOBBY];
    for _ in 0..10 {
        let creates =
            owners.iter().zip(spellings).map(|(key, name)| manager.create(key.creates(name)));
        let outcomes = join_all(creates).await;
        let winners: Vec<_> = owners.iter().zip(&outcomes).filter(|(_, it)| it.is_ok()).collect();
        let [(winner, _)] = winners[..] else { panic!("{outcomes:?}") };
        let listed = ChannelInfo {
            channel_name: LOBBY.into(),
            owner: Some(winner.did().to_string()),
            expires_at: None,
        };
        assert_eq!(manager.channels().await, [listed]);

        // The name is free only once its owner has gone with it.
        let (deleted, created) = tokio::join!(
            manager.delete(LOBBY, winner.deletes(LOBBY, json!({}))),
            manager.create(owners[0].creates(LOBBY))
        );
        deleted.unwrap();
        if created.is_ok() {
            assert_refused(
                manager.add(LOBBY, ALICE, None).await,
                &format!("channel {LOBBY} requires a grant"),
            );
            manager.delete(LOBBY, owners[0].deletes(LOBBY, json!({}))).await.unwrap();
        }
    }
}
