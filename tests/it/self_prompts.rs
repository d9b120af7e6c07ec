//! What a hook or a CLI says to its own agent is no person's prompt, and earns no grace.

use serde_json::json;

use crate::ceilings::{stays_silent, worker};
use crate::openfleet::panes::UNWARNED;
use crate::runaways::{answer, times};
use crate::support::{Agent, Engine, Lab, in_lab};

fn what_prompts_itself_is_no_person(lab: &Lab, engine: Engine, agent: &Agent) {
    let _daemon = lab.start(UNWARNED);
    lab.ok(&["limit", "--budget", "2000 tokens"]);
    agent.go([answer(engine)]);
    lab.until_need("The budget of 2000 tokens");
    agent.until_request(1);
    lab.scan_for(5);
    assert!(stays_silent(lab, agent) <= 4, "{:?}", times(agent));
    assert!(!lab.ok(&["log"]).contains("a person's own prompt"));
}

#[test]
fn copilots_autopilot_is_no_person() {
    in_lab(|lab| {
        let agent = lab.other("copilot", "api", &["--allow-all", "--autopilot"], &[]);
        what_prompts_itself_is_no_person(lab, Engine::Copilot, &agent);
    });
}

#[test]
fn copilots_stop_hook_is_no_person() {
    in_lab(|lab| {
        let hook = json!({"type": "command", "bash": r#"echo '{"decision": "block", "reason": "Go on"}'"#});
        let hooks = json!({"version": 1, "hooks": {"agentStop": [hook]}});
        lab.write(".copilot/hooks/ralph.json", hooks.to_string());
        what_prompts_itself_is_no_person(lab, Engine::Copilot, &Engine::Copilot.start(lab, "api"));
    });
}

#[test]
fn geminis_stop_hook_is_no_person() {
    in_lab(|lab| {
        let hook = json!({"type": "command", "command": r#"echo '{"decision": "deny", "reason": "Keep going"}'"#});
        let security =
            json!({"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": false}});
        let settings = json!({"security": security, "general": {"enableAutoUpdate": false}, "hooks": {"AfterAgent": [{"hooks": [hook]}]}});
        lab.write(".gemini/settings.json", settings.to_string());
        what_prompts_itself_is_no_person(lab, Engine::Gemini, &Engine::Gemini.start(lab, "api"));
    });
}

#[test]
fn claude_codes_stop_hook_is_no_person() {
    in_lab(|lab| {
        let hook = json!({"type": "command", "command": r#"echo '{"decision": "block", "reason": "Go on"}'"#});
        lab.write(
            ".claude/settings.json",
            json!({"hooks": {"Stop": [{"hooks": [hook]}]}}).to_string(),
        );
        what_prompts_itself_is_no_person(lab, Engine::Claude, &worker(lab, "api"));
    });
}
