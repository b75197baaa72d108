//! Authenticating the API's callers. It decides who may reach the manager, and nothing more.

use anyhow::{Result, bail};
use axum::{
    Router,
    body::Body,
    extract::Request,
    http::{Extensions, StatusCode},
    middleware::map_request,
};
use slim_auth::metadata::MetadataMap;
use slim_config::{auth::ServerAuthenticator, server::AuthenticationConfig};
use tonic::transport::server::TcpConnectInfo;
use tonic_tls::rustls::SslConnectInfo;
use x509_parser::{certificate::X509Certificate, extensions::GeneralName, prelude::FromDer};

pub type Guard = Box<dyn FnOnce(Router) -> Router + Send>;

pub fn guard(auth: &AuthenticationConfig) -> Result<Guard> {
    Ok(match auth {
        AuthenticationConfig::None => Box::new(|api| api),
        AuthenticationConfig::Basic(basic) => {
            let layer = ServerAuthenticator::<Body>::get_server_layer(basic)?;
            Box::new(|api| api.layer(layer))
        }
        AuthenticationConfig::Jwt(jwt) => {
            let layer = ServerAuthenticator::<Body>::get_server_layer(jwt)?;
            // The library checks these claims only in a token that has them.
            let asked = [
                ("aud", jwt.claims().audience().is_some()),
                ("iss", jwt.claims().issuer().is_some()),
            ];
            let require_claims = move |request: Request| async move {
                let has = |claim| {
                    request
                        .extensions()
                        .get::<MetadataMap>()
                        .is_some_and(|it| it.get(claim).is_some())
                };
                let is_complete = asked.iter().all(|(claim, is_asked)| !is_asked || has(claim));
                if is_complete { Ok(request) } else { Err(StatusCode::UNAUTHORIZED) }
            };
            Box::new(move |api| api.layer(map_request(require_claims)).layer(layer))
        }
        _ => bail!("`type` must be none, basic or jwt"),
    })
}

/// A token's subject, or else the SPIFFE ID of a client certificate.
pub fn requester(extensions: &Extensions) -> Option<String> {
    let subject = extensions.get::<MetadataMap>().and_then(|claims| claims.get("sub")?.as_str());
    subject.map(str::to_owned).or_else(|| {
        spiffe_id(extensions.get::<SslConnectInfo<TcpConnectInfo>>()?.peer_certs()?.first()?)
    })
}

fn spiffe_id(der: &[u8]) -> Option<String> {
    let (_, certificate) = X509Certificate::from_der(der).ok()?;
    let names = &certificate.subject_alternative_name().ok()??.value.general_names;
    let uris: Vec<_> = names.iter().filter(|name| matches!(name, GeneralName::URI(_))).collect();
    match uris[..] {
        [GeneralName::URI(uri)] if uri.starts_with("spiffe://") => Some(uri.to_string()),
        _ => None,
    }
}
