//! The peers whose word is taken for who is calling.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use axum::http::HeaderMap;
use ipnet::IpNet;

#[derive(Clone, Default)]
pub struct Proxies(pub Arc<[IpNet]>);

impl Proxies {
    pub fn include(&self, peer: IpAddr) -> bool {
        self.0.iter().any(|network| network.contains(&peer.to_canonical()))
    }

    /// Walks `X-Forwarded-For` from our end for as long as a trusted proxy is speaking. What lies
    /// further left, the client wrote itself.
    pub(super) fn client_behind(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let mut hops = headers
            .get_all("x-forwarded-for")
            .iter()
            .flat_map(|line| line.as_bytes().split(|byte| *byte == b','))
            .rev();
        let mut speaker = peer;
        while self.include(speaker) {
            let Some(hop) = hops.next().and_then(parse_hop) else { break };
            speaker = hop;
        }
        speaker
    }
}

/// Some proxies add the client's port.
fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    hop.parse().ok().or_else(|| Some(hop.parse::<SocketAddr>().ok()?.ip()))
}
