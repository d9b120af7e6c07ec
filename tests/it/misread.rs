//! Errors that are hidden, wrapped or dated in another zone.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::ceilings::{stays_silent, worker};
use crate::support::{
    Agent, Engine, Lab, QUICK, bash, fails, in_lab, now, overloaded, spawn, until,
};

/// The call with which Claude Code starts a subagent in the background.
pub fn delegate() -> Value {
    let task = json!({"description": "Help", "prompt": "work", "subagent_type": "general-purpose", "run_in_background": true});
    json!({"tool": "Agent", "input": task})
}

/// The step again and again, a second apart.
fn for_ever(mut step: Value) -> Value {
    (step["times"], step["hang"]) = (json!(-1), json!(1));
    step
}

fn continues(agent: &Agent) -> usize {
    agent.prompts().iter().filter(|text| *text == "continue").count()
}

#[track_caller]
fn until_fault(lab: &Lab, name: &str, fault: &str) {
    let has_it = |session: &Value| session["name"] == name && session["fault"] == fault;
    until(&format!("{name} to have the fault {fault}"), || lab.sessions().iter().any(has_it));
}

#[test]
fn an_error_behind_a_subagent_or_a_teammate_is_retried_and_a_deadline_still_stops_them() {
    in_lab(|lab| {
        let (parent, lead) = (worker(lab, "parent"), lab.lead("lead", "in-process"));
        let _daemon = lab.start(&format!("{QUICK}max_retries = 2\n[ceiling]\nwrap_up = '0s'"));
        lead.subagent().script([for_ever(bash("echo"))]);
        lead.go([spawn("ann"), overloaded(1)]);
        // It logs no reply for the meter to go by.
        parent.subagent().script([bash("sleep 600 && echo")]);
        parent.go([delegate(), overloaded(-1)]);

        until("the lead's retry", || continues(&lead) == 1);
        lab.until_logged("recovered:");
        assert_eq!(lab.until_need("after 2 retries")["name"], "parent");
        assert_eq!((continues(&parent), continues(&lead)), (2, 1));
        assert_eq!((continues(&parent.subagent()), continues(&lead.subagent())), (0, 0));

        lab.until_state("parent", "error");
        lab.ok(&["limit", "--until", "1s"]);
        lab.until_state("parent", "ended");
    });
}

#[test]
fn the_subagents_of_other_engines_hide_no_error_and_stop_at_a_budget() {
    in_lab(|lab| {
        let (codex, copilot) = (Engine::Codex.start(lab, "cx"), Engine::Copilot.start(lab, "cp"));
        let _daemon = lab.start(&format!("{QUICK}[ceiling]\nwarn_at = 100"));
        let no_credit = fails(402, "billing", "Insufficient Balance");
        let task = json!({"task_name": "t", "message": "help"});
        codex.subagent().script([for_ever(Engine::Codex.chore())]);
        codex.go([json!({"tool": "collaboration.spawn_agent", "input": task}), no_credit.clone()]);

        let task = json!({"description": "Help", "prompt": "help", "agent_type": "general-purpose", "name": "h", "mode": "background"});
        let mut asks = Engine::Copilot.command("touch asked");
        asks["hang"] = json!(2);
        copilot.subagent().script([asks, for_ever(Engine::Copilot.chore())]);
        copilot.go([json!({"tool": "task", "input": task}), no_credit]);
        let need = lab.until_need("touch asked");
        lab.ok(&["answer", need["id"].as_str().unwrap(), "yes"]);
        copilot.subagent().until_request(2);
        for name in ["cx", "cp"] {
            until_fault(lab, name, "billing");
        }

        lab.ok(&["limit", "--budget", "2000 tokens"]);
        until("both stops", || {
            let stopped = |name| ["interrupted", "ended"].map(|how| format!("{name} was {how}"));
            let told = format!("{:?} {}", lab.needs(), lab.output());
            ["cx", "cp"].map(stopped).iter().all(|ways| ways.iter().any(|it| told.contains(it)))
        });
        let before = codex.subagent().requests().len();
        stays_silent(lab, &copilot.subagent());
        assert_eq!(codex.subagent().requests().len(), before);
    });
}

#[test]
fn a_gateways_cause_decides_what_is_retried_whatever_the_cli_wraps_it_in() {
    in_lab(|lab| {
        let no_credit = "Insufficient balance or no resource package. Please recharge.";
        let filtered = "The response was filtered due to the content management policy.";
        let too_long = "Input is too long for requested model.";
        let cases = [
            (Engine::Claude, fails(429, "1113", no_credit), "billing"),
            (Engine::CodexEmbedded, fails(200, "content_filter", filtered), "refusal"),
            (Engine::Copilot, fails(400, "invalid", "账户已欠费"), "billing"),
            (Engine::Gemini, fails(400, "INVALID_ARGUMENT", too_long), "context"),
        ];
        let agents = cases.each_ref().map(|(engine, ..)| engine.start(lab, engine.name()));
        let _daemon = lab.start(&format!("{QUICK}max_retries = 1\ncompact = false"));
        for (agent, (_, step, fault)) in agents.iter().zip(cases) {
            agent.go([step]);
            until_fault(lab, &agent.name, fault);
        }
        lab.scan_for(2);
        for agent in &agents {
            assert_eq!(agent.prompts(), ["go"], "{}", agent.name);
            agent.go([json!({"raw": "", "times": -1})]);
        }
        for agent in &agents {
            until("the retry of an empty reply", || continues(agent) > 0);
        }
    });
}

/// z.ai's limit, which lifts at this time and says so by the clocks of Beijing.
fn beijing_limit(lifts: f64) -> Value {
    let clock = Timestamp::from_second(lifts as i64 + 8 * 3600).unwrap().strftime("%F %T");
    let mut step =
        fails(429, "1308", &format!("已达到 5 小时的使用上限。您的限额将在 {clock} 重置。"));
    step["times"] = json!(-1);
    step
}

#[test]
fn a_reset_with_no_zone_is_probed_for_and_uses_up_no_cap() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let limits = "grace = '0s'\nstagger = '0s'\nprobe_every = '2s'\nmax_resumes = 1";
        let _daemon = lab.start(&format!("{QUICK}max_per_day = 1\n[usage_limit]\n{limits}"));
        agent.go([beijing_limit(now() + 10.0)]);
        assert_eq!(lab.until_state("api", "limited")["resets_at"], json!(null));
        lab.until_logged("a reset time that names no zone");
        agent.until_request(3);
        agent.script([]);
        lab.until_logged("recovered:");
        assert!(lab.needs().is_empty());
    });
}
