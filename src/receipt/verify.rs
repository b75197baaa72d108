//! Checking a receipt offline. Each check is reported by itself, as `insumer-verify` reports it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{
    KeySet,
    keys::{Algorithm, SignatureFault},
    scheme::{self, Scheme, Signed},
    token::Token,
};
use crate::primitives::Timestamp;

/// The format's allowance for clocks that disagree.
const CLOCK_SKEW: Duration = Duration::from_secs(60);
/// The same key signs InsumerAPI's trust profiles under this name, and those are no receipts.
const TRUST_PQ_KID: &str = "insumer-trust-pq1";

/// Passed, or why not.
pub type Outcome = Result<(), String>;

#[derive(Debug, thiserror::Error)]
#[error("not a receipt: {0}")]
pub struct NotAReceipt(String);

#[derive(Debug, Clone, Copy)]
pub struct Policy {
    pub now: Timestamp,
    /// Fail a receipt whose ML-DSA-65 signature is missing or cannot be checked.
    pub require_post_quantum: bool,
    pub max_block_age: Option<Duration>,
}

impl Policy {
    pub fn at(now: Timestamp) -> Self {
        Self { now, require_post_quantum: false, max_block_age: None }
    }
}

/// What a receipt says. It can be trusted only as far as its [`Report`] goes.
#[derive(Debug, Clone)]
pub struct Statement {
    pub id: String,
    /// The wallet. Only a JWT names it.
    pub subject: Option<String>,
    pub pass: bool,
    pub results: Vec<Value>,
    pub attested_at: Timestamp,
    pub expires_at: Timestamp,
}

/// In rising order of gravity.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PostQuantum {
    Absent,
    Verified,
    /// Present, under a key or a scheme that is not known.
    Unverifiable,
    Refuted,
}

#[derive(Debug, Clone)]
pub struct Report {
    pub statement: Statement,
    pub signature: Outcome,
    pub condition_hashes: Outcome,
    pub freshness: Outcome,
    pub expiry: Outcome,
    pub post_quantum: Outcome,
    pub post_quantum_status: PostQuantum,
    /// For tokens that stand beside an attestation: are they genuine, and about that attestation?
    pub jwt: Option<Outcome>,
    /// The status of the `pqJwt` among those tokens.
    pub jwt_post_quantum_status: PostQuantum,
}

impl Report {
    /// The checks, under the names that `insumer-verify` gives them.
    pub fn checks(&self) -> impl Iterator<Item = (&'static str, &Outcome)> {
        let always = [
            ("signature", &self.signature),
            ("conditionHashes", &self.condition_hashes),
            ("freshness", &self.freshness),
            ("expiry", &self.expiry),
            ("pq", &self.post_quantum),
        ];
        always.into_iter().chain(self.jwt.as_ref().map(|jwt| ("jwt", jwt)))
    }

    pub fn first_failure(&self) -> Option<String> {
        self.checks().find_map(|(name, check)| Some(format!("{name}: {}", check.as_ref().err()?)))
    }

    fn new(statement: Statement, signature: Outcome, status: PostQuantum, policy: Policy) -> Self {
        Self {
            signature,
            condition_hashes: check_condition_hashes(&statement.results),
            freshness: check_freshness(&statement.results, policy),
            expiry: check_expiry(&statement, policy.now),
            post_quantum: judge_post_quantum(status, policy),
            post_quantum_status: status,
            jwt: None,
            jwt_post_quantum_status: PostQuantum::Absent,
            statement,
        }
    }
}

/// Takes `{ attestation, sig, kid, … }`, or the tokens alone: `{ jwt, pqJwt? }`.
pub fn verify(receipt: &Value, keys: &KeySet, policy: Policy) -> Result<Report, NotAReceipt> {
    if receipt["attestation"].is_null() && !receipt["jwt"].is_null() {
        let tokens = Tokens::check(receipt, keys)?;
        return Ok(Report::new(tokens.statement, tokens.signature, tokens.post_quantum, policy));
    }
    let mut report = verify_attestation(receipt, keys, policy)?;
    if !receipt["jwt"].is_null() || !receipt["pqJwt"].is_null() {
        let tokens = Tokens::check(receipt, keys);
        let bound = tokens.as_ref().map_err(ToString::to_string).and_then(|tokens| {
            tokens.signature.clone()?;
            judge_post_quantum(tokens.post_quantum, policy)?;
            check_binding(tokens, &receipt["kid"], &report.statement)
        });
        if let Ok(tokens) = tokens {
            report.statement.subject = tokens.statement.subject.filter(|_| bound.is_ok());
            report.jwt_post_quantum_status = tokens.post_quantum;
        }
        report.jwt = Some(bound);
    }
    Ok(report)
}

fn verify_attestation(
    receipt: &Value,
    keys: &KeySet,
    policy: Policy,
) -> Result<Report, NotAReceipt> {
    let attestation = field(receipt, "attestation", |it| it.is_object().then_some(it))?;
    let time = |it: &Value| it.as_str()?.parse().ok();
    let signed = Signed {
        id: field(attestation, "id", Value::as_str)?,
        pass: field(attestation, "pass", Value::as_bool)?,
        results: field(attestation, "results", Value::as_array)?,
        attested_at: field(attestation, "attestedAt", Value::as_str)?,
    };
    let statement = Statement {
        id: signed.id.to_owned(),
        subject: None,
        pass: signed.pass,
        results: signed.results.to_vec(),
        attested_at: field(attestation, "attestedAt", time)?,
        expires_at: field(attestation, "expiresAt", time)?,
    };
    // Text that is not base64 is a signature that does not match.
    let bytes_of = |text| BASE64_STANDARD.decode(text).unwrap_or_default();
    let sig = bytes_of(field(receipt, "sig", Value::as_str)?);

    let kid = receipt["kid"].as_str().unwrap_or_default();
    let preimage = Scheme::named_by(kid).map(|scheme| scheme.preimage(&signed));
    let signature = check_classical(keys, kid, preimage.as_deref().unwrap_or_default(), &sig);
    let status = match (receipt["pqSig"].as_str(), receipt["pqKid"].as_str(), preimage) {
        (None, ..) => PostQuantum::Absent,
        (Some(pq_sig), Some(pq_kid), Some(preimage)) => {
            let message = scheme::post_quantum_preimage(&preimage);
            check_post_quantum(keys, pq_kid, &message, &bytes_of(pq_sig))
        }
        _ => PostQuantum::Unverifiable,
    };
    Ok(Report::new(statement, signature, status, policy))
}

struct Tokens {
    kid: String,
    statement: Statement,
    signature: Outcome,
    post_quantum: PostQuantum,
}

impl Tokens {
    fn check(receipt: &Value, keys: &KeySet) -> Result<Self, NotAReceipt> {
        let jwt = field(receipt, "jwt", |it| Token::parse(it.as_str()?))?;
        let claims = jwt.claims().ok_or_else(|| unreadable("the JWT's payload"))?;
        let time = |it: &Value| it.as_u64().map(Timestamp::from_secs);
        let statement = Statement {
            id: field(&claims, "jti", Value::as_str)?.to_owned(),
            subject: claims["sub"].as_str().map(str::to_owned),
            pass: field(&claims, "pass", Value::as_bool)?,
            results: field(&claims, "results", Value::as_array)?.clone(),
            attested_at: field(&claims, "iat", time)?,
            expires_at: field(&claims, "exp", time)?,
        };
        let kid = jwt.kid_for(Algorithm::Es256).unwrap_or_default();
        let signature = check_classical(keys, kid, jwt.signed_part.as_bytes(), &jwt.signature);

        let check_companion = |text| {
            let companion = Token::parse(text)?;
            let same = companion.payload == jwt.payload || companion.claims()? == claims;
            let kid = companion.kid_for(Algorithm::MlDsa65).filter(|_| same)?;
            let message = companion.signed_part.as_bytes();
            Some(check_post_quantum(keys, kid, message, &companion.signature))
        };
        let post_quantum = match &receipt["pqJwt"] {
            Value::Null => PostQuantum::Absent,
            companion => {
                companion.as_str().and_then(check_companion).unwrap_or(PostQuantum::Refuted)
            }
        };
        Ok(Self { kid: kid.to_owned(), statement, signature, post_quantum })
    }
}

fn check_classical(keys: &KeySet, kid: &str, message: &[u8], signature: &[u8]) -> Outcome {
    Scheme::named_by(kid).ok_or("its kid names no ES256 scheme for receipts")?;
    keys.verify(kid, Algorithm::Es256, message, signature).map_err(|fault| match fault {
        SignatureFault::UnknownKey => format!("the key set has no key {kid}"),
        SignatureFault::Mismatch if kid == scheme::V1_KID => {
            "it was altered, or signed with another key. Under v1, reordering keys alters it".into()
        }
        SignatureFault::Mismatch => "it was altered, or signed with another key".into(),
    })
}

fn check_post_quantum(keys: &KeySet, kid: &str, message: &[u8], signature: &[u8]) -> PostQuantum {
    if kid == TRUST_PQ_KID {
        return PostQuantum::Unverifiable;
    }
    match keys.verify(kid, Algorithm::MlDsa65, message, signature) {
        Ok(()) => PostQuantum::Verified,
        Err(SignatureFault::UnknownKey) => PostQuantum::Unverifiable,
        Err(SignatureFault::Mismatch) => PostQuantum::Refuted,
    }
}

fn judge_post_quantum(status: PostQuantum, policy: Policy) -> Outcome {
    match status {
        PostQuantum::Verified => Ok(()),
        PostQuantum::Refuted => Err("the ML-DSA-65 signature does not match".into()),
        _ if policy.require_post_quantum => Err("no ML-DSA-65 signature can be checked".into()),
        PostQuantum::Absent | PostQuantum::Unverifiable => Ok(()),
    }
}

fn check_binding(tokens: &Tokens, kid: &Value, attestation: &Statement) -> Outcome {
    let claims = &tokens.statement;
    let differences = [
        ("kid", *kid != tokens.kid.as_str()),
        ("jti", claims.id != attestation.id),
        ("pass", claims.pass != attestation.pass),
        ("results", claims.results != attestation.results),
        ("exp", claims.expires_at.secs() != attestation.expires_at.secs()),
    ];
    match differences.iter().find(|(_, differs)| *differs) {
        Some((claim, _)) => Err(format!("its {claim} is not that of the attestation")),
        None => Ok(()),
    }
}

fn check_condition_hashes(results: &[Value]) -> Outcome {
    let is_wrong = |result: &Value| {
        result["conditionHash"] != scheme::condition_hash(&result["evaluatedCondition"])
    };
    match results.iter().position(is_wrong) {
        Some(index) => Err(format!("result {index} does not hash to its conditionHash")),
        None => Ok(()),
    }
}

/// Results from chains that are not EVM have no block time, and are skipped.
fn check_freshness(results: &[Value], policy: Policy) -> Outcome {
    let block_time = |result: &Value| result["blockTimestamp"].as_str()?.parse::<Timestamp>().ok();
    match (results.iter().filter_map(block_time).min(), policy.max_block_age) {
        (Some(oldest), Some(limit)) if policy.now.since(oldest) > limit + CLOCK_SKEW => {
            Err(format!("it was read at a block of {oldest}"))
        }
        _ => Ok(()),
    }
}

fn check_expiry(statement: &Statement, now: Timestamp) -> Outcome {
    // `sig` does not cover `expiresAt`, so it is held against the time that is signed.
    let latest = statement.attested_at + scheme::lifetime(&statement.results) + CLOCK_SKEW;
    if statement.expires_at > latest {
        Err("expiresAt is later than the format allows".into())
    } else if now > statement.expires_at + CLOCK_SKEW {
        Err(format!("it expired at {}", statement.expires_at))
    } else {
        Ok(())
    }
}

fn field<'a, T>(
    object: &'a Value,
    name: &str,
    read: impl FnOnce(&'a Value) -> Option<T>,
) -> Result<T, NotAReceipt> {
    read(&object[name]).ok_or_else(|| unreadable(name))
}

fn unreadable(what: &str) -> NotAReceipt {
    NotAReceipt(format!("{what} is missing or malformed"))
}
