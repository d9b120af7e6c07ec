CREATE TABLE conversation (
    id INTEGER PRIMARY KEY,
    engine TEXT NOT NULL,
    account TEXT NOT NULL,
    name TEXT NOT NULL, -- the engine's id for it
    particulars TEXT NOT NULL, -- JSON
    UNIQUE (name, engine, account)
) STRICT;

CREATE TABLE tariff (
    id INTEGER PRIMARY KEY,
    json TEXT NOT NULL UNIQUE
) STRICT;

-- How far each transcript has been read.
CREATE TABLE file (
    path TEXT PRIMARY KEY,
    place TEXT NOT NULL -- JSON
) STRICT, WITHOUT ROWID;

-- Every reply, once. Rows outlive their files, so that a copy in a later fork is still known.
CREATE TABLE reply (
    id INTEGER PRIMARY KEY, -- 64 bits of the SHA-256 of the engine's id for it
    at INTEGER NOT NULL, -- Unix milliseconds
    born INTEGER NOT NULL, -- of the oldest file that holds it, whose conversation it is charged to
    conversation INTEGER NOT NULL,
    tariff INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_write_5m INTEGER NOT NULL,
    cache_write_1h INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    searches INTEGER NOT NULL
) STRICT;

CREATE INDEX reply_by_time ON reply (at);

-- The replies summed by quarter of an hour, on which every time zone's midnight falls.
CREATE TABLE total (
    at INTEGER NOT NULL,
    conversation INTEGER NOT NULL,
    tariff INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_write_5m INTEGER NOT NULL,
    cache_write_1h INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    searches INTEGER NOT NULL,
    PRIMARY KEY (at, conversation, tariff)
) STRICT, WITHOUT ROWID;

CREATE INDEX total_by_conversation ON total (conversation);
