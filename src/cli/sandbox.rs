use std::net::SocketAddr;

use alloy::primitives::U256;
use anyhow::{Result, ensure};
use url::Url;

use super::say;
use crate::{
    condition::Quantity,
    primitives::Wallet,
    sandbox::{self, Description, DevChain, MARKET, NFT, Sandbox, USDC},
};

const USDC_DECIMALS: u8 = 6;
const DEFAULT_FUNDING: u64 = 1_000_000_000;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    /// Print the description as one line of JSON, once the sandbox is ready
    #[arg(long)]
    json: bool,
    /// Where to listen. Port 0 takes a free one
    #[arg(long, env = "ANTEROOM_LISTEN", default_value = "127.0.0.1:8402")]
    listen: SocketAddr,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Give a wallet test USDC (1000, unless told), or the test NFT
    Fund(Trade),
    /// Transfer a wallet's test USDC (all, unless told), or its test NFTs, away
    Sell(Trade),
}

#[derive(clap::Args)]
struct Trade {
    wallet: Wallet,
    /// In USDC, such as 100 or 0.5
    #[arg(value_parser = base_units)]
    amount: Option<U256>,
    /// Move the NFT instead of USDC
    #[arg(long, conflicts_with = "amount")]
    nft: bool,
    /// The running sandbox
    #[arg(long, env = "ANTEROOM_URL", default_value = "http://127.0.0.1:8402")]
    url: Url,
}

pub async fn run(args: Args) -> Result<()> {
    match args.command {
        Some(Command::Fund(trade)) => fund(trade).await,
        Some(Command::Sell(trade)) => sell(trade).await,
        None => {
            let stop = super::stop_signal()?;
            let sandbox = Sandbox::start(args.listen).await?;
            if args.json {
                say!("{}", serde_json::to_string(&sandbox.description)?);
            } else {
                welcome(&sandbox.description)?;
            }
            sandbox.run(stop).await
        }
    }
}

async fn fund(Trade { wallet, amount, nft, url }: Trade) -> Result<()> {
    let chain = sandbox::chain_of(&url).await?;
    chain.give_gas_money(wallet.address()).await?;
    if nft {
        chain.mint_nft(wallet.address()).await?;
    } else {
        chain.mint_usdc(wallet.address(), amount.unwrap_or(U256::from(DEFAULT_FUNDING))).await?;
    }
    show_holdings(&chain, wallet).await
}

async fn sell(Trade { wallet, amount, nft, url }: Trade) -> Result<()> {
    let chain = sandbox::chain_of(&url).await?;
    if nft {
        chain.transfer_nfts(wallet.address(), MARKET).await?;
    } else {
        let held = chain.balance_of(USDC, wallet.address()).await?;
        let amount = amount.unwrap_or(held);
        ensure!(amount <= held, "{wallet} holds only {} USDC", in_usdc(held));
        chain.transfer_usdc(wallet.address(), MARKET, amount).await?;
    }
    show_holdings(&chain, wallet).await
}

async fn show_holdings(chain: &DevChain, wallet: Wallet) -> Result<()> {
    let usdc = in_usdc(chain.balance_of(USDC, wallet.address()).await?);
    let nfts = chain.balance_of(NFT, wallet.address()).await?;
    say!("{wallet} now holds {usdc} USDC and {nfts} NFT");
    Ok(())
}

pub fn in_usdc(base_units: U256) -> Quantity {
    Quantity::from_base_units(base_units, USDC_DECIMALS)
}

fn base_units(text: &str) -> Result<U256, &'static str> {
    let amount = text.parse::<Quantity>().ok().and_then(|it| it.to_base_units(USDC_DECIMALS));
    amount.ok_or("write an amount such as 100 or 0.5, with at most 6 decimals")
}

fn welcome(sandbox: &Description) -> Result<()> {
    let Description { url, rpc_url, chain_id, usdc, nft, wallets } = sandbox;
    say!("The sandbox is running. Ctrl-C stops it, and nothing is kept.\n");
    say!("  Service    {url}   (a guide: {url}/llms.txt)");
    say!("  Chain      {rpc_url}   (id {chain_id}, a block a second)");
    say!("  Test USDC  {usdc}");
    say!("  Test NFT   {nft}\n");
    say!("Test wallets. Their keys are public, so never send them anything real.\n");
    for wallet in wallets {
        let nft = if wallet.nft { " and the NFT" } else { "" };
        say!("  {:<6} {}   {} USDC{nft}", wallet.name, wallet.address, wallet.usdc);
        say!("         key {}", wallet.private_key);
    }
    say!("\nIn another terminal:\n");
    say!("  export ANTEROOM_URL={url}");
    say!("  anteroom sandbox fund WALLET 100    give test USDC to any wallet");
    say!("  anteroom sandbox sell WALLET        transfer all of it away");
    say!("  anteroom wallet sign --help         sign challenges for curl");
    Ok(())
}
