//! Measures the fold of a ledger, and the hooks beside a long one: `cargo bench --bench openfleet`.

#[allow(dead_code, unused_imports, reason = "the tests use the rest of it")]
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::Stdio;
use std::time::Instant;

use fleet_atc::openfleet::{Home, tree};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use support::Lab;

const SESSIONS: usize = 40;

fn main() {
    for lines in [0, 100_000] {
        let lab = Lab::new();
        hooks(&lab, &ledger(&lab, lines), lines);
    }
    let mut first = None;
    for lines in [25_000, 100_000, 400_000] {
        let lab = Lab::new();
        let home = ledger(&lab, lines);
        let folded = median((0..5).map(|_| {
            timed(|| {
                let fleet = home.fleet(&home.implicit).unwrap().whole().unwrap();
                assert_eq!(tree::of(&fleet, &Default::default()).swarms.len(), lines / 50);
            })
        }));
        let each = folded / lines as f64;
        let growth = each / *first.get_or_insert(each);
        println!("{lines} lines to a tree: {folded:.0} ms; per line, {growth:.2} times the first");
    }
}

/// Swarms of four, whose members each start, report ten times and end.
fn ledger(lab: &Lab, lines: usize) -> Home {
    let home = Home::at(lab.home().join(".openfleet"));
    let (mut text, mut at) = (String::new(), Timestamp::now() - SignedDuration::from_hours(500));
    let mut add = |event: &str, by: &str, rest: Value| {
        at += SignedDuration::from_secs(1);
        let head = json!({"at": format!("{at:.0}"), "event": event, "fleet": home.implicit, "host": home.host, "by": by});
        writeln!(text, "{},{}", head.to_string().trim_end_matches('}'), &rest.to_string()[1..])
            .unwrap();
    };
    for swarm in (0..lines / 50).map(|number| format!("split-the-parser-{number}")) {
        let members = [1, 2, 3, 4].map(|number| format!("{swarm}-{number}"));
        let pieces = members
            .each_ref()
            .map(|id| json!({"member": id, "title": "one part", "owns": ["src"]}));
        add(
            "swarm.spawn",
            "sysop",
            json!({"swarm": swarm, "task": "split the parser", "ceiling": {"fan_out": 4}, "pieces": pieces}),
        );
        for id in &members {
            add(
                "member.start",
                id,
                json!({"member": id, "swarm": swarm, "depth": 1, "engine": "claude-code", "cwd": "/src/app", "approvals": "native"}),
            );
            for total in 1..=10 {
                add(
                    "member.spend",
                    "sysop",
                    json!({"member": id, "amount": "1 USD", "total": format!("{total}.25 USD")}),
                );
            }
            add(
                "member.end",
                id,
                json!({"member": id, "state": "done", "summary": "The tests pass."}),
            );
        }
        add("swarm.end", "sysop", json!({"swarm": swarm, "state": "done"}));
    }
    lab.write(&format!(".openfleet/fleets/{}/ledger.jsonl", home.implicit), text);
    home
}

/// Each runs as the CLI runs it: the installed command, in a shell.
fn hooks(lab: &Lab, home: &Home, lines: usize) {
    lab.ok(&["hooks", "install"]);
    let settings = std::fs::read(lab.home().join(".claude/settings.json")).unwrap();
    let settings: Value = serde_json::from_slice(&settings).unwrap();
    let run = |event: &str, session: String, record: &str| {
        let payload = json!({"session_id": session, "cwd": "/src", "last_assistant_message": "Done.", "tool_input": {"file_path": "a"}});
        let mut shell = lab.command("/bin/sh");
        shell.args(["-c", settings["hooks"][event][0]["hooks"][0]["command"].as_str().unwrap()]);
        shell.env("OPENFLEET_RECORD", record).stdin(Stdio::piped()).stdout(Stdio::null());
        timed(|| {
            let mut child = shell.spawn().unwrap();
            child.stdin.take().unwrap().write_all(payload.to_string().as_bytes()).unwrap();
            assert!(child.wait().unwrap().success());
        })
    };
    let parent = home.fleets_dir().join(&home.implicit).join("members/root0.json");
    for (kind, record) in [("root", ""), ("child", parent.to_str().unwrap())] {
        let events = [
            "SessionStart",
            "UserPromptSubmit",
            "PreToolUse",
            "Stop",
            "UserPromptSubmit",
            "SessionEnd",
        ];
        let times = events.map(|event| {
            let numbers = usize::from(event == "SessionEnd")..SESSIONS;
            format!(
                "{event} {:.1}",
                median(numbers.map(|n| run(event, format!("{kind}{n}"), record)))
            )
        });
        println!("hooks of a {kind} beside {lines} lines, median ms: {}", times.join(", "));
    }
    let ended = lab.ok(&["fleet", "log", "--since", "1h"]).matches("member.end").count();
    assert_eq!(ended, 2 * (SESSIONS - 1));
}

fn timed(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1e3
}

fn median(times: impl Iterator<Item = f64>) -> f64 {
    let mut times: Vec<f64> = times.collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
