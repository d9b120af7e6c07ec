//! The hooks under the real CLI, and the daemon over its sessions.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::{at, implicit};
use crate::ceilings::{runaway, stays_silent, worker};
use crate::support::isolate::atc_bin;
use crate::support::{Lab, QUICK, Receiver, bash, fails, in_lab, until};

fn session(lab: &Lab, name: &str) -> Value {
    lab.json(&["explain", name])
}

#[test]
fn sessions_become_members_and_are_ended_when_their_spend_reaches_the_budget() {
    in_lab(|lab| {
        let hook = Receiver::start();
        lab.ok(&["hooks", "install"]);
        let outsider = worker(lab, "outsider");
        outsider.go([]);
        let fleet = lab.open_fleet(&["--budget", "6 USD", "--until", "2h"]);
        let _daemon = lab.start(&format!("{QUICK}{}", hook.channel()));
        let (idle, busy) = (worker(lab, "idle"), worker(lab, "busy"));
        let mut dollar = runaway();
        dollar["times"] = json!(1);
        idle.go([dollar]);
        until("its spend to be in the ledger", || lab.ok(&["fleet", "tree"]).contains("1.0"));
        assert_eq!(session(lab, "idle")["fleet"], fleet.id);
        assert!(lab.ok(&["status"]).contains(&fleet.id));

        busy.go([runaway()]);
        let need = lab.until_need("is used up");
        let text = need["text"].as_str().unwrap();
        assert!(
            text.contains("busy was ended")
                && text.contains("idle was ended")
                && text.contains("--resume"),
            "{text}"
        );
        let requests = stays_silent(lab, &busy);
        let ends = fleet.events("member.end");
        assert!(
            ends.len() == 2
                && ends.iter().all(|end| end["state"] == "budget" && end["by"] == "sysop"),
            "{ends:?}"
        );
        let metered: f64 = ["idle", "busy"]
            .iter()
            .map(|name| session(lab, name)["spend"]["usd"].as_f64().unwrap())
            .sum();
        assert!(
            (fleet.tree()["spend"]["USD"].as_f64().unwrap() - metered).abs() < 1e-9
                && metered >= 6.0
        );
        lab.until_state("outsider", "idle");
        assert_eq!(hook.types().iter().filter(|kind| *kind == "need.opened").count(), 1);

        // In the morning, the resumed session says how to carry on.
        let id = session(lab, "busy")["id"].as_str().unwrap().to_owned();
        busy.script([]);
        busy.shell(&format!("clear; claude --resume {id}"));
        busy.until_shown("❯\u{a0}");
        busy.enter("again");
        busy.until_shown("ceiling refuses budget");
        assert_eq!(busy.requests().len(), requests);
        lab.ok(&["fleet", "cap", "night", "--budget", "50 USD"]);
        busy.press("C-u");
        busy.enter("once more");
        busy.until_request(requests);
        until("the new member's spend", || {
            fleet.events("member.spend").iter().any(|line| line["member"] == format!("{id}.2"))
        });
        assert!(fleet.tree()["spend"]["USD"].as_f64().unwrap() < metered + 0.5);
    });
}

#[test]
fn a_deadline_ends_a_job_and_a_cleared_session_and_a_killed_one_is_lost() {
    in_lab(|lab| {
        lab.ok(&["hooks", "install"]);
        let fleet = lab.open_fleet(&["--budget", "900000 tokens"]);
        let _daemon = lab.start(QUICK);
        let (cleared, killed) = (lab.claude("cleared"), lab.claude("killed"));
        cleared.go([]);
        lab.until_state("cleared", "idle");
        let first = session(lab, "cleared")["id"].clone();
        cleared.enter("/clear");
        until("another conversation", || {
            lab.sessions().iter().any(|s| s["member"] == first && s["id"] != first)
        });
        cleared.go([]);
        killed.go([]);
        let victim = lab.until_state("killed", "idle");
        kill(Pid::from_raw(victim["pid"].as_i64().unwrap() as i32), Signal::SIGKILL).unwrap();
        assert_eq!(fleet.until_event("member.end", 0)["member"], victim["id"]);
        killed.script([json!({"hang": 600})]);
        killed.shell("clear; claude --bg work");
        let job = fleet.until_event("member.start", 2)["member"].as_str().unwrap().to_owned();
        killed.until_request(1);

        fleet.add(
            "fleet.cap",
            "sysop",
            json!({"target": fleet.id, "ceiling": {"budget": "900000 tokens", "until": at(1)}}),
        );
        lab.until_need("deadline");
        let mut expected = [
            format!("{} lost", victim["id"]),
            format!("{first} timeout"),
            format!("{job} timeout"),
        ]
        .map(|end| end.replace('"', ""));
        let mut ends = fleet.ends();
        ends.sort();
        expected.sort();
        assert_eq!((ends, job.len()), (expected.to_vec(), 8));
        let end =
            fleet.events("member.end").into_iter().find(|end| end["member"] == first).unwrap();
        let its = lab.sessions().into_iter().find(|s| s["member"] == first).unwrap();
        assert_eq!(end["total"], format!("{} tokens", its["spend"]["tokens"]));
        assert_eq!(fleet.events("member.start").len(), 3);
    });
}

#[test]
fn a_child_derives_and_ends_as_it_really_did_and_an_agent_is_kept_in_its_place() {
    in_lab(|lab| {
        lab.ok(&["hooks", "install"]);
        let (fleet, boss) = (lab.fleet(&implicit()), worker(lab, "boss"));
        let atc = atc_bin().display().to_string();
        let script = format!(
            "claude -p one; claude -p two; {atc} fleet open x; echo code $?; env -u OPENFLEET_MEMBER {atc} fleet open x; echo code $?"
        );
        boss.go([
            bash(&script),
            json!({"text": "SUMMARY: first"}),
            fails(400, "invalid_request_error", "Your credit balance is too low"),
            json!({"text": "Bye"}),
        ]);
        boss.until_shown("Bye");
        let results = boss.requests().last().unwrap()["tool_results"].to_string();
        assert_eq!(results.matches("code 4").count(), 2, "{results}");
        lab.until_state("boss", "idle");
        boss.enter("/exit");
        fleet.until_event("member.end", 2);
        let ends: Vec<_> =
            fleet.events(".end").iter().map(|end| json!([end["state"], end["summary"]])).collect();
        assert_eq!(
            json!(ends),
            json!([
                ["done", "SUMMARY: first"],
                ["done", "SUMMARY: first"],
                ["failed", null],
                ["failed", null],
                ["done", "Bye"]
            ])
        );
        lab.ok(&["fleet", "tree"]);
        let child = fleet.tree()["roots"][0]["swarms"][0].clone();
        assert!(
            child["task"].as_str().unwrap().ends_with("-p one")
                && child["spend"]["USD"].as_f64() > Some(0.0),
            "{child}"
        );
        assert_eq!(
            (&child["members"][0]["engine"], &child["members"][0]["depth"]),
            (&json!("claude-p"), &json!(1))
        );
    });
}

#[test]
fn a_piece_cannot_write_outside_its_files_and_is_stopped_with_no_daemon() {
    in_lab(|lab| {
        lab.ok(&["hooks", "install"]);
        let (fleet, project) = (lab.open_fleet(&[]), lab.home().join("project"));
        let record =
            fleet.write_record("piece", json!({"cwd": project, "piece": {"owns": ["mine.txt"]}}));
        let agent = lab.claude_with(
            "w",
            &["--allowedTools", "Write"],
            &[("LAB_ENV", &format!("OPENFLEET_RECORD={record}"))],
        );
        let write = |name: &str| json!({"tool": "Write", "input": {"file_path": project.join(name), "content": "x"}});
        agent.go([write("theirs.txt"), write("mine.txt"), json!({"hang": 600})]);
        agent.until_request(2);
        assert!(project.join("mine.txt").exists() && !project.join("theirs.txt").exists());
        assert!(lab.ok(&["fleet", "stop", "w"]).starts_with("stopped piece"));
        assert_eq!(fleet.ends(), ["piece stopped"]);
        assert!(lab.sessions().is_empty());
    });
}
