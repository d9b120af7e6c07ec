//! Rule 6 with nobody at the terminal, over members that are plain processes.

use serde_json::json;

use super::at;
use crate::support::{Lab, QUICK, Receiver, until};

#[test]
fn a_deadline_ends_nested_swarms_first_and_each_thing_once() {
    let (lab, hook) = (Lab::new(), Receiver::start());
    let _daemon = lab.start(&format!("{QUICK}{}", hook.channel()));
    let fleet = lab.open_fleet(&["--depth", "2"]);
    let _root = fleet.run("root", json!({}));
    fleet.spawn("top", "root", json!({}));
    let _a = fleet.run("a", json!({"swarm": "top"}));
    fleet.spawn("inner", "a", json!({"parent_swarm": "top"}));
    let _b = fleet.run("b", json!({"swarm": "inner"}));
    lab.scan_for(1);
    assert!(fleet.ends().is_empty());
    fleet.add(
        "fleet.cap",
        "sysop",
        json!({"target": fleet.id, "ceiling": {"depth": 2, "until": at(2)}}),
    );
    let need = hook.until_post(0);
    assert_eq!(
        fleet.ends(),
        ["b timeout", "inner timeout", "a timeout", "top timeout", "root timeout"]
    );
    let text = need["text"].as_str().unwrap();
    assert!(
        need["kind"] == "deadline"
            && text.contains("fleet-atc fleet cap")
            && text.matches("was ended").count() == 3,
        "{need}"
    );
    lab.ok(&["fleet", "cap", "night", "--until", "1h"]);
    hook.until_post(1);
    assert_eq!(
        (hook.types(), fleet.ends().len()),
        (vec!["need.opened".to_owned(), "need.closed".into()], 5)
    );
}

#[test]
fn another_hosts_spend_counts_and_its_members_are_left_alone() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--budget", "10 EUR"]);
    let (mut near, mut bystander) = (fleet.run("near", json!({})), lab.sleeper());
    fleet.add_remote(
        "member.start",
        "far",
        json!({"member": "far", "engine": "claude-p", "session": bystander.pid()}),
    );
    fleet.add_remote(
        "member.start",
        "gone",
        json!({"member": "gone", "engine": "claude-p", "session": "4190000"}),
    );
    fleet.add("member.spend", "near", json!({"member": "near", "total": "4 EUR"}));
    fleet.add_remote("member.spend", "far", json!({"member": "far", "total": "5.99 EUR"}));
    let _daemon = lab.start(QUICK);
    lab.scan_for(3);
    assert!(near.is_running());
    // A copy arrives as a new file.
    let copy = fleet.path("ledger.netcup.jsonl");
    let text = std::fs::read_to_string(&copy).unwrap().replace("5.99", "6.00");
    std::fs::rename(lab.write("copy", text), copy).unwrap();
    lab.until_need("budget of 10 EUR");
    assert!(fleet.ends() == ["near budget"] && !near.is_running() && bystander.is_running());
}

#[test]
fn an_engine_that_will_not_stop_a_member_is_reported_and_tried_again() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--until", &at(-1)]);
    fleet.spawn("s", "sysop", json!({}));
    fleet.start("w", json!({"swarm": "s", "engine": "moshcode/codex"}));
    let mut root = fleet.run("root", json!({}));
    lab.shim("moshcode", "[ -e ~/mended ] || { echo jammed >&2; exit 1; }");
    let _daemon = lab.start(QUICK);
    assert!(lab.until_need("could NOT be stopped")["text"].as_str().unwrap().contains("jammed"));
    until("the root to be stopped", || !root.is_running() && fleet.ends() == ["root timeout"]);
    lab.write("mended", "");
    fleet.until_event("swarm.end", 0);
    assert_eq!(fleet.ends(), ["root timeout", "w timeout", "s timeout"]);
    until("that need to close", || lab.needs().len() == 1);
}

#[test]
fn a_member_that_vanishes_is_marked_lost_and_reported_once() {
    let (lab, hook) = (Lab::new(), Receiver::start());
    let fleet = lab.open_fleet(&[]);
    fleet.spawn("boss-1", "boss", json!({"pieces": [{"member": "m"}]}));
    let member = fleet.run("m", json!({"swarm": "boss-1"}));
    let _daemon = lab.start(&format!("{QUICK}{}", hook.channel()));
    lab.scan_for(1);
    drop(member);
    assert!(hook.until_post(0)["text"].as_str().unwrap().contains("member m of the fleet night-"));
    lab.scan_for(2);
    assert_eq!(
        (fleet.ends(), hook.posts().len()),
        (vec!["m lost".to_owned(), "boss-1 lost".into()], 1)
    );
    assert!(
        fleet.path("marks/member.end.m.lost").exists()
            && !fleet.path("marks/member.end.m").exists()
    );
}

#[test]
fn a_dry_run_writes_and_stops_nothing() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--until", &at(-1)]);
    let mut member = fleet.run("m", json!({}));
    drop(fleet.run("crashed", json!({})));
    let before = fleet.text();
    let _daemon = lab.start_as(lab.atc().args(["run", "--dry-run"]));
    lab.until_logged("would-end: member m");
    assert!(member.is_running() && fleet.text() == before);
}
