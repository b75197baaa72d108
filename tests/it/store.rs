//! The conformance suite that every engine has to pass.

use std::{sync::Arc, time::Duration};

use anteroom::{
    primitives::Clock,
    store::{Partition, Store, Version, Write},
};
use bytes::Bytes;
use futures_util::future::join_all;

use crate::support::*;

struct Opened {
    store: Store,
    clock: Arc<TestClock>,
    place: TestStore,
}

async fn open(kind: StoreKind) -> Opened {
    let (place, clock) = (TestStore::new(kind), Arc::<TestClock>::default());
    Opened { store: place.open(clock.clone()).await.unwrap(), clock, place }
}

fn room(name: &str) -> Partition {
    Partition::durable(format!("room:{name}"))
}

fn both_kinds() -> [Partition; 2] {
    [room("a"), Partition::volatile("challenge:a".into())]
}

fn write(partition: &Partition, fill: impl FnOnce(&mut Write)) -> Write {
    let mut write = Write::to(partition.clone());
    fill(&mut write);
    write
}

async fn put(store: &Store, partition: &Partition, key: &str, value: &'static [u8]) -> Version {
    let write = write(partition, |it| it.put(key, value.into(), None));
    let version = write.version();
    assert!(store.commit(write).await.unwrap());
    version
}

async fn value(store: &Store, partition: &Partition, key: &str) -> Option<Bytes> {
    store.get(partition, key).await.unwrap().map(|record| record.value)
}

#[apply(on_both_stores!)]
async fn records_come_back_byte_for_byte_and_in_the_order_asked(kind: StoreKind) {
    let Opened { store, place: _place, .. } = open(kind).await;
    for partition in both_kinds() {
        let version = put(&store, &partition, "binary", b"\x00\xff\r\n").await;
        put(&store, &partition, "empty", b"").await;
        put(&store, &room("b"), "missing", b"another partition's").await;

        let keys = ["empty", "missing", "binary"].map(String::from);
        let records = store.get_many(&partition, &keys).await.unwrap();

        let values: Vec<_> =
            records.iter().map(|it| it.as_ref().map(|record| &record.value[..])).collect();
        assert_eq!(values, [Some(&b""[..]), None, Some(b"\x00\xff\r\n")]);
        assert_eq!(records[2].as_ref().unwrap().version, version);
        assert_eq!(store.get_many(&partition, &[]).await.unwrap(), []);
    }
}

#[apply(on_both_stores!)]
async fn a_write_is_made_whole_or_not_at_all(kind: StoreKind) {
    let Opened { store, place: _place, .. } = open(kind).await;
    for partition in both_kinds() {
        let old = put(&store, &partition, "guard", b"1").await;
        let current = put(&store, &partition, "guard", b"2").await;
        put(&store, &partition, "doomed", b"x").await;
        let attempt = |guard, other| {
            store.commit(write(&partition, |it| {
                it.expect("guard", guard);
                it.expect("other", other);
                it.put("new", "y".into(), None);
                it.delete("doomed");
            }))
        };

        for (guard, other) in [(Some(old), None), (None, None), (Some(current), Some(current))] {
            assert!(!attempt(guard, other).await.unwrap());
            assert_eq!(value(&store, &partition, "new").await, None);
            assert!(value(&store, &partition, "doomed").await.is_some());
        }

        assert!(attempt(Some(current), None).await.unwrap());
        assert_eq!(value(&store, &partition, "new").await.unwrap(), "y");
        assert_eq!(value(&store, &partition, "doomed").await, None);
    }
}

#[apply(on_both_stores!)]
async fn a_record_that_is_made_again_has_another_version(kind: StoreKind) {
    let Opened { store, place: _place, .. } = open(kind).await;
    let first = put(&store, &room("a"), "key", b"same").await;
    store.commit(write(&room("a"), |it| it.delete("key"))).await.unwrap();
    put(&store, &room("a"), "key", b"same").await;

    assert!(!store.commit(write(&room("a"), |it| it.expect("key", Some(first)))).await.unwrap());
}

#[apply(on_both_stores!)]
async fn of_many_writers_from_two_processes_one_wins(kind: StoreKind) {
    let Opened { store, clock, place } = open(kind).await;
    let stores = [store, place.open(clock).await.unwrap()];
    let claim = |index: usize| {
        stores[index % 2].commit(write(&room("a"), |it| {
            it.expect("seat", None);
            it.put("seat", index.to_string().into(), None);
            it.append(&index);
        }))
    };

    let won: Vec<bool> =
        join_all((0..40).map(claim)).await.into_iter().map(Result::unwrap).collect();

    assert_eq!(won.iter().filter(|won| **won).count(), 1);
    let winner = won.iter().position(|won| *won).unwrap().to_string();
    assert_eq!(value(&stores[0], &room("a"), "seat").await.unwrap(), winner);
    assert_eq!(stores[1].engine().log(&room("a"), 0, 10).await.unwrap(), [winner]);
}

#[apply(on_both_stores!)]
async fn an_expired_record_is_absent_and_its_key_is_free(kind: StoreKind) {
    let Opened { store, clock, place: _place } = open(kind).await;
    for partition in both_kinds() {
        let ends = [("brief", 1), ("lasting", 60_000), ("renewed", 1)];
        for (key, millis) in ends {
            let end = Some(clock.now() + Duration::from_millis(millis));
            store.commit(write(&partition, |it| it.put(key, "x".into(), end))).await.unwrap();
        }
        put(&store, &partition, "renewed", b"for good").await;

        // Redis keeps its own time.
        tokio::time::sleep(Duration::from_millis(20)).await;

        assert_eq!(value(&store, &partition, "brief").await, None);
        assert!(store.commit(write(&partition, |it| it.expect("brief", None))).await.unwrap());
        store.engine().sweep().await.unwrap();
        assert!(value(&store, &partition, "lasting").await.is_some());
        assert!(value(&store, &partition, "renewed").await.is_some());
    }
}

#[apply(on_both_stores!)]
async fn a_log_keeps_its_order_and_is_read_in_pages(kind: StoreKind) {
    let Opened { store, place: _place, .. } = open(kind).await;
    for entries in [&[0, 1][..], &[2], &[3, 4]] {
        let appends = write(&room("a"), |it| entries.iter().for_each(|entry| it.append(entry)));
        store.commit(appends).await.unwrap();
    }
    let page =
        async |name, from, limit| store.engine().log(&room(name), from, limit).await.unwrap();

    assert_eq!(page("a", 0, 2).await, ["0", "1"]);
    assert_eq!(page("a", 2, 10).await, ["2", "3", "4"]);
    assert!(page("a", 5, 10).await.is_empty() && page("a", 0, 0).await.is_empty());
    assert!(page("b", 0, 10).await.is_empty());
}

#[apply(on_both_stores!)]
async fn a_counter_restarts_when_its_window_ends(kind: StoreKind) {
    let Opened { store, clock, place: _place } = open(kind).await;
    let hit = async |name| store.engine().count(name, Duration::from_secs(60)).await.unwrap();
    let first = hit("a").await;
    clock.advance_secs(50);

    let second = hit("a").await;
    assert_eq!((first.hits, second.hits, second.window_ends), (1, 2, first.window_ends));
    assert_eq!(hit("b").await.hits, 1);

    clock.advance_secs(10);
    assert_eq!((hit("a").await.hits, hit("b").await.hits), (1, 2));
}

#[apply(on_both_stores!)]
async fn work_falls_due_in_order_and_leaves_the_list_only_with_its_write(kind: StoreKind) {
    let Opened { store, clock, place: _place } = open(kind).await;
    put(&store, &room("a"), "guard", b"1").await;
    for (item, seconds) in [("late", 20), ("early", 10), ("far", 500)] {
        let refused = write(&room("a"), |it| {
            it.expect("guard", None);
            it.schedule(item.into(), clock.now() + Duration::from_secs(seconds));
        });
        assert!(!store.commit(refused).await.unwrap());
    }
    let due = async |limit| store.engine().due(limit).await.unwrap();
    assert!(due(10).await.is_empty());

    clock.advance_secs(20);
    assert_eq!(due(1).await, ["early"]);

    for (item, guard) in [("late", "guard"), ("early", "no such key")] {
        let finish = write(&room("a"), |it| {
            it.expect(guard, None);
            it.finish(item.into());
        });
        store.commit(finish).await.unwrap();
    }
    assert_eq!(due(10).await, ["late"]);
}

#[apply(on_both_stores!)]
async fn a_scan_finds_each_partition_that_holds_the_key(kind: StoreKind) {
    let Opened { store, place: _place, .. } = open(kind).await;
    for (partition, key) in [(room("b"), "head"), (room("a"), "head"), (room("c"), "terms")] {
        put(&store, &partition, key, b"x").await;
    }
    put(&store, &Partition::durable("wallet:a".into()), "head", b"x").await;

    assert_eq!(store.engine().scan("room:", "head").await.unwrap(), [room("a"), room("b")]);
}

#[apply(on_both_stores!)]
async fn a_store_records_its_format_and_a_newer_one_is_refused(kind: StoreKind) {
    let Opened { clock, place, .. } = open(kind).await;
    let current = anteroom::store::FORMAT_VERSION;
    if let Some(redis) = &place.redis {
        assert_eq!(redis.query::<u32>(&["INCR", "anteroom:format"]), current + 1);
    } else {
        let file =
            rusqlite::Connection::open(place.directory.path().join("anteroom.sqlite")).unwrap();
        assert_eq!(file.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(current));
        file.pragma_update(None, "user_version", current + 1).unwrap();
    }

    let refusal = format!("{:#}", place.open(clock).await.err().unwrap());

    assert!(refusal.contains(&format!("has format {}", current + 1)), "{refusal}");
}
