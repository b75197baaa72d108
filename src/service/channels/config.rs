//! The Channel Manager's configuration. `docs/channels.md` describes each key.

use std::{
    collections::BTreeSet,
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use slim_config::{
    auth::{AuthConfig, jwt::JwtKey},
    client::ClientConfig,
    component::configuration::Configuration,
    server::{AuthenticationConfig, ServerConfig},
    tls::common::{CaSource, TlsSource},
};
use url::Url;

use super::yaml;
use crate::{
    moderator::Configured,
    primitives::{DidKey, Secret, SlimName},
    room::is_room_channel,
    service::settings::is_loopback,
};

/// HTTP/2 allows no frame of 16 MiB.
const MAX_FRAME_MEBIBYTES: u32 = 15;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct ManagerConfig {
    pub(super) slim_connection: ClientConfig,
    pub(super) api_server: ServerConfig,
    pub(super) local_name: SlimName,
    pub(super) auth: AuthConfig,
    pub(super) approval_auth: Option<AuthConfig>,
    pub(super) audience: Option<String>,
    #[serde(default)]
    pub(super) require_signatures: bool,
    pub(super) operators: Option<Vec<DidKey>>,
    pub(super) persistence: Option<Persistence>,
    channels: Option<Vec<ChannelConfig>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(super) struct Persistence {
    pub path: PathBuf,
    encryption_passphrase: Option<String>,
    #[serde(default)]
    insecure: bool,
    #[serde(default = "yes")]
    pub delete_sessions_on_shutdown: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct ChannelConfig {
    name: SlimName,
    participants: Vec<SlimName>,
    #[serde(default = "yes")]
    mls_enabled: bool,
}

fn yes() -> bool {
    true
}

impl Persistence {
    pub fn passphrase(&self) -> Option<Secret<String>> {
        self.encryption_passphrase.clone().map(Secret::new)
    }
}

impl ManagerConfig {
    pub fn load(file: &Path) -> Result<Self> {
        let text = fs::read_to_string(file).with_context(|| format!("cannot read {file:?}"))?;
        Self::parse(&text).with_context(|| format!("{file:?} is not valid"))
    }

    /// Rooms' channels have a moderator of their own.
    pub(super) fn rooms_name(&self) -> SlimName {
        self.local_name.suffixed("rooms")
    }

    pub fn parse(text: &str) -> Result<Self> {
        let config: Self = yaml::read(text)?;
        config.ensure_sound_connection()?;
        ensure!(config.audience.as_deref() != Some(""), "`audience` is empty: leave it out");
        for (key, auth) in
            [("auth", Some(&config.auth)), ("approval-auth", config.approval_auth.as_ref())]
        {
            ensure!(
                !matches!(auth, Some(AuthConfig::Spire(_))),
                "`{key}.type` must be shared_secret or jwt"
            );
        }
        if let Some(it) = &config.persistence {
            ensure!(
                it.encryption_passphrase.as_deref() != Some(""),
                "`persistence.encryption-passphrase` is empty"
            );
            ensure!(
                it.insecure == it.encryption_passphrase.is_none(),
                "`persistence` needs either an `encryption-passphrase` or `insecure: true`"
            );
        }
        config.ensure_sound_channels()?;
        config.ensure_safe_api()?;
        Ok(config)
    }

    pub(super) fn listen(&self) -> Result<SocketAddr> {
        let address = self.api_server.endpoint.parse().ok();
        address.context("`api-server.endpoint` must be an address such as 127.0.0.1:10356")
    }

    pub(super) fn configured(&self) -> Vec<Configured> {
        let configured = |it: &ChannelConfig| Configured {
            name: it.name.clone(),
            participants: it.participants.clone(),
            is_encrypted: it.mls_enabled,
        };
        self.channels.iter().flatten().map(configured).collect()
    }

    pub(super) fn has_local_node(&self) -> bool {
        Url::parse(&self.slim_connection.endpoint)
            .is_ok_and(|url| url.scheme() == "unix" || is_loopback(&url))
    }

    fn ensure_sound_connection(&self) -> Result<()> {
        let connection = &self.slim_connection;
        connection.validate().context("`slim-connection` cannot be used")?;
        let is_plain = match connection.endpoint.split_once("://") {
            Some(("http" | "ws" | "unix", _)) => true,
            Some(("https" | "wss", _)) => false,
            _ => bail!("`slim-connection.endpoint` must be a URL such as http://127.0.0.1:46357"),
        };
        // If the two disagree, the library goes without TLS.
        ensure!(
            is_plain == connection.tls_setting.insecure,
            "`slim-connection.tls.insecure` must be {is_plain}, to agree with the scheme of `endpoint`"
        );
        Ok(())
    }

    fn ensure_sound_channels(&self) -> Result<()> {
        let mut names = BTreeSet::new();
        for ChannelConfig { name, participants, .. } in self.channels.iter().flatten() {
            ensure!(names.insert(name), "`channels` lists {name} twice");
            ensure!(!is_room_channel(name), "`channels`: names like {name} are kept for rooms");
            ensure!(!participants.is_empty(), "`channels`: {name} has no `participants`");
            ensure!(
                !participants.contains(&self.local_name),
                "`channels`: {name} lists `local-name`"
            );
        }
        Ok(())
    }

    fn ensure_safe_api(&self) -> Result<()> {
        let (api, tls) = (&self.api_server, &self.api_server.tls_setting);
        ensure!(api.http2_only, "`api-server.http2_only` must be true");
        ensure!(
            api.max_frame_size.is_none_or(|size| (1..=MAX_FRAME_MEBIBYTES).contains(&size)),
            "`api-server.max_frame_size` is in MiB, from 1 to {MAX_FRAME_MEBIBYTES}"
        );
        let asks_for_certificates = !matches!(tls.client_ca, CaSource::None);
        ensure!(
            !(tls.insecure && (asks_for_certificates || !tls.config.source.is_none())),
            "`api-server.tls.insecure` turns TLS off, so `source` and `client_ca` would have no effect"
        );
        ensure!(
            !matches!(tls.config.source, TlsSource::Spire { .. })
                && !matches!(tls.client_ca, CaSource::Spire { .. }),
            "`api-server.tls` takes certificates of `type` file or pem"
        );
        let asks_for_credentials = match &api.auth {
            AuthenticationConfig::None => false,
            // It would fetch keys from whatever issuer a token names.
            AuthenticationConfig::Jwt(jwt) if *jwt.key() == JwtKey::Autoresolve => {
                bail!("`api-server.auth.key.type` must be decoding")
            }
            _ => true,
        };
        ensure!(
            self.listen()?.ip().to_canonical().is_loopback()
                || asks_for_certificates
                || asks_for_credentials
                || self.require_signatures,
            "`api-server.endpoint` is beyond loopback, and anyone could change its channels. Set \
             `require-signatures: true`, `api-server.auth` or `api-server.tls.client_ca`"
        );
        Ok(())
    }
}
