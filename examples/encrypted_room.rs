//! Three agents talk in a watched room. One sells its tokens, and cannot read the next message.
//! An impostor under a member's name is kept out. A step that goes otherwise is an error.
//!
//!     make demo-channel

#[path = "common/key.rs"]
#[expect(dead_code, reason = "the other example uses the rest")]
mod key;
#[path = "common/network.rs"]
#[expect(dead_code, reason = "the other example uses the rest")]
mod network;

use std::{fs, net::Ipv4Addr, time::Duration};

use alloy::signers::local::PrivateKeySigner;
use anteroom::{
    billing::Usdc,
    client::{Client, Reader},
    condition::ChainId,
    primitives::SlimIdentity,
    sandbox::{Description, DevChain, MARKET, PAY_TO, Sandbox},
    slim::Trust,
};
use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use self::{
    key::Key,
    network::{Node, Participant},
};

const PATIENCE: Duration = Duration::from_secs(30);
/// How long we listen for what must not come.
const SILENCE: Duration = Duration::from_secs(2);

#[tokio::main]
async fn main() -> Result<()> {
    let node = Node::start().await?;
    let config = tempfile::NamedTempFile::new()?;
    let manager = json!({
        "slim-connection": { "endpoint": node.url, "tls": { "insecure": true } },
        "api-server": { "endpoint": "127.0.0.1:0", "tls": { "insecure": true } },
        "local-name": "example/rooms/manager",
        "auth": Key::random()?.auth(&[]),
    });
    fs::write(&config, yaml_serde::to_string(&json!({ "channel-manager": manager }))?)?;

    let sandbox =
        Sandbox::start((Ipv4Addr::LOCALHOST, 0).into(), Some(config.path().into())).await?;
    let (description, chain, stop) =
        (sandbox.description.clone(), sandbox.chain.clone(), CancellationToken::new());
    let story = async {
        let _stops_the_sandbox = stop.clone().drop_guard();
        tell(&description, &chain, &node).await
    };
    let (served, told) = tokio::join!(sandbox.run(stop.clone()), story);
    told.and(served)
}

async fn tell(sandbox: &Description, chain: &DevChain, node: &Node) -> Result<()> {
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| Agent::new(sandbox, name));
    let (alice, bob, carol) = (alice?, bob?, carol?);
    let payment = chain.pay(alice.client.wallet().address(), PAY_TO, Usdc::DOLLAR.times(5)).await?;
    alice.client.reader.claim_credits(ChainId::BASE, payment.to_string()).await?;
    let holding = json!({
        "type": "token_balance", "chainId": sandbox.chain_id, "contractAddress": sandbox.usdc, "threshold": "100",
    });
    let terms = json!({
        "conditions": [holding], "capacity": 3, "autoStart": true, "watch": true,
    });
    let room = alice.client.declare(terms).await?;
    println!("1. alice opens a watched room for holders of 100 USDC. Its channel is");
    println!("   {}\n", room.slim.slim_channel.context("it has no channel")?);

    let impostor = connect(node, "carol", &Key::random()?).await?;
    let (alice_on_slim, bob_on_slim) = (alice.connect(node).await?, bob.connect(node).await?);
    bob.client.join(room.channel_id).await?;
    carol.client.join(room.channel_id).await?;
    ensure!(alice_on_slim.gets(true, PATIENCE).await && bob_on_slim.gets(true, PATIENCE).await);
    ensure!(!impostor.gets(true, SILENCE).await, "the impostor was let in");
    println!("2. bob and carol join. carol is offline, and an impostor waits under her name.");
    println!("   It lacks her key, and is not let in.\n");

    let carol_on_slim = carol.connect(node).await?;
    ensure!(carol_on_slim.gets(true, PATIENCE).await, "carol was not invited again");
    println!("3. carol comes online, and is invited again.");
    converse(&carol_on_slim, "Hello, both!", &[&alice_on_slim, &bob_on_slim], &[&impostor]).await?;
    converse(&bob_on_slim, "Hello! I may sell.", &[&alice_on_slim, &carol_on_slim], &[&impostor])
        .await?;

    let (seller, held) = (bob.client.wallet(), chain.usdc_of(bob.client.wallet()).await?);
    let sale = chain.transfer_usdc(seller.address(), MARKET, held.base_units()).await?;
    ensure!(bob_on_slim.gets(false, PATIENCE).await, "bob was not removed");
    println!(
        "\n4. bob sells his USDC in block {}. He is ejected, and the keys are rotated.",
        sale.block_number
    );
    converse(&alice_on_slim, "Just us now.", &[&carol_on_slim], &[&bob_on_slim, &impostor]).await?;
    converse(&carol_on_slim, "Just us.", &[&alice_on_slim], &[&bob_on_slim, &impostor]).await?;
    println!("\nalice and carol read on. bob and the impostor read nothing.");
    Ok(())
}

async fn converse(
    speaker: &Participant,
    text: &str,
    readers: &[&Participant],
    outsiders: &[&Participant],
) -> Result<()> {
    speaker.say(text).await?;
    for reader in readers {
        ensure!(reader.hear(PATIENCE).await.as_deref() == Some(text), "{} missed it", reader.name);
    }
    for outsider in outsiders {
        ensure!(outsider.hear(SILENCE / 4).await.is_none(), "{} read it", outsider.name);
    }
    let names: Vec<_> = readers.iter().map(|reader| reader.name.as_str()).collect();
    println!("   {}: {text:?}, read by {}", speaker.name, names.join(" and "));
    Ok(())
}

/// A wallet for the door, and a key for the channel.
struct Agent {
    client: Client,
    identity: SlimIdentity,
    key: Key,
}

impl Agent {
    fn new(sandbox: &Description, name: &str) -> Result<Self> {
        let wallet = sandbox.wallets.iter().find(|it| it.name == name).context("no such wallet")?;
        let key = Key::random()?;
        let participant = format!("example/agents/{name}").parse().map_err(anyhow::Error::msg)?;
        let identity = SlimIdentity { participant, did: Some(key.did()) };
        let client = Client::new(
            Reader::new(sandbox.url.parse()?)?,
            PrivateKeySigner::from_bytes(&wallet.private_key)?,
        );
        let shown = [("slim".into(), json!(identity))].into_iter().collect();
        Ok(Self { client: client.showing(shown), identity, key })
    }

    async fn connect(&self, node: &Node) -> Result<Participant> {
        connect(node, self.identity.participant.parts()[2], &self.key).await
    }
}

/// It need not know the others' keys: the moderator decides who is in.
async fn connect(node: &Node, name: &str, key: &Key) -> Result<Participant> {
    let name = format!("example/agents/{name}");
    let provider = network::credentials(&name, key.auth(&[])).await?.provider;
    Participant::connect(&node.url, &name, provider, Trust::any_did_key()).await
}
