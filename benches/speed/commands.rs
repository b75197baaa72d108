//! Commands, from start to exit, at one size and at ten times that.

use std::{fs, process::Stdio, time::Instant};

use tokio::process::Command;

use crate::{measure::*, stage::*, support::*};

pub async fn run() {
    timed("anteroom --version", |_| anteroom(&["--version"])).await;
    let node = TestNode::base().await;
    for size in [100, 1000] {
        let stage = Stage::embedded(&node.url, &[TAKES_MONEY]).await;
        let (api, agents) = (&stage.service.api, stage.holders(&node, size).await);
        stage.grant(&agents).await;
        let room = agents[0].opens(live(json!({ "capacity": size }))).await;
        many(size - 1, async |it| join(&agents[it + 1], &room, "join?receipts=false").await).await;
        many(5 * size, async |it| handshake(&agents, it).await).await;
        let file =
            |name: &str| stage.store.directory.path().join(name).to_str().unwrap().to_owned();
        let (session, jwks) = (api.session(&room).await, api.get("/.well-known/jwks.json").await);
        fs::write(file("session"), &session.text).unwrap();
        fs::write(file("jwks"), &jwks.text).unwrap();
        let command = |arguments: &[&str]| {
            let mut command = anteroom(arguments);
            command.envs(stage.settings.clone()).env("ANTEROOM_URL", &api.url);
            command
        };

        timed(&format!("room show, {size} members"), |_| command(&["room", "show", &room.channel]))
            .await;
        timed(&format!("ledger audit, {} paid calls", 11 * size), |_| {
            command(&["ledger", "audit"])
        })
        .await;
        timed(&format!("ledger export, {} rooms", 5 * size), |it| {
            command(&["ledger", "export", &file(&format!("export{it}"))])
        })
        .await;
        let import = |it| {
            let mut import = command(&["ledger", "import", &file("export0")]);
            import.env("ANTEROOM_DATA_DIR", file(&format!("import{it}")));
            import
        };
        timed(&format!("ledger import, {} rooms", 5 * size), import).await;
        let ours = timed(&format!("verify, {size} receipts"), |_| {
            command(&["verify", &file("session"), "--jwks", &file("jwks")])
        })
        .await;

        let receipts: Vec<_> = session.json["agents"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["attestation"])
            .collect();
        let (input, began) = (json!({ "jwks": jwks.json, "receipts": receipts }), Instant::now());
        let reports = tools::python("verify_receipts.py", &input).await;
        let theirs = began.elapsed().as_secs_f64() * 1e3;
        assert!(reports.as_array().unwrap().iter().all(|it| it["checks"]["pq"]["passed"] == true));
        println!("=> insumer-verify takes {theirs:.0} ms: {:.1} times as long", theirs / ours);
    }
}

/// The median of three, in milliseconds.
async fn timed(name: &str, command: impl Fn(usize) -> Command) -> f64 {
    let mut times = Vec::new();
    for number in 0..3 {
        let began = Instant::now();
        assert!(command(number).stdout(Stdio::null()).status().await.unwrap().success(), "{name}");
        times.push(began.elapsed().as_secs_f64() * 1e3);
    }
    let median = percentile(&times, 50);
    println!("{name:<52} {median:>9.1} ms");
    median
}
