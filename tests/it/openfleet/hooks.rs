//! What each hook does, given payloads like the CLI's.

use serde_json::json;

use super::implicit;
use crate::support::{Lab, Ran};

#[test]
fn nothing_that_a_hook_is_given_breaks_the_agent() {
    let lab = Lab::new();
    let run = |event: &str, payload: &str| {
        Ran::from(lab.start_hook(event, payload, &[]).wait_with_output().unwrap())
    };
    for event in ["SessionStart", "UserPromptSubmit", "PreToolUse", "Stop", "SessionEnd", "Novel"] {
        for payload in [
            "",
            "{",
            "[]",
            "{}",
            r#"{"session_id": {}}"#,
            r#"{"session_id": "s", "agent_id": "a"}"#,
        ] {
            let ran = run(event, payload);
            assert_eq!(
                (ran.code, ran.out.as_str(), ran.err.as_str()),
                (0, "", ""),
                "{event} {payload}"
            );
        }
    }
    assert!(
        std::fs::read_to_string(lab.home().join(".openfleet/hooks.log")).unwrap().contains("Novel")
    );
    assert!(!lab.home().join(".openfleet/fleets").exists());
    assert_eq!((lab.run(&["hook"]).code, lab.run(&["hook", "Stop", "--novel"]).code), (0, 0));
    let file = lab.write("file", "");
    assert_eq!(lab.arrive("s", "default", &[("OPENFLEET_HOME", file.to_str().unwrap())]).code, 0);
    lab.policy("redact = not toml");
    assert_eq!(lab.arrive("s", "default", &[]).code, 0);
    assert_eq!(lab.fleet(&implicit()).events("member.start").len(), 1);
}

#[test]
fn a_record_left_in_a_tmux_server_by_an_agent_that_has_ended_locks_nobody_out() {
    let lab = Lab::new();
    let fleet = lab.fleet(&implicit());
    lab.arrive("agent", "default", &[]);
    let leftover =
        [("OPENFLEET_RECORD", &*fleet.record_path("agent")), ("OPENFLEET_MEMBER", "agent")];
    assert_eq!(lab.arrive("person", "bypassPermissions", &leftover).code, 2);
    lab.hook("SessionEnd", "agent", json!({}), &[]);
    assert_eq!(lab.arrive("later", "bypassPermissions", &leftover).code, 0);
    assert_eq!(fleet.record("later")["depth"], 0);
}

#[test]
fn an_edit_outside_the_piece_is_denied_even_to_a_subagent() {
    let lab = Lab::new();
    let record = lab.open_fleet(&[]).write_record(
        "m",
        json!({"cwd": "/w", "piece": {"title": "Docs", "owns": ["docs", "*.md"]}}),
    );
    let said = lab.hook("SessionStart", "s", json!({}), &[("OPENFLEET_RECORD", &record)]).out;
    assert!(
        said.starts_with("OpenFleet: you are member m of fleet night-")
            && said.ends_with(", piece Docs, owns docs, *.md\n")
    );
    let edit = |input| {
        lab.hook("PreToolUse", "s", json!({"tool_input": input, "agent_id": "sub"}), &[]).out
    };
    assert_eq!(
        edit(json!({"file_path": "/w/docs/a.txt"})) + &edit(json!({"file_path": "A.md"})),
        ""
    );
    let denial: serde_json::Value =
        serde_json::from_str(&edit(json!({"notebook_path": "/w/docs/../n.ipynb"}))).unwrap();
    assert_eq!(
        denial["hookSpecificOutput"],
        json!({
            "hookEventName": "PreToolUse", "permissionDecision": "deny",
            "permissionDecisionReason": "outside piece.owns: n.ipynb (member m owns docs, *.md)",
        })
    );
}

#[test]
fn a_job_ends_when_it_exits_and_not_when_it_rests() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--budget", "1000 tokens"]);
    let state = json!({"tokens": 70, "children": [{"href": "https://example.org/pull/1"}]});
    let dir = lab.write("jobs/1234abcd/state.json", state.to_string()).with_file_name("");
    let (id, job) = ("1234abcd-0", [("CLAUDE_JOB_DIR", dir.to_str().unwrap())]);
    lab.arrive(id, "default", &job);
    lab.hook("Stop", id, json!({"last_assistant_message": "Well.\nSUMMARY: it works\nreally", "background_tasks": []}), &job);
    assert!(fleet.ends().is_empty());
    lab.hook("SessionEnd", id, json!({"reason": "other"}), &job);
    let end = &fleet.events("member.end")[0];
    assert_eq!(
        json!([end["member"], end["state"], end["summary"], end["total"], end["links"]]),
        json!([
            "1234abcd",
            "done",
            "SUMMARY: it works\nreally",
            "70 tokens",
            ["https://example.org/pull/1"]
        ])
    );
}

#[test]
fn a_resumed_conversation_is_a_new_member_unless_it_was_only_lost() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    let arrive = |id: &str| {
        let cli = lab.sleeper();
        assert_eq!(lab.arrive(id, "default", &[("CLAUDE_PID", &cli.pid())]).code, 0);
        cli
    };
    let first = arrive("a");
    lab.hook("SessionEnd", "a", json!({}), &[("CLAUDE_PID", &first.pid())]);
    let _second = arrive("a");
    drop(arrive("b"));
    lab.ok(&["fleet", "tree"]);
    let mut resumed = arrive("b");
    let started: Vec<_> =
        fleet.events("member.start").iter().map(|line| line["member"].clone()).collect();
    assert_eq!(started, ["a", "a.2", "b"]);
    lab.ok(&["fleet", "stop", "b"]);
    assert!(fleet.ends() == ["a done", "b lost", "b stopped"] && !resumed.is_running());
}

#[test]
fn a_session_joins_the_fleet_that_is_current_at_its_first_prompt() {
    let lab = Lab::new();
    for session in ["prompted", "never"] {
        lab.hook("SessionStart", session, json!({}), &[]);
    }
    let fleet = lab.open_fleet(&[]);
    for session in ["prompted", "older-than-the-hooks"] {
        lab.hook("UserPromptSubmit", session, json!({}), &[]);
    }
    lab.hook("SessionEnd", "never", json!({}), &[]);
    assert_eq!(fleet.events("member.start").len(), 2);
    assert_eq!(lab.fleet(&implicit()).tree()["roots"], json!([]));
}

/// The reference's hooks are played by writing what they would.
#[test]
fn beside_the_reference_hooks_no_line_is_doubled() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    lab.arrive("root", "default", &[]);
    lab.shim("logicsrc", "");
    let theirs = json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "logicsrc fleet hook SessionStart"}]}]}});
    lab.write(".claude/settings.json", theirs.to_string());
    let under = [("OPENFLEET_RECORD", &*fleet.record_path("root"))];
    assert_eq!(lab.hook("SessionStart", "c", json!({}), &under).out, "");
    fleet.spawn("root-1", "root", json!({"pieces": [{"member": "c"}]}));
    let path = fleet.write_record("c", json!({"parent": "root", "swarm": "root-1", "depth": 1}));
    let seat = json!({"record": fleet.record("c"), "recordPath": path, "member": "c", "fleet": fleet.id, "kind": "derive", "novel": 1});
    let seat = lab.write(".openfleet/sessions/c.json", seat.to_string());

    // Their hook has the marker, and its line is a moment away.
    fleet.append("marks/member.start.c", "");
    let ours = lab.start_hook("UserPromptSubmit", r#"{"session_id": "c"}"#, &under);
    fleet.start("c", json!({"session": "c", "swarm": "root-1"}));
    assert!(ours.wait_with_output().unwrap().status.success());
    assert_eq!(lab.arrive("bold", "bypassPermissions", &[]).code, 2);
    lab.hook("SessionEnd", "c", json!({}), &under);
    let counts = ["swarm.spawn", "member.start", "ceiling.refuse", "member.end", "swarm.end"]
        .map(|event| fleet.events(event).len());
    assert_eq!(counts, [1, 2, 0, 1, 1]);
    assert!(
        fleet.path("marks/member.end.c").exists()
            && std::fs::read_to_string(seat).unwrap().contains("novel")
    );
}

#[test]
fn a_word_that_is_no_fleets_id_never_makes_a_fleet_with_no_ceiling() {
    let lab = Lab::new();
    let [named, current] =
        ["Night", "other"].map(|name| lab.ok(&["fleet", "open", name, "--budget", "5 USD"]));
    for (session, wanted, joined) in [("a", "night", &named), ("b", "nihgt", &current)] {
        assert_eq!(lab.arrive(session, "default", &[("OPENFLEET_FLEET", wanted)]).code, 0);
        assert_eq!(lab.fleet(joined.trim()).events("member.start")[0]["member"], session);
    }
    assert_eq!(lab.home().join(".openfleet/fleets").read_dir().unwrap().count(), 2);
}

#[test]
fn a_ceiling_that_is_lost_with_its_line_is_a_problem_until_it_is_set_again() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--budget", "5 USD"]);
    std::fs::write(fleet.path("ledger.jsonl"), fleet.text().replace("}\n", "\n")).unwrap();
    assert!(lab.ok(&["status"]).contains("has no budget or deadline"));
    lab.ok(&["fleet", "cap", &fleet.id, "--budget", "5 USD"]);
    assert!(!lab.ok(&["status"]).contains("Problem"));
}
