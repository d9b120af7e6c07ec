//! The states in `tests/stored` that the released binary wrote, as a user of this one meets them.
//! Their processes are gone, as after a reboot.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use fleet_atc::model::{EventKind, NeedKind};
use fleet_atc::store;
use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};
use rusqlite::Connection;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::isolate::repo;
use crate::support::{Lab, in_lab, until};

const SCENES: [&str; 3] = ["night", "crowd", "aftermath"];
const STATE: &str = ".local/state/fleet-atc";
const REFUSAL: &str = "a newer fleet-atc wrote it";

/// One folder of `tests/stored`, moved into a lab and into the present.
struct Restored<'a> {
    lab: &'a Lab,
    folder: PathBuf,
    /// When the daemon that wrote it last scanned.
    written_at: Timestamp,
    shift: SignedDuration,
    /// `state.db` as it was before this version touched it.
    released: Connection,
}

impl<'a> Restored<'a> {
    fn new(lab: &'a Lab, scene: &str) -> Restored<'a> {
        let folder = repo().join("tests/stored").join(scene);
        let dump = fs::read_to_string(folder.join("state.sql")).unwrap();
        let last_scan = Regex::new(r#"'last_scan','','"(.+)"'"#).unwrap();
        let written_at = last_scan.captures(&dump).unwrap()[1].parse().unwrap();
        // The meter sums by the quarter of an hour, so the state ends up one or two of those old.
        let quarters = Timestamp::now().duration_since(written_at).as_mins().div_euclid(15) - 1;
        let shift = SignedDuration::from_mins(15 * quarters);
        let released = Connection::open_in_memory().unwrap();
        let restored = Restored { lab, folder, written_at, shift, released };
        restored.released.execute_batch(&restored.moved(&dump)).unwrap();
        restored.write_files();
        restored
    }

    fn write_files(&self) {
        for name in ["state", "meter"] {
            let path = self.lab.write(&format!("{STATE}/{name}.db"), "");
            let database = Connection::open(path).unwrap();
            database.execute_batch(&self.read(&format!("{name}.sql"))).unwrap();
            database.pragma_update(None, "journal_mode", "wal").unwrap();
        }
        if let Ok(spare) = fs::read(self.folder.join("state.spare")) {
            let json = self.moved(str::from_utf8(&spare[Sha256::output_size()..]).unwrap());
            let bytes = [&Sha256::digest(json.trim_end())[..], json.as_bytes()].concat();
            self.lab.write(&format!("{STATE}/state.spare"), bytes);
        }
        let files = walkdir::WalkDir::new(self.folder.join("openfleet")).into_iter().flatten();
        for file in files.filter(|it| it.file_type().is_file()) {
            let name = file.path().strip_prefix(&self.folder).unwrap().to_str().unwrap();
            self.lab.write(&format!(".{name}"), self.read(name));
        }
        self.lab.policy(&self.read("policy.toml"));
        for program in ["kraken.py", "gh", "bp", "spur", "moshcode"] {
            self.lab.shim(program, "echo jammed >&2; exit 1");
        }
    }

    fn read(&self, name: &str) -> String {
        self.moved(&fs::read_to_string(self.folder.join(name)).unwrap())
    }

    /// Shifts each RFC 3339 time, bare date and count of Unix milliseconds.
    fn moved(&self, text: &str) -> String {
        let times = Regex::new(r"([0-9]{4}-[0-9]{2}-[0-9]{2})(T[0-9]{2}:[0-9]{2})?|[0-9]{13,}");
        let today = Timestamp::now().in_tz(&self.lab.zone).unwrap().date();
        let is_near = |at: &Timestamp| at.duration_since(self.written_at).as_hours().abs() < 48;
        let shifted = |found: &Captures| match (found.get(1), found.get(2)) {
            (Some(_), Some(_)) => {
                let at = format!("{}Z", &found[0]).parse().ok().filter(is_near)?;
                Some((at + self.shift).strftime("%FT%R").to_string())
            }
            (Some(_), None) => Some(today.to_string()),
            _ => {
                let at =
                    Timestamp::from_millisecond(found[0].parse().ok()?).ok().filter(is_near)?;
                Some((at + self.shift).as_millisecond().to_string())
            }
        };
        let replacement = |found: &Captures| shifted(found).unwrap_or_else(|| found[0].into());
        (times.unwrap().replace_all(text, replacement))
            .replace("/tmp/lab", self.lab.root().to_str().unwrap())
            .replace("\"dev\"", &json!(crate::openfleet::host()).to_string())
    }

    /// Has a verb write to the database, which brings it to the current version.
    fn upgrade(&self) -> Connection {
        self.lab.ok(&["away"]);
        Connection::open(self.lab.home().join(STATE).join("state.db")).unwrap()
    }

    fn documents(&self, kind: &str) -> Vec<Value> {
        rows(&self.released, &format!("SELECT json FROM document WHERE kind = '{kind}'"))
    }
}

/// The first column of each row, which is JSON.
fn rows(database: &Connection, query: &str) -> Vec<Value> {
    let mut select = database.prepare(query).unwrap();
    let texts = select.query_map([], |row| row.get::<_, String>(0)).unwrap();
    texts.map(|text| serde_json::from_str(&text.unwrap()).unwrap()).collect()
}

/// The list that a verb prints under this key.
fn listed(lab: &Lab, args: &[&str], key: &str) -> Vec<Value> {
    lab.json(args)[key].as_array().unwrap().clone()
}

#[track_caller]
fn find<'a>(list: &'a [Value], key: &str, value: &str) -> &'a Value {
    let found = list.iter().find(|it| it[key] == value);
    found.unwrap_or_else(|| panic!("no {key} is {value:?} in {list:#?}"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Call it inside `in_lab`, since the dumps name pids and ports.
fn each_scene(test: impl Fn(&Lab, &Restored)) {
    for scene in SCENES {
        println!("the scene is {scene}");
        let lab = Lab::new();
        test(&lab, &Restored::new(&lab, scene));
    }
}

#[test]
fn every_document_loads() {
    in_lab(|_| {
        each_scene(|lab, old| {
            let new = old.upgrade();
            assert_eq!(rows(&new, "SELECT json_array(kind, id) FROM damaged"), [] as [Value; 0]);
            // The others come and go with the processes, and needs have a test of their own.
            let lasting = "SELECT json_array(kind, id) FROM document \
                WHERE kind IN ('session', 'thread') OR (kind = 'delivery' AND json LIKE '%\"lost\"%')";
            let kept = rows(&new, "SELECT json_array(kind, id) FROM document");
            for row in rows(&old.released, lasting) {
                assert!(kept.contains(&row), "{row} is gone");
            }

            let (before, after) = (old.documents("session"), listed(lab, &["status"], "sessions"));
            assert_eq!(after.len(), before.len());
            for session in before {
                let shown = find(&after, "key", text(&session["key"]));
                for field in ["name", "id", "engine", "cwd"] {
                    assert_eq!(shown[field], session["seen"][field]);
                }
            }
        });
    });
}

#[test]
fn the_log_is_whole_before_and_after_the_upgrade() {
    in_lab(|_| {
        each_scene(|lab, old| {
            let select = "SELECT json_array(at, 's' || session, name, action, reason, since) \
                FROM log ORDER BY id";
            let written = rows(&old.released, select);
            let millis =
                |at: &Value| Some(at.as_str()?.parse::<Timestamp>().ok()?.as_millisecond());
            let row = |it: &Value| {
                let (at, since) = (millis(&it["at"]), millis(&it["since"]));
                json!([at, it["key"], it["name"], it["action"], it["reason"], since])
            };
            let is_whole = || {
                let log = listed(lab, &["log"], "log");
                assert!(log.len() >= written.len() && !written.is_empty());
                log.iter().zip(&written).for_each(|(shown, it)| assert_eq!(row(shown), *it));
            };
            is_whole();
            old.upgrade();
            is_whole();
        });
    });
}

#[test]
fn the_report_tells_of_the_night_before_the_upgrade() {
    in_lab(|lab| {
        Restored::new(lab, "night").upgrade();
        let report = lab.json(&["report"]);
        let part = |key: &str| report[key].as_array().unwrap();
        assert_eq!(find(part("finished"), "name", "codex")["last_words"], "The port is finished.");
        let lost = find(part("stopped"), "name", "doomed");
        assert!(lost["how"] == "lost" && text(&lost["resume"]).contains("claude --resume"));
        let stretches = find(part("timelines"), "name", "limited")["stretches"].as_array().unwrap();
        find(stretches, "state", "limited");
        assert_eq!(report["sends"], 3);
        assert_eq!(report["cost"]["total"], json!({"usd": 1.2558, "tokens": 106_210}));
    });
}

#[test]
fn the_report_tells_how_the_released_daemon_stopped_each_session() {
    in_lab(|lab| {
        // With no scan, which would find some of them lost if this machine has only just started.
        Restored::new(lab, "crowd");
        store::Store::open(&lab.home().join(STATE).join("state.db")).unwrap();
        let stopped = listed(lab, &["report"], "stopped");
        for (name, how, why) in [
            ("runaway", "stopped", "budget of 0.1 USD"),
            ("deep", "stopped", "the swarm inner"),
            ("dismissed", "stopped", "a person asked"),
            ("overdue", "interrupted", "deadline"),
        ] {
            let row = find(&stopped, "name", name);
            assert!(row["how"] == how && text(&row["reason"]).contains(why), "{row}");
        }
    });
}

#[test]
fn spend_is_as_the_released_binary_gave_it() {
    in_lab(|_| {
        each_scene(|lab, old| {
            let mut released: Value = serde_json::from_str(&old.read("cost.json")).unwrap();
            // The released binary has no such fields.
            released["total"]["overage_usd"] = 0.0.into();
            for row in released["rows"].as_array_mut().unwrap() {
                row["overage_usd"] = 0.0.into();
                row["host"] = lab.json(&["status"])["hosts"][0]["name"].clone();
            }
            old.upgrade();
            let cost = lab.json(&["cost", "--period", "all"]);
            assert_eq!((&cost["total"], &cost["rows"]), (&released["total"], &released["rows"]));
        });
    });
}

/// A need whose cause were no longer recognised would close, and open again under a new id.
#[test]
fn a_need_that_outlasts_its_process_keeps_its_id() {
    const LASTING: [&str; 5] = ["ceiling ", "exit ", "lost ", "plea ", "queue "];
    in_lab(|_| {
        each_scene(|lab, old| {
            old.upgrade();
            let open = listed(lab, &["needs"], "needs");
            let mut needs = old.documents("need");
            needs.retain(|need| LASTING.iter().any(|it| text(&need["cause"]).starts_with(it)));
            // A spur queue is watched only while a session works in its project.
            needs.retain(|need| !text(&need["cause"]).starts_with("queue spur"));
            assert!(!needs.is_empty());
            for fields in needs.iter().map(|need| &need["fields"]) {
                let shown = find(&open, "id", text(&fields["id"]));
                for field in ["kind", "since", "note"] {
                    assert_eq!(shown[field], fields[field]);
                }
            }
        });
    });
}

#[test]
fn a_daemon_keeps_the_pauses_limits_and_brain_and_warns_nobody_again() {
    in_lab(|lab| {
        Restored::new(lab, "night");
        let _daemon = lab.start_as(lab.atc().arg("run"));
        let limits = || listed(lab, &["limit"], "limits");
        until("the count", || find(&limits(), "on", "capped")["spent"]["tokens"] == 45_400);
        let account = format!("the account {}/.claude", lab.home().display());
        for (on, budget) in [
            ("capped", json!({"tokens": 50_000})),
            ("all sessions", json!({"usd": 40.0})),
            (&account, json!({"usd": 30.0})),
        ] {
            assert_eq!(find(&limits(), "on", on)["budget"], budget);
        }

        let sessions = lab.sessions();
        let named = |name| find(&sessions, "name", name);
        assert!(named("paused")["paused"] == true && named("flaky")["paused"] == false);
        assert!(!named("daily")["held"].is_null() && named("flaky")["held"].is_null());
        assert_eq!(named("worker")["worker"]["name"], "w1");
        let brains = listed(lab, &["brain", "list"], "brains");
        assert_eq!(find(&brains, "name", "tower")["key"], named("tower")["key"]);

        // The released daemon's own warning is the one.
        let log = listed(lab, &["log"], "log");
        let logged = |words| log.iter().filter(|it| text(&it["reason"]).contains(words)).count();
        assert_eq!(logged("Work will be stopped"), 1);
        assert!(logged("Then run the linter") > 0, "nobody was told that the mail did not arrive");
    });
}

#[test]
fn a_pause_on_all_sessions_keeps_its_exception_and_its_reason() {
    in_lab(|lab| {
        Restored::new(lab, "aftermath").upgrade();
        let status = lab.json(&["status"]);
        let paused = |name| &find(status["sessions"].as_array().unwrap(), "name", name)["paused"];
        assert_eq!([&status["paused"], paused("late"), paused("taken")], [true, true, false]);
        assert!(status["problems"].to_string().contains("The database was damaged"), "{status}");
    });
}

#[test]
fn the_released_spare_file_keeps_the_limits_of_a_damaged_database() {
    in_lab(|lab| {
        Restored::new(lab, "night");
        lab.write(&format!("{STATE}/state.db"), "this is not a database");
        let _daemon = lab.start_as(lab.atc().arg("run"));
        let limits = listed(lab, &["limit"], "limits");
        let given = limits.iter().filter(|it| it["source"] == "limit").map(|it| &it["budget"]);
        assert_eq!(Vec::from_iter(given), [&json!({"usd": 40.0}), &json!({"usd": 30.0})]);
    });
}

/// Marks a database as one from a later version. The result says whether it is still untouched.
fn make_newer(lab: &Lab, name: &str) -> impl Fn() -> bool {
    let path = lab.home().join(STATE).join(name);
    Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let contents = |path: &PathBuf| {
        [path.clone(), path.with_extension("db-wal"), path.with_extension("spare")]
            .map(|file| fs::read(file).unwrap_or_default())
    };
    let before = contents(&path);
    move || contents(&path) == before
}

#[test]
fn a_newer_state_is_refused_untouched() {
    in_lab(|lab| {
        Restored::new(lab, "night");
        let is_untouched = make_newer(lab, "state.db");
        for line in [
            "run",
            "run --dry-run",
            "status",
            "needs",
            "report",
            "explain s1",
            "brain list",
            "pause",
            "away",
            "limit --clear",
            "stop s3",
        ] {
            let ran = lab.run(&Vec::from_iter(line.split(' ')));
            assert!(ran.code == 1 && ran.err.contains(REFUSAL), "{line}: {ran:?}");
            assert!(is_untouched(), "{line}");
        }
        for line in ["log", "cost", "doctor", "fleet tree"] {
            lab.run(&Vec::from_iter(line.split(' ')));
            assert!(is_untouched(), "{line}");
        }
    });
}

/// The daemon has to run all the same, or no ceiling would hold.
#[test]
fn a_newer_meter_is_refused_untouched() {
    in_lab(|lab| {
        Restored::new(lab, "night");
        let is_untouched = make_newer(lab, "meter.db");
        for (verb, code) in [("cost", 1), ("report", 1), ("limit", 1), ("status", 0)] {
            let ran = lab.run(&[verb]);
            assert!(ran.code == code && ran.err.contains(REFUSAL), "{verb}: {ran:?}");
            assert!(is_untouched(), "{verb}");
        }
        let session = lab.stand_in("api");
        let reply = json!({"id": "m1", "role": "assistant", "model": "claude-sonnet-4-5", "content": [], "usage": {"output_tokens": 7}});
        let line = json!({"type": "assistant", "timestamp": Timestamp::now(), "message": reply});
        session.append(format!("{line}\n"));
        let daemon = lab.start_as(lab.atc().arg("run"));
        lab.until_logged(REFUSAL);
        until("its reply to be seen", || lab.sessions().iter().any(|it| it["name"] == "api"));
        drop(daemon);
        assert!(is_untouched());
    });
}

/// A change to this snapshot, other than a new field with a default, needs a step in `store/upgrade`.
#[test]
fn the_stored_names_are_those_of_this_version() {
    const MAPS: &str = "sessions needs threads mailbox outbox outages brains sources problems channels inboxes \
        buttons messages missed workers losses member_stops counted moved unheard to_repeat";
    fn collect(value: &Value, parent: &str, names: &mut BTreeMap<String, BTreeSet<String>>) {
        value.as_array().into_iter().flatten().for_each(|item| collect(item, parent, names));
        for (key, inner) in value.as_object().into_iter().flatten() {
            if MAPS.split_whitespace().any(|map| map == parent) {
                collect(inner, &format!("{parent}.*"), names);
            } else {
                names.entry(parent.into()).or_default().insert(key.clone());
                collect(inner, key, names);
            }
        }
    }
    let mut names = BTreeMap::new();
    for scene in SCENES {
        let lab = Lab::new();
        Restored::new(&lab, scene);
        let memory =
            store::read(&lab.home().join(STATE).join("state.db"), store::Extent::Everything)
                .unwrap()
                .memory;
        let json = store::encode(0, &memory).unwrap();
        assert_eq!(store::decode(&json).unwrap().1, memory, "{scene}");
        collect(&serde_json::from_slice(&json).unwrap(), "memory", &mut names);
    }
    let line = |(parent, keys): (String, BTreeSet<_>)| {
        format!("{parent}: {}\n", Vec::from_iter(keys).join(" "))
    };
    insta::assert_snapshot!(names.into_iter().map(line).collect::<String>());
}

#[test]
fn every_old_cause_and_ceiling_is_understood() {
    for scene in SCENES {
        let lab = Lab::new();
        let restored = Restored::new(&lab, scene);
        let path = lab.home().join(STATE).join("state.db");
        let memory = store::read(&path, store::Extent::Everything).unwrap().memory;
        let unknown = ["Lost(SessionKey(0)", "Limit(All, 1970"];
        assert!(!unknown.iter().any(|it| format!("{memory:?}").contains(it)), "{scene}");
        let count = |sql: &str| {
            restored.released.query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap() as usize
        };
        let entries = |map| {
            count(&format!(
                "SELECT count(*) FROM document, json_each(document.json, '$.{map}') WHERE kind = 'fleet'"
            ))
        };
        assert_eq!(
            (memory.ceilings.warned.len(), memory.notify.noticed.len()),
            (entries("warned"), entries("noticed"))
        );
        let log = store::read_log(&path, &Default::default()).unwrap();
        let asks =
            log.iter().filter(|(_, it)| it.kind == EventKind::NeedOpened(Some(NeedKind::Ask)));
        assert_eq!(
            asks.count(),
            count(
                "SELECT count(*) FROM log WHERE action = 'need-opened' AND reason GLOB 'k*[0-9] ask:*'"
            )
        );
    }
}
