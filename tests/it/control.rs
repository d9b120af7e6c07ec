//! The control socket: reads, subscriptions, and a daemon of another version.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Lab, in_lab, until};

const RARE_SCANS: &str = "scan.interval = '60s'";
const RESTART: &str = "restart the service";

fn socket(lab: &Lab) -> PathBuf {
    lab.home().join(".local/state/fleet-atc/control.sock")
}

fn ask(lab: &Lab, request: Value) -> Value {
    let mut stream = UnixStream::connect(socket(lab)).unwrap();
    writeln!(stream, "{request}").unwrap();
    serde_json::from_str(&BufReader::new(stream).lines().next().unwrap().unwrap()).unwrap()
}

#[test]
fn a_read_brings_on_no_turn_and_a_command_does() {
    in_lab(|lab| {
        let _daemon = lab.start(RARE_SCANS);
        let last_scan = || ask(lab, json!("health"))["health"]["last_scan"].clone();
        // The turns that follow a start come by themselves. If reads made any, no round would be free.
        until("a round of reads with no turn", || {
            let before = last_scan();
            for verb in ["status", "status --line", "needs", "limit", "log", "brain list"] {
                lab.ok(&Vec::from_iter(verb.split(' ')));
            }
            last_scan() == before
        });
        let before = last_scan();
        lab.ok(&["away"]);
        assert_ne!(last_scan(), before);
    });
}

#[test]
fn the_log_is_followed_through_a_restart() {
    in_lab(|lab| {
        let daemon = lab.start(RARE_SCANS);
        let path = lab.write("followed", "");
        let out = std::fs::File::options().append(true).open(&path).unwrap();
        let mut follower =
            lab.atc().args(["log", "-f"]).stdout(out).stderr(Stdio::null()).spawn().unwrap();
        let shows =
            |words| until(words, || std::fs::read_to_string(&path).unwrap().contains(words));
        shows("started");
        lab.ok(&["pause"]);
        shows("Paused all sessions");
        drop(daemon);
        let _daemon = lab.start(RARE_SCANS);
        lab.ok(&["resume"]);
        shows("lifted every pause");
        follower.kill().unwrap();
        follower.wait().unwrap();
    });
}

#[test]
fn a_verb_of_another_version_is_told_to_restart_the_service() {
    in_lab(|lab| {
        let _daemon = lab.start(RARE_SCANS);
        for request in [json!("snapshot"), json!({"protocol": 99, "request": {"command": "away"}})]
        {
            assert!(ask(lab, request)["denied"]["message"].as_str().unwrap().contains(RESTART));
        }
    });
}

#[test]
fn beside_a_daemon_of_another_version_reads_work_and_commands_say_to_restart_it() {
    in_lab(|lab| {
        let daemon = lab.start(RARE_SCANS);
        let mut health = ask(lab, json!("health"));
        health["health"]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !["protocol", "policy"].contains(&&**key));
        drop(daemon);
        let _ = std::fs::remove_file(socket(lab));
        // It answers as version 0.1.0 does.
        let listener = UnixListener::bind(socket(lab)).unwrap();
        std::thread::spawn(move || {
            let denial = json!({"denied": {"exit": "usage", "message": "the daemon cannot read the request"}});
            for mut stream in listener.incoming().flatten() {
                let line = BufReader::new(&stream).lines().next().unwrap().unwrap();
                let _ =
                    writeln!(stream, "{}", if line == r#""health""# { &health } else { &denial });
            }
        });
        for (verb, code) in [
            ("status", 0),
            ("limit", 0),
            ("pause", 1),
            ("send a b", 1),
            ("broadcast --all b", 1),
            ("fleet open", 1),
        ] {
            let ran = lab.run(&Vec::from_iter(verb.split(' ')));
            assert!(ran.code == code && ran.err.contains(RESTART), "{verb}: {ran:?}");
        }
        assert_eq!(lab.json(&["status"])["daemon"]["running"], true);
        let doctor = lab.run(&["doctor"]).out;
        assert!(doctor.contains(RESTART) && !doctor.contains("finished a scan"), "{doctor}");
    });
}

#[test]
fn a_read_shows_the_first_session_of_a_new_account() {
    in_lab(|lab| {
        let account = lab.home().join(".claude");
        let _session = lab.stand_in("first");
        let aside = lab.home().join("aside");
        std::fs::rename(&account, &aside).unwrap();
        let _daemon = lab.start(RARE_SCANS);
        let last_scan = || ask(lab, json!("health"))["health"]["last_scan"].clone();
        until("a read with no turn", || {
            let before = last_scan();
            lab.sessions().is_empty() && last_scan() == before
        });
        // No watch can have been on it.
        std::fs::rename(&aside, &account).unwrap();
        assert_eq!(lab.sessions()[0]["name"], "first");
    });
}
