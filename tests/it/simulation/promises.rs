//! The promises, checked on the stored records after every write. It reads them as plain JSON, and
//! so shares no mistake with the gate.

use std::collections::{BTreeMap, HashMap, HashSet};

use anteroom::{primitives::Timestamp, store::Write};

use super::{chain::Chain, store::Data};
use crate::support::Value;

#[derive(Default)]
struct RoomHistory {
    /// The wallet of each admission.
    members: BTreeMap<u64, String>,
    removed: HashSet<u64>,
    kicked: HashSet<String>,
    ejected_at: HashMap<String, u64>,
    epoch: u64,
    sessions: u32,
    ends: Option<Timestamp>,
}

#[derive(Default)]
pub struct Judge {
    pub broken: Vec<String>,
    pub receipts: HashSet<String>,
    /// The kicks and leaves that have been asked for: room, event and wallet.
    pub asked: HashSet<(String, &'static str, String)>,
    /// The challenge that each request has signed.
    pub challenges: HashMap<String, String>,
    pub published_requests: HashSet<String>,
    /// How often each kind of event and of ledger entry has been stored.
    pub seen: BTreeMap<String, u64>,
    spent_challenges: HashSet<String>,
    rooms: HashMap<String, RoomHistory>,
    balances: HashMap<String, (i64, i64)>,
    charged: HashSet<String>,
    refunded: HashSet<String>,
    published: HashSet<String>,
    transactions: HashSet<String>,
}

fn parse(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

impl Judge {
    pub fn promise(&mut self, number: u8, holds: bool, breach: &str) {
        if !holds {
            self.broken.push(format!("promise {number}: {breach}"));
        }
    }

    pub fn removed_from(&self, room: &str) -> HashSet<u64> {
        self.rooms.get(room).map(|it| it.removed.clone()).unwrap_or_default()
    }

    pub fn see_write(&mut self, write: &Write, data: &Data, now: Timestamp) {
        match write.partition.name().split_once(':') {
            Some(("room", id)) => {
                let mut history = self.rooms.remove(id).unwrap_or_default();
                if history.ends.is_none_or(|end| now < end) {
                    self.see_room(id, &mut history, write, |key| {
                        data.get(write.partition.name(), key, now).map(|it| parse(&it.value))
                    });
                }
                self.rooms.insert(id.into(), history);
                self.see_publication(write);
            }
            Some(("wallet", owner)) => self.see_ledger(owner, write),
            _ => {}
        }
    }

    fn see_room(
        &mut self,
        id: &str,
        history: &mut RoomHistory,
        write: &Write,
        get: impl Fn(&str) -> Option<Value>,
    ) {
        let events = write.puts.iter().filter(|put| put.key.starts_with("event:"));
        let events: Vec<_> = events.map(|put| parse(&put.value)).collect();
        let (head, terms) = (get("head").unwrap_or_default(), get("terms").unwrap_or_default());
        history.ends = history.ends.or(text(&terms["expiresAt"]).parse().ok());
        let pages = head["pages"]
            .as_array()
            .into_iter()
            .flatten()
            .flat_map(|page| get(&format!("members:{page}")));
        let members = pages.flat_map(|page| page.as_array().unwrap().clone());
        let members: BTreeMap<_, _> = members
            .map(|it| (it["admission"].as_u64().unwrap(), text(&it["agent"]["wallets"]["wallet"])))
            .collect();

        for (admission, wallet) in &members {
            let receipt = get(&format!("receipt:{admission}")).unwrap_or_default();
            self.promise(
                1,
                self.is_receipt(&receipt, wallet, true),
                "a member has no qualifying receipt",
            );
            let is_back = history.removed.contains(admission) || history.kicked.contains(wallet);
            let is_from_before =
                history.ejected_at.get(wallet).copied() > receipt["blockNumber"].as_u64();
            self.promise(3, !is_back && !is_from_before, "a removed member is back");
        }
        let was_asked =
            |kind, wallet: &String| self.asked.contains(&(id.into(), kind, wallet.clone()));
        let is_grounds = |event: &Value, wallet: &String| match event["event"].as_str() {
            Some("closed") => event["reason"] == "creator_left",
            _ if event["wallet"] != *wallet => false,
            Some("ejected") => self.is_receipt(&event["attestation"], wallet, false),
            Some("kicked") => was_asked("kicked", wallet),
            Some("left") => was_asked("left", wallet),
            _ => false,
        };
        let gone: Vec<_> =
            history.members.iter().filter(|(it, wallet)| members.get(it) != Some(wallet)).collect();
        let all_on_grounds =
            gone.iter().all(|(_, wallet)| events.iter().any(|event| is_grounds(event, wallet)));
        self.promise(2, all_on_grounds, "a member was removed on no grounds");
        history.removed.extend(gone.iter().map(|(admission, _)| **admission));

        for event in &events {
            history.epoch += 1;
            self.promise(
                3,
                event["epoch"] == history.epoch,
                "an event has replaced or skipped another",
            );
            let (kind, wallet) = (text(&event["event"]), text(&event["wallet"]));
            match kind.as_str() {
                "kicked" => drop(history.kicked.insert(wallet)),
                "ejected" => drop(
                    history
                        .ejected_at
                        .insert(wallet, event["attestation"]["blockNumber"].as_u64().unwrap()),
                ),
                "started" => history.sessions += 1,
                _ => {}
            }
            *self.seen.entry(kind).or_default() += 1;
        }
        let wallets: HashSet<_> = members.values().collect();
        let fits = wallets.len() == members.len()
            && members.len() as u64 <= terms["capacity"].as_u64().unwrap_or(0);
        self.promise(
            4,
            fits && history.sessions <= 1,
            "a room is over capacity, or has started twice",
        );
        history.members = members;
    }

    fn is_receipt(&self, receipt: &Value, wallet: &str, is_met: bool) -> bool {
        self.receipts.contains(&receipt.to_string())
            && receipt["wallet"] == wallet
            && receipt["met"] == is_met
    }

    fn see_publication(&mut self, write: &Write) {
        for put in &write.puts {
            match put.key.split_once(':') {
                Some(("marker", call)) if parse(&put.value)["published"] == true => {
                    let is_paid = self.charged.contains(call) && !self.refunded.contains(call);
                    let is_first = self.published.insert(call.into());
                    self.promise(6, is_paid && is_first, "an answer is in place unpaid, or twice");
                }
                Some(("memo", request)) if !parse(&put.value)["outcome"].is_null() => {
                    let challenge = self.challenges.get(request).cloned();
                    let is_first = challenge.is_none_or(|it| self.spent_challenges.insert(it));
                    self.promise(5, is_first, "a challenge has worked twice");
                    self.published_requests.insert(request.into());
                }
                _ => {}
            }
        }
    }

    fn see_ledger(&mut self, owner: &str, write: &Write) {
        let (mut available, mut held) = self.balances.get(owner).copied().unwrap_or_default();
        for entry in write.appends.iter().map(|entry| parse(entry)) {
            let (kind, call, credits) = (
                text(&entry["kind"]),
                text(&entry["call"]),
                entry["credits"].as_i64().unwrap_or(0),
            );
            match kind.as_str() {
                "hold" => (available, held) = (available - credits, held + credits),
                "release" => (available, held) = (available + credits, held - credits),
                "take" => held -= credits,
                _ => available += credits,
            }
            let is_sound = match kind.as_str() {
                "take" | "payment" => self.charged.insert(call),
                "refund" => {
                    self.charged.contains(&call)
                        && !self.published.contains(&call)
                        && self.refunded.insert(call)
                }
                _ => true,
            };
            self.promise(
                6,
                is_sound && available >= 0 && held >= 0,
                "a call was charged or refunded wrongly",
            );
            let is_new = entry["transaction"].is_null()
                || self.transactions.insert(text(&entry["transaction"]));
            self.promise(5, is_new, &format!("a {kind} has worked twice"));
            *self.seen.entry(kind).or_default() += 1;
        }
        self.balances.insert(owner.into(), (available, held));
        for account in
            write.puts.iter().filter(|put| put.key == "account").map(|put| parse(&put.value))
        {
            self.promise(
                6,
                account["available"] == available && account["held"] == held,
                "a balance is not the sum of its entries",
            );
        }
    }

    /// Once the faults have ended, and all that was open has had time to close.
    pub fn see_end(&mut self, data: &Data, chain: &Chain) {
        let is_open = data.keys().any(|key| key.starts_with("call:"))
            || self.balances.values().any(|(_, held)| *held > 0);
        self.promise(6, !is_open, "a call is open for good");
        let is_settled = |call| self.published.contains(call) != self.refunded.contains(call);
        self.promise(
            6,
            self.charged.iter().all(is_settled),
            "a call was charged, and neither answered nor refunded",
        );
        let on_chain: HashSet<_> = chain.movements.keys().map(ToString::to_string).collect();
        let mut settlements = chain.movements.iter().filter(|(_, it)| it.nonce.is_some());
        let is_all_booked =
            settlements.all(|(hash, _)| self.transactions.contains(&hash.to_string()));
        self.promise(
            6,
            is_all_booked && self.transactions.is_subset(&on_chain),
            "the ledger and the chain disagree",
        );
    }
}
