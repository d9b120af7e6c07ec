//! What each released version has stored opens, whole, in this one.

use fleet_atc::model::{NeedKind, Purpose};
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
    assert_eq!(memory.fleet.limits[0].budget, "4 USD".parse().ok());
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
