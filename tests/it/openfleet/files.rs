//! Races, damage and odd ids in OpenFleet's files.

use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{at, host};
use crate::support::{Lab, Ran};

#[test]
fn fifty_racing_writers_leave_one_start_and_one_end() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    let race = |event: &str, session: &dyn Fn(usize) -> String, environment: &[(&str, &str)]| {
        let start =
            |n| lab.start_hook(event, &json!({"session_id": session(n)}).to_string(), environment);
        let writers: Vec<_> = (0..50).map(start).collect();
        writers
            .into_iter()
            .for_each(|writer| assert_eq!(Ran::from(writer.wait_with_output().unwrap()).code, 0));
    };
    lab.hook("SessionStart", "one", json!({}), &[]);
    race("UserPromptSubmit", &|_| "one".into(), &[]);
    for event in ["SessionStart", "UserPromptSubmit", "SessionEnd"] {
        race(event, &|n| format!("child{n}"), &[("OPENFLEET_RECORD", &fleet.record_path("one"))]);
    }
    race("SessionEnd", &|_| "one".into(), &[]);
    for (event, key, count) in [
        ("member.start", "member", 51),
        ("member.end", "member", 51),
        ("swarm.spawn", "swarm", 50),
        ("swarm.end", "swarm", 50),
    ] {
        let lines = fleet.events(event);
        let ids: std::collections::BTreeSet<_> =
            lines.iter().map(|line| line[key].to_string()).collect();
        assert_eq!((lines.len(), ids.len()), (count, count), "{event}");
    }
    assert_eq!(fleet.text().lines().count(), 203);
}

#[test]
fn racing_stops_end_a_member_once() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    fleet.spawn("s", "sysop", json!({}));
    let _member = fleet.run("m", json!({"swarm": "s"}));
    let stops: Vec<_> = (0..8)
        .map(|_| {
            lab.atc()
                .args(["fleet", "stop", "s"])
                .stdout(std::process::Stdio::null())
                .spawn()
                .unwrap()
        })
        .collect();
    stops.into_iter().for_each(|mut stop| assert!(stop.wait().unwrap().success()));
    assert_eq!(fleet.ends(), ["m stopped", "s stopped"]);
}

#[test]
fn files_are_private_and_laid_out_as_the_other_writers_do() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--budget", "$20"]);
    lab.arrive("m", "default", &[]);
    lab.hook("SessionEnd", "m", json!({}), &[]);
    for entry in walkdir::WalkDir::new(lab.home().join(".openfleet")).into_iter().flatten() {
        let mode = entry.path().metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if entry.file_type().is_dir() { 0o700 } else { 0o600 }, "{entry:?}");
    }
    let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap();
    assert_eq!(read(lab.home().join(".openfleet/current")), format!("{}\n", fleet.id));
    assert_eq!(read(fleet.path("members/m.json")), format!("{:#}\n", fleet.record("m")));
    assert_eq!(
        read(fleet.path("marks/member.start.m")) + &read(fleet.path("marks/member.end.m")),
        ""
    );
    let (opened, sysop) = (fleet.events("fleet.open")[0]["at"].clone(), super::implicit());
    assert_eq!(opened.as_str().unwrap().len(), "2027-01-01T00:00:00Z".len());
    assert_eq!(
        fleet.text().lines().next().unwrap(),
        format!(
            r#"{{"at":{opened},"event":"fleet.open","fleet":"{}","host":"{1}","by":"sysop","sysop":"{sysop}","ceiling":{{"budget":"20 USD","hosts":["{1}"]}}}}"#,
            fleet.id,
            host()
        )
    );
}

#[test]
fn a_marker_whose_line_was_never_written_is_healed() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    std::fs::create_dir(fleet.path("marks")).unwrap();
    for marker in [
        "member.start.m",
        "member.end.m",
        "member.end.crashed",
        "member.end.crashed.lost",
        "swarm.end.s",
    ] {
        let file = std::fs::File::create(fleet.path("marks").join(marker)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    }
    lab.arrive("m", "default", &[]);
    lab.hook("SessionEnd", "m", json!({}), &[]);
    fleet.spawn("s", "sysop", json!({}));
    drop(fleet.run("crashed", json!({"swarm": "s"})));
    lab.ok(&["fleet", "stop", "s"]);
    assert_eq!(fleet.ends(), ["m done", "crashed lost", "s failed"]);
}

#[test]
fn a_torn_line_spoils_nothing_after_it_and_damage_is_counted() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    fleet.append(
        "ledger.jsonl",
        b"\n[1]\n\xff\n{\"event\": \"member.end\"}\n{\"at\":\"2027-01-01T00:00:00Z\",\"eve",
    );
    lab.write(&format!(".openfleet/fleets/{}/members/bad.json", fleet.id), "{");
    lab.arrive("m", "default", &[]);
    assert_eq!(fleet.tree()["roots"][0]["state"], "working");
    for said in [lab.ok(&["fleet", "tree"]), lab.run(&["doctor"]).out] {
        assert!(
            said.contains("4 corrupt ledger lines are skipped")
                && said.contains("1 corrupt record is skipped"),
            "{said}"
        );
    }
}

#[test]
fn a_ledger_as_an_editor_saves_it_reads_the_same() {
    let lab = Lab::new();
    let fleet = lab.fleet("f");
    let lines = [
        fleet.line("fleet.open", "sysop", json!({"sysop": "me", "ceiling": {"budget": "9 usd"}})),
        fleet.line("member.start", "m", json!({"member": "m"})),
        fleet.line("member.end", "m", json!({"member": "m", "state": "Done", "summary": "HALF"})),
    ];
    // JavaScript leaves half a character where it cuts a text.
    let text = lines.map(|line| line.to_string()).join("\r\n").replace("HALF", r"\ude00 cut");
    fleet.append("ledger.jsonl", format!("\u{feff}{text}"));
    lab.write(".openfleet/current", "\u{feff} f\r\n");
    let drawn = lab.ok(&["fleet", "tree"]);
    assert_eq!(drawn, "f  sysop me  0.00 USD of 9 USD  (current)\n└─ m  done\n");
    lab.arrive("next", "default", &[]);
    assert_eq!(lab.ok(&["fleet", "log"]).lines().count(), 4);
}

#[test]
fn ledgers_merge_by_the_instant_and_a_line_may_lack_its_time() {
    let lab = Lab::new();
    let fleet = lab.fleet("f");
    let line = |at: &str, total: &str| {
        format!("{}\n", json!({"at": at, "event": "member.spend", "member": "m", "total": total}))
    };
    fleet.append(
        "ledger.jsonl",
        line("2027-01-01T10:00:00Z", "2 USD")
            + "{\"event\":\"note\"}\n"
            + &line("2027-01-01T10:00:00.5Z", "4 USD"),
    );
    fleet.append("ledger.a.jsonl", line("2027-01-01T11:00:00+01:00", "1 USD"));
    fleet.append("ledger.z.jsonl", line("2027-01-01T10:00:00Z", "3 USD"));
    let log = lab.ok(&["fleet", "log", "--json"]);
    let totals: Vec<_> = log
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["total"].clone())
        .collect();
    assert_eq!(json!(totals), json!(["1 USD", "2 USD", null, "3 USD", "4 USD"]));
    assert_eq!(fleet.tree()["spend"], json!({"USD": 4}));
    assert!(lab.ok(&["fleet", "log"]).contains("2027-01-01T10:00:00Z  note            ?"));
}

#[test]
fn an_id_never_becomes_a_path() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--until", &at(-1)]);
    let escape = "../../../../out";
    let mut victim = fleet.run(escape, json!({"swarm": escape}));
    fleet.spawn(escape, "sysop", json!({}));
    let record = lab.write("record.json", json!({"fleet": escape, "member": escape}).to_string());
    lab.write(".openfleet/current", escape);
    let odd = [
        ("OPENFLEET_FLEET", escape),
        ("OPENFLEET_RECORD", record.to_str().unwrap()),
        ("OPENFLEET_SWARM", escape),
    ];
    assert_eq!(
        (lab.arrive(escape, "default", &odd).code, lab.arrive("plain", "default", &odd).code),
        (0, 0)
    );
    assert_eq!(lab.fleet(&super::implicit()).events("member.start").len(), 1);
    for verb in ["tree", "log", "stop", "cap"] {
        assert_eq!(lab.run(&["fleet", verb, escape]).code, 2);
    }
    assert!(lab.ok(&["fleet", "tree"]).contains("2 corrupt ledger lines") && victim.is_running());
    assert!(lab.ok(&["fleet", "open", escape]).starts_with("out-2"));
    let strays = walkdir::WalkDir::new(lab.root()).into_iter().flatten();
    assert_eq!(
        strays.filter(|entry| entry.file_name().to_string_lossy().contains("out")).count(),
        1
    );
}

#[test]
fn a_cycle_and_absurd_nesting_are_reported_and_the_fleets_ceiling_still_holds() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--until", &at(-1)]);
    fleet.spawn("a", "in-b", json!({"parent_swarm": "b"}));
    fleet.spawn("b", "in-a", json!({"parent_swarm": "a"}));
    let mut members = [("in-a", "a", "in-b"), ("in-b", "b", "in-a")]
        .map(|(id, swarm, parent)| fleet.run(id, json!({"swarm": swarm, "parent": parent})));
    (1..2000).for_each(|n| {
        fleet.spawn(&format!("n{n}"), "sysop", json!({"parent_swarm": format!("n{}", n - 1)}))
    });
    let drawn = lab.ok(&["fleet", "tree"]);
    assert!(
        drawn.contains("the parents of swarm a form a cycle")
            && drawn.contains("the parents of member in-a"),
        "{drawn}"
    );
    assert_eq!(drawn.matches("─ swarm ").count(), 2001);
    assert!(members.iter_mut().all(|member| !member.is_running()));
    assert!(fleet.tree()["problems"].is_array());
}
