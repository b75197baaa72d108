//! The agent's side, as commands and as MCP tools. Both take the same [`requests`], carry them out
//! in [`actions`], and give the same [`Summary`](summary::Summary).

mod actions;
mod commands;
mod exit;
mod mcp;
mod requests;
mod summary;
mod table;

use anyhow::Result;
use url::Url;

pub use self::{
    commands::{CreditsArgs, RoomArgs, credits, room},
    mcp::serve as mcp,
};
use super::key::KeyArgs;
use crate::{
    billing::Usdc,
    client::{Client, Reader, shorthand},
    condition::ChainId,
    primitives::Invalid,
    wire::API,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Service and wallet")]
pub struct Connection {
    /// The service
    #[arg(long, global = true, env = "ANTEROOM_URL", default_value = "http://127.0.0.1:8402", value_parser = service_url)]
    url: Url,
    #[command(flatten)]
    key: KeyArgs,
    /// Pay x402 quotes, up to this many dollars in all. Credits are not counted
    #[arg(
        long,
        global = true,
        env = "ANTEROOM_MAX_SPEND",
        value_name = "DOLLARS",
        default_value = "0"
    )]
    max_spend: Usdc,
    /// The chain to pay on [default: the first that the service offers]
    #[arg(long, global = true, value_name = "CHAIN", value_parser = shorthand::chain)]
    pay_on: Option<ChainId>,
}

impl Connection {
    fn reader(&self) -> Result<Reader> {
        Ok(Reader::new(self.url.clone())?)
    }

    fn client(&self, reader: Reader) -> Result<Client> {
        let client = Client::new(
            reader,
            self.key.signer().map_err(|error| Invalid::whole(format!("{error:#}")))?,
        )
        .spending_up_to(self.max_spend);
        Ok(self.pay_on.into_iter().fold(client, Client::paying_on))
    }
}

/// SkyeSkiff's users know their base URL with the API's path on it.
fn service_url(text: &str) -> Result<Url, &'static str> {
    let url = text.trim().trim_end_matches('/').trim_end_matches(API).parse::<Url>().ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("it must start with http:// or https://")
}
