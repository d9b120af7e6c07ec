//! What each released version has stored opens, whole, in this one.

use fleet_atc::model::{End, EndReason, NeedKind, Purpose, StopStage};
use fleet_atc::store::Store;
use serde_json::json;

use crate::support::Lab;

/// Dumps from a daemon that had four real sessions: one recovered and paused, one at a permission
/// prompt with a message waiting, one out of retries, and one stopped at a budget.
const VERSION_1: [(&str, &str); 2] = [
    ("state.db", include_str!("../stored/state-1.sql")),
    ("meter.db", include_str!("../stored/meter-1.sql")),
];

fn restore(lab: &Lab, dumps: [(&str, &str); 2]) -> std::path::PathBuf {
    for (name, dump) in dumps {
        let path = lab.write(&format!(".local/state/fleet-atc/{name}"), "");
        rusqlite::Connection::open(path).unwrap().execute_batch(dump).unwrap();
    }
    lab.home().join(".local/state/fleet-atc/state.db")
}

#[test]
fn version_1_opens_whole() {
    let lab = Lab::new();
    let store = Store::open(&restore(&lab, VERSION_1)).unwrap();
    let memory = &store.saved().memory;
    assert!(memory.find("once").unwrap().pause.is_some());
    assert_eq!(memory.find("always").unwrap().incident.as_ref().unwrap().retries, 3);
    assert!(memory.find("loop").unwrap().is_held());
    assert_eq!(memory.ceilings.limits[0].budget, "4 USD".parse().ok());
    assert!(
        memory
            .mailbox
            .values()
            .any(|mail| mail.purpose == Purpose::Person && mail.text.contains("use SQLite"))
    );
    assert!(memory.needs.values().any(|need| need.fields.kind == NeedKind::Ask));
    assert!(memory.outbox.values().any(|delivery| delivery.attempts > 0));
    assert!(lab.ok(&["log", "--since", "2026-01-01"]).contains("retry 3 of 3"));
    let rows = lab.json(&["cost", "--period", "all"])["rows"].clone();
    assert_eq!((&rows[0]["key"], &rows[0]["usd"]), (&json!("loop"), &json!(4.0216)));
}

#[test]
fn a_database_from_a_newer_version_is_refused_and_left_as_it_is() {
    let lab = Lab::new();
    let path = restore(&lab, VERSION_1);
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let ran = lab.run(&["run"]);
    assert!(ran.code == 1 && ran.err.contains("a newer fleet-atc wrote it"), "{ran:?}");
    let sessions = "SELECT count(*) FROM document WHERE kind = 'session'";
    assert_eq!(
        rusqlite::Connection::open(&path).unwrap().query_row(sessions, [], |row| row.get(0)),
        Ok(4)
    );
}

#[test]
fn the_stops_that_version_1_had_under_way_carry_on() {
    let lab = Lab::new();
    let path = restore(&lab, VERSION_1);
    let database = rusqlite::Connection::open(&path).unwrap();
    let set = |kind: &str, id: &str, field: &str, value: serde_json::Value| {
        let edit =
            "UPDATE document SET json = json_set(json, ?, json(?)) WHERE kind = ? AND id = ?";
        assert_eq!(database.execute(edit, [field, &value.to_string(), kind, id]), Ok(1));
    };
    let at = "2026-12-31T21:30:00Z";
    let ending = |reason: &str, done: bool, failure: Option<&str>| json!({"reason": reason, "by_hand": false, "next_try": at, "done": done, "failure": failure, "draft": "/drafts/s1.txt"});
    set("session", "s1", "$.ending", ending("it started again by itself", true, None));
    set(
        "session",
        "s2",
        "$.ending",
        ending("it could not be interrupted (copy mode)", false, Some("EPERM")),
    );
    set("session", "s3", "$.halted_at", json!(at));
    let held = json!({"ceiling": "c", "scope": "all", "kind": "budget", "reason": "Used up.", "remedy": "Cap it.", "at": at, "affected": true});
    let expulsion = |member: &str, key: Option<&str>| json!({"place": {"fleet": "f", "member": member, "swarms": []}, "key": key, "held": held, "ending": ending("rule 6", false, None)});
    set(
        "fleet",
        "",
        "$.expulsions",
        json!({"f/a": expulsion("a", Some("s4")), "f/b": expulsion("b", None)}),
    );

    let store = Store::open(&path).unwrap();
    let memory = &store.saved().memory;
    let stages =
        Vec::from_iter(memory.sessions.values().map(|it| &it.stop.as_ref().unwrap().stage));
    assert!(
        matches!(
            stages[..],
            [
                StopStage::Ended { why: EndReason::Restarted, how: End::Exited { draft: Some(_) }, .. },
                StopStage::Failed { why: EndReason::Obstacle(obstacle), error, .. },
                StopStage::Ended { how: End::LeftOpen, .. },
                StopStage::Ending { why: EndReason::Member(place), .. },
            ] if (&**obstacle, &**error, &*place.member) == ("copy mode", "EPERM", "a")
        ),
        "{stages:?}"
    );
    assert!(memory.ceilings.member_stops["f/b"].stop.is_unfinished());
}
