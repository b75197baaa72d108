//! `anteroom verify`: checking saved receipts with the service's own verifier.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, BufWriter, IsTerminal, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use alloy::primitives::U64;
use anyhow::{Context, Result, ensure};
use serde_json::json;
use url::Url;

use crate::{
    chain::{ChainSettings, Chains, Rpc},
    client::receipts::{Judged, judge, receipts_in},
    condition::ChainId,
    outbound,
    primitives::{Clock, Family, Secret, SystemClock, Wallet, is_same_wallet, json},
    receipt::KeySet,
};

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const UNUSABLE_INPUT: u8 = 2;

/// Exits with 0 if the receipts are genuine, unexpired and qualifying; 1 if not; and 2 if the
/// input cannot be used.
#[derive(clap::Args)]
pub struct Args {
    /// A receipt, a JWT, a session or join answer, an InsumerAPI answer, or several in one file. Default: stdin
    file: Option<PathBuf>,
    /// The key set of the signer that you trust, such as SERVICE/.well-known/jwks.json
    #[arg(long, value_name = "FILE_OR_URL")]
    jwks: String,
    /// Judge only the receipts that are signed to be about this wallet. There must be one
    #[arg(long, value_parser = any_wallet)]
    wallet: Option<String>,
    /// Ask only whether the receipts are genuine, however old, and met or not
    #[arg(long)]
    evidence: bool,
    /// A node of your own, to check Merkle proofs against. Give one for each chain
    #[arg(long, value_name = "URL")]
    rpc: Vec<Url>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

fn any_wallet(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let families = [Family::Solana, Family::Sui, Family::Tron];
    let is_one = text.parse::<Wallet>().is_ok() || families.iter().any(|it| it.parse(text).is_ok());
    is_one.then(|| text.to_owned()).ok_or("it is no EVM, Solana, Sui or Tron address")
}

pub async fn run(args: Args) -> ExitCode {
    match verify(args).await {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(UNUSABLE_INPUT)
        }
    }
}

async fn verify(args: Args) -> Result<bool> {
    let file = args.file.as_deref().filter(|file| *file != Path::new("-"));
    let name = file.map_or("standard input".into(), |file| format!("{file:?}"));
    let found = read(file).and_then(|bytes| receipts_in(&json::text_of(&bytes)));
    let found = found.with_context(|| format!("cannot use {name}"))?;
    let keys = load_keys(&args.jwks).await.context("cannot use --jwks")?;
    let nodes = connect(&args.rpc).await?;

    let mut judged = Vec::new();
    for (index, receipt) in found.iter().enumerate() {
        let judgement = judge(receipt, &keys, SystemClock.now(), nodes.as_ref()).await;
        judged.push(
            judgement.with_context(|| format!("cannot check receipt {} of {name}", index + 1))?,
        );
    }
    let fault = fault(&judged, &args);
    let mut out = BufWriter::new(io::stdout());
    if args.json {
        writeln!(
            out,
            "{}",
            json!({ "valid": fault.is_none(), "reason": fault, "receipts": judged })
        )?;
    } else {
        judged.iter().try_for_each(|it| show(&mut out, it))?;
        let success =
            if args.evidence { "OK: genuine" } else { "OK: genuine, unexpired and qualifying" };
        writeln!(out, "{}", fault.map_or(success.into(), |fault| format!("NOT OK: {fault}")))?;
    }
    out.flush()?;
    Ok(fault.is_none())
}

/// An ejection's receipt has to be genuine like any other, but is not expected to qualify.
fn fault(judged: &[Judged], args: &Args) -> Option<&'static str> {
    let is_wanted = |it: &&Judged| match (&args.wallet, &it.about) {
        (Some(wanted), about) => {
            about.as_deref().is_some_and(|about| is_same_wallet(about, wanted))
        }
        (None, _) => true,
    };
    let wanted: Vec<_> = judged.iter().filter(is_wanted).collect();
    let members: Vec<_> = wanted.iter().filter(|it| !it.is_ejection).collect();
    let mut ejected_at = BTreeMap::new();
    for ejection in wanted.iter().filter(|it| it.is_ejection) {
        let latest = ejected_at.entry(&ejection.about).or_insert(ejection.attested_at);
        *latest = ejection.attested_at.max(*latest);
    }
    let is_ejected_since = |member: &&&Judged| {
        ejected_at.get(&member.about).is_some_and(|at| member.attested_at <= *at)
    };
    let faults = [
        (wanted.is_empty(), "no genuine receipt is about that wallet"),
        (!wanted.iter().all(|it| it.is_genuine), "a check failed"),
        (
            !args.rpc.is_empty() && wanted.iter().any(|it| it.proofs_checked == 0),
            "a receipt has no Merkle proof for --rpc to check",
        ),
        (!args.evidence && (members.is_empty() || members.iter().any(is_ejected_since)), "ejected"),
        (
            !args.evidence && !members.iter().all(|it| it.qualifies),
            "genuine, but the conditions are not met",
        ),
        (!args.evidence && !members.iter().all(|it| it.is_unexpired), "genuine, but expired"),
    ];
    faults.into_iter().find_map(|(holds, fault)| holds.then_some(fault))
}

/// Text from the file is escaped, so that it cannot move the cursor or forge a line.
fn show(out: &mut impl Write, judged: &Judged) -> io::Result<()> {
    let about = judged.about.as_deref().unwrap_or("a wallet that no genuine JWT names");
    let role = if judged.is_ejection { ", ejected" } else { "" };
    writeln!(
        out,
        "{} of {}, about {}{role}",
        judged.id.escape_debug(),
        judged.attested_at,
        about.escape_debug()
    )?;
    for check in &judged.checks {
        let detail = check.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
        writeln!(
            out,
            "  {:<16} {}{detail}",
            check.name,
            if check.passed { "ok" } else { "FAILED" }
        )?;
    }
    for (index, result) in judged.results.iter().enumerate() {
        let reason = if result.fail_reason.is_null() {
            String::new()
        } else {
            format!(" ({})", result.fail_reason)
        };
        let met = if result.met { "met" } else { "NOT MET" };
        writeln!(
            out,
            "  {:<16} {met}{reason}: {}",
            format!("condition {index}"),
            result.evaluated_condition
        )?;
    }
    let rule = judged.rule.as_ref().map(|rule| json!(rule).to_string());
    writeln!(
        out,
        "  {:<16} {}",
        "rule",
        rule.as_deref().unwrap_or("none is given, so all must be met")
    )?;
    writeln!(out, "  {:<16} {}\n", "qualifies", if judged.qualifies { "yes" } else { "no" })
}

fn read(file: Option<&Path>) -> Result<Vec<u8>> {
    if let Some(file) = file {
        return Ok(fs::read(file)?);
    }
    ensure!(!io::stdin().is_terminal(), "name a file, or pipe one in");
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}

async fn load_keys(source: &str) -> Result<KeySet> {
    let bytes = if source.starts_with("http://") || source.starts_with("https://") {
        let answer = outbound::send(outbound::client()?.get(source), FETCH_TIMEOUT).await?;
        ensure!(answer.status.is_success(), "the answer has status {}", answer.status);
        answer.body
    } else {
        fs::read(source)?
    };
    Ok(KeySet::from_jwks(&json::parse(json::text_of(&bytes).as_bytes())?)?)
}

async fn connect(urls: &[Url]) -> Result<Option<Chains>> {
    if urls.is_empty() {
        return Ok(None);
    }
    let (http, mut listed) = (outbound::client()?, BTreeMap::new());
    for (index, url) in urls.iter().cloned().map(Secret::new).enumerate() {
        let id = Rpc::new(http.clone(), url.clone()).call::<U64>("eth_chainId", json!([])).await;
        let id = id.with_context(|| format!("cannot use --rpc number {}", index + 1))?;
        // The blocks in question are past ones, so it does not matter how far the node has got.
        listed.insert(ChainId::Evm(id.to()), ChainSettings::new(vec![url], Duration::MAX));
    }
    let clock: Arc<dyn Clock> = Arc::new(SystemClock);
    Ok(Some(Chains::new(&listed, &http, &clock)))
}
