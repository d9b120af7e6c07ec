//! No verb acts unless it knows the policy and the state that are in force.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{Files, at};
use crate::support::{Lab, Ran, Receiver, StandIn};

const SPARED: &str = "[[rule]]\nname = 'api'\nignore = true\n";
const TYPO: &str = "[[rule]]\nname = 'api'\nignroe = true\n";

fn overdue(lab: &Lab) -> (Files<'_>, StandIn<'_>) {
    let (fleet, session) = (lab.fleet("night"), lab.stand_in("api"));
    fleet.add("fleet.open", "sysop", json!({"ceiling": {"until": at(-1)}}));
    fleet.start("m", json!({"engine": "claude-code", "session": session.registry["sessionId"]}));
    (fleet, session)
}

#[track_caller]
fn only_shows(lab: &Lab, fleet: &Files, why: &str) {
    let before = fleet.text();
    let verbs = [
        "fleet tree",
        "fleet stop m",
        "fleet cap night --depth 0",
        "fleet open",
        "brain setup tower --no-spawn",
    ];
    let runs = verbs.map(|verb| {
        let mut command = lab.atc();
        std::thread::spawn(move || Ran::of(command.args(verb.split(' '))))
    });
    for (verb, run) in verbs.into_iter().zip(runs) {
        let (ran, shows) = (run.join().unwrap(), verb == "fleet tree");
        assert!(ran.err.contains(why) && (ran.code == 0) == shows, "{verb}: {ran:?}");
        assert_eq!(ran.out.contains("working"), shows, "{verb}: {ran:?}");
    }
    assert_eq!(fleet.text(), before);
    assert!(!lab.home().join(".local/state/fleet-atc/brains/tower").exists());
}

#[test]
fn a_policy_or_a_state_that_cannot_be_read_stops_nobody() {
    let lab = Lab::new();
    let (fleet, _session) = overdue(&lab);
    lab.policy(TYPO);
    only_shows(&lab, &fleet, "ignroe");
    lab.policy("");
    let database = lab.write(".local/state/fleet-atc/state.db", "not a database");
    only_shows(&lab, &fleet, "cannot read the database");
    std::fs::remove_file(database).unwrap();
    lab.ok(&["fleet", "tree"]);
    assert_eq!(fleet.ends(), ["m timeout"]);
}

#[test]
fn a_daemon_that_is_frozen_or_still_starting_is_not_taken_for_none() {
    let lab = Lab::new();
    let daemon = lab.start(SPARED);
    daemon.signal(Signal::SIGSTOP);
    lab.policy("");
    let (fleet, _session) = overdue(&lab);
    only_shows(&lab, &fleet, "did not answer");
    drop(daemon);
    let lock = std::fs::File::open(lab.home().join(".local/state/fleet-atc/lock")).unwrap();
    lock.lock().unwrap();
    assert!(lab.run(&["fleet", "tree"]).err.contains("holds the lock") && fleet.ends().is_empty());
}

#[test]
fn the_daemons_policy_governs_fleets_that_it_does_not_watch_whatever_the_file_says() {
    let lab = Lab::new();
    lab.policy(SPARED);
    let _daemon =
        lab.start_as(lab.atc().env("OPENFLEET_HOME", lab.home().join("other")).arg("run"));
    let (fleet, _session) = overdue(&lab);
    for file in [TYPO, ""] {
        lab.policy(file);
        let _other = fleet.run(&format!("other{}", file.len()), json!({}));
        lab.ok(&["fleet", "tree"]);
    }
    assert_eq!(fleet.ends(), [format!("other{} timeout", TYPO.len()), "other0 timeout".into()]);
}

#[test]
fn a_hook_blanks_by_the_policy_in_force_and_withholds_what_it_cannot_check() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    let summary = |session: &str| {
        lab.arrive(session, "default", &[]);
        lab.hook("Stop", session, json!({"last_assistant_message": "I used swordfish"}), &[]);
        lab.hook("SessionEnd", session, json!({}), &[]);
        fleet.events("member.end").pop().unwrap()["summary"].clone()
    };
    assert_eq!(summary("plain"), "I used swordfish");
    let daemon = lab.start("notify.redact = ['swordfish']\n");
    lab.policy(&format!("notify.redact = ['swordfish']\n{TYPO}"));
    assert_eq!(summary("watched"), "I used [redacted]");
    drop(daemon);
    assert_eq!(summary("alone"), "[withheld: the policy could not be read]");
}

#[test]
fn the_watchdog_goes_by_the_daemons_policy_and_not_by_an_edit_that_is_not_in_force() {
    let (lab, dead_man, edited) = (Lab::new(), Receiver::start(), Receiver::start());
    let _daemon = lab.start(&format!("watchdog.ping_url = '{}'\n", dead_man.url));
    for file in [TYPO.to_owned(), format!("watchdog.ping_url = '{}'\n", edited.url)] {
        lab.policy(&file);
        lab.ok(&["watchdog"]);
    }
    assert_eq!((dead_man.posts().len(), edited.posts().len()), (2, 0));
}
