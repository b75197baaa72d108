//! The files in `deploy/`, as far as they can be tried without Docker.

use std::fs;

use crate::support::*;

fn read(name: &str) -> String {
    fs::read_to_string(tools::root().join("deploy").join(name)).unwrap()
}

#[tokio::test]
async fn the_sample_configuration_starts_a_service_on_the_sample_redis_once_it_has_an_address() {
    let store = TestStore::on(Some(RedisServer::single(RedisNode::new(
        0,
        &format!("appendonly no\n{}", read("redis.conf")),
    ))));
    let keys = store.directory.path().join("keys.json");
    let command = |more: &[(&str, &str)]| {
        let local = [("KEY_FILE", keys.to_str().unwrap()), ("METRICS_LISTEN", "127.0.0.1:0")];
        let mut command = anteroom(&["serve", "--config", "deploy/anteroom.toml"]);
        command.envs(store.variables("http://127.0.0.1:1", &[&local, more].concat()));
        command
    };
    assert!(
        String::from_utf8(command(&[]).output().await.unwrap().stderr).unwrap().contains("pay_to")
    );
    Running::until(&mut command(&[TAKES_MONEY]), "listening").await;
}

#[test]
fn each_setting_that_the_sample_has_commented_out_is_one() {
    let sample = read("anteroom.toml")
        .replace("\n#", "\n")
        .replace("\n ", "\n# ")
        .replace("0xYOUR_ADDRESS", TAKES_MONEY.1);
    let config = anteroom::service::Config::parse(&sample, []).unwrap();
    assert!(config.store.is_some() && config.billing.pay_to.is_some());
    assert_eq!(format!("{:?}", config.limits), format!("{:?}", anteroom::gate::Limits::default()));
}
