//! The story, told with real calls on a real chain. A step that goes otherwise is an error.

use std::{net::Ipv4Addr, pin::pin, time::Duration};

use alloy::signers::local::PrivateKeySigner;
use anyhow::{Context, Result, bail, ensure};
use futures_util::StreamExt;
use serde_json::json;

use super::say;
use crate::{
    billing::Usdc,
    client::{Client, ClientError},
    condition::ChainId,
    primitives::{Clock, SystemClock, Wallet, json},
    receipt::{self, KeySet, Policy, Receipt, Statement},
    room::EventKind,
    sandbox::{Description, DevChain, MARKET, PAY_TO, Sandbox},
    wire::Agent,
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

    let condition = json!({
        "type": "token_balance",
        "chainId": sandbox.chain_id,
        "contractAddress": sandbox.usdc,
        "threshold": "100",
    });
    let terms =
        json!({ "conditions": [condition], "capacity": 3, "autoStart": true, "watch": true });
    let room = alice.declare(terms).await?;
    say!("1. alice opens a watched room for wallets that hold at least 100 USDC.");
    say!("   {}", room.channel_id);
    say!("   She pays ${} for that over x402.", chain.usdc_of(PAY_TO.into()).await?);

    let payment = chain.pay(alice.wallet().address(), PAY_TO, Usdc::DOLLAR.times(5)).await?;
    let bought = alice.claim_credits(ChainId::BASE, payment.to_string()).await?.credited;
    say!(
        "   Then she buys {} credits for ${}, to pay for the checks.\n",
        bought.credits_added,
        bought.usd_paid
    );

    let joined = bob.join(room.channel_id).await?;
    let keys = alice.keys(&joined.jwks_url).await?;
    say!("2. bob holds {} USDC. He signs a challenge, and is admitted.", holding(&bob).await?);
    let pass = bob.pass(room.channel_id, AUDIENCE).await?.pass;
    alice.door(room.channel_id, AUDIENCE, &pass).await?;
    say!("   In the room: {}. The door clears his pass.\n", cast.names(&joined.agents));

    let Err(ClientError::NotMet(refusal)) = dave.join(room.channel_id).await else {
        bail!("dave should have been refused");
    };
    say!("3. dave holds {} USDC, and is refused.", holding(&dave).await?);
    say!("   His signed \"not met\" is {}.\n", checked(&refusal, &keys, dave.wallet())?.id);

    let mut events = pin!(alice.events(room.channel_id).await?);
    let sale = chain
        .transfer_usdc(bob.wallet().address(), MARKET, holding(&bob).await?.base_units())
        .await?;
    say!("4. bob sells all his USDC, in block {}.", sale.block_number);
    say!("   {}\n", sale.transaction_hash);

    let event = tokio::time::timeout(PATIENCE, events.next()).await.ok().flatten();
    let ejection = event.filter(|it| it.kind == EventKind::Ejected).and_then(|it| it.attestation);
    let statement =
        checked(&ejection.context("bob should have been ejected")?, &keys, bob.wallet())?;
    let Err(ClientError::Refused(refusal)) = alice.door(room.channel_id, AUDIENCE, &pass).await
    else {
        bail!("the door should have refused bob");
    };
    let credits = alice.credits().await?.credits;
    say!("5. Nobody asks, and bob is ejected: the room's events say so.");
    say!(
        "   The door refuses his pass ({}). alice has {credits} credits left.\n",
        refusal.error.code
    );

    let block = receipt::Anchor::height_of(&statement.results[0]).context("it names no block")?;
    say!("6. Anyone can check why, offline, with the service's public keys.");
    say!("   {} is genuine: bob, pass = {}, at block {block}.\n", statement.id, statement.pass);
    say!("bob was ejected by a real token transfer. Try it yourself: `make sandbox`.");
    Ok(())
}

/// What a receipt says, once every check has passed and it has proved to be about `wallet`.
fn checked(receipt: &Receipt, keys: &KeySet, wallet: Wallet) -> Result<Statement> {
    let policy = Policy { require_post_quantum: true, ..Policy::at(SystemClock.now()) };
    let report = receipt::verify(&json::parse(receipt.bytes())?, keys, policy)?;
    if let Some(failure) = report.first_failure() {
        bail!("a receipt failed its check of {failure}");
    }
    ensure!(
        report.statement.subject == Some(wallet.checksummed()),
        "a receipt names another wallet"
    );
    Ok(report.statement)
}

struct Cast<'a>(&'a Description);

impl Cast<'_> {
    fn client(&self, name: &str) -> Result<Client> {
        let wallet = self.0.wallets.iter().find(|it| it.name == name).context("no such wallet")?;
        let signer = PrivateKeySigner::from_bytes(&wallet.private_key)?;
        Ok(Client::new(&self.0.url, signer)?.paying_up_to(Usdc::DOLLAR))
    }

    fn names(&self, agents: &[Agent]) -> String {
        let is_present = |address| agents.iter().any(|agent| agent.wallet == address);
        let present = self.0.wallets.iter().filter(|wallet| is_present(wallet.address));
        present.map(|wallet| wallet.name.as_str()).collect::<Vec<_>>().join(", ")
    }
}
