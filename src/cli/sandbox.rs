use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Result, ensure};
use url::Url;

use super::say;
use crate::{
    billing::Usdc,
    primitives::Wallet,
    sandbox::{self, Description, DevChain, MARKET, NFT, PAY_TO, Sandbox},
};

const DEFAULT_FUNDING: Usdc = Usdc::cents(100_000);

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    /// Print the description as one line of JSON, once the sandbox is ready
    #[arg(long)]
    json: bool,
    /// Where to listen. Port 0 takes a free one
    #[arg(long, env = "ANTEROOM_LISTEN", default_value = "127.0.0.1:8402")]
    listen: SocketAddr,
    /// Give rooms encrypted channels, with this Channel Manager YAML file (Cargo feature `slim`)
    #[arg(long, value_name = "FILE")]
    channels: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Give a wallet test USDC (1000, unless told), or the test NFT
    Fund(Trade),
    /// Transfer a wallet's test USDC (all, unless told), or its test NFTs, away
    Sell(Trade),
    /// Send the service test USDC from a wallet, and print the transaction hash for `anteroom credits claim`
    Pay {
        wallet: Wallet,
        /// In USDC. The least that buys credits is 5
        amount: Usdc,
        #[command(flatten)]
        at: Running,
    },
}

#[derive(clap::Args)]
struct Trade {
    wallet: Wallet,
    /// In USDC, such as 100 or 0.5
    amount: Option<Usdc>,
    /// Move the NFT instead of USDC
    #[arg(long, conflicts_with = "amount")]
    nft: bool,
    #[command(flatten)]
    at: Running,
}

#[derive(clap::Args)]
struct Running {
    /// The running sandbox
    #[arg(long, env = "ANTEROOM_URL", default_value = "http://127.0.0.1:8402")]
    url: Url,
}

pub async fn run(args: Args) -> Result<()> {
    match args.command {
        Some(Command::Fund(trade)) => fund(trade).await,
        Some(Command::Sell(trade)) => sell(trade).await,
        Some(Command::Pay { wallet, amount, at }) => pay(wallet, amount, at).await,
        None => {
            let stop = super::stop_signal()?;
            let sandbox = Sandbox::start(args.listen, args.channels).await?;
            if args.json {
                say!("{}", serde_json::to_string(&sandbox.description)?);
            } else {
                welcome(&sandbox.description)?;
            }
            sandbox.run(stop).await
        }
    }
}

async fn fund(Trade { wallet, amount, nft, at }: Trade) -> Result<()> {
    let chain = sandbox::chain_of(&at.url).await?;
    chain.give_gas_money(wallet.address()).await?;
    if nft {
        chain.mint_nft(wallet.address()).await?;
    } else {
        chain.mint_usdc(wallet.address(), amount.unwrap_or(DEFAULT_FUNDING).base_units()).await?;
    }
    show_holdings(&chain, wallet).await
}

async fn sell(Trade { wallet, amount, nft, at }: Trade) -> Result<()> {
    let chain = sandbox::chain_of(&at.url).await?;
    if nft {
        chain.transfer_nfts(wallet.address(), MARKET).await?;
    } else {
        let amount = affordable(&chain, wallet, amount).await?;
        chain.transfer_usdc(wallet.address(), MARKET, amount.base_units()).await?;
    }
    show_holdings(&chain, wallet).await
}

async fn pay(wallet: Wallet, amount: Usdc, at: Running) -> Result<()> {
    let chain = sandbox::chain_of(&at.url).await?;
    let amount = affordable(&chain, wallet, Some(amount)).await?;
    say!("{}", chain.pay(wallet.address(), PAY_TO, amount).await?);
    Ok(())
}

/// `None` means all that the wallet holds.
async fn affordable(chain: &DevChain, wallet: Wallet, wanted: Option<Usdc>) -> Result<Usdc> {
    let held = chain.usdc_of(wallet).await?;
    ensure!(wanted.is_none_or(|wanted| wanted <= held), "{wallet} holds only {held} USDC");
    Ok(wanted.unwrap_or(held))
}

async fn show_holdings(chain: &DevChain, wallet: Wallet) -> Result<()> {
    let nfts = chain.balance_of(NFT, wallet.address()).await?;
    say!("{wallet} now holds {} USDC and {nfts} NFT", chain.usdc_of(wallet).await?);
    Ok(())
}

fn welcome(sandbox: &Description) -> Result<()> {
    let Description { url, rpc_url, chain_id, usdc, nft, pay_to, wallets } = sandbox;
    say!("The sandbox is running. Ctrl-C stops it, and nothing is kept.\n");
    say!("  Service    {url}   (a guide: {url}/llms.txt)");
    say!("  Chain      {rpc_url}   (id {chain_id}, a block a second)");
    say!("  Test USDC  {usdc}");
    say!("  Test NFT   {nft}");
    say!("  Pay to     {pay_to}   (payments are on, and rate limits are off)\n");
    say!("Test wallets. Their keys are public, so never send them anything real.\n");
    for wallet in wallets {
        let nft = if wallet.nft { " and the NFT" } else { "" };
        say!("  {:<6} {}   {} USDC{nft}", wallet.name, wallet.address, wallet.usdc);
        say!("         key {}", wallet.private_key);
    }
    say!("\nIn another terminal:\n");
    say!("  export ANTEROOM_URL={url}");
    say!("  export ANTEROOM_PRIVATE_KEY=KEY     one of those above");
    say!("  anteroom room declare --holds \"100 USDC on base\" --max-spend 1");
    say!("  anteroom sandbox fund WALLET 100    give test USDC to any wallet");
    say!("  anteroom sandbox sell WALLET        transfer all of it away");
    say!(
        "  anteroom sandbox pay WALLET 10      pay for credits, to claim with `anteroom credits claim`"
    );
    say!("  anteroom wallet sign --help         sign challenges for curl");
    Ok(())
}
