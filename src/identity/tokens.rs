//! Signed rosters and member passes. They have a key of their own, and each its own `typ`, so
//! that neither can stand in for the other, or for a receipt.

use std::{sync::Arc, time::Duration};

use alloy::primitives::B256;
use jsonwebtoken::{
    Algorithm, DecodingKey, Validation,
    errors::{Error, ErrorKind},
    jwk::Jwk,
};
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    primitives::{Invalid, Timestamp, Wallet},
    receipt::{Es256Key, KeyError, thumbprint},
    room::{Room, SessionId},
};

pub const ROSTER_LIFETIME: Duration = Duration::from_secs(60);
const PASS_LIFETIME: Duration = Duration::from_mins(5);
const ROSTER_TYPE: &str = "roster+jwt";
const PASS_TYPE: &str = "pass+jwt";
const KID_PREFIX: &str = "anteroom-token-";
const PASSES_REMEMBERED: usize = 20_000;
const MAX_AUDIENCE_BYTES: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BadPass {
    #[error("send a member pass, as `Authorization: Bearer <pass>`")]
    Missing,
    #[error("this is not a member pass of this service")]
    NotOurs,
    #[error("the pass has expired: ask for a new one")]
    Expired,
    #[error("the pass is for another {0}")]
    ForAnother(&'static str),
}

/// Whom a pass may be shown to. It is compared exactly.
#[derive(Debug, Clone)]
pub struct Audience(String);

impl Audience {
    pub fn new(name: String) -> Result<Self, Invalid> {
        if name.trim().is_empty() || name.len() > MAX_AUDIENCE_BYTES {
            let reason = "must name the service that the pass is for, in at most 512 bytes";
            return Err(Invalid::field("audience", reason));
        }
        Ok(Self(name))
    }
}

pub struct Pass {
    pub token: String,
    pub expires_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RosterClaims {
    pub iss: String,
    pub session_id: SessionId,
    pub conditions_hash: B256,
    pub epoch: u64,
    pub wallets: Vec<Wallet>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch: Option<String>,
    pub iat: u64,
    pub exp: u64,
}

impl RosterClaims {
    /// What a roster says, if a key of `jwks` has signed it and it has not expired.
    pub fn verify(roster: &str, jwks: &Value) -> Result<Self, Error> {
        let header = jsonwebtoken::decode_header(roster)?;
        let is_named = |key: &&Value| key["kid"].as_str() == header.kid.as_deref();
        let key = jwks["keys"].as_array().into_iter().flatten().find(is_named);
        let key = key.filter(|_| header.typ.as_deref() == Some(ROSTER_TYPE));
        let key = DecodingKey::from_jwk(&Jwk::deserialize(key.ok_or(ErrorKind::InvalidToken)?)?)?;
        Ok(jsonwebtoken::decode(roster, &key, &Validation::new(Algorithm::ES256))?.claims)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PassClaims {
    iss: String,
    sub: Wallet,
    aud: String,
    /// Not the channel id, which would let the audience join.
    session_id: SessionId,
    iat: u64,
    exp: u64,
}

pub struct TokenKey {
    private: Es256Key,
    public: DecodingKey,
}

impl TokenKey {
    pub fn new(es256_pkcs8: &[u8]) -> Result<Self, KeyError> {
        let private = Es256Key::new(es256_pkcs8, |jwk| format!("{KID_PREFIX}{}", thumbprint(jwk)))?;
        Ok(Self {
            public: DecodingKey::from_jwk(&private.jwk).expect("the library made this JWK"),
            private,
        })
    }

    pub fn published(&self) -> Value {
        json!(self.private.jwk)
    }

    pub fn is_one(jwk: &Value) -> bool {
        jwk["kid"].as_str().is_some_and(|kid| kid.starts_with(KID_PREFIX))
    }
}

pub struct Tokens {
    issuer: String,
    key: TokenKey,
    /// By their hashes. A proxy shows the same pass with every request.
    genuine_passes: Cache<B256, Arc<PassClaims>>,
}

impl Tokens {
    pub fn new(issuer: String, key: TokenKey) -> Self {
        Self { issuer, key, genuine_passes: Cache::new(PASSES_REMEMBERED) }
    }

    pub fn roster(&self, room: &Room, is_paused: bool, now: Timestamp) -> String {
        let claims = RosterClaims {
            iss: self.issuer.clone(),
            session_id: room.id(),
            conditions_hash: room.terms.conditions_hash,
            epoch: room.progress.epoch,
            wallets: room.members.iter().map(|member| member.wallet()).collect(),
            watch: room.terms.watch.then(|| if is_paused { "paused" } else { "active" }.into()),
            iat: now.secs(),
            exp: (now + ROSTER_LIFETIME).min(room.terms.expires_at).secs(),
        };
        self.key.private.sign_token(ROSTER_TYPE, &claims)
    }

    pub fn pass(&self, room: &Room, wallet: Wallet, audience: Audience, now: Timestamp) -> Pass {
        let exp = (now + PASS_LIFETIME).min(room.terms.expires_at).secs();
        let claims = PassClaims {
            iss: self.issuer.clone(),
            sub: wallet,
            aud: audience.0,
            session_id: room.id(),
            iat: now.secs(),
            exp,
        };
        Pass {
            token: self.key.private.sign_token(PASS_TYPE, &claims),
            expires_at: Timestamp::from_secs(exp),
        }
    }

    /// Whose pass this is. Whether that wallet is still a member is the room's to say.
    pub fn holder_of(
        &self,
        pass: &str,
        room: SessionId,
        audience: &Audience,
        now: Timestamp,
    ) -> Result<Wallet, BadPass> {
        let hash = B256::new(Sha256::digest(pass).into());
        let claims =
            self.genuine_passes.get_or_insert_with(&hash, || self.claims_of(pass).map(Arc::new))?;
        if claims.aud != audience.0 {
            Err(BadPass::ForAnother("audience"))
        } else if claims.session_id != room {
            Err(BadPass::ForAnother("room"))
        } else if claims.exp <= now.secs() {
            Err(BadPass::Expired)
        } else {
            Ok(claims.sub)
        }
    }

    fn claims_of(&self, pass: &str) -> Result<PassClaims, BadPass> {
        // These two are checked at each use. The library would also allow a minute more.
        let mut validation = Validation::new(Algorithm::ES256);
        (validation.validate_aud, validation.validate_exp) = (false, false);
        let token = jsonwebtoken::decode(pass, &self.key.public, &validation).ok();
        token
            .filter(|it| it.header.typ.as_deref() == Some(PASS_TYPE))
            .map(|it| it.claims)
            .ok_or(BadPass::NotOurs)
    }
}
