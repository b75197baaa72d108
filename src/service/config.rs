//! The configuration: a TOML file, overridden by `ANTEROOM_SECTION__KEY`.
//! `docs/configuration.md` describes each key.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    net::{IpAddr, SocketAddr},
    num::NonZeroU64,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, anyhow, bail};
use config::{ConfigError, Environment, File, FileFormat};
use ipnet::IpNet;
use reqwest::header::HeaderValue;
use serde::{Deserialize, Deserializer, de::Error};
use url::Url;

use super::BillingConfig;
use crate::{
    chain::DEFAULT_MAX_HEAD_AGE,
    gate::{Limits, WatchSettings},
    primitives::Secret,
};

const SECTIONS: [&str; 6] = ["LIMITS", "WATCH", "ATTESTER", "CHAINS", "BILLING", "CHANNELS"];
const CLIENT_KEYS: [&str; 5] =
    ["URL", "PRIVATE_KEY", "KEYSTORE_PASSWORD", "MAX_SPEND", "LOG_FORMAT"];
const TOP_LEVEL_KEYS: [&str; 7] =
    ["LISTEN", "METRICS_LISTEN", "PUBLIC_URL", "DATA_DIR", "KEY_FILE", "STORE", "TRUSTED_PROXIES"];

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listen: SocketAddr,
    pub metrics_listen: Option<SocketAddr>,
    pub public_url: Option<Url>,
    pub data_dir: PathBuf,
    pub key_file: Option<PathBuf>,
    pub store: Option<Secret<Url>>,
    pub trusted_proxies: List<Network>,
    pub limits: Limits,
    pub watch: WatchSettings,
    pub attester: AttesterConfig,
    pub chains: BTreeMap<String, ChainConfig>,
    pub billing: BillingConfig,
    pub channels: ChannelsConfig,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8402).into(),
            metrics_listen: None,
            public_url: None,
            data_dir: "anteroom-data".into(),
            key_file: None,
            store: None,
            trusted_proxies: List(Vec::new()),
            limits: Limits::default(),
            watch: WatchSettings::default(),
            attester: AttesterConfig::default(),
            chains: BTreeMap::new(),
            billing: BillingConfig::default(),
            channels: ChannelsConfig::default(),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChannelsConfig {
    pub config_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AttesterConfig {
    pub kind: AttesterKind,
    pub url: Option<Secret<Url>>,
    pub jwks_url: Option<Url>,
    pub api_key: Option<Secret<HeaderValue>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AttesterKind {
    #[default]
    Local,
    Insumer,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `rpc`")]
pub struct ChainConfig {
    pub rpc: List<Secret<Url>>,
    pub max_head_age_sec: u64,
    pub confirmations: Option<NonZeroU64>,
    /// Solana only.
    pub das: List<Secret<Url>>,
    /// Tron only.
    pub api_key: Option<Secret<HeaderValue>>,
}

impl Default for ChainConfig {
    fn default() -> Self {
        Self {
            rpc: List(Vec::new()),
            max_head_age_sec: DEFAULT_MAX_HEAD_AGE.as_secs(),
            confirmations: None,
            das: List(Vec::new()),
            api_key: None,
        }
    }
}

impl Config {
    /// Reads `file`, if there is one, and then the process's environment.
    pub fn load(file: Option<&Path>) -> anyhow::Result<Self> {
        let read = |file| fs::read_to_string(file).with_context(|| format!("cannot read {file:?}"));
        let text = file.map(read).transpose()?.unwrap_or_default();
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self::parse(&text, variables).context("the configuration is not valid")
    }

    pub fn parse(
        toml: &str,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> anyhow::Result<Self> {
        let mut ours = HashMap::new();
        for (name, value) in variables {
            if is_setting(&name)? {
                ours.insert(name, value);
            }
        }
        let environment = Environment::with_prefix("ANTEROOM")
            .prefix_separator("_")
            .separator("__")
            .ignore_empty(true)
            .source(Some(ours));
        config::Config::builder()
            .add_source(File::from_str(toml, FileFormat::Toml))
            .add_source(environment)
            .build()
            .and_then(config::Config::try_deserialize)
            .map_err(without_values)
    }
}

fn is_setting(variable: &str) -> anyhow::Result<bool> {
    let Some(key) = variable.strip_prefix("ANTEROOM_") else { return Ok(false) };
    if key.contains("__") || TOP_LEVEL_KEYS.contains(&key) {
        return Ok(true);
    }
    if let Some((section, rest)) = key.split_once('_').filter(|(it, _)| SECTIONS.contains(it)) {
        bail!("{variable} needs two underscores after a section, as in ANTEROOM_{section}__{rest}");
    }
    // Not an error, because Kubernetes makes up such names for a service called `anteroom`.
    if !CLIENT_KEYS.contains(&key) {
        tracing::warn!(variable, "this is no setting, and is ignored");
    }
    Ok(false)
}

/// The library's errors quote the line or the value at fault, which may be a secret.
fn without_values(error: ConfigError) -> anyhow::Error {
    match error {
        ConfigError::Type { key, expected, .. } => {
            anyhow!("`{}` must be {expected}", key.unwrap_or_default())
        }
        ConfigError::FileParse { cause, .. } => {
            let text = cause.to_string();
            anyhow!(
                text.lines()
                    .filter(|line| !line.contains(" |"))
                    .collect::<Vec<_>>()
                    .join(": ")
                    .replace(
                        "number too large to fit in target type",
                        "a key or an address must be in quotes"
                    )
            )
        }
        other => {
            let text = other.to_string();
            let text =
                text.replace("relative URL without a base", "expected a URL, with its scheme,");
            let text = text.replace(
                "invalid socket address syntax",
                "expected an address such as 127.0.0.1:8402",
            );
            match text.rsplit_once("\", expected ") {
                Some((_quoted, expected)) => anyhow!("found text, but expected {expected}"),
                None => anyhow!(text),
            }
        }
    }
}

/// A TOML array or, since a variable holds only text, items separated by commas, with or without
/// TOML's brackets and quotes.
#[derive(Debug, Clone)]
pub struct List<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a list of strings")]
        enum Written {
            Array(Vec<String>),
            Text(String),
        }

        let items = match Written::deserialize(deserializer)? {
            Written::Array(items) => items,
            Written::Text(text) => {
                let inner = text.trim().strip_prefix('[').and_then(|it| it.strip_suffix(']'));
                let items = inner.unwrap_or(&text).split(',');
                let items = items.map(|item| item.trim().trim_matches(['"', '\'']));
                items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
            }
        };
        let parse = |item| T::deserialize(serde::de::value::StringDeserializer::new(item));
        items.into_iter().map(parse).collect::<Result<_, _>>().map(Self)
    }
}

/// One address, or a range in CIDR form.
#[derive(Debug, Clone, Copy)]
pub struct Network(pub IpNet);

impl<'de> Deserialize<'de> for Network {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let network = IpNet::from_str(&text).or_else(|_| IpAddr::from_str(&text).map(IpNet::from));
        network
            .map(Self)
            .map_err(|_| D::Error::custom(format!("{text:?} is no address or CIDR range")))
    }
}
