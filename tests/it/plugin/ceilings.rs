//! The leave that a session asks before each request.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{session, until_linked};
use crate::ceilings::runaway;
use crate::misread::delegate;
use crate::support::{QUICK, bash, in_lab, spawn, until, until_some};

/// One reply of 50,000 tokens after another, as fast as the CLI can ask.
fn flat_out() -> Value {
    let mut step = runaway();
    step["input"]["command"] = "true".into();
    step
}

#[test]
fn no_request_follows_the_reply_that_uses_up_a_budget() {
    in_lab(|lab| {
        let agent = session(lab, "api", &["--allowedTools", "Bash"]);
        let _daemon = lab.start("");
        until_linked(lab, "api");
        lab.ok(&["limit", "--budget", "220000 tokens"]);
        agent.go([flat_out()]);
        lab.until_need("api was interrupted, and is held");
        assert_eq!(agent.requests().len(), 5);
        agent.until_shown("is used up");

        // A person's own prompt has its grace, at the keyboard and through `send`.
        agent.script([]);
        lab.ok(&["send", "api", "sum it up"]);
        agent.until_request(5);
        lab.until_state("api", "idle");
        agent.go([]);
        lab.until_state("api", "idle");

        agent.enter("/exit");
        agent.shell("claude -p go; echo over$?");
        until("the run to end", || agent.screen().lines().any(|it| it.starts_with("over")));
        assert_eq!(agent.requests().len(), 7);
        lab.ok(&["limit", "--clear"]);
        agent.shell("claude -p go");
        agent.until_request(7);
    });
}

#[test]
fn a_stop_is_explained_once_though_a_queued_warning_begins_another_turn() {
    in_lab(|lab| {
        let agent = session(lab, "api", &[]);
        let _daemon = lab.start("");
        until_linked(lab, "api");
        agent.go([json!({"hang": 600})]);
        lab.ok(&["limit", "api", "--until", "8s"]);
        lab.until_need("api was interrupted, and is held");
        agent.until_shown("has passed");
        let screen = agent.screen();
        assert_eq!(screen.matches("has passed").count(), 1, "{screen}");
    });
}

#[test]
fn a_deadline_interrupts_a_hung_request_and_its_subagents_and_ends_nothing() {
    in_lab(|lab| {
        let agent = session(lab, "api", &["--allowedTools", "Bash"]);
        let _daemon = lab.start("ceiling.wrap_up = '0s'");
        agent.subagent().script([bash("sleep 600")]);
        agent.go([delegate(), json!({"hang": 600})]);
        agent.until_request(1);
        agent.subagent().until_request(0);
        agent.draft("half a thought");
        lab.ok(&["limit", "api", "--until", "2s"]);
        lab.until_need("api was interrupted, and is held");
        lab.scan_for(4);
        lab.until_state("api", "idle");
        assert_eq!((agent.requests().len(), agent.subagent().requests().len()), (2, 1));
        assert!(agent.screen().contains("half a thought"));
        agent.until_shown("The deadline");

        // As at Escape, a command ends with its turn.
        agent.press("C-u");
        agent.go([bash("echo $$ > pid; exec sleep 600")]);
        let pid = || {
            std::fs::read_to_string(lab.home().join("project/pid")).ok()?.trim().parse::<i32>().ok()
        };
        let process = format!("/proc/{}", until_some("the command", pid));
        lab.ok(&["limit", "api", "--until", "1s"]);
        until("the command to end", || !std::fs::exists(&process).unwrap());
        lab.until_state("api", "idle");
        assert_eq!(agent.requests().len(), 3);
    });
}

#[test]
fn a_team_stops_at_its_budget_and_stays_open() {
    in_lab(|lab| {
        lab.ok(&["plugin", "install"]);
        let lead = lab.lead("lead", "in-process");
        let _daemon = lab.start("");
        until_linked(lab, "lead");
        lab.ok(&["limit", "--budget", "220000 tokens"]);
        lead.subagent().script([runaway()]);
        lead.go([spawn("ann")]);
        lab.until_need("and is held");
        lab.scan_for(6);
        lab.until_state("lead", "idle");
        assert_eq!(lead.subagent().requests().len(), 5);
    });
}

#[test]
fn a_daemon_that_is_frozen_or_gone_holds_nothing_back() {
    in_lab(|lab| {
        let agent = session(lab, "api", &["--allowedTools", "Bash"]);
        let mut daemon = lab.start(QUICK);
        until_linked(lab, "api");
        lab.ok(&["limit", "api", "--budget", "500 tokens"]);
        agent.go([bash("true")]);
        lab.until_need("is held");
        agent.enter("refused");
        agent.until_shown("❯ refused");
        lab.scan_for(1);
        assert_eq!(agent.requests().len(), 1);

        daemon.signal(Signal::SIGSTOP);
        agent.go([bash("true"), bash("true"), json!({"text": "Thawed."})]);
        agent.until_shown("Thawed.");
        daemon.signal(Signal::SIGKILL);
        daemon.until_exit();
        agent.go([bash("true"), json!({"text": "Alone."})]);
        agent.until_shown("Alone.");
    });
}
