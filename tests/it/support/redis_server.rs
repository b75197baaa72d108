use std::{
    io::{BufRead, BufReader},
    thread,
};

use anteroom::sandbox::Tethered;
use tempfile::TempDir;

/// A real redis-server of the test's own, on a Unix socket, with every write on disk.
pub struct RedisServer {
    process: Option<Tethered>,
    directory: TempDir,
}

impl RedisServer {
    pub fn start() -> Self {
        let mut server = Self { process: None, directory: TempDir::new().unwrap() };
        server.resume();
        server
    }

    pub fn url(&self) -> String {
        format!("redis+unix://{}/redis.sock", self.directory.path().display())
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    pub fn resume(&mut self) {
        let directory = self.directory.path().to_str().unwrap();
        let socket = format!("{directory}/redis.sock");
        let place = ["--port", "0", "--unixsocket", &socket, "--dir", directory];
        let durability = ["--save", "", "--appendonly", "yes", "--appendfsync", "always"];
        let (process, output) =
            Tethered::spawn("redis-server", [place, durability].concat()).unwrap();
        let mut log = BufReader::new(output).lines().map_while(Result::ok);
        let ready = log.any(|line| line.to_lowercase().contains("ready to accept connections"));
        assert!(ready, "redis-server did not start: run `make tools`");
        thread::spawn(|| log.count());
        self.process = Some(process);
    }

    pub fn query<T: redis::FromRedisValue>(&self, command: &[&str]) -> T {
        let mut connection = redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        redis::cmd(command[0]).arg(&command[1..]).query(&mut connection).unwrap()
    }
}
