//! A few wallets that crowd into a few rooms, retry on any replica, and replay what they have seen.

use std::{sync::Arc, time::Duration};

use alloy::{
    primitives::{B256, keccak256},
    signers::{SignerSync, local::PrivateKeySigner},
};
use anteroom::{
    billing::{BillingError, Usdc, x402::Payment},
    condition::ChainId,
    gate::{Answer, Caller, Entrant, Gate, GateError, Tender},
    identity::{Action, Proof},
    primitives::{Clock, Wallet, Wallets},
    room::{Application, ChannelId, Declaration, ReverifyPolicy},
};
use rand::{Rng, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use tokio::time::sleep;

use super::{Simulation, chain::Movement};
use crate::support::{RPC_KEY, USDC, holds, json};

const WALLETS: u8 = 12;
const ROOMS: usize = 5;
const REMEMBERED: usize = 4;
const TRIES: usize = 4;
const REQUESTER: [u8; 4] = [192, 0, 2, 1];

#[derive(Clone)]
enum Wish {
    Declare(Declaration),
    Join(ChannelId),
    Reverify(ChannelId),
    Kick(ChannelId, Wallet),
    Leave(ChannelId),
}

#[derive(Clone)]
struct Request {
    wish: Wish,
    caller: Caller,
}

/// What all agents know.
#[derive(Default)]
pub struct Gossip {
    rooms: Vec<(ChannelId, Wallet)>,
    requests: Vec<Request>,
    payments: Vec<Payment>,
    purchases: Vec<B256>,
}

fn remember<T>(list: &mut Vec<T>, item: T, most: usize) {
    list.insert(0, item);
    list.truncate(most);
}

pub struct Agent {
    simulation: Arc<Simulation>,
    rng: SmallRng,
    signers: Vec<PrivateKeySigner>,
}

impl Agent {
    pub fn new(simulation: Arc<Simulation>, seed: u64) -> Self {
        let signers =
            (0..WALLETS).map(|number| PrivateKeySigner::from_bytes(&keccak256([number])).unwrap());
        Self { simulation, rng: SmallRng::seed_from_u64(seed), signers: signers.collect() }
    }

    pub async fn act(&mut self) {
        sleep(Duration::from_millis(self.rng.random_range(1..400))).await;
        let (sim, wallet, other) = (self.simulation.clone(), self.any_wallet(), self.any_wallet());
        let room = sim.gossip.lock().rooms.choose(&mut self.rng).copied();
        let (wallet, wish) = match (self.rng.random_range(0..100), room) {
            (0..5, _) | (_, None) => (wallet, Wish::Declare(self.any_terms())),
            (5..50, Some((room, _))) => (wallet, Wish::Join(room)),
            (50..62, Some((room, creator))) => (creator, Wish::Reverify(room)),
            (62..68, Some((room, creator))) => (creator, Wish::Kick(room, other)),
            (68..80, Some((room, _))) => (wallet, Wish::Leave(room)),
            (80..88, Some((room, _))) => return self.read(room).await,
            (88..92, _) => {
                return sim
                    .chain
                    .lock()
                    .trades
                    .entry(wallet)
                    .or_default()
                    .push(sim.world.now().secs() + 1);
            }
            (92..94, _) => return self.buy(wallet).await,
            _ => return self.replay().await,
        };
        if let Some(request) = self.sign(wallet, wish).await {
            remember(&mut sim.gossip.lock().requests, request.clone(), REMEMBERED);
            self.pursue(request).await;
        }
    }

    fn any_wallet(&mut self) -> Wallet {
        self.signers.choose(&mut self.rng).unwrap().address().into()
    }

    fn any_terms(&mut self) -> Declaration {
        let policies =
            [ReverifyPolicy::Members, ReverifyPolicy::Creator, ReverifyPolicy::Requester];
        Declaration {
            conditions: vec![holds(USDC, "100").as_object().unwrap().clone()],
            capacity: Some(self.rng.random_range(2..6)),
            auto_start: self.rng.random(),
            expires_in_secs: Some(self.rng.random_range(60..200)),
            policy: *policies.choose(&mut self.rng).unwrap(),
            allow: None,
            entry_budget: Some(self.rng.random_range(0..12)),
            rule: None,
            standing: None,
            with_proofs: false,
            watch: self.rng.random_bool(0.3),
        }
    }

    /// On any replica. `None` if that one dies meanwhile.
    async fn call<T>(&mut self, call: impl AsyncFnOnce(Arc<Gate>) -> T) -> Option<T> {
        let (gate, death) = self.simulation.replica(self.rng.random());
        death.run_until_cancelled(call(gate)).await
    }

    async fn sign(&mut self, wallet: Wallet, wish: Wish) -> Option<Request> {
        let action = match wish {
            Wish::Declare(_) => Action::Declare,
            Wish::Join(_) => Action::Join,
            Wish::Reverify(_) => Action::Reverify,
            Wish::Kick(..) => Action::Kick,
            Wish::Leave(_) => Action::Leave,
        };
        let requester = std::net::IpAddr::from(REQUESTER).into();
        let challenge = self
            .call(async |gate| gate.challenge(requester, wallet, action, None).await)
            .await?
            .ok()?;
        let signer = self.signers.iter().find(|it| it.address() == wallet.address())?;
        let signature = signer.sign_message_sync(challenge.message.as_bytes()).unwrap().to_string();
        let caller = Caller {
            proof: Proof {
                wallet,
                nonce: Some(format!("{:x}", challenge.nonce)),
                signature: Some(signature),
            },
            request: B256::new(self.rng.random()),
            idempotency_key: self.rng.random_bool(0.5).then_some(B256::ZERO),
            tender: None,
            memory: None,
        };
        Some(Request { wish, caller })
    }

    /// The same request again, or another under the same challenge.
    async fn replay(&mut self) {
        let Some(mut request) =
            self.simulation.gossip.lock().requests.choose(&mut self.rng).cloned()
        else {
            return;
        };
        if self.rng.random() {
            request.caller.request = B256::new(self.rng.random());
        }
        self.pursue(request).await;
    }

    async fn pursue(&mut self, mut request: Request) {
        for _ in 0..TRIES {
            match self.send(&request).await {
                Some(Err(GateError::Billing(BillingError::Unpaid(unpaid)))) => {
                    let payment = self.payment(json!(unpaid.quote[0]), request.caller.proof.wallet);
                    request.caller.tender = Some(Arc::new(Tender::new(payment)));
                }
                None
                | Some(Err(GateError::Pending | GateError::Store(_) | GateError::NoVerdict(_))) => {
                    sleep(Duration::from_millis(self.rng.random_range(1..8000))).await;
                }
                Some(_) => return,
            }
        }
    }

    /// A new one, or one that another request is using.
    fn payment(&mut self, offer: serde_json::Value, payer: Wallet) -> Payment {
        let mut gossip = self.simulation.gossip.lock();
        if let Some(used) =
            gossip.payments.choose(&mut self.rng).filter(|_| self.rng.random_bool(0.15))
        {
            return used.clone();
        }
        let mut draft = crate::support::Payment::draft(
            &offer,
            payer.address(),
            self.simulation.world.now().secs() - 200,
        );
        draft.authorization()["nonce"] = json!(B256::new(self.rng.random()));
        let payment =
            Payment::from_header(draft.signed_with(|_| vec![1; 65]).header().as_bytes()).unwrap();
        remember(&mut gossip.payments, payment.clone(), REMEMBERED);
        payment
    }

    async fn send(
        &mut self,
        Request { wish, caller }: &Request,
    ) -> Option<Result<Answer, GateError>> {
        let (sim, wallet, request) =
            (self.simulation.clone(), caller.proof.wallet, format!("{:x}", caller.request));
        {
            let mut judge = sim.judge.lock();
            judge.challenges.insert(request.clone(), caller.proof.nonce.clone().unwrap());
            match wish {
                Wish::Kick(room, member) => {
                    judge.asked.insert((room.session().to_string(), "kicked", member.to_string()))
                }
                Wish::Leave(room) => {
                    judge.asked.insert((room.session().to_string(), "left", wallet.to_string()))
                }
                _ => false,
            };
        }
        let wallets = Wallets { wallet, solana_wallet: None, sui_wallet: None, tron_wallet: None };
        let application = Application {
            wallets,
            delegation: None,
            manager: Default::default(),
            share_limits: true,
            agent_id: None,
            slim: None,
        };
        let (entrant, signed) = (Entrant { application, tokens: Vec::new() }, caller.clone());
        let answer = self.call(async |gate| match wish.clone() {
            Wish::Declare(terms) => gate.declare(signed, terms, entrant).await,
            Wish::Join(room) => gate.join(signed, room, entrant).await,
            Wish::Reverify(room) => gate.reverify(signed, room.session()).await,
            Wish::Kick(room, member) => gate.kick(signed, room, member).await,
            Wish::Leave(room) => gate.leave(signed, room).await,
        });
        let answer = answer.await;

        let said = answer.as_ref().map(|it| it.as_ref().map(drop).map_err(ToString::to_string));
        sim.note_call(&request, &said);
        let mut judge = sim.judge.lock();
        judge.promise(7, !format!("{said:?}").contains(RPC_KEY), "an answer quotes a node");
        if let Some(Ok(Answer { room, .. })) = &answer {
            let has_memo = caller.idempotency_key.is_some()
                || !matches!(wish, Wish::Kick(..) | Wish::Leave(_));
            let is_stored = !has_memo || judge.published_requests.contains(&request);
            judge.promise(6, is_stored, "a caller was told of an answer that is not in place");
            if let (Wish::Declare(_), Some(room)) = (wish, room) {
                remember(&mut sim.gossip.lock().rooms, (room.terms.channel, wallet), ROOMS);
            }
        }
        answer
    }

    async fn read(&mut self, room: ChannelId) {
        let removed = self.simulation.judge.lock().removed_from(&room.session().to_string());
        if let Some(Ok(Some(room))) = self.call(async |gate| gate.room(room.session()).await).await
        {
            let shows_one = room.members.iter().any(|member| removed.contains(&member.admission.0));
            self.simulation.judge.lock().promise(3, !shows_one, "a read shows a removed member");
        }
    }

    /// Claims a new payment, or one that is being claimed already.
    async fn buy(&mut self, from: Wallet) {
        let (sim, mut hash) = (self.simulation.clone(), B256::new(self.rng.random()));
        let latest =
            sim.gossip.lock().purchases.first().copied().filter(|_| self.rng.random_bool(0.7));
        match latest {
            Some(latest) => hash = latest,
            None => {
                let movement = Movement {
                    from,
                    value: Usdc::DOLLAR,
                    nonce: None,
                    block: sim.world.now().secs(),
                };
                sim.chain.lock().movements.insert(hash, movement);
                remember(&mut sim.gossip.lock().purchases, hash, REMEMBERED);
            }
        }
        let requester = std::net::IpAddr::from(REQUESTER).into();
        let claimed = self
            .call(async |gate| {
                gate.claim_purchase(requester, ChainId::BASE, &hash.to_string()).await
            })
            .await;
        sim.note_call(
            &hash.to_string(),
            &claimed.map(|it| it.map(drop).map_err(|error| error.to_string())),
        );
    }
}
