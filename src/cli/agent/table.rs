//! Results as text for a terminal.

use std::time::Duration;

use comfy_table::{Table, presets::NOTHING};
use serde::Serialize;
use serde_json::json;

use super::summary::{Member, Summary};
use crate::{
    client::receipts::{Judged, ResultLine},
    primitives::Timestamp,
    room::Event,
    wire::{WatchStatus, Words, condition_in_words},
};

pub fn room(room: &Summary, now: Timestamp) -> String {
    let headcount = |joined| match room.capacity {
        Some(capacity) => format!("{joined} of {capacity} in"),
        None => format!("{joined} in"),
    };
    let wallets = |all: &Vec<_>| match &all[..] {
        [] => "nobody".into(),
        all => all.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"),
    };
    let facts = [
        ("Room", room.channel_id.map(|it| it.to_string())),
        ("Session", room.session_id.map(|it| it.to_string())),
        ("Page", room.page.clone()),
        (
            "Status",
            room.status
                .zip(room.agents_joined)
                .map(|(it, joined)| format!("{}, {}", word(it), headcount(joined))),
        ),
        ("Status", room.channel_closed.map(|_| "closed: nobody is left".into())),
        ("Ends", room.expires_at.map(|end| relative(end, now))),
        ("Watch", room.watch.as_ref().map(watch)),
        (
            "Channel",
            room.slim
                .as_ref()
                .and_then(|it| it.slim_channel.as_ref())
                .map(|it| plain(&it.to_string())),
        ),
        ("Rule", room.rule.as_ref().map(|rule| outline(rule, 0))),
        ("Ejected", room.ejected.as_ref().map(wallets)),
    ];
    let facts = columns(facts.into_iter().filter_map(|(name, value)| Some([name.into(), value?])));
    let Some(members) = &room.members else { return facts };
    let row = |member: &Member| {
        let receipt = member.receipt_expires_at.map(|end| {
            format!(
                "{} {}",
                if member.fresh == Some(true) { "verified, expires" } else { "EXPIRED" },
                relative(end, now)
            )
        });
        let checked = member.checked_at.map(|at| relative(at.min(now), now));
        [
            member.wallet.to_string(),
            checked.unwrap_or_default(),
            receipt.unwrap_or("not fetched".into()),
        ]
    };
    let heading = ["Member", "Checked", "Receipt"].map(String::from);
    format!("{facts}\n\n{}", columns([heading].into_iter().chain(members.iter().map(row))))
}

pub fn event(event: &Event) -> String {
    let details = [
        event.wallet.map(word),
        event.session_id.map(word),
        event.slim_channel.as_ref().map(word),
        event.reason.map(word),
    ];
    let details: Vec<_> = details.into_iter().flatten().collect();
    plain(&format!(
        "{}  {:>4}  {:<10}  {}",
        event.at,
        event.epoch,
        event.kind.name(),
        details.join("  ")
    ))
}

/// The conditions that a signed "not met" says were not.
pub fn unmet(receipts: &[Judged]) -> Vec<String> {
    let results = receipts.iter().flat_map(|receipt| &receipt.results);
    let in_words = |result: &ResultLine| {
        let condition = serde_json::from_value(result.evaluated_condition.clone()).ok()?;
        let reason = result.fail_reason.as_str().map(|it| format!(" ({it})")).unwrap_or_default();
        Some(plain(&(condition_in_words(&condition).text + &reason)))
    };
    results.filter(|result| !result.met).filter_map(in_words).collect()
}

/// Text from outside is escaped, so that it cannot move the cursor or forge a line.
pub fn plain(text: &str) -> String {
    let escaped = |letter: char| match letter {
        '"' | '\'' | '\\' => letter.to_string(),
        _ => letter.escape_debug().to_string(),
    };
    text.chars().map(escaped).collect()
}

fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

fn outline(words: &Words, depth: usize) -> String {
    let label =
        words.label.as_ref().map(|label| format!(", labelled {label:?}")).unwrap_or_default();
    let parts = words.parts.iter().map(|part| format!("\n{}", outline(part, depth + 1)));
    format!("{}{}{label}{}", "  ".repeat(depth), plain(&words.text), parts.collect::<String>())
}

fn watch(watch: &WatchStatus) -> String {
    watch
        .reason
        .map_or(word(watch.status), |reason| format!("PAUSED, and ejects nobody, because {reason}"))
}

/// Its text on the wire.
fn word(value: impl Serialize) -> String {
    json!(value).as_str().unwrap_or_default().into()
}

fn relative(time: Timestamp, now: Timestamp) -> String {
    let span = match time.distance(now) {
        it if it < Duration::from_secs(100) => format!("{} s", it.as_secs()),
        it if it < Duration::from_mins(100) => format!("{} min", (it.as_secs() + 30) / 60),
        it if it < Duration::from_hours(36) => format!("{} h", (it.as_secs() + 1800) / 3600),
        it => format!("{} days", (it.as_secs() + 43_200) / 86_400),
    };
    if time > now { format!("in {span}") } else { format!("{span} ago") }
}
