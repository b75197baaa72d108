//! Opening the file, and bringing it to the present format.

use std::{fs, os::unix::fs::OpenOptionsExt, path::Path, time::Duration};

use rusqlite::{Connection, TransactionBehavior};

use crate::store::{FORMAT_VERSION, StoreError};

/// Entry `n` takes a file from format `n` to format `n + 1`.
const MIGRATIONS: [&str; FORMAT_VERSION as usize] =
    [include_str!("../../../migrations/0001_initial.sql")];

/// How long to wait for another process, such as an operator's command, to finish a write.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub fn connect(file: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(file)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(connection)
}

pub fn create(file: &Path) -> Result<(), StoreError> {
    create_private(file)
        .map_err(|error| StoreError::Failed(format!("cannot open {}: {error}", file.display())))
}

pub fn open_for_writing(file: &Path) -> Result<Connection, StoreError> {
    let mut connection = connect(file)?;
    // FULL: a commit is on disk before we answer. `secure_delete`: what expires is overwritten.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;
         PRAGMA journal_size_limit = 16777216;",
    )?;

    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let format: u32 = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let pending = MIGRATIONS.get(format as usize..).ok_or(StoreError::NewerFormat(format))?;
    for migration in pending {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
    }
    transaction.commit()?;
    Ok(connection)
}

pub fn lock(file: &Path) -> Result<fs::File, StoreError> {
    let lock = fs::File::create(file.with_extension("lock"))
        .map_err(|error| StoreError::Failed(error.to_string()))?;
    let reason = "a service or an import is using it. For several replicas, set `store` to a Redis";
    lock.try_lock().map_err(|error| match error {
        fs::TryLockError::WouldBlock => StoreError::Unfit(reason.into()),
        fs::TryLockError::Error(error) => StoreError::Failed(error.to_string()),
    })?;
    Ok(lock)
}

/// A channel id is enough to read a room, so the file is its owner's alone. SQLite gives the
/// journal the same mode.
fn create_private(file: &Path) -> std::io::Result<()> {
    // Closing any handle to the file would drop the locks that SQLite holds on it.
    if !file.exists() {
        file.parent().map(fs::create_dir_all).transpose()?;
        fs::OpenOptions::new().append(true).create(true).mode(0o600).open(file)?;
    }
    Ok(())
}
