//! The story, told with real calls on a real chain. A step that goes otherwise is an error.

use std::{net::Ipv4Addr, time::Duration};

use alloy::signers::local::PrivateKeySigner;
use anyhow::{Context, Result, bail};
use serde_json::json;

use super::say;
use crate::{
    billing::Usdc,
    client::{Client, ClientError, Reader, shorthand},
    condition::ChainId,
    room::EventKind,
    sandbox::{Description, DevChain, MARKET, PAY_TO, Sandbox},
    wire::{Agent, JoinAnswer},
};

const AUDIENCE: &str = "alice's service";
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn run() -> Result<()> {
    let stop = super::stop_signal()?;
    let sandbox = Sandbox::start((Ipv4Addr::LOCALHOST, 0).into(), None).await?;
    let (description, chain) = (sandbox.description.clone(), sandbox.chain.clone());
    let story = async {
        let told = stop.run_until_cancelled(tell(&description, &chain)).await;
        stop.cancel();
        told.context("interrupted")?
    };
    let (served, told) = tokio::join!(sandbox.run(stop.clone()), story);
    told.and(served)
}

async fn tell(sandbox: &Description, chain: &DevChain) -> Result<()> {
    let cast = Cast(sandbox);
    let (alice, bob, dave) = (cast.client("alice")?, cast.client("bob")?, cast.client("dave")?);
    let holding = async |who: &Client| chain.usdc_of(who.wallet()).await;
    say!("Anteroom is running at {}, on a local chain.\n", sandbox.url);

    let condition = shorthand::holds("100 USDC on base")?;
    let terms =
        json!({ "conditions": [condition], "capacity": 3, "autoStart": true, "watch": true });
    let room = alice.declare(terms).await?;
    say!("1. alice opens a watched room for wallets that hold at least 100 USDC.");
    say!("   {}", room.channel_id);
    say!("   She pays ${} for that over x402.", chain.usdc_of(PAY_TO.into()).await?);

    let payment = chain.pay(alice.wallet().address(), PAY_TO, Usdc::DOLLAR.times(5)).await?;
    let bought = alice.reader.claim_credits(ChainId::BASE, payment.to_string()).await?.credited;
    say!(
        "   Then she buys {} credits for ${}, to pay for the checks.\n",
        bought.credits_added,
        bought.usd_paid
    );

    let JoinAnswer::Live(joined) = bob.join(room.channel_id).await?.answer else {
        bail!("the session should have started");
    };
    say!("2. bob holds {} USDC. He signs a challenge, and is admitted.", holding(&bob).await?);
    let pass = bob.pass(room.channel_id, AUDIENCE).await?.pass;
    alice.reader.door(room.channel_id, AUDIENCE, &pass).await?;
    say!("   In the room: {}. The door clears his pass.\n", cast.names(&joined.agents));

    let Err(ClientError::NotMet(refusal)) = dave.join(room.channel_id).await else {
        bail!("dave should have been refused");
    };
    say!("3. dave holds {} USDC, and is refused.", holding(&dave).await?);
    say!("   His signed \"not met\" is {}.\n", refusal.receipts[0].id);

    let mut events = alice.reader.events(room.channel_id, None).await?;
    let sale = chain
        .transfer_usdc(bob.wallet().address(), MARKET, holding(&bob).await?.base_units())
        .await?;
    say!("4. bob sells all his USDC, in block {}.", sale.block_number);
    say!("   {}\n", sale.transaction_hash);

    let event = tokio::time::timeout(PATIENCE, events.next()).await.unwrap_or(Ok(None))?;
    let ejection = event.filter(|it| {
        (it.answer.kind, it.answer.wallet) == (EventKind::Ejected, Some(bob.wallet()))
    });
    let receipt =
        ejection.and_then(|mut it| it.receipts.pop()).context("bob should have been ejected")?;
    let Err(ClientError::Refused(refusal)) =
        alice.reader.door(room.channel_id, AUDIENCE, &pass).await
    else {
        bail!("the door should have refused bob");
    };
    let credits = alice.credits().await?.credits;
    say!("5. Nobody asks, and bob is ejected: the room's events say so.");
    say!(
        "   The door refuses his pass ({}). alice has {credits} credits left.\n",
        refusal.error.code.name()
    );

    let block = receipt.results[0].block.context("it names no block")?;
    say!("6. Anyone can check why, offline, with the service's public keys.");
    say!("   {} is genuine: bob, pass = {}, at block {block}.\n", receipt.id, receipt.qualifies);
    say!("bob was ejected by a real token transfer. Try it yourself: `anteroom sandbox`.");
    Ok(())
}

struct Cast<'a>(&'a Description);

impl Cast<'_> {
    fn client(&self, name: &str) -> Result<Client> {
        let wallet = self.0.wallets.iter().find(|it| it.name == name).context("no such wallet")?;
        let signer = PrivateKeySigner::from_bytes(&wallet.private_key)?;
        Ok(Client::new(Reader::new(self.0.url.parse()?)?, signer).spending_up_to(Usdc::DOLLAR))
    }

    fn names(&self, agents: &[Agent]) -> String {
        let is_present = |address| agents.iter().any(|agent| agent.wallet == address);
        let present = self.0.wallets.iter().filter(|wallet| is_present(wallet.address));
        present.map(|wallet| wallet.name.as_str()).collect::<Vec<_>>().join(", ")
    }
}
