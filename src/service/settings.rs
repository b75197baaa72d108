//! From keys that each parse to settings that make sense together. A doubtful combination stops
//! the start, with the way out in the message.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::header::HeaderName;
use url::{Host, Url};

use super::config::{AttesterKind, Config};
use crate::{
    attest::InsumerSettings,
    chain::{ChainInfo, ChainSettings},
    condition::ChainId,
    primitives::Secret,
};

pub const WITHOUT_SLIM: &str =
    "this build has no Channel Manager: build it with `cargo build --release --features slim`";

const TRONGRID_KEY_HEADER: HeaderName = HeaderName::from_static("tron-pro-api-key");
const INSUMER_URL: &str = "https://api.insumermodel.com";
const INSUMER_JWKS_URL: &str = "https://insumermodel.com/.well-known/jwks.json";

impl Config {
    pub fn key_file(&self) -> PathBuf {
        self.key_file.clone().unwrap_or_else(|| self.data_dir.join("keys.json"))
    }

    pub(super) fn ensure_safe(&self) -> Result<()> {
        let limits = self.limits;
        ensure!(limits.max_capacity >= 2, "`limits.max_capacity` must be at least 2");
        ensure!(
            limits
                .challenges_per_minute
                .min(limits.paid_calls_per_minute)
                .min(limits.unsigned_calls_per_minute)
                > 0
                && limits.max_checks.min(limits.max_connections) > 0,
            "a limit of 0 under [limits] would refuse every call"
        );
        if let Some(url) = &self.public_url {
            ensure_http("public_url", url)?;
            ensure!(
                url.query().or(url.fragment()).or(url.password()).is_none()
                    && url.username().is_empty(),
                "`public_url` is shown to everyone: it takes no user, query or fragment"
            );
        }
        ensure!(
            cfg!(feature = "slim") || self.channels.config_file.is_none(),
            "[channels] is set, but {WITHOUT_SLIM}"
        );
        ensure!(
            !self.is_public() || self.billing.free || self.billing.pay_to.is_some(),
            "`listen` or `public_url` is beyond loopback, and nothing is charged: anyone could use \
             this service at your cost. Under [billing], set `pay_to`, or else `free = true`"
        );
        ensure!(
            self.listens_publicly() || !self.is_public() || !self.trusted_proxies.0.is_empty(),
            "`public_url` is public and `listen` is loopback, so a proxy stands between. List it in \
             `trusted_proxies`, or all callers will share one rate limit"
        );
        Ok(())
    }

    pub(super) fn is_public(&self) -> bool {
        self.listens_publicly() || self.public_url.as_ref().is_some_and(|url| !is_loopback(url))
    }

    fn listens_publicly(&self) -> bool {
        !self.listen.ip().to_canonical().is_loopback()
    }

    /// `bound` is the address that `listen` came to, which differs if its port was 0.
    pub(super) fn public_url(&self, mut bound: SocketAddr) -> Result<Url> {
        if bound.ip().is_unspecified() {
            bound.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        Ok(self.public_url.clone().map_or_else(|| format!("http://{bound}").parse(), Ok)?)
    }

    pub(super) fn chains(&self) -> Result<BTreeMap<ChainId, ChainSettings>> {
        let mut chains = BTreeMap::new();
        for (name, chain) in &self.chains {
            let id = name.parse().ok().filter(is_served);
            let id =
                id.ok_or_else(|| anyhow!("[chains.{name}] is not a chain that Anteroom reads: give its id, as in [chains.8453]"))?;
            let (key, rpc) = (format!("chains.{name}.rpc"), chain.rpc.0.clone());
            ensure!(!rpc.is_empty(), "`{key}` must list at least one endpoint");
            rpc.iter().chain(&chain.das.0).try_for_each(|url| ensure_http(&key, url.expose()))?;
            ensure!(
                chain.das.0.is_empty() || id == ChainId::Solana,
                "`das` belongs under [chains.solana]"
            );
            ensure!(
                chain.api_key.is_none() || id == ChainId::Tron,
                "`api_key` is for [chains.tron]: elsewhere, put it in the URL"
            );
            let headers =
                chain.api_key.iter().map(|key| (TRONGRID_KEY_HEADER, key.expose().clone()));
            let max_head_age = Duration::from_secs(chain.max_head_age_sec);
            ensure!(!max_head_age.is_zero(), "`chains.{name}.max_head_age_sec` must be above 0");
            chains.insert(
                id,
                ChainSettings {
                    rpc,
                    max_head_age,
                    asset_index: chain.das.0.clone(),
                    headers: Secret::new(headers.collect()),
                },
            );
        }
        Ok(chains)
    }

    /// `None` for the local attester.
    pub(super) fn insumer(&self) -> Result<Option<InsumerSettings>> {
        let attester = self.attester.clone();
        if attester.kind == AttesterKind::Local {
            ensure!(
                attester.url.is_none() && attester.jwks_url.is_none() && attester.api_key.is_none(),
                "[attester] has settings for InsumerAPI: add `kind = \"insumer\"`, or remove them"
            );
            return Ok(None);
        }
        let url = attester.url.map_or_else(|| INSUMER_URL.parse().map(Secret::new), Ok)?;
        let jwks_url = attester.jwks_url.map_or_else(|| INSUMER_JWKS_URL.parse(), Ok)?;
        ensure_http("attester.url", url.expose())?;
        ensure_http("attester.jwks_url", &jwks_url)?;
        let api_key = attester.api_key.filter(|key| !key.expose().is_empty());
        let api_key = api_key.context("the insumer attester needs `attester.api_key`")?;
        Ok(Some(InsumerSettings { url, jwks_url, api_key }))
    }
}

fn is_served(id: &ChainId) -> bool {
    !matches!(id, ChainId::Evm(id) if ChainInfo::find(*id).is_none())
}

pub(super) fn ensure_http(key: &str, url: &Url) -> Result<()> {
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "`{key}` must start with http:// or https://"
    );
    Ok(())
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        None => false,
    }
}
