//! Claims on Solana. No node can run here, so the transactions are built in a node's JSON form.

use std::{collections::HashMap, sync::Arc};

use axum::{Json, Router, extract::State};
use parking_lot::Mutex;

use crate::support::*;

const MINT: &str = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v";
const TOKEN_PROGRAM: &str = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA";
const MEMO_V1: &str = "Memo1UhkJRfHyvLMcVucJwxXeuD728EqVDDwQDxFMNo";
const MEMO_V3: &str = "MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr";
const MEMO_V4: &str = "Memo4c2pN8afCj432Lb7RMVKi9PbQnnW7ewFFaV3oAH";

type Finalized = Arc<Mutex<HashMap<String, Value>>>;

fn account(seed: u8) -> String {
    bs58::encode([seed; 32]).into_string()
}

fn balance(index: u8, owner: u8, dollars: u64) -> Value {
    json!({
        "accountIndex": index, "mint": MINT, "owner": account(owner), "programId": TOKEN_PROGRAM,
        "uiTokenAmount": {
            "amount": (dollars * 1_000_000).to_string(), "decimals": 6,
            "uiAmount": (dollars > 0).then_some(dollars as f64), "uiAmountString": dollars.to_string(),
        },
    })
}

const US: u8 = 1;
const SENDER: u8 = 2;
const SPONSOR: u8 = 3;

/// Ten dollars to us, with a sponsor paying the fee, and with these further instructions.
fn payment(more: &[Value]) -> Value {
    let signature = || bs58::encode(rand::random::<[u8; 64]>()).into_string();
    let key = |seed, signer| json!({ "pubkey": account(seed), "signer": signer, "source": "transaction", "writable": true });
    let transfer = json!({
        "program": "spl-token", "programId": TOKEN_PROGRAM, "stackHeight": 1,
        "parsed": { "type": "transfer", "info": {
            "amount": "10000000", "authority": account(SENDER), "source": account(12), "destination": account(11),
        } },
    });
    let instructions = [&[transfer], more].concat();
    json!({
        "blockTime": 1_798_000_000, "slot": 460_000_000, "version": 1,
        "meta": {
            "err": null, "status": { "Ok": null }, "fee": 10_000, "computeUnitsConsumed": 6200, "rewards": [],
            "preBalances": [9, 0, 2_039_280, 2_039_280], "postBalances": [8, 0, 2_039_280, 2_039_280],
            "preTokenBalances": [balance(2, SENDER, 10), balance(3, US, 40)],
            "postTokenBalances": [balance(2, SENDER, 0), balance(3, US, 50)],
            "innerInstructions": [], "logMessages": [format!("Program log: Memo (len 42): \"{MARKET}\"")],
        },
        "transaction": {
            "signatures": [signature(), signature()],
            "message": {
                "accountKeys": [key(SPONSOR, true), key(SENDER, true), key(12, false), key(11, false)],
                "instructions": instructions, "recentBlockhash": account(9), "transactionConfig": {},
            },
        },
    })
}

fn memo(program: &str, text: &str) -> Value {
    json!({ "program": "spl-memo", "programId": program, "parsed": text, "stackHeight": 1 })
}

async fn get_transaction(
    State(finalized): State<Finalized>,
    Json(request): Json<Value>,
) -> Json<Value> {
    let options = json!({ "encoding": "jsonParsed", "commitment": "finalized", "maxSupportedTransactionVersion": 1 });
    Json(if request["method"] == "getTransaction" && request["params"][1] == options {
        json!({ "jsonrpc": "2.0", "id": 1, "result": finalized.lock().get(request["params"][0].as_str().unwrap()) })
    } else {
        json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": -32015, "message": "Transaction version (1) is not supported" } })
    })
}

struct Solana {
    app: TestApp,
    finalized: Finalized,
}

impl Solana {
    async fn start(store: StoreKind) -> Self {
        let finalized = Finalized::default();
        let url =
            serve(Router::new().fallback(get_transaction).with_state(finalized.clone())).await;
        let settings =
            [("CHAINS__SOLANA__RPC", url.as_str()), ("BILLING__SOLANA_PAY_TO", &account(US))];
        Self { app: TestApp::charging_with(store, &settings).await, finalized }
    }

    async fn claim(&self, signature: &Value) -> Reply {
        self.app.post("buy-key", &json!({ "txHash": signature, "chainId": "solana" })).await
    }

    async fn finalize_and_claim(&self, transaction: Value) -> Reply {
        for signature in transaction["transaction"]["signatures"].as_array().unwrap() {
            self.finalized.lock().insert(signature.as_str().unwrap().into(), transaction.clone());
        }
        self.claim(&transaction["transaction"]["signatures"][0]).await
    }
}

#[apply(on_both_stores!)]
async fn a_memo_names_the_wallet_to_credit_and_the_payment_counts_once(store: StoreKind) {
    let solana = Solana::start(store).await;
    let alice = solana.app.stranger();
    let transaction = payment(&[memo(MEMO_V3, &alice.address.to_checksum(None))]);
    let signatures = transaction["transaction"]["signatures"].clone();
    solana.claim(&signatures[0]).await.refused(404, "transaction_not_found");

    let bought = solana.finalize_and_claim(transaction).await.ok();

    let expected = json!({
        "wallet": alice.wallet, "creditedBy": "memo", "creditsAdded": 250, "creditBalance": 250,
        "usdPaid": 10, "chain": "Solana", "rate": "25 credits/$1",
    });
    assert_eq!(bought, expected);
    for signature in [&signatures[0], &signatures[1]] {
        solana.claim(signature).await.refused(409, "already_claimed");
    }
    assert_eq!((solana.app.credits(&alice).await, solana.app.audit().await.bought), (250, 250));
}

#[tokio::test]
async fn a_memo_counts_in_every_form_that_nodes_and_people_give_it() {
    let solana = Solana::start(StoreKind::Embedded).await;
    let wallet = solana.app.stranger().wallet;
    let unparsed = json!({ "programId": MEMO_V4, "accounts": [], "data": bs58::encode(&wallet).into_string() });
    let mut inner = payment(&[]);
    inner["meta"]["innerInstructions"] =
        json!([{ "index": 0, "instructions": [memo(MEMO_V3, &wallet)] }]);
    let mut new_account = payment(&[memo(MEMO_V3, &wallet)]);
    new_account["meta"]["preTokenBalances"] = json!([balance(2, SENDER, 10)]);
    new_account["meta"]["postTokenBalances"] = json!([balance(3, US, 10)]);
    let transactions = [
        payment(&[memo(MEMO_V1, &format!(" {wallet}\n"))]),
        payment(&[memo(MEMO_V4, &format!("credits for {wallet}, thanks"))]),
        payment(&[memo(MEMO_V3, &wallet), memo(MEMO_V3, &wallet.to_uppercase())]),
        payment(&[unparsed]),
        inner,
        new_account,
    ];

    for transaction in transactions {
        let bought = solana.finalize_and_claim(transaction).await.ok();
        assert_eq!((&bought["wallet"], &bought["creditsAdded"]), (&json!(wallet), &json!(250)));
    }
}

#[tokio::test]
async fn without_a_memo_the_sender_is_credited_and_not_the_fee_payer() {
    let solana = Solana::start(StoreKind::Embedded).await;
    let not_a_memo = memo(&account(77), &MARKET.to_string());

    let bought = solana.finalize_and_claim(payment(&[not_a_memo])).await.ok();

    assert_eq!(
        (&bought["wallet"], &bought["creditedBy"]),
        (&json!(account(SENDER)), &json!("sender"))
    );
    assert!(bought["note"].as_str().unwrap().contains("cannot sign"));
    assert_eq!(solana.app.audit().await.left, 250);
}

#[tokio::test]
async fn what_is_no_clear_payment_to_us_is_refused() {
    let solana = Solana::start(StoreKind::Embedded).await;
    let edited = |edit: &dyn Fn(&mut Value)| {
        let mut transaction = payment(&[]);
        edit(&mut transaction["meta"]);
        transaction
    };
    let cases = [
        (
            edited(&|meta| meta["err"] = json!({ "InstructionError": [0, { "Custom": 1 }] })),
            "failed",
        ),
        (edited(&|meta| meta["postTokenBalances"][1]["mint"] = account(8).into()), "no USDC"),
        (edited(&|meta| meta["postTokenBalances"][1]["owner"] = account(8).into()), "no USDC"),
        (edited(&|meta| meta["postTokenBalances"][1] = balance(3, US, 44)), "minimum"),
        (
            edited(&|meta| meta["preTokenBalances"].as_array_mut().unwrap().push(balance(4, 8, 1))),
            "no single sender",
        ),
        (payment(&[memo(MEMO_V3, &format!("{MARKET} {NFT}"))]), "more than one wallet"),
    ];

    for (transaction, reason) in cases {
        solana.finalize_and_claim(transaction).await.invalid("txHash").says(reason);
    }
    solana.claim(&json!(account(5))).await.invalid("txHash");
    assert_eq!(solana.app.audit().await.accounts, 0);
}
