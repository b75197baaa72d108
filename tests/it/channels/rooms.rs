//! Rooms whose channels follow their rosters.

use std::time::Duration;

use anteroom::slim::Trust;
use slim_auth::{
    auth_provider::AuthProvider,
    builder::JwtBuilder,
    jwt::{Algorithm, KeyData, KeyFormat},
};

use super::{approval::example, stage::*};

/// A wallet, and its identity on SLIM.
struct Member {
    agent: Agent,
    name: String,
    key: Key,
}

impl Member {
    fn new(agent: Agent, name: &str) -> Self {
        Self { agent, name: format!("test/agents/{name}"), key: key() }
    }

    fn slim(&self) -> Value {
        json!({ "slim": { "participant": self.name, "did": self.key.did() } })
    }

    async fn joins_as(&self, room: &Room, slim: Value) -> Reply {
        self.agent.api.post("join", &with(self.agent.join_body(room).await, slim)).await
    }

    async fn connects(&self, stage: &Stage) -> Participant {
        let provider = network::credentials(&self.name, self.key.auth(&[])).await.unwrap().provider;
        Participant::connect(&stage.node.url, &self.name, provider, Trust::any_did_key())
            .await
            .unwrap()
    }
}

struct Setting {
    stage: Stage,
    app: TestApp,
    manager: Manager,
    moderator: Key,
}

impl Setting {
    async fn new() -> Self {
        let (stage, moderator) = (Stage::new().await, key());
        let (file, address) = stage.config_file(json!({ "auth": moderator.auth(&[]) }));
        let app = TestApp::start_with(
            StoreKind::Embedded,
            &[("CHANNELS__CONFIG_FILE", file.to_str().unwrap())],
        )
        .await;
        Self { stage, app, manager: Manager::at(&address).await, moderator }
    }
}

/// A live room that the first has opened and the others have joined.
async fn room_of<const N: usize>(
    app: &TestApp,
    api: &Api,
    names: [&str; N],
) -> (Room, [Member; N]) {
    let mut agents = app.crowd(N).await.into_iter();
    let members = names.map(|name| Member::new(agents.next().unwrap().via(api), name));
    let room = members[0].agent.opens(live(members[0].slim())).await;
    for member in &members[1..] {
        member.joins_as(&room, member.slim()).await.ok();
    }
    (room, members)
}

async fn connect<const N: usize>(stage: &Stage, members: &[Member; N]) -> [Participant; N] {
    let all = futures_util::future::join_all(members.iter().map(|member| member.connects(stage)));
    all.await.try_into().ok().unwrap()
}

async fn await_states(api: &Api, room: &Room, expected: &[&str]) {
    eventually(async || {
        let session = api.session(room).await.ok();
        session["agents"].as_array().unwrap().iter().map(|it| &it["slim"]["state"]).eq(expected)
    })
    .await;
}

#[tokio::test]
async fn the_example_plays_to_its_end() {
    let output = with_tools(example("encrypted_room").to_str().unwrap()).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(
        String::from_utf8(output.stdout).unwrap().ends_with("bob and the impostor read nothing.\n")
    );
}

#[tokio::test]
async fn the_channel_follows_every_way_out_and_ends_with_the_room() {
    let Setting { stage, app, manager, moderator } = Setting::new().await;
    let (room, members) = room_of(&app, &app, ["alice", "bob", "carol", "dave", "erin"]).await;
    await_states(&app, &room, &["invited"; 5]).await;
    let [alice, bob, carol, dave, erin] = connect(&stage, &members).await;
    await_states(&app, &room, &["joined"; 5]).await;
    let session = app.session(&room).await.ok();
    let channel = session["slimChannel"].as_str().unwrap();
    assert_eq!(session["slimModerator"], moderator.did().to_string());
    assert_eq!(
        session["agents"][1]["slim"],
        with(members[1].slim()["slim"].clone(), json!({ "state": "joined" }))
    );
    assert!(alice.session.borrow().as_ref().unwrap().dst().to_string().starts_with(channel));
    assert_heard(&alice, &[&bob, &carol, &dave, &erin], &[]).await;

    let refusal =
        Err(format!("channel {channel} is an Anteroom room's, and follows its roster alone"));
    assert_eq!(manager.add(channel, "a/b/c", None).await, refusal);
    assert_eq!(manager.remove(channel, &bob.name, None).await, refusal);
    assert_eq!(manager.delete(channel, None).await, refusal);
    assert_eq!(manager.create(unsigned(channel)).await, refusal);
    assert_eq!(manager.channel_names().await, [channel]);

    members[0].agent.kicks(&room, &members[1].agent).await.ok();
    members[2].agent.leaves(&room).await.ok();
    app.sell_all(&members[3].agent).await;
    members[0].agent.reverifies(&room).await.ejects(&[&members[3].agent]);
    manager.await_participants(channel, &["alice", "erin", "manager-rooms"]).await;
    assert_heard(&alice, &[&erin], &[&bob, &carol, &dave]).await;

    members[2].joins_as(&room, members[2].slim()).await.ok();
    await_states(&app, &room, &["joined"; 3]).await;
    assert_heard(&erin, &[&alice, &carol], &[]).await;
    members[0].agent.leaves(&room).await.ok();
    assert!(alice.gets(false, PATIENCE).await && erin.gets(false, PATIENCE).await);
    eventually(async || manager.channels().await.is_empty()).await;
}

#[tokio::test]
async fn a_channel_ends_when_its_room_expires() {
    let Setting { stage, app, .. } = Setting::new().await;
    let (_room, members) = room_of(&app, &app, ["alice"]).await;
    let [alice] = connect(&stage, &members).await;
    assert!(alice.gets(true, PATIENCE).await);
    app.clock.advance_secs(3600);
    assert!(alice.gets(false, PATIENCE).await);
}

#[tokio::test]
async fn nobody_gets_in_under_an_admitted_name() {
    let Setting { stage, app, .. } = Setting::new().await;
    let (room, members) = room_of(&app, &app, ["alice", "bob", "carol"]).await;
    let (alice, bob) = (members[0].connects(&stage).await, members[1].connects(&stage).await);
    await_states(&app, &room, &["joined", "joined", "invited"]).await;
    members[0].agent.kicks(&room, &members[1].agent).await.ok();
    assert!(bob.gets(false, PATIENCE).await);

    // The kicked one takes carol's name, first with his own did and then claiming hers.
    let (carol, his_key) = (&members[2], &members[1].key);
    let mut impostors = Vec::new();
    for claimed in [his_key, &carol.key] {
        let provider = signer(his_key, claimed, Duration::from_secs(3600));
        impostors.push(
            Participant::connect(&stage.node.url, &carol.name, provider, Trust::any_did_key())
                .await
                .unwrap(),
        );
    }
    // Longer than the longest rest between two invitations.
    assert!(
        !impostors[0].gets(true, Duration::from_secs(10)).await
            && impostors[1].session.borrow().is_none()
    );
    await_states(&app, &room, &["joined", "invited"]).await;

    impostors.pop();
    let carol = carol.connects(&stage).await;
    await_states(&app, &room, &["joined", "joined"]).await;
    assert_heard(&alice, &[&carol], &[&bob, &impostors[0]]).await;
}

fn signer(key: &Key, claimed: &Key, lifetime: Duration) -> AuthProvider {
    let pem = slim_auth::jwt::Key {
        algorithm: Algorithm::EdDSA,
        format: KeyFormat::Pem,
        key: KeyData::Data(key.pem.clone()),
    };
    let did = claimed.did().to_string();
    AuthProvider::jwt_signer(
        JwtBuilder::new()
            .issuer(&did)
            .subject(&did)
            .private_key(&pem)
            .token_duration(lifetime)
            .build()
            .unwrap(),
    )
}

/// MLS cannot remove anyone from a group that holds an expired token.
#[tokio::test]
async fn a_member_cannot_stay_by_letting_its_token_expire() {
    let Setting { stage, app, .. } = Setting::new().await;
    let (room, members) = room_of(&app, &app, ["alice", "carol", "bob"]).await;
    let (alice, carol) = (members[0].connects(&stage).await, members[1].connects(&stage).await);
    await_states(&app, &room, &["joined", "joined", "invited"]).await;
    let (bob, lifetime) = (&members[2], Duration::from_secs(3));
    let provider = signer(&bob.key, &bob.key, lifetime);
    let bob = Participant::connect(&stage.node.url, &bob.name, provider, Trust::any_did_key())
        .await
        .unwrap();
    await_states(&app, &room, &["joined"; 3]).await;
    let session_of = |member: &Participant| member.session.borrow().as_ref().map(|it| it.id());
    let first = session_of(&alice);
    tokio::time::sleep(lifetime).await;

    members[0].agent.kicks(&room, &members[2].agent).await.ok();
    eventually(async || {
        session_of(&alice).is_some_and(|it| Some(it) != first && Some(it) == session_of(&carol))
    })
    .await;
    assert_heard(&alice, &[&carol], &[&bob]).await;
}

#[tokio::test]
async fn a_member_who_lost_its_session_is_invited_again() {
    let Setting { stage, app, .. } = Setting::new().await;
    let (room, members) = room_of(&app, &app, ["alice", "bob"]).await;
    let [alice, bob] = connect(&stage, &members).await;
    await_states(&app, &room, &["joined"; 2]).await;
    drop(bob);
    let restarted = members[1].connects(&stage).await;
    // Three heartbeats have to be missed first.
    assert!(restarted.gets(true, PATIENCE * 3).await);
    assert_heard(&restarted, &[&alice], &[]).await;
}

#[tokio::test]
async fn stock_participants_take_part_if_they_trust_one_anothers_keys() {
    let Setting { stage, app, moderator, .. } = Setting::new().await;
    let (room, [alice, bob]) = room_of(&app, &app, ["alice", "bob"]).await;
    let in_rust =
        stage.participant_with("alice", alice.key.auth(&[moderator.did(), bob.key.did()])).await;
    let asked = json!({
        "node": stage.node.url, "name": bob.name, "did": bob.key.did(),
        "auth": bob.key.auth(&[moderator.did(), alice.key.did()]),
    });
    let talk = async {
        await_states(&app, &room, &["joined"; 2]).await;
        in_rust.say("hello").await.unwrap();
        assert_eq!(in_rust.hear(PATIENCE).await.as_deref(), Some("echo: hello"));
        alice.agent.kicks(&room, &bob.agent).await.ok();
    };
    let (in_python, ()) = tokio::join!(tools::python("slim_participant.py", &asked), talk);
    assert_eq!(in_python["heard"], "hello");
    assert!(in_python["ending"].as_str().unwrap().contains("closed"), "{in_python}");
}

#[tokio::test]
async fn a_stock_participant_that_does_not_trust_a_newcomer_is_not_left_on_old_keys() {
    let Setting { stage, app, moderator, .. } = Setting::new().await;
    let (room, [alice, bob, carol]) = room_of(&app, &app, ["alice", "bob", "carol"]).await;
    let wary =
        stage.participant_with("alice", alice.key.auth(&[moderator.did(), bob.key.did()])).await;
    let open = bob.connects(&stage).await;
    await_states(&app, &room, &["joined", "joined", "invited"]).await;

    let newcomer = carol.connects(&stage).await;
    await_states(&app, &room, &["invited", "joined", "joined"]).await;
    assert!(wary.gets(false, PATIENCE).await);
    assert_heard(&open, &[&newcomer], &[]).await;

    carol.agent.leaves(&room).await.ok();
    await_states(&app, &room, &["joined", "joined"]).await;
    assert_heard(&open, &[&wary], &[&newcomer]).await;
}

#[tokio::test]
async fn what_a_room_cannot_enforce_is_refused() {
    let Setting { app, moderator, stage: _stage, .. } = Setting::new().await;
    let (room, [alice]) = room_of(&app, &app, ["alice"]).await;
    let bob = Member::new(app.agent_holding(100).await, "bob");
    let slim = |changes| json!({ "slim": with(bob.slim()["slim"].clone(), changes) });
    let rows = [
        (json!({ "did": null }), "slim.did"),
        (json!({ "did": "did:key:z6Mk" }), "slim.did"),
        (json!({ "did": moderator.did() }), "slim.did"),
        (json!({ "participant": "bob" }), "slim.participant"),
        (json!({ "participant": "test/rooms/manager-rooms" }), "slim.participant"),
        (json!({ "dids": "x" }), "slim.dids"),
    ];
    for (changes, field) in rows {
        bob.joins_as(&room, slim(changes)).await.invalid(field);
    }
    for changes in
        [json!({ "participant": " test/agents/alice" }), json!({ "did": alice.key.did() })]
    {
        bob.joins_as(&room, slim(changes)).await.refused(409, "slim_identity_taken");
    }
    alice
        .agent
        .declares(terms(with(alice.slim(), json!({ "capacity": 256 }))))
        .await
        .invalid("capacity");
    bob.joins_as(&alice.agent.opens(live(json!({}))).await, bob.slim()).await.invalid("slim");

    let joined = bob.agent.joins(&room).await.ok();
    assert!(joined["slimChannel"].is_string() && joined["agents"][1].get("slim").is_none());
}

#[tokio::test]
async fn a_shared_secret_serves_rooms_on_loopback_only() {
    let stage = Stage::new().await;
    let (file, _) = stage.config_file(json!({}));
    let channels = ("CHANNELS__CONFIG_FILE", file.to_str().unwrap());
    let app = TestApp::start_with(StoreKind::Embedded, &[channels]).await;
    let (room, _) = room_of(&app, &app, ["alice"]).await;
    assert!(stage.participant("alice").await.gets(true, PATIENCE).await);
    let session = app.session(&room).await.ok();
    assert!(session.get("slimModerator").or(session["agents"][0]["slim"].get("did")).is_none());

    let (file, _) = stage.config_file(json!({}));
    let public = [
        ("CHANNELS__CONFIG_FILE", file.to_str().unwrap()),
        ("PUBLIC_URL", "https://rooms.example"),
        ("TRUSTED_PROXIES", "127.0.0.1"),
        ("BILLING__FREE", "true"),
    ];
    let output = anteroom(&["serve"])
        .envs(app.store.variables(&app.chain.url, &public))
        .output()
        .await
        .unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("`auth.type: jwt`"));
}

/// The service as a process, on the store and the chain of `app`, which has no channels itself.
async fn moderator(stage: &Stage, app: &TestApp, settings: &Value) -> Running {
    let (file, _) = stage.config_file(settings.clone());
    Running::serve(
        app.store.variables(&app.chain.url, &[("CHANNELS__CONFIG_FILE", file.to_str().unwrap())]),
    )
    .await
}

#[tokio::test]
async fn after_a_kill_the_restored_channel_catches_up_with_the_roster() {
    let (stage, app) = (Stage::new().await, TestApp::start(StoreKind::Embedded).await);
    let settings = with(stage.persistence(false), json!({ "auth": key().auth(&[]) }));
    let mut first = moderator(&stage, &app, &settings).await;
    let (room, members) = room_of(&app, &first.api, ["alice", "bob", "carol"]).await;
    let [alice, bob, carol] = connect(&stage, &members).await;
    await_states(&app, &room, &["joined"; 3]).await;
    let (channel, session) = (
        app.status(&room).await.ok()["slimChannel"].clone(),
        alice.session.borrow().clone().unwrap(),
    );
    first.signal("KILL").await;
    members[0].agent.via(&app).kicks(&room, &members[1].agent).await.ok();

    let _second = moderator(&stage, &app, &settings).await;
    assert!(bob.gets(false, PATIENCE).await);
    assert_heard(&alice, &[&carol], &[&bob]).await;
    assert_eq!(app.status(&room).await.ok()["slimChannel"], channel);
    assert_eq!(alice.session.borrow().as_ref().unwrap().id(), session.id());
}

#[tokio::test]
async fn when_its_moderator_dies_a_replica_moves_the_room_to_a_new_channel() {
    let (stage, app) = (Stage::new().await, TestApp::start(StoreKind::Redis).await);
    let settings = json!({ "auth": key().auth(&[]) });
    let mut first = moderator(&stage, &app, &settings).await;
    let (room, members) = room_of(&app, &first.api, ["alice", "bob", "carol"]).await;
    let [alice, bob, carol] = connect(&stage, &members).await;
    await_states(&app, &room, &["joined"; 3]).await;
    let (second, mut events) = (moderator(&stage, &app, &settings).await, app.listen(&room).await);
    assert_heard(&alice, &[&bob, &carol], &[&alice]).await;
    let old = second.api.status(&room).await.ok()["slimChannel"].as_str().unwrap().to_owned();
    first.signal("KILL").await;
    members[0].agent.via(&app).kicks(&room, &members[1].agent).await.ok();

    events.hears("kicked", Some(&members[1].agent)).await;
    let new = format!("{old}-2");
    assert_eq!(events.hears("moved", None).await["slimChannel"], new);
    let has_moved = |member: &Participant| {
        member.session.borrow().as_ref().is_some_and(|it| it.dst().to_string().starts_with(&new))
    };
    eventually(async || has_moved(&alice) && has_moved(&carol)).await;
    assert_heard(&alice, &[&carol], &[&bob]).await;
    assert_eq!(app.status(&room).await.ok()["slimChannel"], new);
}
