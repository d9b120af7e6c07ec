//! Claude Code with no pane and no plugin, which only its messaging socket can reach.

use serde_json::json;

use crate::ceilings::runaway;
use crate::support::{Agent, Lab, NO_PANE, QUICK, in_lab, limit, now, overloaded, until};

pub const SKIP: &str = "--dangerously-skip-permissions";
/// The CLI lets root skip permissions only then.
pub const AS_ROOT: (&str, &str) = ("LAB_ENV", "IS_SANDBOX=1");

pub fn allow_skipping(lab: &Lab) {
    lab.write(".claude/settings.json", r#"{"skipDangerousModePermissionPrompt": true}"#);
}

/// A background job that skips permissions, and whose first request gets a 529.
pub fn failing_job(lab: &Lab) -> Agent<'_> {
    let job = lab.claude_with("job", &[], &[AS_ROOT]);
    job.enter("/exit");
    job.script([overloaded(1)]);
    job.shell(&format!("claude go --bg --name job {SKIP}"));
    job.until_request(0);
    job
}

#[test]
fn no_message_is_sent_where_it_would_be_held_and_the_person_hears_why_at_once() {
    in_lab(|lab| {
        allow_skipping(lab);
        let plain = lab.claude_with("plain", &[], &[NO_PANE]);
        let skipping = lab.claude_with("skipping", &[SKIP], &[NO_PANE, AS_ROOT]);
        let _daemon = lab.start("");
        let job = failing_job(lab);
        skipping.go([overloaded(1)]);
        plain.go([overloaded(1)]);
        let told = || {
            lab.needs()
                .iter()
                .filter(|it| it["text"].as_str().unwrap().contains("plugin install"))
                .count()
        };
        until("both needs", || told() == 2);
        assert_eq!(plain.requests().len(), 1, "the needs come before any retry is due");

        plain.until_request(1);
        assert_eq!(plain.prompts(), ["go", "continue"]);
        lab.scan_for(3);
        for agent in [&skipping, &job] {
            assert!(lab.until_state(&agent.name, "error")["via"].is_null());
            assert_eq!(agent.prompts(), ["go"]);
        }
        assert!(!skipping.screen().contains("Held"));

        lab.write(".claude/settings.json", json!({"crossSessionInbound": "accept"}).to_string());
        for agent in [&skipping, &job] {
            agent.until_request(1);
            assert_eq!(agent.prompts(), ["go", "continue"]);
        }
        lab.ok(&["stop", "job"]);
        assert!(lab.ok(&["log"]).contains(SKIP), "its resume command has its flags");
        until("the needs to close", || lab.needs().is_empty());
    });
}

#[test]
fn nothing_is_left_to_wait_behind_a_limits_menu() {
    in_lab(|lab| {
        lab.write(".claude/settings.json", r#"{"autoContinueAtUsageLimit": false}"#);
        let agent = lab.claude_with("api", &[], &[NO_PANE, ("LAB_AUTH", "subscription")]);
        let _daemon = lab.start(&format!("{QUICK}[usage_limit]\ngrace = '0s'"));
        agent.go([limit("five_hour", now() + 4.0)]);
        lab.until_need("behind the menu");
        lab.scan_for(4);
        assert!(!lab.output().contains("sent:"));
        agent.press("Escape");
        agent.until_request(1);
        assert_eq!(agent.prompts(), ["go", "continue"]);
    });
}

#[test]
fn a_session_with_only_a_socket_says_what_it_lacks_and_is_ended_at_its_ceiling() {
    in_lab(|lab| {
        let agent = lab.claude_with("api", &["--allowedTools", "Bash"], &[NO_PANE]);
        let _daemon = lab.start(QUICK);
        let seen = lab.until_state("api", "idle");
        assert!(seen["via"] == "socket" && seen["pane"].is_null(), "{seen}");
        assert!(seen["missing"][0].as_str().unwrap().contains("only takes text"));
        assert!(lab.ok(&["explain", "api"]).contains("fleet-atc plugin install"));
        assert!(lab.run(&["doctor"]).out.contains("can be continued, through the socket"));

        agent.go([overloaded(3)]);
        lab.until_logged("recovered");
        assert_eq!(agent.prompts(), ["go", "continue", "continue", "continue"]);

        agent.draft("half a thought");
        lab.ok(&["send", "api", "hello"]);
        agent.until_request(4);
        assert_eq!(agent.prompts()[4], "[person] hello");
        agent.until_shown("half a thought");
        agent.press("C-u");

        lab.ok(&["limit", "api", "--budget", "60000 tokens"]);
        agent.go([runaway()]);
        lab.until_need("was ended, since it cannot be interrupted");
    });
}
