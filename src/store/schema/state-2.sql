-- The rows of `document` that could not be read, as they were found.
CREATE TABLE damaged (
    at INTEGER NOT NULL, -- Unix milliseconds
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    json TEXT NOT NULL
) STRICT;
