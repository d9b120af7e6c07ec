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
INSERT INTO conversation VALUES(1,'claude-code','/tmp/lab/home/.claude','90a35ce9-ba56-42d8-9205-b72d90b06339','{"cwd":"/tmp/lab/home/project","title":"asker","billing":"api-key"}');
INSERT INTO conversation VALUES(2,'claude-code','/tmp/lab/home/.claude','9b2a4787-c14f-4c76-853c-35efc12b28ee','{"cwd":"/tmp/lab/home/project","title":"perm","billing":"api-key"}');
INSERT INTO conversation VALUES(3,'claude-code','/tmp/lab/home/.claude','bb68f43b-05c7-4286-a2ec-a9823d4adcf5','{"cwd":"/tmp/lab/home/project","title":"worker","billing":"api-key"}');
INSERT INTO conversation VALUES(4,'claude-code','/tmp/lab/home/.claude','0ee01435-a17f-43c2-98bb-9a118b5c0962','{"cwd":"/tmp/lab/home/project","title":"capped","billing":"api-key"}');
INSERT INTO conversation VALUES(5,'claude-code','/tmp/lab/home/.claude','8931bb29-cc97-4778-87b4-88461443888f','{"cwd":"/tmp/lab/home/project","title":"daily","billing":"api-key"}');
INSERT INTO conversation VALUES(6,'claude-code','/tmp/lab/home/.claude','052a56cc-3c34-429a-ace9-57d67ae9c6ec','{"cwd":"/tmp/lab/home/project","title":"paused","billing":"api-key"}');
INSERT INTO conversation VALUES(7,'claude-code','/tmp/lab/home/.claude','2a62d33f-d3ef-41f9-9c88-f678782c4964','{"cwd":"/tmp/lab/home/project","title":"limited","billing":"subscription"}');
INSERT INTO conversation VALUES(8,'claude-code','/tmp/lab/home/.claude','8f92e0bc-d129-455d-be31-ca26896f8992','{"cwd":"/tmp/lab/home/project","title":"doomed","billing":"api-key"}');
INSERT INTO conversation VALUES(9,'claude-code','/tmp/lab/home/.claude','fc7294bd-0320-4f7d-a8ad-2b1aab2cfab5','{"cwd":"/tmp/lab/home/project","title":"boss","billing":"api-key"}');
INSERT INTO conversation VALUES(10,'codex','/tmp/lab/home/.codex','01a2d5b2-2015-7e91-bee3-c09f6e92a8f0','{"cwd":"/tmp/lab/home/work/codex","title":null,"billing":null}');
INSERT INTO conversation VALUES(11,'claude-code','/tmp/lab/home/.claude','d7039bf9-7ae9-42b3-8f4a-552186fac1e1','{"cwd":"/tmp/lab/home/project","title":"reviewer","billing":"api-key"}');
INSERT INTO conversation VALUES(12,'claude-code','/tmp/lab/home/.claude','e5725646-58e6-4053-94c4-6ed7cfa253b6','{"cwd":"/tmp/lab/home/.local/state/fleet-atc/brains/tower","title":"tower","billing":"api-key"}');
INSERT INTO conversation VALUES(13,'claude-code','/tmp/lab/home/.claude','ff97cf55-cc19-4bde-a10c-652aeabd85a8','{"cwd":"/tmp/lab/home/project","title":"flaky","billing":"api-key"}');
CREATE TABLE tariff (
    id INTEGER PRIMARY KEY,
    json TEXT NOT NULL UNIQUE
) STRICT;
INSERT INTO tariff VALUES(1,'{"model":"claude-opus-5-6","fast":false,"us_only":false,"long":false,"billing":"api-key"}');
INSERT INTO tariff VALUES(2,'{"model":"gpt-6.3-astra","fast":false,"us_only":false,"long":false,"billing":null}');
CREATE TABLE file (
    path TEXT PRIMARY KEY,
    place TEXT NOT NULL -- JSON
) STRICT, WITHOUT ROWID;
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home--local-state-fleet-atc-brains-tower/e5725646-58e6-4053-94c4-6ed7cfa253b6.jsonl','{"cursor":{"start":0,"offset":68304,"skipping":false,"witness":[3,99,77,137,89,199,181,137],"stamp":[11272514,68304,1798881576,815203866]},"particulars":{"cwd":"/tmp/lab/home/.local/state/fleet-atc/brains/tower","title":"tower","billing":"api-key"}}');
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-project/052a56cc-3c34-429a-ace9-57d67ae9c6ec.jsonl','{"cursor":{"start":0,"offset":94329,"skipping":false,"witness":[92,95,74,91,71,202,53,74],"stamp":[11272771,94329,1798881556,534762549]},"particulars":{"cwd":"/tmp/lab/home/project","title":"paused","billing":"api-key"}}');
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-project/0ee01435-a17f-43c2-98bb-9a118b5c0962.jsonl','{"cursor":{"start":0,"offset":94664,"skipping":false,"witness":[101,34,71,7,157,82,135,122],"stamp":[11276354,94664,1798881562,226762755]},"particulars":{"cwd":"/tmp/lab/home/project","title":"capped","billing":"api-key"}}');
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-project/2a62d33f-d3ef-41f9-9c88-f678782c4964.jsonl','{"cursor":{"start":0,"offset":100219,"skipping":false,"witness":[45,207,216,90,192,253,217,44],"stamp":[11272962,100219,1798881557,187225265]},"particulars":{"cwd":"/tmp/lab/home/project","title":"limited","billing":"subscription"}}');
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-project/8931bb29-cc97-4778-87b4-88461443888f.jsonl','{"cursor":{"start":0,"offset":161014,"skipping":false,"witness":[187,55,168,214,93,144,155,67],"stamp":[11276359,161014,1798881556,42762531]},"particulars":{"cwd":"/tmp/lab/home/project","title":"daily","billing":"api-key"}}');
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-project/8f92e0bc-d129-455d-be31-ca26896f8992.jsonl','{"cursor":{"start":0,"offset":157490,"skipping":false,"witness":[217,194,56,180,3,172,171,5],"stamp":[11276367,157490,1798881557,803950940]},"particulars":{"cwd":"/tmp/lab/home/project","title":"doomed","billing":"api-key"}}');
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-project/90a35ce9-ba56-42d8-9205-b72d90b06339.jsonl','{"cursor":{"start":0,"offset":94465,"skipping":false,"witness":[149,236,229,177,204,70,55,209],"stamp":[11276336,94465,1798881553,375052659]},"particulars":{"cwd":"/tmp/lab/home/project","title":"asker","billing":"api-key"}}');
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-project/9b2a4787-c14f-4c76-853c-35efc12b28ee.jsonl','{"cursor":{"start":0,"offset":94321,"skipping":false,"witness":[174,186,219,84,17,235,103,215],"stamp":[11276313,94321,1798881554,38762459]},"particulars":{"cwd":"/tmp/lab/home/project","title":"perm","billing":"api-key"}}');
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-project/bb68f43b-05c7-4286-a2ec-a9823d4adcf5.jsonl','{"cursor":{"start":0,"offset":162600,"skipping":false,"witness":[115,91,136,203,141,142,242,12],"stamp":[11276340,162600,1798881554,810762487]},"particulars":{"cwd":"/tmp/lab/home/project","title":"worker","billing":"api-key"}}');
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-project/d7039bf9-7ae9-42b3-8f4a-552186fac1e1.jsonl','{"cursor":{"start":0,"offset":84133,"skipping":false,"witness":[240,54,180,44,122,140,159,60],"stamp":[11272307,84133,1798881559,667871751]},"particulars":{"cwd":"/tmp/lab/home/project","title":"reviewer","billing":"api-key"}}');
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-project/fc7294bd-0320-4f7d-a8ad-2b1aab2cfab5.jsonl','{"cursor":{"start":0,"offset":160336,"skipping":false,"witness":[109,254,229,35,26,183,248,255],"stamp":[11276372,160336,1798881558,438762618]},"particulars":{"cwd":"/tmp/lab/home/project","title":"boss","billing":"api-key"}}');
INSERT INTO file VALUES('/tmp/lab/home/.claude/projects/-tmp-lab-home-project/ff97cf55-cc19-4bde-a10c-652aeabd85a8.jsonl','{"cursor":{"start":0,"offset":98825,"skipping":false,"witness":[241,123,33,173,230,62,144,3],"stamp":[11272690,98825,1798881586,602763636]},"particulars":{"cwd":"/tmp/lab/home/project","title":"flaky","billing":"api-key"}}');
INSERT INTO file VALUES('/tmp/lab/home/.codex/sessions/2027/01/02/rollout-2027-01-02T09-19-10-01a2d5b2-2015-7e91-bee3-c09f6e92a8f0.jsonl','{"cursor":{"start":0,"offset":82187,"skipping":false,"witness":[107,114,182,33,57,114,130,186],"stamp":[11276375,82187,1798881559,26762639]},"particulars":{"cwd":"/tmp/lab/home/work/codex","title":null,"billing":null}}');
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
INSERT INTO reply VALUES(-5148062153207046795,1798881576781,1798881576706,12,1,100,20,300,0,4000,0);
INSERT INTO reply VALUES(-4332391273336538058,1798881554737,1798881554586,3,1,100,20,300,0,4000,0);
INSERT INTO reply VALUES(-1033469596746122707,1798881555805,1798881555790,5,1,100,20000,300,0,4000,0);
INSERT INTO reply VALUES(68333091863858611,1798881554558,1798881554586,3,1,100,20,300,0,4000,0);
INSERT INTO reply VALUES(126662257912826513,1798881557698,1798881557682,8,1,100,20,300,0,4000,0);
INSERT INTO reply VALUES(1890575641280102244,1798881553901,1798881553930,2,1,100,20,300,0,4000,0);
INSERT INTO reply VALUES(2156768539176570221,1798881553274,1798881553258,1,1,100,20,300,0,4000,0);
INSERT INTO reply VALUES(2171746658359717551,1798881576651,1798881576706,12,1,100,20,300,0,4000,0);
INSERT INTO reply VALUES(3020480234049056077,1798881555171,1798881555190,4,1,100,41000,300,0,4000,0);
INSERT INTO reply VALUES(3607096855373628114,1798881559013,1798881558854,10,2,800,50,0,0,200,0);
INSERT INTO reply VALUES(4621614830624141060,1798881558316,1798881558306,9,1,100,20,300,0,4000,0);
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
INSERT INTO total VALUES(1798881300000,1,1,100,20,300,0,4000,0);
INSERT INTO total VALUES(1798881300000,2,1,100,20,300,0,4000,0);
INSERT INTO total VALUES(1798881300000,3,1,200,40,600,0,8000,0);
INSERT INTO total VALUES(1798881300000,4,1,100,41000,300,0,4000,0);
INSERT INTO total VALUES(1798881300000,5,1,100,20000,300,0,4000,0);
INSERT INTO total VALUES(1798881300000,8,1,100,20,300,0,4000,0);
INSERT INTO total VALUES(1798881300000,9,1,100,20,300,0,4000,0);
INSERT INTO total VALUES(1798881300000,10,2,800,50,0,0,200,0);
INSERT INTO total VALUES(1798881300000,12,1,200,40,600,0,8000,0);
CREATE INDEX reply_by_time ON reply (at);
CREATE INDEX total_by_conversation ON total (conversation);
COMMIT;
PRAGMA user_version = 1;
