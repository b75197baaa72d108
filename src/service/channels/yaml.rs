//! Reading the YAML of SLIM's own Channel Manager, so that no setting is silently ignored.

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use slim_config::provider::ConfigResolver;

const ROOT: &str = "channel-manager";

/// The libraries parse these, and then do nothing with them.
const WITHOUT_EFFECT: [&str; 20] = [
    "slim-connection.compression",
    "slim-connection.metadata",
    "slim-connection.tls.reload_interval",
    "api-server.read_buffer_size",
    "api-server.write_buffer_size",
    "api-server.metadata",
    "api-server.require_header_mac",
    "api-server.negotiation_timeout_secs",
    "api-server.link_hmac_timeout_secs",
    "api-server.link_hmac_poll_interval_ms",
    "api-server.keepalive.max_connection_idle",
    "api-server.keepalive.max_connection_age_grace",
    "api-server.tls.ca_source",
    "api-server.tls.include_system_ca_certs_pool",
    "api-server.tls.reload_client_ca_file",
    "api-server.tls.reload_interval",
    "api-server.auth.duration",
    "api-server.auth.claims.subject",
    "api-server.auth.claims.sub",
    "api-server.auth.claims.custom_claims",
];
/// It takes any value.
const FREE_FORM: &str = "slim-connection.auth.claims.custom_claims";

pub fn read<T: DeserializeOwned>(text: &str) -> Result<T> {
    let mut yaml: yaml_serde::Value = yaml_serde::from_str(text)?;
    yaml.apply_merge()?;
    let Value::Object(mut file) = serde_json::to_value(yaml)? else { bail!("`{ROOT}` is missing") };
    let mut settings = file.shift_remove(ROOT).with_context(|| format!("`{ROOT}` is missing"))?;
    if let Some(key) = file.keys().next() {
        bail!("`{key}` is no setting: all belong under `{ROOT}`");
    }

    let places = places_in(&settings, String::new(), String::new());
    for (pointer, key) in &places {
        if let Some(Value::String(text)) = settings.pointer_mut(pointer) {
            let resolved = ConfigResolver::new().resolve_str(text);
            // Any other text may be a secret.
            let is_reference = text.starts_with("${env:") || text.starts_with("${file:");
            *text = resolved.with_context(|| match is_reference {
                true => format!("`{key}`: cannot read {text:?}"),
                false => format!(
                    "`{key}` must name a variable as ${{env:NAME}}, or a file as ${{file:PATH}}"
                ),
            })?;
            // The library panics at a key file that it cannot read.
            if key.ends_with(".file") {
                std::fs::read_to_string(&text)
                    .with_context(|| format!("`{key}`: cannot read {text:?}"))?;
            }
        }
    }
    let parsed = serde_path_to_error::deserialize(&settings).map_err(|error| {
        // The rest quotes the value, which may be a secret.
        let reason = error.inner().to_string();
        let expected = reason.strip_prefix("invalid ").and_then(|it| it.rsplit_once(", expected "));
        let reason =
            expected.map_or(reason.clone(), |(_, expected)| format!("expected {expected}"));
        anyhow!("`{}`: {reason}", error.path())
    })?;
    for (pointer, key) in places.iter().filter(|(_, key)| !key.starts_with(FREE_FORM)) {
        if WITHOUT_EFFECT.contains(&key.as_str()) {
            bail!("`{key}` would have no effect: remove it");
        }
        // Only the sections of SLIM's own types take unknown keys.
        if !key.starts_with("channels")
            && !key.starts_with("operators")
            && is_ignored::<T>(&settings, pointer)
        {
            bail!("`{key}` is no setting, or none for this `type`");
        }
    }
    Ok(parsed)
}

/// serde cannot list what flattened and tagged types ignore. But no real setting takes this value.
fn is_ignored<T: DeserializeOwned>(settings: &Value, pointer: &str) -> bool {
    let mut spoilt = settings.clone();
    *spoilt.pointer_mut(pointer).expect("it was found there") = json!([[[]]]);
    T::deserialize(&spoilt).is_ok()
}

/// The JSON pointer and the dotted key of every value within, parents first.
fn places_in(value: &Value, pointer: String, key: String) -> Vec<(String, String)> {
    let children: Vec<_> = match value {
        Value::Object(fields) => fields.iter().map(|(name, it)| (name.clone(), it)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, it)| (at.to_string(), it)).collect()
        }
        _ => Vec::new(),
    };
    let mut places = Vec::new();
    for (name, child) in children {
        let pointer = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
        let key = if key.is_empty() { name } else { format!("{key}.{name}") };
        places.push((pointer.clone(), key.clone()));
        places.extend(places_in(child, pointer, key));
    }
    places
}
