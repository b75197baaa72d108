//! `anteroom ledger`, beside a running service.

use anteroom::store::{Partition, Write};

use crate::support::*;

async fn ledger(app: &TestApp, arguments: &[&str]) -> (Option<i32>, String) {
    let mut command = anteroom(&[&["ledger"], arguments].concat());
    let output = command.envs(app.store.variables(&app.chain.url, &[])).output().await.unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[apply(on_both_stores!)]
async fn granted_credits_can_be_spent_at_once_and_the_audit_shows_it(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let alice = app.payer().await;

    let granted =
        ledger(&app, &["grant", &alice.address.to_checksum(None), "5", "--note", "a \"gift\""])
            .await;
    assert_eq!(granted, (Some(0), format!("{} now has 5 credits\n", alice.wallet)));
    alice.declares(terms(json!({}))).await.ok();

    let (code, report) = ledger(&app, &["audit"]).await;
    assert!(
        code == Some(0)
            && report.contains("4 left + 0 held + 1 spent")
            && report.contains("adds up"),
        "{report}"
    );
    for amount in ["0", "1.5", "9007199254740992"] {
        assert_ne!(ledger(&app, &["grant", &alice.wallet, amount]).await.0, Some(0));
    }
    let totals: Value = serde_json::from_str(&ledger(&app, &["audit", "--json"]).await.1).unwrap();
    assert_eq!((&totals["granted"], &totals["faults"]), (&json!(5), &json!([])));
}

#[apply(on_both_stores!)]
async fn the_audit_finds_books_that_have_been_tampered_with(store: StoreKind) {
    let app = TestApp::charging(store).await;
    let call = format!("call_{}", "1".repeat(32));
    let entry = |fields| {
        with(json!({ "at": "2027-01-01T00:00:00.000Z", "credits": 1, "call": call }), fields)
    };
    let purchase =
        entry(json!({ "kind": "purchase", "paid": 1, "chain": 1, "transaction": "0x1" }));
    // Each account starts with one entry, a grant of 5.
    let cases = [
        (vec![], (6, 0, 1), "its entries come to"),
        (vec![], (5, 0, 2), "entry 1 is missing"),
        (vec![entry(json!({ "kind": "grant" }))], (5, 0, 1), "leaves out"),
        (vec![entry(json!({ "kind": "refund" }))], (6, 0, 2), "entry 1 cannot be"),
        (vec![entry(json!({ "kind": "hold", "credits": 6 }))], (0, 6, 2), "entry 1 cannot be"),
        (vec![entry(json!({ "kind": "hold" }))], (4, 1, 2), "held for no call"),
        (vec![purchase.clone()], (6, 0, 2), "could be claimed again"),
        (vec![purchase.clone(), purchase], (7, 0, 3), "entry 2 cannot be"),
    ];
    let store = app.store.open(app.clock.clone()).await.unwrap();
    let mut expected = Vec::new();
    for (entries, (available, held, count), fault) in cases {
        let victim = app.stranger();
        app.grant(&victim, 5).await;
        let mut write = Write::to(Partition::durable(format!("wallet:{}", victim.wallet)));
        entries.iter().for_each(|entry| write.append(entry));
        write.put_json(
            "account",
            &json!({ "available": available, "held": held, "entries": count }),
            None,
        );
        store.commit(write).await.unwrap();
        expected.push((victim.wallet, fault));
    }

    let (code, report) = ledger(&app, &["audit"]).await;

    assert_eq!(code, Some(1));
    for (wallet, fault) in expected {
        assert!(
            report.lines().any(|line| line.contains(&wallet) && line.contains(fault)),
            "{fault}: {report}"
        );
    }
}

#[tokio::test]
async fn a_store_that_is_not_there_is_not_audited_as_sound() {
    let empty = tempfile::tempdir().unwrap();

    let output = anteroom(&["ledger", "audit"]).current_dir(&empty).output().await.unwrap();

    assert!(
        !output.status.success() && String::from_utf8(output.stderr).unwrap().contains("no store")
    );
    assert_eq!(std::fs::read_dir(&empty).unwrap().count(), 0);
}
