//! Who an app is on SLIM, and whose tokens it believes.

use std::sync::Arc;

use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use quick_cache::sync::Cache;
use serde::de::DeserializeOwned;
use serde_json::Value;
use slim_auth::{
    auth_provider::{AuthProvider, AuthVerifier},
    errors::AuthError,
    identity_binding::IdentityBinding,
    traits::{TokenProvider, Verifier},
};
use slim_config::auth::{AuthConfig, identity::IdentityVerifierConfig};

use super::SlimError;
use crate::primitives::{Clock, DidKey, SlimName, SystemClock};

/// A token is checked several times for each message.
const REMEMBERED_TOKENS: usize = 4096;
const MAX_TOKEN_BYTES: usize = 4096;

#[derive(Clone)]
pub struct Credentials {
    pub provider: AuthProvider,
    pub verifier: AuthVerifier,
}

impl Credentials {
    pub async fn new(auth: &AuthConfig, name: &SlimName) -> Result<Self, SlimError> {
        auth.validate().map_err(SlimError::of)?;
        let (provider, verifier) =
            auth.to_identity_configs(&name.to_string()).map_err(SlimError::of)?;
        let verifier = match verifier {
            // By default the library only warns when a trusted key claims to be another.
            IdentityVerifierConfig::Jwt(jwt) => {
                IdentityVerifierConfig::Jwt(jwt.with_subject_binding(IdentityBinding::Enforce))
            }
            other => other,
        };
        let mut provider = provider.build_auth_provider().map_err(SlimError::of)?;
        let mut verifier = verifier.build_auth_verifier().map_err(SlimError::of)?;
        provider.initialize().await.map_err(SlimError::of)?;
        verifier.initialize().await.map_err(SlimError::of)?;
        Ok(Self { provider, verifier })
    }

    /// `None` under a shared secret.
    pub fn did(&self) -> Option<DidKey> {
        let AuthProvider::JwtSigner(signer) = &self.provider else { return None };
        signer.get_id().ok()?.parse().ok()
    }
}

#[derive(Clone)]
pub enum Trust {
    Configured(Box<AuthVerifier>),
    AnyDidKey(Arc<Cache<String, Arc<Value>>>),
}

impl Trust {
    /// Believes a token that is signed by the very key which it names. That says who is speaking,
    /// for agents that nobody knew in advance. Whether they are let in is the moderator's to say.
    pub fn any_did_key() -> Self {
        Self::AnyDidKey(Arc::new(Cache::new(REMEMBERED_TOKENS)))
    }
}

impl From<AuthVerifier> for Trust {
    fn from(verifier: AuthVerifier) -> Self {
        Self::Configured(Box::new(verifier))
    }
}

impl Verifier for Trust {
    async fn initialize(&mut self) -> Result<(), AuthError> {
        Ok(())
    }

    async fn verify(&self, token: impl AsRef<str> + Send) -> Result<(), AuthError> {
        self.try_verify(token)
    }

    fn try_verify(&self, token: impl AsRef<str>) -> Result<(), AuthError> {
        self.try_get_claims::<serde::de::IgnoredAny>(token).map(drop)
    }

    async fn get_claims<Claims>(&self, token: impl AsRef<str> + Send) -> Result<Claims, AuthError>
    where
        Claims: DeserializeOwned + Send,
    {
        self.try_get_claims(token)
    }

    fn try_get_claims<Claims>(&self, token: impl AsRef<str>) -> Result<Claims, AuthError>
    where
        Claims: DeserializeOwned + Send,
    {
        let (token, checked) = match self {
            Self::Configured(verifier) => return verifier.try_get_claims(token),
            Self::AnyDidKey(checked) => (token.as_ref(), checked),
        };
        let check = || self_signed_claims(token).map(Arc::new).ok_or(AuthError::TokenInvalid);
        let claims = checked.get_or_insert_with(token, check)?;
        // No leeway, so a moderator finds a token expired before any member does.
        let is_live = claims["exp"].as_u64().is_some_and(|end| SystemClock.now().secs() < end);
        Claims::deserialize(&*claims).ok().filter(|_| is_live).ok_or(AuthError::TokenInvalid)
    }
}

fn self_signed_claims(token: &str) -> Option<Value> {
    if token.len() > MAX_TOKEN_BYTES {
        return None;
    }
    let claimed = jsonwebtoken::dangerous::insecure_decode::<Value>(token).ok()?.claims;
    let DidKey(key) = claimed["sub"].as_str()?.parse().ok()?;
    let validation = Validation::new(Algorithm::EdDSA);
    let checked = jsonwebtoken::decode(token, &DecodingKey::from_ed_der(&key), &validation);
    Some(checked.ok()?.claims)
}
