//! Our parsers on damaged copies of good input. None may panic, and no damage may pass a signature.
//! `FUZZ_ROUNDS` makes it longer, and `SEED` another run.

use alloy::primitives::{B256, eip191_hash_message};
use anteroom::{
    billing::x402,
    chain::WalletSignature,
    condition::{ChainState, Condition},
    primitives::{Clock, SystemClock, Wallets, json::parse},
    receipt::{KeySet, Policy, verify},
};
use rand::{Rng, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

use crate::support::*;

struct Damage(SmallRng);

impl Damage {
    fn new() -> Self {
        Self(SmallRng::seed_from_u64(number_from("SEED", 1)))
    }

    fn rounds(share: u64) -> std::ops::Range<u64> {
        0..number_from("FUZZ_ROUNDS", 4000) / share
    }

    fn bytes(&mut self, good: &[u8]) -> Vec<u8> {
        let (mut bytes, rng) = (good.to_vec(), &mut self.0);
        let at = rng.random_range(0..=bytes.len());
        let end = bytes.len().min(at + rng.random_range(0..40));
        match rng.random_range(0..5) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..end)),
            2 => drop(bytes.splice(at..at, good[at..end].repeat(rng.random_range(1..9)))),
            3 => {
                drop(bytes.splice(at..at, ["é", "\0", "𝟘", "-", " "].choose(rng).unwrap().bytes()))
            }
            _ => bytes[at..end]
                .iter_mut()
                .take(2)
                .for_each(|it| *it = *b"0189afAFx.+e/=".choose(rng).unwrap()),
        }
        bytes
    }

    fn text(&mut self, good: &str) -> String {
        String::from_utf8_lossy(&self.bytes(good.as_bytes())).into()
    }

    /// It stays JSON, so that it gets past the syntax.
    fn value(&mut self, good: &Value) -> Value {
        let odd = json!([
            null,
            true,
            -1,
            0,
            1e308,
            0.1,
            u64::MAX,
            "",
            "0x",
            "1e999",
            "-0",
            "9".repeat(80),
            [],
            {},
            [[]]
        ]);
        let mut value = good.clone();
        match &mut value {
            _ if self.0.random_bool(0.1) => {
                return odd.as_array().unwrap().choose(&mut self.0).unwrap().clone();
            }
            Value::Object(fields) if !fields.is_empty() => {
                let key = fields.keys().nth(self.0.random_range(0..fields.len())).unwrap().clone();
                fields[&key] = self.value(&fields[&key]);
                fields.retain(|other, _| *other != key || self.0.random_bool(0.9));
            }
            Value::Array(items) if !items.is_empty() => {
                let at = self.0.random_range(0..items.len());
                items[at] = self.value(&items[at]);
            }
            Value::String(text) => *text = self.text(text),
            other => *other = parse(&self.bytes(other.to_string().as_bytes())).unwrap_or_default(),
        }
        value
    }
}

/// A run in which everything passes, or nothing, has tested little.
fn assert_mixed(outcomes: impl Iterator<Item = bool>) {
    let outcomes: Vec<_> = outcomes.collect();
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
}

#[test]
fn payment_headers() {
    let (mut damage, payer, now) = (Damage::new(), Api::new("").stranger(), SystemClock.now());
    let offer = x402::Offer::new(
        &anteroom::billing::usdc::USDC_TOKENS[0],
        anteroom::billing::Usdc::DOLLAR,
        PAY_TO.into(),
    );
    let good = Payment::draft(&json!(offer), payer.address, now.secs()).signed_by(&payer);
    assert_mixed(Damage::rounds(1).map(|round| {
        let header = if round % 4 == 0 {
            damage.text(&good.header())
        } else {
            Payment(damage.value(&good.0)).header()
        };
        let Ok(payment) = x402::Payment::from_header(header.as_bytes()) else { return false };
        let authorization = payment.payload.authorization;
        payment.payload.signature.without_wrapper();
        let is_taken = payment.fault(&offer, now).is_none();
        assert!(
            !is_taken || (authorization.to, authorization.value.0) == (PAY_TO, 1_000_000),
            "{header}"
        );
        is_taken
    }));
}

#[test]
fn wallet_signatures() {
    let (mut damage, agent) = (Damage::new(), Api::new("").stranger());
    let good = agent.sign(&json!({ "message": "hello" }))["signature"].as_str().unwrap().to_owned();
    let wrapped = format!("0x{}{}", "0".repeat(384), "6492".repeat(16));
    assert_mixed(Damage::rounds(1).map(|round| {
        let text = damage.text(if round % 2 == 0 { &good } else { &wrapped });
        let Ok(signature) = text.parse::<WalletSignature>() else { return false };
        signature.without_wrapper();
        assert!(!signature.is_by_key_of(agent.address.into(), B256::ZERO));
        let holds = signature.is_by_key_of(agent.address.into(), eip191_hash_message("hello"));
        assert!(!holds || text.to_lowercase().contains(&good[2..66]), "{text}");
        holds
    }));
}

#[test]
fn conditions() {
    let (mut damage, somebody) = (Damage::new(), random_address());
    let on = |kind: &str, more| with(json!({ "type": kind, "chainId": 8453, "label": "x" }), more);
    let good = [
        holds(USDC, "100.5"),
        on("nft_ownership", json!({ "contractAddress": NFT })),
        on("account_code", json!({ "expect": "none" })),
        on("evm_view_call", json!({ "contractAddress": NFT, "selector": "isMember(address)" })),
        on(
            "ratio_to_amount",
            json!({ "contractAddress": USDC, "multiple": "2.5", "amount": "10" }),
        ),
        on("ratio_to_supply", json!({ "contractAddress": USDC, "minFraction": "0.001" })),
        on("erc8004_agent", json!({ "agentId": "7" })),
        on("eas_attestation", json!({ "template": "coinbase_verified_account" })),
        json!({ "type": "farcaster_id" }),
        on(
            "erc7710_delegation",
            json!({
                "delegationManager": "0xdb9B1e94B5b69Df7e401DDbedE43491141047dB3", "expectedDelegator": somebody,
                "delegation": {
                    "delegator": somebody, "delegate": somebody, "authority": B256::repeat_byte(255), "salt": "1", "signature": "0x12",
                    "caveats": [{ "enforcer": "0x1046bb45C8d673d4ea75321280DB34899413c069", "terms": B256::ZERO }],
                },
            }),
        ),
    ];
    let wallets = Wallets {
        wallet: somebody.into(),
        solana_wallet: None,
        sui_wallet: None,
        tron_wallet: None,
    };
    for good in good {
        assert_mixed(Damage::rounds(4).map(|_| {
            let Value::Object(fields) = damage.value(&good) else { return false };
            let Ok(condition) = Condition::new(fields) else { return false };
            let Ok(parsed) = condition.parsed() else { return false };
            let unread = parsed.check.judge(&wallets, &ChainState::at(SystemClock.now()));
            assert!(
                !unread.is_ok_and(|it| it.met),
                "met with nothing read: {:?}",
                condition.fields()
            );
            true
        }));
    }
}

#[tokio::test]
async fn receipts() {
    let (mut damage, app) = (Damage::new(), TestApp::start(StoreKind::Embedded).await);
    let (room, [_]) = app.room_of(live(json!({}))).await;
    let good = app.session(&room).await.ok()["agents"][0]["attestation"].clone();
    let keys = KeySet::from_jwks(&app.get("/.well-known/jwks.json").await.json).unwrap();
    let check = |receipt: &Value| {
        let report = verify(
            receipt,
            &keys,
            Policy { require_post_quantum: true, ..Policy::at(SystemClock.now()) },
        )
        .ok()?;
        let statement = report.first_failure().is_none().then_some(report.statement)?;
        Some((statement.id, statement.pass, statement.results, statement.attested_at.secs()))
    };
    let truth = check(&good).unwrap();
    assert_mixed(
        Damage::rounds(8).map(|_| {
            check(&damage.value(&good)).inspect(|said| assert_eq!(*said, truth)).is_some()
        }),
    );
}

#[cfg(feature = "slim")]
#[test]
fn grants_for_channels() {
    use anteroom::moderator::{DidKeyVerifier, Verifier};
    let (mut damage, owner) = (Damage::new(), crate::channels::stage::key());
    let (good, did) = (owner.grant("a/b/c", "a/b/d", "add"), owner.did().to_string());
    let truth = format!("{:?}", DidKeyVerifier.grant(&good, &did).unwrap());
    assert_mixed(Damage::rounds(1).map(|round| {
        let (grant, signer) = match round % 3 {
            0 => (damage.bytes(&good), did.clone()),
            1 => (damage.value(&parse(&good).unwrap()).to_string().into(), did.clone()),
            _ => (good.clone(), damage.text(&did)),
        };
        assert!(
            DidKeyVerifier.create_request(&grant).is_err()
                && DidKeyVerifier.delete_request(&grant, &signer).is_err()
        );
        DidKeyVerifier
            .grant(&grant, &signer)
            .inspect(|said| assert_eq!(format!("{said:?}"), truth))
            .is_ok()
    }));
}
