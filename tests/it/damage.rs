//! A damaged database, a full disk across a crash, and a machine with no inotify watches left.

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
        let harms: [fn(&mut Vec<u8>); 5] = [
            Vec::clear,
            |bytes| *bytes = b"this is no database".repeat(300),
            |bytes| bytes.truncate(bytes.len() / 2),
            |bytes| bytes[4096..8192].fill(0xff),
            |bytes| {
                *bytes = regex::bytes::Regex::new("\"nonce\":")
                    .unwrap()
                    .replace_all(bytes, b"\"nonce\"!")
                    .into()
            },
        ];
        for (round, harm) in harms.into_iter().enumerate() {
            lab.until_state("worker", "idle");
            lab.ok(&["resume"]);
            lab.ok(&["limit", "--budget", "$40"]);
            lab.ok(&["limit", "worker", "--budget", "$5"]);
            daemon.signal(Signal::SIGTERM);
            daemon.until_exit();
            let mut bytes = fs::read(state(lab).join("state.db")).unwrap();
            harm(&mut bytes);
            fs::write(state(lab).join("state.db"), &bytes).unwrap();

            daemon = lab.start(&policy);
            let text = hook.until_post(round)["text"].as_str().unwrap().to_owned();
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
