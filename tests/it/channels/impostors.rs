//! A trusted key that speaks in a member's name.

use prost::Message;
use slim_auth::{auth_provider::AuthProvider, traits::TokenProvider, utils::sign_header_aad};
use slim_datapath::{
    api::{
        CommandPayload, HeaderIntegrityAad, ProtoMessage, ProtoName,
        ProtoSessionMessageType as Kind, ProtoSessionType,
    },
    messages::utils::LEAVING_SESSION,
};
use slim_session::name_id::app_id;

use super::stage::*;

/// Sends the moderator of `member`'s channel a request that `signer` has signed.
async fn ask_to_leave(
    member: &Participant,
    (token_of, signer): (&AuthProvider, &AuthProvider),
    source: ProtoName,
) {
    let (kind, payload) =
        (Kind::LeaveRequest, CommandPayload::builder().leave_request().as_content());
    let session = member.session.borrow().clone().unwrap();
    let roster = session.participants_list().await.unwrap();
    let (moderator, _) =
        roster.into_iter().find(|(name, _)| name.to_string().starts_with(MANAGER)).unwrap();
    let header = HeaderIntegrityAad {
        version: 1,
        source: Some(source.clone()),
        destination: Some(moderator.clone()),
        identity: token_of.get_token().unwrap(),
        session_type: ProtoSessionType::Multicast.into(),
        session_message_type: kind.into(),
        session_id: session.id(),
        message_id: rand::random_range(1..u32::MAX),
        payload_type: String::new(),
    };
    let mut message = ProtoMessage::builder()
        .source(source)
        .destination(moderator)
        .identity(&header.identity)
        .session_type(ProtoSessionType::Multicast)
        .session_message_type(kind)
        .session_id(header.session_id)
        .message_id(header.message_id)
        .payload(payload)
        .build_publish()
        .unwrap();
    message.insert_metadata(LEAVING_SESSION.into(), "TRUE".into());
    let (secret, public) = signer.get_signature_keys().unwrap();
    message.get_slim_header_mut().e2e_header_sig =
        Some(sign_header_aad(&header.encode_to_vec(), &secret, &public).unwrap());
    member
        .online
        .service
        .message_processor()
        .send_msg(message, member.online.connection)
        .await
        .unwrap();
}

#[tokio::test]
async fn only_a_member_itself_can_leave_in_its_name() {
    let (stage, manager) = Stage::with_manager(json!({})).await;
    // Without MLS the library checks least.
    manager.create(CreateChannelRequest { mls_enabled: false, ..unsigned(LOBBY) }).await.unwrap();
    let [bob, carol] = [stage.participant("bob").await, stage.participant("carol").await];
    for member in [&bob, &carol] {
        manager.add(LOBBY, &member.name, None).await.unwrap();
    }
    let own = network::credentials("test/agents/alice", shared_secret()).await.unwrap();
    let alice = Participant::connect(
        &stage.node.url,
        "test/agents/alice",
        own.provider.clone(),
        own.verifier.into(),
    )
    .await
    .unwrap();
    manager.add(LOBBY, &alice.name, None).await.unwrap();
    assert!(alice.gets(true, PATIENCE).await);

    let other = network::credentials(&alice.name, shared_secret()).await.unwrap().provider;
    let hers = alice.online.app.app_name().clone();
    let like_hers = hers.clone().with_id(app_id(&other.get_id().unwrap()));
    for (token_of, source) in [(&other, &hers), (&other, &like_hers), (&own.provider, &hers)] {
        ask_to_leave(&alice, (token_of, &other), source.clone()).await;
    }
    assert_heard(&bob, &[&alice, &carol], &[&bob]).await;
    assert_eq!(manager.participants(LOBBY).await.unwrap(), ["alice", "bob", "carol", "manager"]);

    // The same command works when it is her own.
    ask_to_leave(&alice, (&own.provider, &own.provider), hers).await;
    manager.await_participants(LOBBY, &["bob", "carol", "manager"]).await;
}
