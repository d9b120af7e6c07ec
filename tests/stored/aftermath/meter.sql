PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE conversation (
    id INTEGER PRIMARY KEY,
    engine TEXT NOT NULL,
    account TEXT NOT NULL,
    name TEXT NOT NULL, -- the engine's id for it
    particulars TEXT NOT NULL, -- JSON
    UNIQUE (name, engine, account)
) STRICT;
INSERT INTO conversation VALUES(1,'claude-code','/tmp/lab/home/.claude','00000044-0000-4000-8000-000000000000','{"cwd":"/tmp/lab/home/src/late","title":null,"billing":"api-key"}');
INSERT INTO conversation VALUES(2,'claude-code','/tmp/lab/home/.claude','00000048-0000-4000-8000-000000000000','{"cwd":"/tmp/lab/home/src/taken","title":null,"billing":"api-key"}');
INSERT INTO conversation VALUES(3,'claude-code','/tmp/lab/home/.claude','00000085-0000-4000-8000-000000000000','{"cwd":"/tmp/lab/home/src/limited","title":null,"billing":"api-key"}');
INSERT INTO conversation VALUES(4,'claude-code','/tmp/lab/home/.claude','00000081-0000-4000-8000-000000000000','{"cwd":"/tmp/lab/home/src/dear","title":null,"billing":"api-key"}');
INSERT INTO conversation VALUES(5,'claude-code','/tmp/lab/home/.claude','00000101-0000-4000-8000-000000000000','{"cwd":"/tmp/lab/home/src/two","title":null,"billing":"api-key"}');
INSERT INTO conversation VALUES(6,'claude-code','/tmp/lab/home/.claude','00000097-0000-4000-8000-000000000000','{"cwd":"/tmp/lab/home/src/one","title":null,"billing":"api-key"}');
CREATE TABLE tariff (
    id INTEGER PRIMARY KEY,
    json TEXT NOT NULL UNIQUE
) STRICT;
INSERT INTO tariff VALUES(1,'{"model":"claude-sonnet-4-5","fast":false,"us_only":false,"long":false,"billing":"api-key"}');
CREATE TABLE file (
    path TEXT PRIMARY KEY,
    place TEXT NOT NULL -- JSON
) STRICT, WITHOUT ROWID;
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-src-dear/00000081-0000-4000-8000-000000000000.jsonl','{"cursor":{"start":0,"offset":1703,"skipping":false,"witness":[156,195,117,106,217,89,95,101],"stamp":[11274022,1703,1798881412,90757326]},"particulars":{"cwd":"/tmp/lab/home/src/dear","title":null,"billing":"api-key"}}');
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-src-late/00000044-0000-4000-8000-000000000000.jsonl','{"cursor":{"start":0,"offset":518,"skipping":false,"witness":[47,45,94,167,4,56,23,121],"stamp":[11273357,518,1798881407,574757163]},"particulars":{"cwd":"/tmp/lab/home/src/late","title":null,"billing":"api-key"}}');
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-src-limited/00000085-0000-4000-8000-000000000000.jsonl','{"cursor":{"start":0,"offset":648,"skipping":false,"witness":[157,236,20,250,184,34,151,156],"stamp":[11274027,648,1798881410,994757286]},"particulars":{"cwd":"/tmp/lab/home/src/limited","title":null,"billing":"api-key"}}');
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-src-one/00000097-0000-4000-8000-000000000000.jsonl','{"cursor":{"start":0,"offset":516,"skipping":false,"witness":[15,176,110,9,95,149,253,38],"stamp":[11272900,516,1798881418,854757571]},"particulars":{"cwd":"/tmp/lab/home/src/one","title":null,"billing":"api-key"}}');
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-src-taken/00000048-0000-4000-8000-000000000000.jsonl','{"cursor":{"start":0,"offset":767,"skipping":false,"witness":[55,238,242,191,106,39,226,174],"stamp":[11273361,767,1798881403,14756998]},"particulars":{"cwd":"/tmp/lab/home/src/taken","title":null,"billing":"api-key"}}');
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-src-two/00000101-0000-4000-8000-000000000000.jsonl','{"cursor":{"start":0,"offset":515,"skipping":false,"witness":[205,217,63,92,149,220,250,127],"stamp":[11273898,515,1798881418,850757570]},"particulars":{"cwd":"/tmp/lab/home/src/two","title":null,"billing":"api-key"}}');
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
INSERT INTO reply VALUES(-7520053214794440973,1798881411033,1798881410714,4,1,0,40000,0,0,0,0);
INSERT INTO reply VALUES(-5274215672603601636,1798881412035,1798881410714,4,1,0,40000,0,0,0,0);
INSERT INTO reply VALUES(-3762426843148963539,1798881403018,1798881402602,2,1,0,667,0,0,0,0);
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
INSERT INTO total VALUES(1798881300000,2,1,0,667,0,0,0,0);
INSERT INTO total VALUES(1798881300000,4,1,0,80000,0,0,0,0);
CREATE INDEX reply_by_time ON reply (at);
CREATE INDEX total_by_conversation ON total (conversation);
COMMIT;
PRAGMA user_version = 1;
