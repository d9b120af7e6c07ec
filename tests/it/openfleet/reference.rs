//! The real Claude Code under a stand-in for the reference tool's hooks, with and without ours.

use serde_json::{Value, json};

use super::panes::{UNWARNED, claude_costing, runaway};
use super::{Files, at};
use crate::ceilings::{stays_silent, worker};
use crate::support::isolate::repo;
use crate::support::{Agent, Engine, Lab, Receiver, in_lab, until, until_some};

fn install_theirs(lab: &Lab) {
    let script =
        format!("exec /usr/bin/python3 {} \"$@\"", repo().join("tests/lab/logicsrc.py").display());
    std::fs::create_dir_all(lab.root().join("bin")).unwrap();
    std::os::unix::fs::symlink(lab.shim("logicsrc", &script), lab.root().join("bin/logicsrc"))
        .unwrap();
    let mut settings = json!({});
    for event in ["SessionStart", "UserPromptSubmit", "SessionEnd"] {
        let hook = json!({"type": "command", "command": format!("logicsrc fleet hook {event}")});
        settings["hooks"][event] = json!([{"hooks": [hook]}]);
    }
    lab.write(".claude/settings.json", settings.to_string());
}

/// One turn of so many tokens. Returns the id of its conversation.
fn spend(lab: &Lab, agent: &Agent, tokens: u64) -> String {
    let words = format!("That was {tokens}.");
    agent.go([claude_costing(tokens, json!({"text": words}))]);
    agent.until_shown(&words);
    conversation(lab, agent)
}

fn conversation(lab: &Lab, agent: &Agent) -> String {
    let is_it = |it: &Value| it["pane"] == agent.pane && it["state"] == "idle";
    let session = until_some("it to rest", || lab.sessions().into_iter().find(is_it));
    session["id"].as_str().unwrap().to_owned()
}

fn switch(lab: &Lab, agent: &Agent, command: &str) {
    let before = conversation(lab, agent);
    agent.enter(command);
    until("another conversation", || conversation(lab, agent) != before);
}

fn resume(agent: &Agent, line: &str) {
    agent.shell(&format!("clear; {line}"));
    agent.until_shown("❯\u{a0}");
}

fn until_totals(fleet: &Files, totals: Value) {
    until(&format!("the totals {totals}"), || fleet.totals() == totals);
}

fn a_clear_counts_once_and_loses_nobody(lab: &Lab) {
    let (hook, fleet) = (Receiver::start(), lab.open_fleet(&["--budget", "900000 tokens"]));
    let (daemon, agent) = (lab.start(&hook.channel()), worker(lab, "api"));
    let first = spend(lab, &agent, 100);
    switch(lab, &agent, "/clear");
    lab.scan_for(3);
    assert!(fleet.ends().is_empty());
    drop(daemon);
    let _daemon = lab.start(&hook.channel());
    let second = spend(lab, &agent, 2000);
    fleet.until_event("member.end", 0);

    // The first member has ended, so the one that runs now pays for its conversation.
    switch(lab, &agent, &format!("/resume {first}"));
    spend(lab, &agent, 30_000);
    until("all of it, once", || fleet.tree()["spend"]["tokens"] == 32_100);
    assert_eq!(fleet.totals()[&first], 100);
    switch(lab, &agent, "/clear");
    agent.enter("/exit");
    until("every member to end", || {
        let ends = fleet.events("member.end");
        let has_ended = |start: &Value| ends.iter().any(|end| end["member"] == start["member"]);
        fleet.events("member.start").iter().all(has_ended)
    });
    let ends = fleet.ends();
    assert!(ends.iter().all(|end| end.ends_with(" done")), "{ends:?}");
    assert!(ends[0].starts_with(&first) && ends.contains(&format!("{second} done")));
    assert_eq!((&fleet.tree()["spend"]["tokens"], hook.types()), (&json!(32_100), vec![]));
}

#[test]
fn a_clear_under_their_hooks_alone() {
    in_lab(|lab| {
        install_theirs(lab);
        a_clear_counts_once_and_loses_nobody(lab);
    });
}

#[test]
fn a_clear_under_both_sets_of_hooks() {
    in_lab(|lab| {
        install_theirs(lab);
        lab.ok(&["hooks", "install"]);
        a_clear_counts_once_and_loses_nobody(lab);
    });
}

#[test]
fn what_is_resumed_after_rule_6_is_a_new_member_and_is_stopped_until_the_ceiling_is_lifted() {
    in_lab(|lab| {
        install_theirs(lab);
        let fleet = lab.open_fleet(&["--budget", "3000 tokens"]);
        let (_daemon, agent) = (lab.start(UNWARNED), worker(lab, "api"));
        agent.go([runaway(Engine::Claude)]);
        let need = lab.until_need("to reopen it");
        let line = need["text"].as_str().unwrap().rsplit('`').nth(1).unwrap();
        let id = fleet.until_event("member.end", 0)["member"].as_str().unwrap().to_owned();
        let (before, first) = (stays_silent(lab, &agent), fleet.totals()[&id].clone());

        // Reading it costs nothing.
        resume(&agent, line);
        lab.scan_for(3);
        assert_eq!(
            (conversation(lab, &agent), fleet.events("member.start").len()),
            (id.clone(), 1)
        );
        agent.enter("again");
        fleet.until_event("member.end", 1);
        assert_eq!(fleet.ends(), [format!("{id} budget"), format!("{id}.2 budget")]);
        assert!(stays_silent(lab, &agent) <= before + 2);

        let next = lab.open_fleet(&["--budget", "900000 tokens"]);
        resume(&agent, line);
        spend(lab, &agent, 500);
        until_totals(&next, json!({format!("{id}.2"): 500}));
        agent.enter("/exit");
        assert_eq!(next.until_event("member.end", 0)["state"], "done");
        assert_eq!(fleet.totals()[&id], first);
    });
}

#[test]
fn with_our_hooks_too_a_resume_is_one_new_member() {
    in_lab(|lab| {
        install_theirs(lab);
        lab.ok(&["hooks", "install"]);
        let fleet = lab.open_fleet(&["--budget", "3000 tokens"]);
        let (_daemon, agent) = (lab.start(UNWARNED), worker(lab, "api"));
        agent.go([claude_costing(3000, json!({"text": "Done."}))]);
        let id = fleet.until_event("member.end", 0)["member"].as_str().unwrap().to_owned();
        lab.ok(&["fleet", "cap", "night", "--budget", "900000 tokens"]);
        resume(&agent, &format!("claude --resume {id}"));
        spend(lab, &agent, 500);
        until_totals(&fleet, json!({&id: 3000, format!("{id}.2"): 500}));
        assert_eq!(fleet.events("member.start").len(), 2);
    });
}

#[test]
fn a_member_that_ended_days_ago_and_works_again_is_stopped_with_no_daemon() {
    in_lab(|lab| {
        let agent = worker(lab, "api");
        let (id, old) = (conversation(lab, &agent), lab.fleet("old-20200101"));
        let long_ago = at(-3 * 86_400);
        old.start(&id, json!({"at": long_ago, "engine": "claude-code"}));
        old.add("member.end", &id, json!({"at": long_ago, "member": id, "state": "done"}));
        old.write_record(&id, json!({}));
        let seat = json!({"record": old.record(&id), "member": id, "fleet": old.id});
        lab.write(&format!(".openfleet/sessions/{id}.json"), seat.to_string());
        let fleet = lab.open_fleet(&[]);
        agent.go([json!({"hang": 600})]);
        lab.until_state("api", "working");
        until("the stop", || lab.ok(&["fleet", "stop", "night", "--fleet"]).starts_with("stopped"));
        assert_eq!(fleet.ends(), [format!("{id}.2 stopped")]);
        assert!(lab.sessions().is_empty());
    });
}

#[test]
fn a_conversation_that_passes_between_two_members_counts_for_one_at_a_time() {
    in_lab(|lab| {
        lab.ok(&["hooks", "install"]);
        let fleet = lab.open_fleet(&["--budget", "900000 tokens"]);
        let _daemon = lab.start(UNWARNED);
        let [stays, leaves] = ["stays", "leaves"].map(|name| worker(lab, name));
        let (own, other) = (spend(lab, &stays, 100), spend(lab, &leaves, 2000));
        leaves.enter("/exit");
        fleet.until_event("member.end", 0);
        switch(lab, &stays, &format!("/resume {other}"));
        spend(lab, &stays, 30_000);
        until_totals(&fleet, json!({own: 30_100, other: 2000}));
    });
}

#[test]
fn the_files_alone_tell_a_member_that_was_cleared_from_one_that_was_lost() {
    let lab = Lab::new();
    lab.shim("logicsrc", "");
    lab.write(".claude/settings.json", r#"{"hooks": {"Stop": "logicsrc fleet hook Stop"}}"#);
    let (fleet, cli) = (lab.open_fleet(&[]), lab.sleeper());
    let pid = cli.pid();
    lab.arrive("cleared", "default", &[("CLAUDE_PID", &pid)]);
    until("the next second", || fleet.events("member.start")[0]["at"] != at(0));
    lab.arrive("killed", "default", &[("CLAUDE_PID", &pid)]);
    drop(cli);
    fleet.tree();
    assert_eq!(fleet.ends(), ["cleared done", "killed lost"]);
}
