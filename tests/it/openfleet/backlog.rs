//! Files that are too large for one pass of the loop.

use fleet_atc::model::{Amount, EndState};
use fleet_atc::openfleet::{Blocking, Home, MarkerState, SLICE, SessionLinks};
use serde_json::json;

use super::{Files, at};
use crate::support::{Lab, QUICK};

/// Lines of an event that means nothing, for so many slices.
fn filler(fleet: &Files, slices: u64) -> String {
    let line = format!("{}\n", fleet.line("note", "sysop", json!({"text": "x".repeat(2000)})));
    line.repeat((slices * SLICE) as usize / line.len() + 1)
}

fn cap(fleet: &Files, until: i64) -> String {
    let more = json!({"target": fleet.id, "ceiling": {"until": at(until)}});
    format!("{}\n", fleet.line("fleet.cap", "sysop", more))
}

fn home(lab: &Lab) -> Home {
    Home::at(lab.home().join(".openfleet"))
}

#[test]
fn a_deadline_that_is_lifted_at_the_end_of_a_large_ledger_stops_nobody() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--until", &at(-1)]);
    let mut member = fleet.run("m", json!({}));
    fleet.append("ledger.jsonl", filler(&fleet, 2) + &cap(&fleet, 3600));
    let _daemon = lab.start(QUICK);
    lab.scan_for(1);
    assert!(member.is_running());
    // A new file has every ledger read again from its start.
    fleet.append("ledger.netcup.jsonl", "\n");
    lab.scan_for(1);
    assert!(member.is_running() && lab.needs().is_empty());
    fleet.append("ledger.jsonl", filler(&fleet, 2) + &cap(&fleet, -1));
    lab.until_need("was ended");
    assert!(!member.is_running());
}

#[test]
fn the_loop_reads_a_slice_at_a_time_and_writes_only_when_it_has_read_all() {
    let lab = Lab::new();
    let files = lab.fleet("f");
    files.start("m", json!({}));
    files.append("ledger.jsonl", filler(&files, 3));
    let (mut fleet, total) = (home(&lab).fleet("f").unwrap(), "1 USD".parse::<Amount>().unwrap());
    fleet.blocking = Blocking::Never;
    for _ in 0..2 {
        assert!(!fleet.catch_up(&mut SLICE.clone()).unwrap());
        assert!(!fleet.report_spend("m", &total, "sysop").unwrap());
        assert!(matches!(fleet.end_turn("m", EndState::Lost).unwrap(), MarkerState::Contested));
    }
    assert!(fleet.catch_up(&mut (2 * SLICE)).unwrap());
    assert!(fleet.report_spend("m", &total, "sysop").unwrap());
    assert_eq!(home(&lab).fleet("f").unwrap().whole().unwrap().spend("m"), Some(&total));
}

#[test]
fn session_files_are_linked_only_once_all_are_read() {
    let (lab, mut links) = (Lab::new(), SessionLinks::default());
    for session in ["s1", "s2", "s3"] {
        assert_eq!(lab.arrive(session, "default", &[]).code, 0);
    }
    let home = home(&lab);
    let read = |_| (links.catch_up(&home, &mut 1), links.members(&home.implicit).count());
    let readings = [0; 4].map(read);
    assert_eq!((readings[0], readings[1], readings[3]), ((false, 0), (false, 0), (true, 3)));
}

#[test]
fn records_count_against_the_budget_and_a_corrupt_one_only_once() {
    let lab = Lab::new();
    let files = lab.fleet("f");
    for member in ["a", "b", "c"] {
        files.start(member, json!({}));
        files.write_record(member, json!({"task": "x".repeat(2000)}));
    }
    std::fs::write(files.record_path("b"), "x".repeat(2000)).unwrap();
    let mut fleet = home(&lab).fleet("f").unwrap();
    fleet.refresh().unwrap();
    let state = |_| fleet.fleet_state(jiff::Timestamp::now(), |_| false, &mut 1000);
    let members = [0; 4].map(state).map(|state| state.map(|it| it.members.len()));
    assert_eq!(members, [None, None, None, Some(3)]);
}
