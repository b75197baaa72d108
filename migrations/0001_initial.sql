-- Format 1 of the embedded store. Times are milliseconds since 1970.

CREATE TABLE records (
    partition  TEXT NOT NULL,
    key        TEXT NOT NULL,
    version    INTEGER NOT NULL,
    expires_at INTEGER,          -- NULL: kept for good
    value      BLOB NOT NULL,    -- last, so that reading a version skips a large value
    PRIMARY KEY (partition, key)
) STRICT;

CREATE INDEX records_by_expiry ON records (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE log (
    partition TEXT NOT NULL,
    position  INTEGER NOT NULL,  -- from 0, without gaps
    value     BLOB NOT NULL,
    PRIMARY KEY (partition, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE due (
    item   TEXT NOT NULL PRIMARY KEY,
    due_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
