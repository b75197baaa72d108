//! Adding and removing real participants, on the bad days too.

use futures_util::future::join_all;

use super::stage::*;

#[tokio::test]
async fn a_removed_member_reads_no_more_and_the_others_do() {
    let (stage, manager) = Stage::with_manager(json!({})).await;
    let [alice, bob, carol] = stage.lobby_of(&manager, ["alice", "bob", "carol"]).await;
    assert_eq!(manager.participants(LOBBY).await.unwrap(), ["alice", "bob", "carol", "manager"]);
    assert_heard(&alice, &[&bob, &carol], &[]).await;

    manager.remove(LOBBY, &bob.name, None).await.unwrap();
    assert_heard(&alice, &[&carol], &[&bob]).await;
    manager.add(LOBBY, &bob.name, None).await.unwrap();
    assert!(bob.gets(true, PATIENCE).await);
    assert_heard(&bob, &[&alice, &carol], &[]).await;

    manager.delete(LOBBY, None).await.unwrap();
    for member in [alice, bob, carol] {
        assert!(member.gets(false, PATIENCE).await);
    }
}

#[tokio::test]
async fn an_add_that_members_cannot_follow_is_undone_and_costs_nobody_their_place() {
    let [moderator, alice, bob, carol, eve] = [(); 5].map(|()| key());
    let all = [&moderator, &alice, &bob, &carol, &eve].map(Key::did);
    let (stage, manager) = Stage::with_manager(json!({ "auth": moderator.auth(&all[1..]) })).await;
    let alice = stage.participant_with("alice", alice.auth(&all[..4])).await;
    let bob = stage.participant_with("bob", bob.auth(&all[..4])).await;
    let trusting = stage.participant_with("carol", carol.auth(&all)).await;
    let eve = stage.participant_with("eve", eve.auth(&all)).await;

    // First none of the members trusts her, and then one does.
    manager.create(unsigned(LOBBY)).await.unwrap();
    let mut members = Vec::new();
    for newcomers in [&[&alice, &bob][..], &[&trusting]] {
        for newcomer in newcomers {
            manager.add(LOBBY, &newcomer.name, None).await.unwrap();
            members.push(*newcomer);
        }
        let roster = manager.participants(LOBBY).await.unwrap();
        let refusal = manager.add(LOBBY, &eve.name, None).await.unwrap_err();
        assert!(refusal.ends_with("may not trust its key"), "{refusal}");
        assert_eq!(manager.participants(LOBBY).await.unwrap(), roster);

        // This waits behind the members' new invitations.
        assert_refused(manager.add(LOBBY, &alice.name, None).await, "failed to invite");
        assert_eq!(manager.participants(LOBBY).await.unwrap(), roster);
        for member in &members {
            assert!(member.gets(true, PATIENCE).await);
        }
        assert_heard(&alice, &members[1..], &[&eve]).await;
    }
}

#[tokio::test]
async fn an_offline_member_is_removed_and_that_is_a_success() {
    let (stage, manager) = Stage::with_manager(json!({})).await;
    let [alice, bob, carol] = stage.lobby_of(&manager, ["alice", "bob", "carol"]).await;
    drop(bob);
    manager.remove(LOBBY, "test/agents/bob", None).await.unwrap();
    assert_eq!(manager.participants(LOBBY).await.unwrap(), ["alice", "carol", "manager"]);
    assert_heard(&alice, &[&carol], &[]).await;

    let restarted = stage.participant("bob").await;
    manager.add(LOBBY, &restarted.name, None).await.unwrap();
    assert_heard(&alice, &[&restarted, &carol], &[]).await;
}

#[tokio::test]
async fn beside_a_silent_member_the_removed_one_is_still_told_even_without_mls() {
    let (stage, manager) = Stage::with_manager(json!({})).await;
    manager.create(CreateChannelRequest { mls_enabled: false, ..unsigned(LOBBY) }).await.unwrap();
    let [alice, bob, silent] = [
        stage.participant("alice").await,
        stage.participant("bob").await,
        stage.participant("silent").await,
    ];
    for member in [&alice, &bob, &silent] {
        manager.add(LOBBY, &member.name, None).await.unwrap();
    }
    drop(silent);

    manager.remove(LOBBY, &bob.name, None).await.unwrap();
    assert!(bob.gets(false, PATIENCE).await);
    assert_heard(&alice, &[], &[&bob]).await;
    manager.add(LOBBY, &bob.name, None).await.unwrap();
    assert_heard(&alice, &[&bob], &[]).await;
    manager.delete(LOBBY, None).await.unwrap();
}

#[tokio::test]
async fn a_removal_overtakes_invitations_and_a_refusal_holds_up_nobody() {
    let (stage, manager) = Stage::with_manager(json!({})).await;
    let [alice, bob] = stage.lobby_of(&manager, ["alice", "bob"]).await;
    let carol = stage.participant("carol").await;
    let add = |name: &'static str| {
        let manager = manager.clone();
        tokio::spawn(async move { manager.add(LOBBY, &format!("test/agents/{name}"), None).await })
    };
    let [absent, also_absent, again, present] =
        ["absent", "also-absent", "alice", "carol"].map(add);
    manager.channels().await;

    manager.remove(LOBBY, &bob.name, None).await.unwrap();
    assert_refused(again.await.unwrap(), "failed to invite participant test/agents/alice");
    present.await.unwrap().unwrap();
    assert!(!absent.is_finished() && !also_absent.is_finished());
    manager.remove(LOBBY, "test/agents/also-absent", None).await.unwrap();
    assert!(also_absent.await.unwrap().unwrap_err().ends_with("it was removed meanwhile"));
    assert_refused(
        absent.await.unwrap(),
        &format!("failed to invite participant test/agents/absent to channel {LOBBY}: "),
    );
    assert_heard(&alice, &[&carol], &[&bob]).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_adds_at_once_all_land() {
    let (stage, manager) = Stage::with_manager(json!({})).await;
    manager.create(unsigned(LOBBY)).await.unwrap();
    let names: Vec<_> = (0..12).map(|number| format!("agent-{number}")).collect();
    let members = join_all(names.iter().map(|name| stage.participant(name))).await;
    let outcomes = join_all(members.iter().map(|it| manager.add(LOBBY, &it.name, None))).await;
    assert_eq!(outcomes, vec![Ok(()); 12]);
    assert!(members[0].gets(true, PATIENCE).await);
    assert_heard(&members[0], &Vec::from_iter(&members[1..]), &[]).await;
}

#[tokio::test]
async fn a_channel_outlives_its_last_member() {
    let (stage, manager) = Stage::with_manager(json!({})).await;
    let [alice, bob] = stage.lobby_of(&manager, ["alice", "bob"]).await;
    for (leaver, left) in [(&alice, &["bob", "manager"][..]), (&bob, &["manager"])] {
        let session = leaver.session.borrow().clone().unwrap();
        leaver.online.app.delete_session(&session).unwrap().await.unwrap();
        manager.await_participants(LOBBY, left).await;
    }
    for member in [&alice, &bob] {
        manager.add(LOBBY, &member.name, None).await.unwrap();
    }
    assert_heard(&alice, &[&bob], &[]).await;
}

#[tokio::test]
async fn a_name_that_is_created_again_starts_empty() {
    let (stage, manager) = Stage::with_manager(json!({})).await;
    let [alice, bob, silent] = stage.lobby_of(&manager, ["alice", "bob", "silent"]).await;
    drop(silent);
    manager.delete(LOBBY, None).await.unwrap();
    let [carol, dave] = stage.lobby_of(&manager, ["carol", "dave"]).await;
    assert_heard(&carol, &[&dave], &[&alice, &bob]).await;
}

#[tokio::test]
async fn a_channel_ends_when_its_time_is_up() {
    let (stage, manager) = Stage::with_manager(json!({})).await;
    manager
        .create(CreateChannelRequest { ttl_seconds: Some(600), ..unsigned(LOBBY) })
        .await
        .unwrap();
    manager
        .create(CreateChannelRequest { ttl_seconds: Some(u64::MAX), ..unsigned("z/z/z") })
        .await
        .unwrap();
    let now = anteroom::primitives::Clock::now(&*stage.clock).secs();
    assert!(manager.channels().await[0].expires_at.unwrap().abs_diff(now + 600) < 30);
    let alice = stage.participant("alice").await;
    manager.add(LOBBY, &alice.name, None).await.unwrap();
    assert!(alice.gets(true, PATIENCE).await);

    stage.clock.advance_secs(600);
    assert_eq!(manager.add(LOBBY, "a/b/c", None).await, Err(format!("channel {LOBBY} not found")));
    assert_eq!(manager.channel_names().await, ["z/z/z"]);
    assert!(alice.gets(false, PATIENCE).await);
    manager.create(unsigned(LOBBY)).await.unwrap();
}

#[tokio::test]
async fn a_session_as_old_as_its_tokens_is_replaced_at_its_next_change() {
    let (stage, manager) = Stage::with_manager(json!({})).await;
    let [alice, bob, carol] = stage.lobby_of(&manager, ["alice", "bob", "carol"]).await;
    let session_of = |member: &Participant| member.session.borrow().as_ref().map(|it| it.id());
    let first = session_of(&alice);
    stage.clock.advance_secs(3600);

    manager.remove(LOBBY, &bob.name, None).await.unwrap();
    assert_eq!(manager.participants(LOBBY).await.unwrap(), ["alice", "carol", "manager"]);
    eventually(async || {
        session_of(&alice).is_some_and(|it| Some(it) != first && Some(it) == session_of(&carol))
    })
    .await;
    assert_heard(&alice, &[&carol], &[&bob]).await;
}

#[tokio::test]
async fn a_member_who_missed_a_rotation_rejoins_even_while_invitations_run_back_to_back() {
    let (stage, manager) = Stage::with_manager(json!({})).await;
    let [alice, bob] = stage.lobby_of(&manager, ["alice", "bob"]).await;
    let carol = stage.participant("carol").await;
    manager.add(LOBBY, &carol.name, None).await.unwrap();
    assert!(carol.gets(true, PATIENCE).await);
    let session = carol.session.borrow().clone().unwrap();
    session.close_with_mode(slim_session::CloseMode::Soft).await.unwrap().await.unwrap();
    manager.remove(LOBBY, &bob.name, None).await.unwrap();

    let absent = join_all((0..9).map(|number| {
        let manager = &manager;
        async move { manager.add(LOBBY, &format!("test/absent/{number}"), None).await }
    }));
    let rejoin = async {
        tokio::time::sleep(SILENCE).await;
        session.rejoin().await.unwrap();
        eventually(async || {
            carol.say("hello").await.is_ok() && alice.hear(SILENCE).await.is_some()
        })
        .await;
    };
    tokio::select! {
        _ = absent => panic!("the invitations have ended"),
        () = rejoin => {}
    }
}
