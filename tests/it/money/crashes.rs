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

impl Paying {
    /// Secure, stage, take, publish and close; and for x402, `settling` too.
    fn writes(self) -> usize {
        if self == Self::Credits { 5 } else { 6 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Declare,
    Join,
    RefusedJoin,
    Ejection,
}

/// A paid call, and all that is needed to judge afterwards what came of it.
struct Trial {
    kind: Kind,
    paying: Paying,
    room: Room,
    alice: Agent,
    bob: Agent,
    path: &'static str,
    body: Value,
    payment: Option<Payment>,
    takings_before: u64,
}

impl Trial {
    async fn prepare(app: &TestApp, service: &Api, kind: Kind, paying: Paying) -> Self {
        let (alice, bob) = (app.payer_with_credits(1).await, app.payer().await);
        let room = alice.opens(live(json!({ "capacity": 2, "expiresIn": 100_000 }))).await;
        if kind == Kind::Ejection {
            app.grant(&alice, 1).await;
            bob.joins(&room).await.ok();
        }
        if matches!(kind, Kind::RefusedJoin | Kind::Ejection) {
            app.sell_all(&bob).await;
        }
        let (path, body) = match kind {
            Kind::Declare => {
                ("declare", alice.via(service).signed("declare", live(json!({}))).await)
            }
            Kind::Join | Kind::RefusedJoin => ("join", bob.via(service).join_body(&room).await),
            Kind::Ejection => ("session", alice.via(service).reverify_body(&room).await),
        };
        let mut payment = None;
        match paying {
            Paying::Credits => app.grant(&alice, if kind == Kind::Ejection { 2 } else { 1 }).await,
            Paying::X402 => {
                payment = Some(app.quoted(&alice.via(service), path, body.clone()).await.payment)
            }
        }
        Self {
            kind,
            paying,
            room,
            alice,
            bob,
            path,
            body,
            payment,
            takings_before: app.takings().await,
        }
    }

    fn request(&self, service: &Api) -> reqwest::RequestBuilder {
        let request = service.request(self.path).header("Idempotency-Key", "k").json(&self.body);
        self.payment
            .iter()
            .fold(request, |request, it| request.header("PAYMENT-SIGNATURE", it.header()))
    }

    /// Lets the service recover, and gives whether the call was charged.
    async fn judge(self, app: &TestApp) -> bool {
        app.clock.advance_secs(15);
        // An authorization that was never sent is given up only once the chain's time has passed it.
        let before: Value = app.chain.request("evm_snapshot", json!([])).await.unwrap();
        app.chain.request::<Value>("evm_increaseTime", [1000]).await.unwrap();
        app.chain.request::<Value>("evm_mine", json!([])).await.unwrap();
        let audit = app.audit().await;
        app.chain.request::<Value>("evm_revert", [before]).await.unwrap();

        let was_charged = match self.paying {
            Paying::Credits => app.credits(&self.alice).await == 0,
            Paying::X402 => app.takings().await > self.takings_before,
        };
        assert_eq!(
            (audit.paid_over_x402, audit.refunded),
            (u128::from(app.takings().await) * 10_000, 0)
        );
        let is_in = app.roster(&self.room).await.contains(&self.bob.wallet);
        assert_eq!(
            is_in,
            if was_charged { self.kind == Kind::Join } else { self.kind == Kind::Ejection }
        );

        // With the challenge gone, a repeat can only fetch an answer that is in place.
        app.clock.advance_secs(120);
        let repeat = Reply::to(self.request(app)).await;
        match self.kind {
            _ if !was_charged => drop(repeat.refused(401, "invalid_challenge")),
            Kind::Declare => app.assert_roster(&Room::of(&repeat.ok()), &[&self.alice]).await,
            Kind::Join => drop(repeat.ok()),
            Kind::RefusedJoin => drop(repeat.not_met()),
            Kind::Ejection => drop(repeat.ejects(&[&self.bob])),
        }
        was_charged
    }
}

/// The service of the child process, which ends without warning at the chosen moment.
async fn serve_until(moment: usize) -> ! {
    let (config, clock, passed) =
        (Config::load(None).unwrap(), Arc::new(SystemClock), AtomicUsize::new(0));
    let store = faulty(
        config.open_store(anteroom::store::Tenancy::Guest, clock.clone()).await.unwrap(),
        move |_| {
            if passed.fetch_add(1, Ordering::SeqCst) == moment {
                std::process::exit(9);
            }
            Ok(())
        },
    );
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
    // Joins are the hard case. The other kinds share their steps, and take turns on the two stores.
    let others = if store == StoreKind::Embedded {
        &[Kind::Declare][..]
    } else {
        &[Kind::RefusedJoin, Kind::Ejection]
    };

    for kind in [Kind::Join].iter().chain(others) {
        let mut charged = Vec::new();
        for moment in 0.. {
            let mut child = with_tools(env::current_exe().unwrap().to_str().unwrap());
            child.args(["--exact", &test, "--nocapture"]).env(STOP_AT, moment.to_string());
            child.envs(app.store.variables(&app.chain.url, &[TAKES_MONEY, SETTLES_ITSELF]));
            let mortal = Running::start(&mut child).await;
            // The child keeps the real time, and so must the service that will take over from it.
            app.clock.reset();
            let trial = Trial::prepare(&app, &mortal.api, *kind, paying).await;

            let survived = trial.request(&mortal.api).send().await.is_ok();

            charged.push(trial.judge(&app).await);
            if survived {
                break;
            }
        }

        // Before and after each write, and then one run that nothing stops. There is one commit point.
        assert_eq!(charged.len(), 2 * paying.writes() + 1);
        assert!(
            charged.is_sorted() && !charged[0] && charged[charged.len() - 4],
            "{kind:?}: {charged:?}"
        );
    }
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
    let cut_off = move |_| match left.fetch_sub(1, Ordering::SeqCst) {
        0 => Err(StoreError::Failed("cut off".into())),
        _ => Ok(()),
    };
    let service =
        app.replica_on(faulty(app.store.open(app.clock.clone()).await.unwrap(), cut_off)).await;

    for paying in [Paying::Credits, Paying::X402] {
        for moment in 0..2 * paying.writes() {
            app.clock.reset();
            let trial = Trial::prepare(&app, &service, Kind::Join, paying).await;
            countdown.store(moment, Ordering::SeqCst);

            let status = Reply::to(trial.request(&service)).await.status;

            let only_the_reply_was_lost = moment % 2 == 1;
            assert_eq!(status, if only_the_reply_was_lost { 200 } else { 503 }, "moment {moment}");
            assert!(trial.judge(&app).await || !only_the_reply_was_lost);
        }
    }
}

#[apply(on_both_stores!)]
async fn a_stalled_call_that_a_replica_has_given_up_publishes_nothing(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let trial = Trial::prepare(&app, &app, Kind::Join, Paying::Credits).await;
    let take_over = async {
        app.clock.advance_secs(15);
        app.replica().await;
        app.audit().await;
    };

    app.chain
        .hold_next("eth_call")
        .during(Reply::to(trial.request(&app)), take_over)
        .await
        .no_verdict();

    assert!(!trial.judge(&app).await);
}
