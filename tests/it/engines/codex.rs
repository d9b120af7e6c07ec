//! What the shared server, goals and plans need.

use serde_json::json;

use super::{need, sigkill};
use crate::support::{Agent, Engine, Lab, QUICK, Ran, exec, fails, in_lab, until, until_some};

fn with_titles(lab: &Lab) {
    lab.write(
        ".codex/config.toml",
        "[tui]\nterminal_title = ['activity', 'run-state', 'thread-id']\n",
    );
}

fn runs(lab: &Lab, command: &str) -> bool {
    Ran::of(lab.command("pgrep").args(["-fx", command])).code == 0
}

fn until_tied(lab: &Lab, agent: &Agent) {
    until("its pane", || {
        lab.sessions().iter().any(|it| it["name"] == agent.name && it["pane"] == agent.pane)
    });
}

/// The native process in its pane.
fn viewer(lab: &Lab, agent: &Agent) -> serde_json::Value {
    let leader = agent.display("#{pane_pid}");
    Ran::of(lab.command("pgrep").args(["-x", "codex", "-s", &leader])).out.trim().parse().unwrap()
}

#[test]
fn of_two_on_one_server_only_the_one_over_budget_is_stopped() {
    in_lab(|lab| {
        let [over, under] = ["over", "under"].map(|name| Engine::Codex.start(lab, name));
        let _daemon = lab.start(QUICK);
        let work =
            |line: &str| [exec(json!({"cmd": line, "yield_time_ms": 300})), json!({"hang": 600})];
        under.go(work("sleep 701"));
        over.go(work("sleep 702"));
        until("both commands", || runs(lab, "sleep 701") && runs(lab, "sleep 702"));
        assert_eq!(
            lab.until_state("over", "working")["pid"],
            lab.until_state("under", "working")["pid"]
        );
        // It started the server, and its turn goes on without it.
        lab.tmux(&["kill-pane", "-t", &over.pane]);
        lab.ok(&["limit", "over", "--until", "1s"]);
        lab.until_need("over was interrupted");
        until("its command to end", || !runs(lab, "sleep 702"));
        lab.until_state("under", "working");
        assert!(runs(lab, "sleep 701"));

        assert!(lab.ok(&["stop", "under"]).contains("it stays open"));
        until("the other command to end", || !runs(lab, "sleep 701"));
        under.script([]);
        lab.ok(&["send", "under", "again"]);

        // With their panes gone the server lets both go. A stop is over once the work is taken up again.
        lab.tmux(&["kill-pane", "-t", &under.pane]);
        assert!(lab.ok(&["stop", "over"]).contains("it stays open"));
        lab.until_state("under", "lost");
        until("the other to go", || lab.sessions().iter().all(|it| it["state"] != "idle"));
        assert_eq!(lab.json(&["explain", "over"])["state"], "ended");
    });
}

#[test]
fn a_pane_is_never_guessed_and_recovery_needs_none() {
    in_lab(|lab| {
        let agent = lab.other("codex", "api", &["-m", "unheard-of"], &[]);
        let _daemon = lab.start(QUICK);
        agent.go([json!({"status": 500, "hang": 2}), json!({"text": "Done."})]);
        agent.draft("half a thought");
        agent.until_shown("Done.");
        assert!(
            agent.prompts() == ["go", "continue"] && agent.screen().contains("› half a thought")
        );
        assert!(lab.until_state("api", "idle")["pane"].is_null());
        let doctor = lab.run(&["doctor"]).out;
        assert!(doctor.contains("terminal_title") && doctor.contains("[[price]]"), "{doctor}");
        assert!(lab.ok(&["explain", "api"]).contains("no price is known"));
        assert!(lab.ok(&["limit", "api", "--budget", "5 USD"]).contains("no known price"));

        // The server lets the thread go a minute after its viewer.
        sigkill(&viewer(lab, &agent));
        lab.until_state("api", "lost");
    });
}

#[test]
fn a_title_ties_a_pane_for_its_plan_its_stop_and_its_loss() {
    in_lab(|lab| {
        with_titles(lab);
        let [planner, killed, quitter] =
            ["plan", "killed", "quit"].map(|name| Engine::Codex.start(lab, name));
        let _daemon = lab.start(QUICK);
        [&planner, &killed, &quitter].into_iter().for_each(|agent| until_tied(lab, agent));
        planner.enter("/plan");
        planner.until_shown("Plan mode");
        let plan =
            |step: &str| json!({"text": format!("<proposed_plan>\n1. {step}\n</proposed_plan>")});
        planner.go([plan("Drop it")]);
        lab.ok(&["answer", &need(lab, "Drop it"), "no"]);
        planner.go([plan("Keep it")]);
        lab.ok(&["answer", &need(lab, "Keep it"), "yes"]);
        planner.until_request(2);
        assert_eq!(planner.prompts()[2], "Implement the plan.");

        assert!(lab.ok(&["stop", "plan"]).contains("codex resume"));
        planner.shell("true");
        lab.until_state("plan", "ended");
        quitter.enter("/quit");
        lab.until_state("quit", "ended");
        lab.ok(&["send", "killed", "the server lives"]);
        lab.until_state("killed", "idle");
        sigkill(&viewer(lab, &killed));
        lab.until_state("killed", "lost");
    });
}

#[test]
fn a_plan_is_a_question_even_with_no_known_pane() {
    in_lab(|lab| {
        let agent = Engine::Codex.start(lab, "api");
        let _daemon = lab.start(QUICK);
        agent.enter("/plan");
        agent.until_shown("Plan mode");
        agent.go([json!({"text": "<proposed_plan>\n1. Add it\n</proposed_plan>"})]);
        lab.until_state("api", "asking");
        assert!(lab.until_need("Implement this plan?")["form"].is_null());
        agent.press("Escape");
        lab.until_state("api", "idle");
    });
}

fn resumes_a_stalled_goal(lab: &Lab, engine: Engine) {
    let agent = engine.start(lab, "api");
    let _daemon = lab.start(QUICK);
    let step = json!({"text": "Step."});
    agent.script([step.clone(), fails(429, "", "Slow down"), step, json!({"hang": 600})]);
    agent.enter("/goal finish it");
    agent.until_request(3);
    lab.until_logged("confirmed");
    assert!(agent.prompts().iter().all(|it| it.contains("source=\"goal\"")));
    lab.ok(&["limit", "api", "--until", "1s"]);
    lab.until_need("was interrupted");
    agent.until_shown("Goal paused");
}

#[test]
fn resumes_a_stalled_goal_in_the_server() {
    in_lab(|lab| resumes_a_stalled_goal(lab, Engine::Codex));
}

#[test]
fn resumes_a_stalled_goal_in_the_pane() {
    in_lab(|lab| resumes_a_stalled_goal(lab, Engine::CodexEmbedded));
}

#[test]
fn waits_out_a_usage_limit_and_leaves_no_credit_to_a_person() {
    in_lab(|lab| {
        let agent = Engine::Codex.start(lab, "api");
        let _daemon = lab.start(&format!("{QUICK}[usage_limit]\ngrace = '0s'\n"));
        let reset = jiff::Timestamp::now().as_second() + 8;
        let mut limit = fails(429, "usage_limit_reached", "limit");
        limit["body"] = json!({"resets_at": reset});
        limit["headers"] = json!({"x-codex-primary-used-percent": "100",
            "x-codex-primary-window-minutes": "300", "x-codex-primary-reset-at": reset.to_string()});
        agent.go([limit, json!({"text": "Done."})]);
        assert!(agent.until_request(1) >= reset as f64);
        lab.until_state("api", "idle");
        agent.go([fails(429, "insufficient_quota", "You exceeded your current quota.")]);
        assert_eq!(lab.until_state("api", "error")["fault"], "billing");
    });
}

#[test]
fn a_subagent_is_part_of_its_session_and_a_refusal_carries_its_reason() {
    in_lab(|lab| {
        let agent = Engine::Codex.start(lab, "api");
        let _daemon = lab.start(QUICK);
        let spawn = json!({"tool": "collaboration.spawn_agent", "input": {"task_name": "t", "message": "help"}});
        agent.go([spawn]);
        agent.until_request(2);
        let spent = || (agent.requests().len() * 1050) as u64;
        until("the subagent's spend", || {
            lab.until_state("api", "idle")["spend"]["tokens"] == spent()
        });
        assert_eq!(lab.sessions().len(), 1);

        agent.go([Engine::Codex.command("touch no")]);
        lab.ok(&["answer", &need(lab, "touch no"), "use make"]);
        until("the reason", || agent.prompts().contains(&"[person] use make".into()));
    });
}

#[test]
fn one_with_no_pane_in_sight_is_continued_through_codex_queue() {
    in_lab(|lab| {
        let agent = Engine::CodexEmbedded.start(lab, "api");
        lab.wrap_tmux("exit 1");
        let _daemon = lab.start(QUICK);
        agent.go([Engine::Codex.transient()]);
        agent.until_request(1);
        lab.until_logged("confirmed");
        assert!(
            agent.prompts() == ["go", "continue"] && lab.ok(&["explain", "api"]).contains("queue")
        );
    });
}

#[test]
fn its_commands_are_an_agents_and_a_resume_keeps_the_key() {
    in_lab(|lab| {
        let agent = Engine::Codex.start(lab, "api");
        let _daemon = lab.start(QUICK);
        let line = format!("{} pause; echo exit=$?", crate::support::isolate::atc_bin().display());
        agent.go([Engine::Codex.command(&line)]);
        lab.ok(&["answer", &need(lab, "pause"), "yes"]);
        assert!(agent.until_result(1).contains("exit=4"));
        let before = lab.until_state("api", "idle");
        sigkill(&viewer(lab, &agent));
        sigkill(&before["pid"]);
        lab.until_state("api", "lost");
        agent.shell(&format!("\nreset; codex resume {}", before["id"].as_str().unwrap()));
        let after = until_some("the resume", || {
            lab.sessions().into_iter().find(|it| it["state"] == "idle")
        });
        assert!(after["key"] == before["key"] && after["pid"] != before["pid"]);
    });
}

/// Esc Esc Enter, which leaves the last prompt in the box. That is then cleared.
fn rewind(agent: &Agent) {
    for (key, shown) in [("Escape", "esc again"), ("Escape", "rewind"), ("Enter", "reverted")] {
        let before = agent.screen().matches(shown).count();
        agent.press(key);
        until(shown, || agent.screen().matches(shown).count() > before);
    }
    until("the prompt to come back", || !agent.screen().contains("› Ask Codex"));
    agent.press("C-u");
    agent.until_shown("› Ask Codex");
}

fn finish(agent: &Agent, words: &str) {
    agent.go([json!({"text": words})]);
    agent.until_shown(words);
}

fn until_spent(lab: &Lab, replies: u64) {
    until(&format!("{replies} replies"), || {
        lab.json(&["cost"])["total"]["tokens"] == replies * 1050
    });
}

fn is_followed_through_rewinds(lab: &Lab, engine: Engine) {
    let agent = engine.start(lab, "api");
    let daemon = lab.start(QUICK);
    finish(&agent, "One.");
    finish(&agent, "Two.");
    let first = lab.until_state("api", "idle");
    rewind(&agent);
    agent.go([engine.transient(), json!({"text": "Retried."})]);
    agent.until_shown("Retried.");
    lab.until_logged("confirmed");
    assert_eq!(agent.prompts(), ["go", "go", "go", "continue"]);

    drop(daemon);
    rewind(&agent);
    let _daemon = lab.start(QUICK);
    until("its spend", || lab.until_state("api", "idle")["spend"]["tokens"] == 3 * 1050);
    lab.ok(&["limit", "api", "--budget", "500 tokens"]);
    agent.go([engine.chore(), json!({"hang": 600})]);
    assert_eq!(lab.until_need("was interrupted")["kind"], "budget");
    let last = lab.until_state("api", "idle");
    assert!(last["key"] == first["key"] && last["id"] == first["id"] && lab.sessions().len() == 1);
    until_spent(lab, 4);
}

#[test]
fn is_followed_through_rewinds_in_the_server() {
    in_lab(|lab| is_followed_through_rewinds(lab, Engine::Codex));
}

#[test]
fn is_followed_through_rewinds_in_the_pane() {
    in_lab(|lab| is_followed_through_rewinds(lab, Engine::CodexEmbedded));
}

#[test]
fn a_thread_outlives_a_moment_without_its_lock() {
    in_lab(|lab| {
        let agent = Engine::Codex.start(lab, "api");
        let _daemon = lab.start(QUICK);
        finish(&agent, "One.");
        let id = lab.until_state("api", "idle")["id"].as_str().unwrap().to_owned();
        let lock = lab.home().join(format!(".codex/thread-writer-locks/{id}.lock"));
        let aside = lab.home().join("aside");
        // In a rewind the gap is some milliseconds, which a pass meets only now and then.
        std::fs::rename(&lock, &aside).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(700));
        std::fs::rename(&aside, &lock).unwrap();
        lab.scan_for(3);
        lab.until_state("api", "idle");
        assert!(!lab.ok(&["log"]).contains("ended"));
        std::fs::rename(&lock, &aside).unwrap();
        until("its end", || lab.ok(&["log"]).contains("ended"));
    });
}

fn is_followed_through_a_fork_a_new_thread_and_a_resume(lab: &Lab, engine: Engine) {
    with_titles(lab);
    let agent = engine.start(lab, "api");
    let _daemon = lab.start(QUICK);
    let is_retried = |words: &str| {
        agent.go([engine.transient(), json!({"text": words})]);
        agent.until_shown(words);
    };
    let title = || agent.display("#{pane_title}");
    let switch = |command: &str| {
        until("its turn to end", || title().starts_with("Ready"));
        let before = title();
        agent.enter(command);
        until(command, || title().starts_with("Ready") && title() != before);
    };
    finish(&agent, "One.");
    let first = lab.until_state("api", "idle")["id"].as_str().unwrap().to_owned();
    rewind(&agent);
    finish(&agent, "Two.");
    switch("/fork");
    is_retried("In the fork.");
    switch("/new");
    is_retried("In the new one.");
    switch(&format!("/resume {first}"));
    is_retried("In the first.");
    until_spent(lab, 5);

    agent.enter("/archive");
    agent.until_shown("Yes, archive");
    agent.press("Down");
    agent.until_shown("› 2.");
    agent.press("Enter");
    let is_live = |it: &serde_json::Value| it["id"] == first && it["state"] != "ended";
    until("it to go", || !lab.sessions().iter().any(is_live));
    until("the archive", || lab.home().join(".codex/archived_sessions").exists());
    until("its dialog's need to close", || lab.needs().is_empty());
    until_spent(lab, 5);
}

#[test]
fn is_followed_through_a_fork_a_new_thread_and_a_resume_in_the_server() {
    in_lab(|lab| is_followed_through_a_fork_a_new_thread_and_a_resume(lab, Engine::Codex));
}

#[test]
fn is_followed_through_a_fork_a_new_thread_and_a_resume_in_the_pane() {
    in_lab(|lab| is_followed_through_a_fork_a_new_thread_and_a_resume(lab, Engine::CodexEmbedded));
}
