//! Turns that hang on the model, and contexts that are full, on the real CLIs.

use serde_json::{Value, json};

use crate::support::{Agent, Engine, Lab, exec, fails, in_lab, too_long, until};

/// The defaults, but for the waits. The person's grace stands.
const SHORT: &str = "scan.interval = '300ms'\nstall.after = '6s'\nrecover.backoff = ['0s']\n";

fn hang() -> Value {
    json!({"hang": 900})
}

fn until_recovered(lab: &Lab, agent: &Agent, times: usize) {
    let words =
        |line: &&str| line.contains(&format!(" {} (", agent.name)) && line.contains("recovered:");
    until("a recovery", || lab.output().lines().filter(words).count() == times);
    lab.until_state(&agent.name, "idle");
}

/// What each request after the first few had as its last text.
fn texts(agent: &Agent, from: usize) -> Vec<String> {
    let text = |it: &Value| it["text"].as_str().unwrap().trim().to_owned();
    agent.requests()[from..].iter().map(text).collect()
}

/// It hangs on the first request of a turn, and then on one after a tool call.
fn is_restarted(lab: &Lab, engine: Engine, retries: [&str; 2]) {
    let agent = engine.start(lab, "api");
    let _daemon = lab.start(SHORT);
    agent.script([hang()]);
    agent.enter("mend the parser");
    until_recovered(lab, &agent, 1);
    assert!(texts(&agent, 1)[0].ends_with(retries[0]), "{:?}", agent.requests());
    agent.go([engine.chore(), hang()]);
    until_recovered(lab, &agent, 2);
    assert_eq!(agent.requests().len(), 5);
    assert!(texts(&agent, 4)[0].ends_with(retries[1]), "{:?}", agent.requests());
    assert_eq!(lab.needs(), Vec::<Value>::new());
    assert_eq!(lab.json(&["report"])["recovered"][0]["from"], "stalled");
}

#[test]
fn claude_code_has_its_prompt_submitted_again_or_is_continued() {
    in_lab(|lab| is_restarted(lab, Engine::Claude, ["mend the parser", "continue"]));
}

#[test]
fn claude_code_is_restarted_through_the_plugin() {
    in_lab(|lab| is_restarted(lab, Engine::ClaudePlugin, ["continue", "continue"]));
}

#[test]
fn codex_is_restarted() {
    in_lab(|lab| is_restarted(lab, Engine::Codex, ["continue", "continue"]));
}

#[test]
fn copilot_is_restarted() {
    in_lab(|lab| is_restarted(lab, Engine::Copilot, ["mend the parser", "continue"]));
}

#[test]
fn gemini_forgets_the_turn_and_is_given_its_prompt_again() {
    in_lab(|lab| is_restarted(lab, Engine::Gemini, ["mend the parser", "go"]));
}

/// It gives a prompt that no input box shows whole, and the model does not reply.
fn hang_on_a_long_prompt(lab: &Lab, agent: &Agent) {
    agent.script([hang()]);
    lab.tmux(&["set-buffer", &"one of many lines\n".repeat(30)]);
    lab.tmux(&["paste-buffer", "-p", "-t", &agent.pane]);
    agent.until_shown("[Paste");
    until("its request", || {
        agent.press("Enter");
        std::thread::sleep(std::time::Duration::from_millis(500));
        !agent.requests().is_empty()
    });
}

#[test]
fn a_long_prompt_stays_in_claude_codes_conversation_and_is_left_in_copilots_box_for_a_person() {
    in_lab(|lab| {
        let (claude, copilot) = (lab.claude("api"), Engine::Copilot.start(lab, "web"));
        let _daemon = lab.start(SHORT);
        [&claude, &copilot].into_iter().for_each(|agent| hang_on_a_long_prompt(lab, agent));
        until_recovered(lab, &claude, 1);
        assert_eq!(texts(&claude, 1), ["continue"]);
        assert!(claude.screen().contains("one of many lines"));
        assert_eq!(lab.until_need("press Enter there")["name"], "web");
        assert_eq!(copilot.requests().len(), 1);
    });
}

#[test]
fn a_reply_that_is_still_streaming_is_no_hang() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(&SHORT.replace("6s", "20s"));
        agent.go([json!({"text": "words ".repeat(300), "delay": 0.1})]);
        lab.until_logged("finished");
        assert!(!lab.output().contains("stalled") && agent.requests().len() == 1);
    });
}

#[test]
fn a_tool_that_was_approved_before_the_daemon_started_is_left_to_run() {
    in_lab(|lab| {
        let engines = [Engine::Claude, Engine::Copilot, Engine::Gemini, Engine::Codex];
        let agents = engines.map(|engine| engine.start(lab, engine.name()));
        let (began, gate) = (lab.home().join("began"), lab.home().join("gate"));
        let wait =
            format!("echo >> {began:?}; until [ -e {gate:?} ]; do sleep 0.3; done; echo through");
        for (index, (engine, agent)) in engines.iter().zip(&agents).enumerate() {
            // Codex would otherwise go back to the model after ten seconds.
            let step = match engine {
                Engine::Codex => exec(
                    json!({"cmd": wait, "yield_time_ms": 300_000, "sandbox_permissions": "require_escalated", "justification": "May I?"}),
                ),
                _ => engine.command(&wait),
            };
            agent.go([step]);
            lab.until_state(&agent.name, "asking");
            // A dialog that has only just opened takes no key.
            until("its tool", || {
                std::thread::sleep(std::time::Duration::from_secs(1));
                let has_begun = std::fs::read(&began).is_ok_and(|it| it.len() > index);
                if !has_begun {
                    agent.press("Enter");
                }
                has_begun
            });
        }
        let _daemon = lab.start(&SHORT.replace("6s", "2s"));
        lab.scan_for(5);
        assert!(!lab.output().contains("unstick") && !lab.output().contains("stalled"));
        agents[0].script([hang()]);
        lab.write("gate", "");
        assert!(agents[0].until_result(1).contains("through"));
        until_recovered(lab, &agents[0], 1);
    });
}

#[test]
fn a_turn_that_is_slow_to_start_is_not_taken_for_an_approved_tool() {
    let lab = Lab::new();
    let mut session = lab.stand_in("api");
    let _daemon = lab.start(&SHORT.replace("6s", "2s"));
    lab.scan_for(1);
    let at = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(1);
    let message = json!({"role": "user", "content": "mend the parser"});
    session.append(format!("{}\n", json!({"type": "user", "timestamp": at, "message": message})));
    session.status("busy");
    lab.until_state("api", "stalled");
}

#[test]
fn a_draft_or_a_pause_keeps_it_from_a_restart_and_the_alert_quotes_the_cli() {
    in_lab(|lab| {
        let agent = lab.claude_with("api", &[], &[("LAB_RETRIES", "10")]);
        let _daemon = lab.start(&format!("{SHORT}recover.human_grace = '0s'"));
        lab.ok(&["pause"]);
        agent.go([json!({"status": 500, "error": "api_error", "headers": {"retry-after": "50"}, "times": -1})]);
        agent.draft("half a thought");
        let need = lab.until_need("It is not restarted, since it is paused");
        assert_eq!(need["kind"], "stall");
        lab.until_need("attempt 1/10");
        lab.ok(&["resume"]);
        assert_eq!(lab.until_need("since its input box holds a draft")["id"], need["id"]);
        assert!(agent.screen().contains("half a thought"));
        assert_eq!(lab.sessions()[0]["state"], "stalled");
    });
}

fn is_compacted(lab: &Lab, engine: Engine, retry: &str) {
    // Claude Code would otherwise compact by itself before it gives up.
    let agent = match engine {
        Engine::Claude => lab.claude_with("api", &[], &[("LAB_ENV", "DISABLE_AUTO_COMPACT=1")]),
        _ => engine.start(lab, "api"),
    };
    let _daemon = lab.start("");
    agent.go([]);
    lab.until_logged("finished");
    agent.script([match engine {
        Engine::Claude => too_long(1),
        Engine::ClaudePlugin => too_long(2),
        _ => fails(400, "INVALID_ARGUMENT", "Input is too long for requested model."),
    }]);
    agent.enter("read the big file");
    until_recovered(lab, &agent, 1);
    assert!(texts(&agent, 0).last().unwrap().ends_with(retry), "{:?}", agent.requests());
    // A text is logged as sent for each Enter, and a CLI that is slow to take a paste needs two.
    assert_eq!(lab.output().matches(") confirmed: ").count(), 2);
    assert!(!lab.output().contains("need-opened"));
    assert_eq!(lab.json(&["report"])["recovered"][0]["compacted"], true);
}

#[test]
fn claude_codes_full_context_is_compacted_and_retried() {
    in_lab(|lab| is_compacted(lab, Engine::Claude, "continue"));
}

#[test]
fn a_full_context_is_compacted_through_the_plugin() {
    in_lab(|lab| is_compacted(lab, Engine::ClaudePlugin, "continue"));
}

#[test]
fn codexs_full_context_is_compacted_through_its_server() {
    in_lab(|lab| is_compacted(lab, Engine::Codex, "continue"));
}

#[test]
fn codexs_full_context_is_compacted_through_its_pane() {
    in_lab(|lab| is_compacted(lab, Engine::CodexEmbedded, "continue"));
}

#[test]
fn copilots_full_context_is_compacted() {
    in_lab(|lab| is_compacted(lab, Engine::Copilot, "continue"));
}

#[test]
fn geminis_full_context_is_compacted_and_the_prompt_that_it_dropped_sent_again() {
    in_lab(|lab| is_compacted(lab, Engine::Gemini, "read the big file"));
}

#[test]
fn a_context_that_stays_full_is_compacted_once_and_then_a_need_with_the_clis_advice() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start("");
        agent.go([]);
        lab.until_logged("finished");
        agent.go([too_long(-1)]);
        let need = lab.until_need("still full after a compaction and a retry: Prompt is too long");
        assert!(need["text"].as_str().unwrap().contains("/clear to start fresh"), "{need}");
        assert_eq!(lab.output().matches(r#"sent: "/compact""#).count(), 1);
    });
}
