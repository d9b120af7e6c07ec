//! A damaged or removed database, a frozen daemon, a full disk across a crash, and a machine with no
//! inotify watches left.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::isolate::atc_bin;
use crate::support::{Lab, QUICK, Receiver, in_lab, until};

fn state(lab: &Lab) -> PathBuf {
    lab.home().join(".local/state/fleet-atc")
}

fn set_aside(lab: &Lab, name: &str) -> Vec<Vec<u8>> {
    let paths = fs::read_dir(state(lab)).unwrap().map(|entry| entry.unwrap().path());
    let is_it = |path: &PathBuf| {
        path.to_str().unwrap().contains(&format!("{name}.damaged-"))
            && path.extension().unwrap() == "db"
    };
    paths.filter(is_it).map(|path| fs::read(path).unwrap()).collect()
}

#[test]
fn a_damaged_database_is_set_aside_and_the_daemon_starts_paused() {
    in_lab(|lab| {
        let hook = Receiver::start();
        let policy = format!("{QUICK}{}", hook.channel());
        let mut daemon = lab.start(&policy);
        let worker = lab.stand_in("worker");
        let harms: [fn(&mut Vec<u8>); 4] = [
            Vec::clear,
            |bytes| *bytes = b"this is no database".repeat(300),
            |bytes| bytes.truncate(bytes.len() / 2),
            |bytes| bytes[4096..8192].fill(0xff),
        ];
        for (round, harm) in harms.into_iter().enumerate() {
            lab.until_state("worker", "idle");
            lab.ok(&["resume"]);
            until("the need's closing", || hook.posts().len() == 2 * round);

            lab.ok(&["limit", "--budget", "$40"]);
            lab.ok(&["limit", "worker", "--budget", "$5"]);
            daemon.signal(Signal::SIGTERM);
            daemon.until_exit();
            let mut bytes = fs::read(state(lab).join("state.db")).unwrap();
            harm(&mut bytes);
            fs::write(state(lab).join("state.db"), &bytes).unwrap();

            daemon = lab.start(&policy);
            let text = hook.until_post(2 * round)["text"].as_str().unwrap().to_owned();
            assert!(
                text.contains(
                    "lost: worker (5 USD). Limits that still hold: all sessions (40 USD)"
                ),
                "{text}"
            );
            assert!(set_aside(lab, "state").contains(&bytes));
            assert_eq!(lab.json(&["status"])["paused"], true);
            assert_eq!(lab.json(&["report"])["problems"], json!([text]));
            assert_eq!(lab.json(&["limit"])["limits"][0]["budget"], json!({"usd": 40.0}));
        }
        drop(worker);
    });
}

#[test]
fn nothing_is_typed_after_the_damage_until_a_person_resumes() {
    in_lab(|lab| {
        lab.write(".local/state/fleet-atc/state.db", "this is no database".repeat(300));
        lab.write(".local/state/fleet-atc/meter.db", "nor is this".repeat(300));
        lab.actor("api", &["work:1:100", "error"]);
        let _daemon = lab.start(QUICK);
        lab.until_logged("Any limit that `fleet-atc limit` gave is lost");
        lab.until_state("api", "error");
        lab.scan_for(2);
        assert!(!lab.output().contains("sent:"));
        assert_eq!(set_aside(lab, "meter").len(), 1);
        assert!(lab.json(&["cost"])["total"]["usd"].as_f64() >= Some(1.0));
        lab.ok(&["resume"]);
        lab.until_logged("recovered:");
    });
}

#[test]
fn a_database_that_is_damaged_under_the_daemon_is_filled_again_from_memory() {
    in_lab(|lab| {
        let (_worker, daemon, path) =
            (lab.stand_in("worker"), lab.start(QUICK), state(lab).join("state.db"));
        lab.ok(&["limit", "worker", "--budget", "$5"]);
        lab.scan_for(1);
        rusqlite::Connection::open(&path)
            .unwrap()
            .pragma_update(None, "wal_checkpoint", "TRUNCATE")
            .unwrap();
        fs::write(&path, "this is no database".repeat(3000)).unwrap();
        lab.run(&["away"]);
        lab.until_logged("Only the log is lost");
        until("a new file", || lab.run(&["log"]).out.contains("Only the log is lost"));
        drop(daemon);
        assert_eq!(lab.json(&["limit"])["limits"][0]["budget"], json!({"usd": 5.0}));
        assert_eq!(set_aside(lab, "state").len(), 1);
    });
}

#[test]
fn a_crash_on_a_full_disk_gives_no_need_a_second_id() {
    in_lab(|lab| {
        let (hook, disk) = (Receiver::start(), lab.small_state_disk(3));
        let policy = format!("{QUICK}{}", hook.channel());
        let (first, second, daemon) =
            (lab.stand_in("first"), lab.stand_in("second"), lab.start(&policy));
        lab.scan_for(1);
        assert!(fs::write(disk.join("filler"), vec![0; 4 << 20]).is_err());
        second.fail("Prompt is too long");
        let need = hook.until_post(0);
        lab.until_logged("pushed");
        lab.until_logged("cannot be recorded");
        drop(daemon);

        // It comes up with the disk still full, and with no room even for SQLite's index.
        first.fail("Prompt is too long");
        fs::remove_file(state(lab).join("state.db-shm")).unwrap();
        assert!(fs::write(disk.join("more"), vec![0; 4 << 20]).is_err());
        let _daemon = lab.start(&policy);
        assert_eq!(hook.until_post(1)["name"], "first");
        assert!(lab.needs().iter().any(|it| it["name"] == "second" && it["id"] == need["id"]));
        let posts = hook.posts();
        assert_ne!(posts[0].headers["webhook-id"], posts[1].headers["webhook-id"]);
        fs::remove_file(disk.join("filler")).unwrap();
        until("the log to catch up", || lab.ok(&["log"]).contains("first (s"));
    });
}

#[test]
fn with_no_inotify_watches_left_the_scan_does_the_work() {
    in_lab(|lab| {
        lab.policy(QUICK);
        // The limit is one of the user namespace, so the machine's own is not touched.
        let script = r#"echo 1 >/proc/sys/user/max_inotify_watches && exec "$0" run"#;
        let _daemon = lab.start_as(
            lab.command("unshare").args(["--map-root-user", "sh", "-c", script]).arg(atc_bin()),
        );
        lab.actor("api", &["work:2:1", "error"]);
        lab.until_logged("recovered:");
        assert_eq!(lab.output().matches("file events are missing").count(), 1);
    });
}

fn garble(lab: &Lab, kind: &str, json_like: &str, with: &[u8]) {
    let database = rusqlite::Connection::open(state(lab).join("state.db")).unwrap();
    let edit = "UPDATE document SET json = CAST(substr(json, 1, 30) || ? AS TEXT) WHERE kind = ? AND json LIKE ?";
    assert!(database.execute(edit, (with, kind, json_like)).unwrap() > 0, "{kind}");
}

fn paused(lab: &Lab) -> Vec<String> {
    let paused = lab.sessions().into_iter().filter(|it| it["paused"] == true);
    paused.map(|it| it["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn one_bad_row_pauses_only_what_it_governed_and_every_limit_holds() {
    in_lab(|lab| {
        let hook = Receiver::start();
        let policy = format!("{QUICK}{}", hook.channel());
        let _workers = ["first", "second"].map(|name| lab.stand_in(name));
        lab.actor("busy", &["work:600:1"]);
        let mut daemon = lab.start(&policy);
        lab.until_state("busy", "working");
        lab.ok(&["limit", "first", "--budget", "$5"]);
        lab.ok(&["limit", "second", "--budget", "$6"]);
        let _late = lab.stand_in("late");
        lab.until_state("late", "idle");
        lab.ok(&["send", "busy", "next"]);
        let all = ["busy", "first", "late", "second"];
        let cases: [(_, _, &[u8], &[&str], _); 4] = [
            ("session", r#"%"name":"late"%"#, b"", &["late"], "is not on record is paused"),
            (
                "session",
                r#"%"name":"first"%"#,
                b"\xff\xfe",
                &["first"],
                "has lost its retry counts",
            ),
            ("mail", "%", b"}", &["busy"], "a message for busy"),
            ("fleet", "%", b"", &all, "every limit still holds"),
        ];
        for (kind, like, with, names, words) in cases {
            daemon.signal(Signal::SIGTERM);
            daemon.until_exit();
            garble(lab, kind, like, with);
            garble(lab, "bookmark", "%", b"");
            for has_daemon in [false, true] {
                if has_daemon {
                    daemon = lab.start(&policy);
                }
                let mut paused = paused(lab);
                paused.sort();
                assert_eq!(paused, names, "{kind}");
                let limits = lab.json(&["limit"])["limits"].clone();
                let covers = |index: usize| limits[index]["covers"].as_array().unwrap().len();
                assert_eq!((covers(0), covers(1)), (1, 1), "{limits}");
            }
            until("the push", || hook.posts().iter().any(|it| it.body.contains(words)));
            lab.ok(&["resume"]);
            assert!(paused(lab).is_empty() && lab.needs().is_empty());
        }
        let database = rusqlite::Connection::open(state(lab).join("state.db")).unwrap();
        let kept = "SELECT count(*) FROM damaged WHERE kind != 'bookmark'";
        assert_eq!(database.query_row(kept, [], |row| row.get(0)), Ok(4));
        assert!(set_aside(lab, "state").is_empty());
    });
}

#[test]
fn a_daemon_whose_state_directory_is_removed_stays_the_only_one_and_can_be_paused() {
    in_lab(|lab| {
        let mut daemon = lab.start(QUICK);
        lab.ok(&["limit", "--budget", "$40"]);
        // The pause comes before the daemon can have noticed.
        daemon.signal(Signal::SIGSTOP);
        fs::remove_dir_all(state(lab)).unwrap();
        lab.ok(&["pause"]);
        daemon.signal(Signal::SIGCONT);
        lab.actor("api", &["work:1:1", "error"]);
        lab.until_logged("It has made them again");
        lab.until_state("api", "error");
        lab.scan_for(2);
        assert!(!lab.output().contains("sent:"));
        assert!(lab.run(&["run"]).err.contains("already running"));
        assert_eq!(lab.json(&["limit"])["limits"][0]["budget"], json!({"usd": 40.0}));
        lab.ok(&["resume"]);
        lab.until_logged("recovered:");

        fs::remove_file(state(lab).join("control.sock")).unwrap();
        until("the socket", || lab.json(&["status"])["daemon"]["running"] == true);
        assert!(lab.ok(&["log"]).contains("recovered"));

        daemon.signal(Signal::SIGSTOP);
        fs::remove_dir_all(state(lab)).unwrap();
        let _second = lab.start(QUICK);
        daemon.signal(Signal::SIGCONT);
        assert_eq!(daemon.until_exit(), Some(1));
        assert_eq!(lab.json(&["status"])["daemon"]["running"], true);
    });
}

#[test]
fn a_command_that_a_frozen_daemon_did_not_answer_is_never_carried_out() {
    in_lab(|lab| {
        let daemon = lab.start("");
        daemon.signal(Signal::SIGSTOP);
        let ran = lab.run(&["pause"]);
        assert!(ran.code == 1 && ran.err.contains("it drops a command"), "{ran:?}");
        daemon.signal(Signal::SIGCONT);
        lab.scan_for(1);
        assert_eq!(lab.json(&["status"])["paused"], false);
        lab.ok(&["pause"]);
        assert_eq!(lab.json(&["status"])["paused"], true);
    });
}

#[test]
fn a_removed_state_directory_is_made_again_without_waiting_for_a_scan() {
    in_lab(|lab| {
        let _daemon = lab.start("scan.interval = '1h'");
        lab.ok(&["pause"]);
        for _ in 0..2 {
            fs::rename(state(lab), lab.home().join("gone")).unwrap();
            fs::remove_dir_all(lab.home().join("gone")).unwrap();
            until("its socket", || state(lab).join("control.sock").exists());
            assert_eq!(lab.json(&["status"])["paused"], true);
        }
    });
}
