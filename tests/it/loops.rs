//! Loops on the real CLIs, with the default settings.

use serde_json::{Value, json};

use crate::support::{Agent, Engine, Lab, NO_PANE, bash, exec, in_lab, until};

/// Its output differs only in a duration, a time, a pid and a temporary name.
const FAILING: &str =
    r#"echo "FAIL user.test.js ($RANDOM ms) at $(date +%T), pid $$, in $(mktemp -u)"; exit 1"#;
/// Seconds for a reply: the first leaves a loaded machine time to type, and the second to press a key.
const PACES: [f64; 2] = [0.25, 3.0];
const NOTICE: &str = "You are repeating yourself";

/// A loop that slows down once it is due to be interrupted.
fn again(step: Value) -> impl Iterator<Item = Value> {
    (0..60).map(move |round| {
        let mut step = step.clone();
        step["hang"] = PACES[usize::from(round > 20)].into();
        // Gemini's own detector goes by the whole input, and so misses these.
        if let Some(description) = step.pointer_mut("/input/description") {
            *description = format!("Try {round}").into();
        }
        step
    })
}

fn claude<'a>(lab: &'a Lab, settings: &[(&str, &str)]) -> Agent<'a> {
    lab.claude_with("api", &["--allowedTools", "Bash"], settings)
}

fn failing_test(lab: &Lab, engine: Engine) -> Value {
    let script = lab.write("test.sh", FAILING);
    let line = format!("bash {}", script.display());
    if engine.name() == "codex" { exec(json!({"cmd": line})) } else { engine.command(&line) }
}

fn notices(agent: &Agent) -> usize {
    // One that joins a turn need not be the last message of any request.
    agent.requests().last().unwrap()["notices"].as_u64().unwrap() as usize
}

/// Checks that it was stopped in time and stays so, and gives the text of its need.
#[track_caller]
fn until_stopped(lab: &Lab, replies: &Agent, fate: &str) -> String {
    let need = lab.until_need(fate);
    let requests = replies.requests().len();
    assert!(need["kind"] == "stall" && (20..=25).contains(&requests), "{requests}: {need}");
    until("its cost", || !lab.until_need(fate)["text"].as_str().unwrap().contains("not known"));
    lab.scan_for(1);
    assert_eq!(replies.requests().len(), requests);
    lab.until_need(fate)["text"].as_str().unwrap().into()
}

fn is_told_and_then_interrupted(lab: &Lab, engine: Engine, agent: &Agent) {
    let _daemon = lab.start("");
    lab.until_state("api", "idle");
    agent.go(again(failing_test(lab, engine)));
    let text = until_stopped(lab, agent, "and was interrupted");
    assert!(text.contains("test.sh") && text.contains("has cost $"), "{text}");
    assert_eq!((notices(agent), lab.needs().len()), (1, 1), "{:?}", agent.prompts());
    lab.until_state("api", "looping");

    agent.script([json!({"text": "Mended."})]);
    lab.ok(&["send", "api", "read the test first"]);
    lab.until_state("api", "idle");
    assert!(lab.needs().iter().all(|need| need["kind"] != "stall"));
}

#[test]
fn claude_code_is_told_and_then_interrupted() {
    in_lab(|lab| is_told_and_then_interrupted(lab, Engine::Claude, &claude(lab, &[])));
}

#[test]
fn claude_code_is_told_and_then_interrupted_through_the_plugin() {
    in_lab(|lab| {
        lab.ok(&["plugin", "install"]);
        is_told_and_then_interrupted(lab, Engine::ClaudePlugin, &claude(lab, &[NO_PANE]));
    });
}

#[test]
fn codex_is_told_and_then_interrupted() {
    in_lab(|lab| {
        let agent = lab.other("codex", "api", &["--dangerously-bypass-approvals-and-sandbox"], &[]);
        is_told_and_then_interrupted(lab, Engine::Codex, &agent);
    });
}

#[test]
fn copilot_is_told_and_then_interrupted() {
    in_lab(|lab| {
        let agent = lab.other("copilot", "api", &["--allow-all"], &[]);
        is_told_and_then_interrupted(lab, Engine::Copilot, &agent);
    });
}

#[test]
fn gemini_is_interrupted_with_no_notice() {
    in_lab(|lab| {
        let agent = lab.other("gemini", "api", &["--allowed-tools", "run_shell_command"], &[]);
        let _daemon = lab.start("");
        lab.until_state("api", "idle");
        agent.go(again(failing_test(lab, Engine::Gemini)));
        assert!(until_stopped(lab, &agent, "and was interrupted").contains("test.sh"));
        lab.until_state("api", "looping");
        assert_eq!(notices(&agent), 0);
    });
}

#[test]
fn a_goal_of_empty_turns_is_paused() {
    in_lab(|lab| {
        let agent = Engine::Codex.start(lab, "api");
        let _daemon = lab.start("");
        lab.until_state("api", "idle");
        agent.script(again(json!({"text": "Nothing to do."})));
        agent.enter("/goal finish it");
        assert!(until_stopped(lab, &agent, "and was interrupted").contains("turns in a row"));
        agent.until_shown("Goal paused");
    });
}

#[test]
fn an_autopilot_of_empty_turns_is_interrupted() {
    in_lab(|lab| {
        let flags = ["--allow-all", "--autopilot", "--max-autopilot-continues", "500"];
        let agent = lab.other("copilot", "api", &flags, &[]);
        let _daemon = lab.start("");
        lab.until_state("api", "idle");
        agent.go(again(json!({"text": "Nothing to do."})));
        assert!(until_stopped(lab, &agent, "and was interrupted").contains("turns in a row"));
    });
}

#[test]
fn a_stop_hook_is_interrupted() {
    in_lab(|lab| {
        let hook = json!({"type": "command", "command": "echo Go on >&2; exit 2"});
        let settings = json!({"env": {"CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": "500"}, "hooks": {"Stop": [{"hooks": [hook]}]}});
        lab.write(".claude/settings.json", settings.to_string());
        let agent = Engine::Claude.start(lab, "api");
        let _daemon = lab.start("");
        lab.until_state("api", "idle");
        agent.go(again(json!({"text": "Nothing to do."})));
        assert!(until_stopped(lab, &agent, "and was interrupted").contains("turns in a row"));
    });
}

#[test]
fn polling_and_changes_are_left_alone_and_a_restart_forgets_no_loop() {
    in_lab(|lab| {
        let agent = claude(lab, &[]);
        // With no scan to come, only the burst of lines can bring on a pass.
        let daemon = lab.start("scan.interval = '10m'");
        let test = failing_test(lab, Engine::Claude);
        let mut poll = bash("sleep 0.01; echo step 3");
        poll["times"] = 22.into();
        let changes = (0..12).flat_map(|it| [bash(&format!("echo {it}")), test.clone()]);
        agent.go([poll].into_iter().chain(changes).chain([json!({"text": "Done."})]));
        lab.until_logged("finished");
        assert!(notices(&agent) == 0 && agent.requests().len() == 47, "{:?}", agent.prompts());

        agent.go(again(test).take(15).chain([json!({"hang": 600})]));
        lab.until_logged("confirmed");
        drop(daemon);
        let _daemon = lab.start("loop.repeats = 5");
        lab.until_need("and was interrupted");
        assert!(lab.ok(&["log"]).matches(NOTICE).count() == 1, "{}", lab.ok(&["log"]));
    });
}

#[test]
fn a_subagent_that_loops_is_stopped_by_the_plugin() {
    in_lab(|lab| {
        lab.ok(&["plugin", "install"]);
        let agent = claude(lab, &[]);
        let _daemon = lab.start("");
        let helper = agent.subagent();
        helper.script(again(failing_test(lab, Engine::Claude)));
        agent.go([crate::misread::delegate()]);
        assert!(until_stopped(lab, &helper, "and was interrupted").contains("A subagent has"));
    });
}

#[test]
fn with_no_plugin_the_parent_of_a_subagent_that_loops_is_told() {
    in_lab(|lab| {
        let agent = claude(lab, &[]);
        let _daemon = lab.start("");
        agent.subagent().script(again(failing_test(lab, Engine::Claude)));
        agent.go([crate::misread::delegate()]);
        lab.until_need("only the plugin can interrupt");
        until("the notice", || {
            agent.prompts().iter().any(|it| it.contains("background subagents"))
        });
    });
}

#[test]
fn a_print_mode_run_is_ended() {
    in_lab(|lab| {
        let agent = claude(lab, &[]);
        agent.enter("/exit");
        let _daemon = lab.start("");
        agent.script(again(failing_test(lab, Engine::Claude)));
        agent.shell("claude -p go --permission-mode manual --allowedTools Bash");
        until_stopped(lab, &agent, "its run was ended");
    });
}
