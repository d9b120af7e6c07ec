//! Texts that go in with no key pressed, and what the plugin reports.

use serde_json::json;

use super::{session, until_linked};
use crate::misread::delegate;
use crate::support::{NO_PANE, QUICK, bash, in_lab, limit, now, overloaded, until};

#[test]
fn a_text_passes_a_draft_and_copy_mode_and_stays_text() {
    in_lab(|lab| {
        lab.ok(&["plugin", "install"]);
        lab.write("project/secret.txt", "the launch code");
        let agent = lab.claude_with("api", &["--allowedTools", "Bash"], &[]);
        let _daemon = lab.start("");
        until_linked(lab, "api");
        agent.draft("half a thought");
        lab.tmux(&["copy-mode", "-t", &agent.pane]);
        let long = "word ".repeat(20_000);
        for text in ["!touch ran", "/clear", "exit", "read @secret.txt", &long] {
            lab.ok(&["send", "api", text]);
            lab.until_state("api", "idle");
            let sent = format!("[person] {}", text.trim().replace('@', "\\@"));
            until(text, || agent.prompts().last().is_some_and(|it| it.trim() == sent));
        }
        assert!(!lab.home().join("project/ran").exists());

        lab.ok(&["send", "api", "--raw", "/compact"]);
        until("the summary", || {
            lab.json(&["explain", "api"])["evidence"].to_string().contains("compacted")
        });
        let typo = lab.run(&["send", "api", "--raw", "/no-such-command"]);
        assert!(typo.code == 3 && typo.err.contains("refused: no command named"), "{typo:?}");
        lab.tmux(&["send-keys", "-t", &agent.pane, "-X", "cancel"]);
        agent.until_shown("❯\u{a0}half a thought");

        // Only the keyboard runs a shell command.
        agent.press("C-u");
        until("an empty box", || !agent.screen().contains("❯\u{a0}half"));
        lab.ok(&["send", "api", "--raw", "!touch ran"]);
        until("the command", || lab.home().join("project/ran").exists());
    });
}

#[test]
fn a_limits_menu_is_closed_and_the_quota_is_reported() {
    in_lab(|lab| {
        lab.write(".claude/settings.json", r#"{"autoContinueAtUsageLimit": false}"#);
        lab.ok(&["plugin", "install"]);
        let agent = lab.claude_with("api", &[], &[NO_PANE, ("LAB_AUTH", "subscription")]);
        let _daemon = lab.start(&format!("{QUICK}[usage_limit]\ngrace = '0s'"));
        let (reset, later) = (now() + 5.0, (now() as i64 + 9000).to_string());
        let headers = [
            ("status", "allowed"),
            ("reset", &later),
            ("representative-claim", "five_hour"),
            ("5h-utilization", "0.83"),
            ("5h-reset", &later),
            ("5h-status", "allowed"),
        ];
        let headers =
            headers.map(|(name, it)| (format!("anthropic-ratelimit-unified-{name}"), json!(it)));
        agent.go([
            limit("five_hour", reset),
            json!({"text": "Done.", "headers": serde_json::Map::from_iter(headers)}),
        ]);
        agent.until_shown("Stop and wait");
        assert!(agent.until_request(1) >= reset.floor());
        assert_eq!(agent.prompts(), ["go", "continue"]);
        let quota = || lab.json(&["explain", "api"])["quota"][0].clone();
        until("the quota", || quota()["used"] == 83.0 && quota()["window"] == "5h");
    });
}

#[test]
fn a_retry_goes_to_the_main_conversation_while_a_subagent_works() {
    in_lab(|lab| {
        let agent = session(lab, "api", &["--allowedTools", "Bash"]);
        let _daemon = lab.start(QUICK);
        agent.subagent().script([bash("sleep 600 && echo")]);
        agent.go([delegate(), overloaded(2)]);
        lab.until_logged("recovered");
        assert_eq!(agent.prompts(), ["go", "", "continue", "continue"]);
        assert_eq!(agent.subagent().requests().len(), 1);
    });
}

#[test]
fn a_session_with_no_transcript_is_continued() {
    in_lab(|lab| {
        lab.ok(&["plugin", "install"]);
        let agent = lab.claude_with(
            "api",
            &[],
            &[NO_PANE, ("LAB_ENV", "CLAUDE_CODE_SKIP_PROMPT_HISTORY=1")],
        );
        let _daemon = lab.start(QUICK);
        agent.go([overloaded(2)]);
        lab.until_logged("recovered");
        assert_eq!(agent.prompts(), ["go", "continue", "continue"]);
    });
}

#[test]
fn the_notice_of_a_ceiling_joins_the_turn_that_is_under_way() {
    in_lab(|lab| {
        let agent = session(lab, "api", &["--allowedTools", "Bash"]);
        let _daemon = lab.start("");
        until_linked(lab, "api");
        lab.ok(&["limit", "api", "--budget", "1000000 tokens"]);
        let mut step = bash("until [ -e done ]; do sleep 0.1; done");
        step["usage"] = json!({"output_tokens": 850_000});
        agent.go([step, json!({"text": "Saved."})]);
        lab.until_logged("confirmed");
        lab.write("project/done", "");
        lab.until_state("api", "idle");
        lab.scan_for(1);
        assert_eq!(agent.requests().len(), 2);
        let transcript = lab.json(&["explain", "api"])["transcript"].clone();
        let lines = std::fs::read_to_string(transcript.as_str().unwrap()).unwrap();
        assert!(lines.split("Saved.").next().unwrap().contains("Save your work"));
    });
}
