//! Older versions of Claude Code, run for real.

use serde_json::json;

use crate::ceilings::{runaway, stays_silent};
use crate::misread::delegate;
use crate::support::older::{BEFORE_MODS, WITH_MODS, in_lab_with_older};
use crate::support::{Lab, QUICK, bash, fails, limit, now, overloaded, until};

const TOOLS: [&str; 2] = ["--allowedTools", "Bash"];

/// Neither can load the plugin, which has to do them no harm.
fn recovers(lab: &Lab, version: &str) {
    lab.ok(&["plugin", "install"]);
    let agent = lab.older_claude(version, "api", &TOOLS, &[]);
    let plan = lab.older_claude(version, "plan", &[], &[("LAB_AUTH", "subscription")]);
    let _daemon = lab.start(&format!("{QUICK}max_retries = 2\n[usage_limit]\ngrace = '1s'"));
    let until_recovered = |count| {
        until("a recovery", || lab.output().matches("api (s1) recovered:").count() == count);
    };
    let reset = now().floor() + 8.0;
    plan.go([limit("five_hour", reset)]);
    lab.until_state("plan", "limited");

    // The first prompt of a conversation can reach the transcript after its error.
    agent.go([overloaded(1)]);
    until_recovered(1);
    assert_eq!(agent.prompts(), ["go", "continue"]);
    assert_eq!(lab.json(&["explain", "api"])["version"], version);

    agent.go([fails(429, "1113", "Insufficient balance")]);
    lab.until_need("a retry cannot fix this (billing)");
    agent.go([json!({"raw": "", "times": -1})]);
    lab.until_need("after 2 retries");

    agent.subagent().script([bash("sleep 600 && echo")]);
    agent.go([delegate(), overloaded(1)]);
    until_recovered(3);
    assert_eq!(agent.prompts().last().unwrap(), "continue");
    assert_eq!(agent.subagent().requests().len(), 1);

    assert!(plan.until_request(1) >= reset);
    lab.until_state("plan", "idle");
    assert_eq!(plan.prompts(), ["go", "continue"]);
}

fn stops_at_a_budget(lab: &Lab, version: &str) {
    let [agent, parent] =
        ["api", "parent"].map(|name| lab.older_claude(version, name, &TOOLS, &[]));
    let _daemon = lab.start(&format!("{QUICK}[ceiling]\nwarn_at = 100"));
    let mut slow = runaway();
    slow["hang"] = json!(1);
    parent.subagent().script([slow]);
    parent.go([delegate(), fails(402, "billing", "Insufficient Balance")]);
    lab.until_state("parent", "error");
    lab.ok(&["limit", "--budget", "300000 tokens"]);
    agent.go([runaway()]);

    lab.until_need("api was interrupted");
    lab.until_state("parent", "ended");
    let before = parent.subagent().requests().len();
    stays_silent(lab, &agent);
    assert_eq!(parent.subagent().requests().len(), before);
    lab.until_state("api", "idle");
}

#[test]
fn a_version_from_before_mods_is_recovered() {
    in_lab_with_older(|lab| recovers(lab, BEFORE_MODS));
}

#[test]
fn an_early_version_with_mods_is_recovered() {
    in_lab_with_older(|lab| recovers(lab, WITH_MODS));
}

#[test]
fn a_version_from_before_mods_stops_at_a_budget() {
    in_lab_with_older(|lab| stops_at_a_budget(lab, BEFORE_MODS));
}

#[test]
fn an_early_version_with_mods_stops_at_a_budget() {
    in_lab_with_older(|lab| stops_at_a_budget(lab, WITH_MODS));
}
