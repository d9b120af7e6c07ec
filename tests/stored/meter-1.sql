BEGIN TRANSACTION;
CREATE TABLE conversation (
    id INTEGER PRIMARY KEY,
    engine TEXT NOT NULL,
    account TEXT NOT NULL,
    name TEXT NOT NULL, -- the engine's id for it
    particulars TEXT NOT NULL, -- JSON
    UNIQUE (name, engine, account)
) STRICT;
INSERT INTO "conversation" VALUES(1,'claude-code','/tmp/lab/home/.claude','47a70c77-79e1-49c1-8639-1a227373a5cf','{"cwd":"/tmp/lab/home/project","title":"once","billing":"api-key"}');
INSERT INTO "conversation" VALUES(2,'claude-code','/tmp/lab/home/.claude','10f82bab-cd88-430b-9238-1ad89c60511c','{"cwd":"/tmp/lab/home/project","title":"asks","billing":"api-key"}');
INSERT INTO "conversation" VALUES(3,'claude-code','/tmp/lab/home/.claude','cda38a29-dfb7-4d95-849a-b00205030b70','{"cwd":"/tmp/lab/home/project","title":"always","billing":"api-key"}');
INSERT INTO "conversation" VALUES(4,'claude-code','/tmp/lab/home/.claude','81536b02-de72-4a65-9d09-15ed21b1e200','{"cwd":"/tmp/lab/home/project","title":"loop","billing":"api-key"}');
CREATE TABLE file (
    path TEXT PRIMARY KEY,
    place TEXT NOT NULL -- JSON
) STRICT, WITHOUT ROWID;
INSERT INTO "file" VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-project/10f82bab-cd88-430b-9238-1ad89c60511c.jsonl','{"cursor":{"start":0,"offset":94279,"skipping":false,"witness":[175,61,181,128,57,73,157,105],"stamp":[10020230,94279,1798752524,20118870]},"particulars":{"cwd":"/tmp/lab/home/project","title":"asks","billing":"api-key"}}');
INSERT INTO "file" VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-project/47a70c77-79e1-49c1-8639-1a227373a5cf.jsonl','{"cursor":{"start":0,"offset":162698,"skipping":false,"witness":[75,175,69,134,243,215,67,177],"stamp":[10020229,162698,1798752523,772562406]},"particulars":{"cwd":"/tmp/lab/home/project","title":"once","billing":"api-key"}}');
INSERT INTO "file" VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-project/81536b02-de72-4a65-9d09-15ed21b1e200.jsonl','{"cursor":{"start":0,"offset":189349,"skipping":false,"witness":[182,108,131,235,47,130,2,222],"stamp":[10018842,189349,1798752537,808561749]},"particulars":{"cwd":"/tmp/lab/home/project","title":"loop","billing":"api-key"}}');
INSERT INTO "file" VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-project/cda38a29-dfb7-4d95-849a-b00205030b70.jsonl','{"cursor":{"start":0,"offset":107937,"skipping":false,"witness":[82,180,204,130,62,237,84,132],"stamp":[10020234,107937,1798752525,4562349]},"particulars":{"cwd":"/tmp/lab/home/project","title":"always","billing":"api-key"}}');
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
INSERT INTO "reply" VALUES(-8883131892739065054,1798752536334,1798752529784,4,1,100,25000,300,0,4000,0);
INSERT INTO "reply" VALUES(-8599873338376448635,1798752537424,1798752529784,4,1,100,25000,300,0,4000,0);
INSERT INTO "reply" VALUES(-7996562739385622609,1798752533098,1798752529784,4,1,100,25000,300,0,4000,0);
INSERT INTO "reply" VALUES(-5405391008991045507,1798752535260,1798752529784,4,1,100,25000,300,0,4000,0);
INSERT INTO "reply" VALUES(-5204290192411678046,1798752534183,1798752529784,4,1,100,25000,300,0,4000,0);
INSERT INTO "reply" VALUES(-4962548894475524990,1798752523715,1798752523428,1,1,100,20,300,0,4000,0);
INSERT INTO "reply" VALUES(-4740796396783857268,1798752532019,1798752529784,4,1,100,25000,300,0,4000,0);
INSERT INTO "reply" VALUES(-3074030470997886191,1798752523872,1798752523912,2,1,100,20,300,0,4000,0);
INSERT INTO "reply" VALUES(-2070972264389579034,1798752530929,1798752529784,4,1,100,25000,300,0,4000,0);
INSERT INTO "reply" VALUES(7924328597612216224,1798752529800,1798752529784,4,1,100,25000,300,0,4000,0);
CREATE TABLE tariff (
    id INTEGER PRIMARY KEY,
    json TEXT NOT NULL UNIQUE
) STRICT;
INSERT INTO "tariff" VALUES(1,'{"model":"claude-opus-5-6","fast":false,"us_only":false,"long":false,"billing":"api-key"}');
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
INSERT INTO "total" VALUES(1798751700000,1,1,100,20,300,0,4000,0);
INSERT INTO "total" VALUES(1798751700000,2,1,100,20,300,0,4000,0);
INSERT INTO "total" VALUES(1798751700000,4,1,800,200000,2400,0,32000,0);
CREATE INDEX reply_by_time ON reply (at);
CREATE INDEX total_by_conversation ON total (conversation);
COMMIT;
PRAGMA user_version = 1;
