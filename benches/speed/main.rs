//! CPU time for each operation, beside a baseline or a floor from the same run.
//! `docs/performance.md` has the method and the figures. Arguments choose the parts to run.

#[macro_use]
#[path = "../../tests/it/support/mod.rs"]
#[expect(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
mod support;

mod admission;
mod baseline;
mod commands;
mod features;
mod floors;
mod growth;
mod measure;
mod reads;
mod stage;

/// As in the service, for bare axum's sake.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    if let [part, bytes] = &arguments[..]
        && part == floors::BARE_AXUM
    {
        return floors::serve_bytes(bytes.parse().unwrap()).await;
    }
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let parts: [(_, futures_util::future::LocalBoxFuture<()>); _] = [
        ("baseline", Box::pin(baseline::run())),
        ("reads", Box::pin(reads::run())),
        ("admission", Box::pin(admission::run())),
        ("reverify", Box::pin(admission::reverify())),
        ("joins", Box::pin(growth::joins())),
        ("rooms", Box::pin(growth::rooms())),
        ("idle", Box::pin(growth::idle())),
        ("features", Box::pin(features::run())),
        ("commands", Box::pin(commands::run())),
    ];
    for (name, part) in parts {
        if arguments.is_empty() || arguments.iter().any(|it| it == name) {
            println!("\n# {name}");
            part.await;
        }
    }
}
