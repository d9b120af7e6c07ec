-- The daemon's memory: one JSON document for each session, need, mail, delivery and bookmark.
CREATE TABLE document (
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (kind, id)
) STRICT;

CREATE TABLE log (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL, -- Unix milliseconds
    session INTEGER,
    name TEXT,
    action TEXT NOT NULL,
    reason TEXT NOT NULL,
    since INTEGER -- when what it tells of began, if that was earlier
) STRICT;

CREATE INDEX log_by_time ON log (at);
CREATE INDEX log_by_session ON log (session);
