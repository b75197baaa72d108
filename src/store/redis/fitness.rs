//! Whether a Redis keeps what it has acknowledged. A lost write would revive a spent payment or a
//! removed member.

use std::collections::HashMap;

use redis::{InfoDict, aio::MultiplexedConnection, cmd};

use crate::store::StoreError;

const SECTIONS: [&str; 5] = ["server", "memory", "persistence", "replication", "cluster"];

pub struct Fitness {
    /// Whether each write has to be followed by WAITAOF.
    pub must_ask_for_disk: bool,
    pub replicas: u32,
    faults: Vec<&'static str>,
}

impl Fitness {
    pub fn settings_to_change(&self) -> Option<String> {
        (!self.faults.is_empty()).then(|| self.faults.join(", "))
    }

    pub async fn of(
        connection: &mut MultiplexedConnection,
        is_cluster: bool,
    ) -> Result<Self, StoreError> {
        let info: InfoDict = cmd("INFO").arg(&SECTIONS).query_async(connection).await?;
        let says = |key, value: &str| info.get::<String>(key).is_some_and(|it| it == value);
        if says("redis_mode", "sentinel") {
            return Err(StoreError::Unfit(
                "this is a sentinel: use the scheme redis+sentinel".into(),
            ));
        }
        if !says("role", "master") {
            return Err(StoreError::Failed("this Redis is a replica, and not the primary".into()));
        }
        if says("cluster_enabled", "1") && !is_cluster {
            return Err(StoreError::Unfit(
                "this is a Redis Cluster: use the scheme redis+cluster".into(),
            ));
        }
        let version = info.get::<String>("redis_version").unwrap_or_default();
        let version: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
        if version < vec![7] {
            return Err(StoreError::Unfit("Redis 7.0 or later is needed".into()));
        }
        // Hosted services often refuse CONFIG. WAITAOF then has to do.
        let mut ask = cmd("CONFIG");
        ask.arg("GET").arg("appendfsync").arg("no-appendfsync-on-rewrite");
        let config: HashMap<String, String> = ask.query_async(connection).await.unwrap_or_default();
        let is_set = |key: &str, value| config.get(key).is_some_and(|it| it == value);

        let (has_log, always_syncs) = (says("aof_enabled", "1"), is_set("appendfsync", "always"));
        let can_ask = has_log && version >= vec![7, 2] && !is_set("appendfsync", "no");
        let faults = [
            (!says("maxmemory_policy", "noeviction"), "`maxmemory-policy noeviction`"),
            (!has_log, "`appendonly yes`"),
            (!always_syncs && !can_ask, "`appendfsync always`"),
            (is_set("no-appendfsync-on-rewrite", "yes"), "`no-appendfsync-on-rewrite no`"),
        ];
        let replicas = (0..).map_while(|at| info.get::<String>(&format!("slave{at}")));
        Ok(Self {
            must_ask_for_disk: can_ask && !always_syncs,
            replicas: replicas.filter(|it| it.contains("state=online")).count() as u32,
            faults: faults
                .into_iter()
                .filter_map(|(is_unset, setting)| is_unset.then_some(setting))
                .collect(),
        })
    }
}
