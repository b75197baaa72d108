//! A call is charged, and not refunded, if and only if its signed answer is in place, wherever
//! its process stops and whichever write fails.

use std::{
    env,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use anteroom::{
    primitives::SystemClock,
    service::{Config, Service},
    store::StoreError,
};
use tokio_util::sync::CancellationToken;

use crate::support::*;

const STOP_AT: &str = "TEST_STOP_AT_MOMENT";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Paying {
    Credits,
    X402,
}

/// A join, and all that is needed to judge afterwards what came of it.
struct Join {
    room: Room,
    alice: Agent,
    bob: Agent,
    request: reqwest::RequestBuilder,
    takings_before: u64,
}

impl Join {
    async fn prepare(app: &TestApp, service: &Api, paying: Paying) -> Self {
        let alice = app.payer_with_credits(if paying == Paying::Credits { 2 } else { 1 }).await;
        let bob = app.payer().await.via(service);
        let room = alice.opens(live(json!({ "capacity": 2, "expiresIn": 100_000 }))).await;
        let body = bob.join_body(&room).await;
        let request = match paying {
            Paying::Credits => service.request("join").json(&body),
            Paying::X402 => app.quoted(&bob, "join", body).await.build(),
        };
        Self { room, alice, bob, request, takings_before: app.takings().await }
    }

    /// Lets the service recover, and gives whether bob got in.
    async fn judge(self, app: &TestApp, paying: Paying) -> bool {
        app.clock.advance_secs(15);
        // An authorization that was never sent is given up only once the chain's time has passed it.
        let before: Value = app.chain.request("evm_snapshot", json!([])).await.unwrap();
        app.chain.request::<Value>("evm_increaseTime", [1000]).await.unwrap();
        app.chain.request::<Value>("evm_mine", json!([])).await.unwrap();
        let audit = app.audit().await;
        app.chain.request::<Value>("evm_revert", [before]).await.unwrap();

        let is_in = app.roster(&self.room).await.contains(&self.bob.wallet);
        let was_charged = match paying {
            Paying::Credits => app.credits(&self.alice).await == 0,
            Paying::X402 => app.takings().await > self.takings_before,
        };
        assert_eq!((was_charged, audit.refunded), (is_in, 0));
        assert_eq!(audit.paid_over_x402, u128::from(app.takings().await) * 10_000);
        if !is_in {
            app.grant(&self.alice, 1).await;
            self.bob.via(app).joins(&self.room).await.ok();
        }
        is_in
    }
}

/// The service of the child process, which ends without warning at the chosen moment.
async fn serve_until(moment: usize) -> ! {
    let (config, clock, passed) =
        (Config::load(None).unwrap(), Arc::new(SystemClock), AtomicUsize::new(0));
    let store = faulty(config.open_store(clock.clone()).await.unwrap(), move |_| {
        if passed.fetch_add(1, Ordering::SeqCst) == moment {
            std::process::exit(9);
        }
        Ok(())
    });
    let service = Service::bind_on(&config, clock, async { Ok(store) }).await.unwrap();
    println!("{}", service.url);
    service.run(CancellationToken::new()).await.unwrap();
    unreachable!()
}

/// Runs the calling test again in a child process, where it only serves.
async fn stop_the_process_at_each_step(story: &str, store: StoreKind, paying: Paying) {
    if let Ok(moment) = env::var(STOP_AT) {
        serve_until(moment.parse().unwrap()).await;
    }
    let test = format!("{}::{store:?}", story.split_once("::").unwrap().1).to_lowercase();
    let app = TestApp::charging(store).await;
    let mut outcomes = Vec::new();

    for moment in 0.. {
        let mut child = with_tools(env::current_exe().unwrap().to_str().unwrap());
        child.args(["--exact", &test, "--nocapture"]).env(STOP_AT, moment.to_string());
        let mortal = Running::start(
            child.envs(app.store.variables(&app.chain.url, &[TAKES_MONEY, SETTLES_ITSELF])),
        )
        .await;
        // The child keeps the real time, and so must the service that will take over from it.
        app.clock.reset();
        let join = Join::prepare(&app, &mortal.api, paying).await;

        let survived = join.request.try_clone().unwrap().send().await.is_ok();

        outcomes.push(join.judge(&app, paying).await);
        if survived {
            break;
        }
    }

    // Before and after each write, and then one run that nothing stops. There is one commit point.
    let writes = if paying == Paying::Credits { 5 } else { 6 };
    assert_eq!(outcomes.len(), 2 * writes + 1);
    assert!(outcomes.is_sorted() && !outcomes[0] && outcomes[outcomes.len() - 4], "{outcomes:?}");
}

#[apply(on_both_stores!)]
async fn a_process_stops_at_each_step_of_a_call_paid_in_credits(store: StoreKind) {
    stop_the_process_at_each_step(module_path!(), store, Paying::Credits).await;
}

#[apply(on_both_stores!)]
async fn a_process_stops_at_each_step_of_a_call_paid_by_x402(store: StoreKind) {
    stop_the_process_at_each_step(module_path!(), store, Paying::X402).await;
}

#[apply(on_both_stores!)]
async fn a_write_that_fails_is_recovered_from_and_one_whose_reply_is_lost_is_read_back(
    store: StoreKind,
) {
    let app = TestApp::charging(store).await;
    let countdown = Arc::new(AtomicUsize::new(usize::MAX));
    let left = countdown.clone();
    let service = app
        .replica_on(faulty(app.store.open(app.clock.clone()).await.unwrap(), move |_| {
            if left.fetch_sub(1, Ordering::SeqCst) == 0 {
                Err(StoreError::Failed("cut off".into()))
            } else {
                Ok(())
            }
        }))
        .await;

    for moment in 0..10 {
        let join = Join::prepare(&app, &service, Paying::Credits).await;
        countdown.store(moment, Ordering::SeqCst);

        let status = Reply::to(join.request.try_clone().unwrap()).await.status;

        let only_the_reply_was_lost = moment % 2 == 1;
        assert_eq!(status, if only_the_reply_was_lost { 200 } else { 503 }, "moment {moment}");
        assert!(join.judge(&app, Paying::Credits).await || !only_the_reply_was_lost);
    }
}

#[apply(on_both_stores!)]
async fn a_stalled_call_that_a_replica_has_given_up_publishes_nothing(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let join = Join::prepare(&app, &app, Paying::Credits).await;
    let take_over = async {
        app.clock.advance_secs(15);
        app.replica().await;
        app.audit().await;
    };

    let stalled = Reply::to(join.request.try_clone().unwrap());
    app.chain.hold_next("eth_call").during(stalled, take_over).await.no_verdict();

    assert!(!join.judge(&app, Paying::Credits).await);
}
