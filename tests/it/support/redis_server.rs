//! Real redis-servers of the test's own: one, a cluster, or a primary with replicas and sentinels.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    sync::atomic::{AtomicU16, Ordering},
    thread,
    time::Duration,
};

use anteroom::sandbox::Tethered;
use redis::{FromRedisValue, InfoDict, RedisResult};
use tempfile::TempDir;

pub const REDIS_PASSWORD: &str = "redis-5ecret";
/// Without `force`, a replica that has only just synced refuses to stop.
const DURABLE: &str = "save \"\"\nappendonly yes\nappendfsync always\nrepl-diskless-sync-delay 0\n\
    shutdown-on-sigterm now force";
const SERVICE: &str = "anteroom";

/// One that is free, and below those that the system hands out, so that it stays free over a restart.
pub fn spare_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = (std::process::id() % 20) as u16 * 1000;
    let candidates = std::iter::repeat_with(|| {
        10_000 + (first + TAKEN.fetch_add(1, Ordering::Relaxed)) % 20_000
    });
    candidates.into_iter().find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// The test itself always reaches it through a Unix socket.
pub struct RedisNode {
    process: Option<Tethered>,
    pub directory: TempDir,
    pub port: u16,
    is_sentinel: bool,
    password: Option<&'static str>,
}

impl RedisNode {
    /// `settings` are lines of its configuration file.
    pub fn new(port: u16, settings: &str) -> Self {
        let (directory, is_sentinel) =
            (TempDir::new().unwrap(), settings.contains("sentinel monitor"));
        let (place, durable) = (directory.path().display(), if is_sentinel { "" } else { DURABLE });
        let file = format!(
            "bind 127.0.0.1\nport {port}\ndir {place}\nunixsocket {place}/redis.sock\n{durable}\n{settings}\n"
        );
        fs::write(directory.path().join("redis.conf"), file).unwrap();
        let password = settings.contains("requirepass").then_some(REDIS_PASSWORD);
        Self { process: None, directory, port, is_sentinel, password }
    }

    pub fn started(mut self) -> Self {
        self.resume();
        self
    }

    pub fn resume(&mut self) {
        let file = self.directory.path().join("redis.conf").into_os_string();
        let arguments = [file].into_iter().chain(self.is_sentinel.then(|| "--sentinel".into()));
        let program = std::env::var("TEST_REDIS_SERVER").unwrap_or("redis-server".into());
        let (process, output) = Tethered::spawn(program, arguments).unwrap();
        let mut log = BufReader::new(output).lines().map_while(Result::ok);
        let ready = log.any(|line| {
            line.to_lowercase().contains("ready to accept") || line.contains("Sentinel ID")
        });
        assert!(ready, "redis-server did not start: run `make tools`");
        thread::spawn(|| log.count());
        self.process = Some(process);
    }

    pub fn signal(&self, name: &str) {
        let id: String = self.info("process_id").unwrap();
        signal(name, &id);
    }

    pub fn kill(&mut self) {
        self.signal("KILL");
        self.process = None;
    }

    pub fn try_query<T: FromRedisValue>(&self, command: &[&str]) -> RedisResult<T> {
        let password = self.password.map(|it| format!("?pass={it}")).unwrap_or_default();
        let url = format!("redis+unix://{}/redis.sock{password}", self.directory.path().display());
        redis::cmd(command[0])
            .arg(&command[1..])
            .query(&mut redis::Client::open(url)?.get_connection()?)
    }

    pub fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        self.try_query(command).unwrap()
    }

    pub fn info<T: FromRedisValue>(&self, key: &str) -> Option<T> {
        self.try_query::<InfoDict>(&["INFO"]).ok()?.get(key)
    }
}

pub fn signal(name: &str, process: &str) {
    let kill = format!("kill -s {name} {process}");
    assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

pub struct RedisServer {
    pub nodes: Vec<RedisNode>,
    pub sentinels: Vec<RedisNode>,
    pub url: String,
}

impl RedisServer {
    /// With `TEST_REDIS=cluster`, a cluster.
    pub fn start() -> Self {
        match std::env::var("TEST_REDIS").as_deref() {
            Ok("cluster") => Self::cluster(),
            _ => Self::single(RedisNode::new(0, "")),
        }
    }

    pub fn single(node: RedisNode) -> Self {
        let url = format!("redis+unix://{}/redis.sock", node.directory.path().display());
        Self { nodes: vec![node.started()], sentinels: Vec::new(), url }
    }

    /// Three primaries.
    pub fn cluster() -> Self {
        let (mut nodes, buses) =
            (Vec::<RedisNode>::new(), [(); 3].map(|()| spare_port().to_string()));
        for (at, (first, last)) in
            [("0", "5460"), ("5461", "10922"), ("10923", "16383")].into_iter().enumerate()
        {
            let settings = format!(
                "cluster-enabled yes\ncluster-port {}\nrequirepass {REDIS_PASSWORD}",
                buses[at]
            );
            let node = RedisNode::new(spare_port(), &settings).started();
            node.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(at + 1).to_string()]);
            node.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", first, last]);
            for (other, bus) in nodes.iter().zip(&buses) {
                node.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &other.port.to_string(), bus]);
            }
            nodes.push(node);
        }
        wait_until(|| {
            nodes
                .iter()
                .all(|it| it.query::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok"))
        });
        let url = format!(
            "redis+cluster://:{REDIS_PASSWORD}@127.0.0.1:{}?node=127.0.0.1:{}",
            nodes[0].port, nodes[1].port
        );
        Self { nodes, sentinels: Vec::new(), url }
    }

    /// A primary, two replicas and three sentinels.
    pub fn with_sentinels() -> Self {
        let (primary, auth) =
            (spare_port(), format!("requirepass {REDIS_PASSWORD}\nmasterauth {REDIS_PASSWORD}"));
        let replica =
            || RedisNode::new(spare_port(), &format!("{auth}\nreplicaof 127.0.0.1 {primary}"));
        let nodes = Vec::from(
            [RedisNode::new(primary, &auth), replica(), replica()].map(RedisNode::started),
        );
        wait_until(|| {
            nodes[1..].iter().all(|it| it.info("master_link_status") == Some("up".to_owned()))
        });
        let settings = format!(
            "requirepass {REDIS_PASSWORD}\nsentinel monitor {SERVICE} 127.0.0.1 {primary} 2\n\
             sentinel auth-pass {SERVICE} {REDIS_PASSWORD}\nsentinel down-after-milliseconds {SERVICE} 2000\n\
             sentinel failover-timeout {SERVICE} 5000"
        );
        let sentinels =
            Vec::from([(); 3].map(|()| RedisNode::new(spare_port(), &settings).started()));
        wait_until(|| {
            sentinels
                .iter()
                .all(|it| it.info::<String>("master0").unwrap().ends_with("slaves=2,sentinels=3"))
        });
        let [a, b, c] = [0, 1, 2].map(|at| format!("127.0.0.1:{}", sentinels[at].port));
        let url = format!(
            "redis+sentinel://:{REDIS_PASSWORD}@{a}/{SERVICE}?node={b}&node={c}&sentinel_password={REDIS_PASSWORD}"
        );
        Self { nodes, sentinels, url }
    }

    /// Which of the nodes it is, by the first sentinel's word.
    pub fn primary(&self) -> usize {
        let (_, port): (String, u16) =
            self.sentinels[0].query(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE]);
        self.nodes.iter().position(|node| node.port == port).unwrap()
    }

    /// Whether the sentinel has agreed to it.
    pub fn fail_over(&self) -> bool {
        self.sentinels[0].try_query::<()>(&["SENTINEL", "FAILOVER", SERVICE]).is_ok()
    }

    pub fn stop(&mut self) {
        self.nodes.iter_mut().for_each(RedisNode::kill);
    }

    pub fn resume(&mut self) {
        self.nodes.iter_mut().for_each(RedisNode::resume);
    }

    pub fn keys(&self, pattern: &str) -> Vec<String> {
        self.nodes.iter().flat_map(|node| node.query::<Vec<String>>(&["KEYS", pattern])).collect()
    }

    /// On whichever node holds its key.
    pub fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        self.nodes.iter().find_map(|node| node.try_query(command).ok()).unwrap()
    }
}

fn wait_until(holds: impl Fn() -> bool) {
    let mut tries = (0..3000).inspect(|_| thread::sleep(Duration::from_millis(10)));
    assert!(tries.any(|_| holds()), "Redis did not get there within 30 s");
}
