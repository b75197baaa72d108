//! Starting anvil, Foundry's local Ethereum node.

use std::{
    io::{self, BufRead, BufReader},
    path::Path,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::sync::oneshot;
use url::Url;

use super::Tethered;

const START_TIMEOUT: Duration = Duration::from_secs(30);

const HOW_TO_GET_IT: &str = "anvil did not start. It must be on PATH: install it with \
    `npm install --global @foundry-rs/anvil`, or from https://getfoundry.sh. \
    In a checkout, `make demo` fetches it for you";

/// Stops when dropped.
pub struct Anvil {
    pub url: Url,
    _process: Tethered,
}

impl Anvil {
    /// Listens on a free loopback port. `options` are further arguments of anvil's own.
    pub async fn start(program: &Path, chain_id: u64, options: &[&str]) -> Result<Self> {
        let chain_id = chain_id.to_string();
        // Without pruning, anvil keeps old states on disk, in the user's home.
        let fixed =
            ["--host=127.0.0.1", "--port=0", "--prune-history=256", "--chain-id", &chain_id];
        let (process, output) = Tethered::spawn(program, fixed.iter().chain(options))?;

        let (listening, address) = oneshot::channel();
        thread::spawn(move || {
            let mut output = BufReader::new(output);
            let announced = |line: String| line.strip_prefix("Listening on ").map(str::to_owned);
            listening.send((&mut output).lines().map_while(Result::ok).find_map(announced)).ok();
            // anvil logs every request, and would block if nobody read on.
            io::copy(&mut output, &mut io::sink()).ok();
        });
        let address =
            tokio::time::timeout(START_TIMEOUT, address).await.context(HOW_TO_GET_IT)??;
        let url = format!("http://{}", address.context(HOW_TO_GET_IT)?).parse()?;
        Ok(Self { url, _process: process })
    }
}
