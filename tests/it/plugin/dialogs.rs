//! Dialogs that are answered through the plugin, or at the keyboard beside it.

use nix::sys::signal::Signal;
use serde_json::json;

use super::session;
use crate::engines::need;
use crate::misread::delegate;
use crate::support::{NO_PANE, QUICK, bash, in_lab, questions, streamed, until};

#[test]
fn a_dialog_arrives_whole_outlasts_the_daemon_and_takes_the_first_answer() {
    in_lab(|lab| {
        lab.ok(&["plugin", "install"]);
        let agent = lab.claude_with("api", &[], &[NO_PANE, ("LAB_SIZE", "50x16")]);
        let made = |name: &str| lab.home().join("project").join(name).exists();
        let long = format!("touch first {}", "&& echo something or other ".repeat(40));
        agent.go([
            streamed(bash(&long)),
            streamed(bash("touch second; sleep 2")),
            streamed(bash("touch third")),
        ]);

        // A hook's own time is 10 s.
        let mut daemon = lab.start(QUICK);
        let asked = lab.until_need(long.trim());
        assert_eq!(asked["whole"], true);
        lab.scan_for(10);
        daemon.signal(Signal::SIGKILL);
        daemon.until_exit();
        assert!(!made("first"));
        let _daemon = lab.start(QUICK);
        lab.ok(&["answer", asked["id"].as_str().unwrap(), "yes"]);

        let second = need(lab, "touch second");
        agent.until_shown("touch second");
        until("the key to be taken", || {
            agent.press("1");
            made("second")
        });
        assert_eq!(lab.run(&["answer", &second, "no"]).code, 3);
        lab.ok(&["answer", &need(lab, "touch third"), "--text", "not on a Friday"]);
        assert!(agent.until_result(3).contains("not on a Friday"));
        assert!(made("first") && !made("third"));
    });
}

#[test]
fn a_plan_and_several_questions_are_answered() {
    in_lab(|lab| {
        let agent = session(lab, "api", &["--permission-mode", "plan"]);
        let _daemon = lab.start(QUICK);
        agent.go([streamed(questions(&[
            ("Which database?", &["Postgres", "SQLite"], false),
            ("Which checks?", &["Lint", "Unit", "Load, slow"], true),
        ]))]);
        lab.ok(&["answer", &need(lab, "Which checks?"), "2", "1,3"]);
        let result = agent.until_result(1);
        assert!(result.contains("SQLite") && result.contains(r#"Lint, "Load, slow""#), "{result}");
        lab.until_state("api", "idle");

        agent.propose("Rewrite it all");
        let (id, before) = (need(lab, "Rewrite it all"), agent.requests().len());
        agent.script([json!({"tool": "Write", "input": {"file_path": "new.txt", "content": "x"}})]);
        lab.ok(&["answer", &id, "yes"]);
        assert!(agent.until_result(before).contains("approved"));
        need(lab, "new.txt");
    });
}

#[test]
fn a_subagents_call_runs_once_however_many_approve_it() {
    in_lab(|lab| {
        let agent = session(lab, "api", &[]);
        let _daemon = lab.start(QUICK);
        let (helper, count) = (agent.subagent(), lab.home().join("project/count"));
        helper.script([
            bash("echo once >> count; until [ -e done ]; do sleep 0.1; done"),
            bash("touch more"),
        ]);
        agent.go([delegate()]);
        let id = need(lab, "echo once");
        agent.until_shown("Do you want to proceed?");
        lab.ok(&["answer", &id, "yes"]);
        until("the command", || count.exists());
        lab.until_state("api", "working");
        agent.press("1");
        until("the dialog to close", || !agent.screen().contains("Do you want to proceed?"));
        lab.scan_for(1);
        lab.write("project/done", "");
        lab.ok(&["answer", &need(lab, "touch more"), "--text", "that will do"]);
        assert!(helper.until_result(2).contains("that will do"));
        assert_eq!(std::fs::read_to_string(count).unwrap(), "once\n");
    });
}

#[test]
fn two_subagents_are_answered_in_turn_and_a_refusal_that_ends_the_last_is_confirmed() {
    in_lab(|lab| {
        let agent = session(lab, "api", &[]);
        let _daemon = lab.start(QUICK);
        agent.subagent().script([bash("touch 1.made"), bash("touch 2.made")]);
        let mut both = delegate();
        both["also"] = json!([delegate()]);
        agent.go([both]);
        agent.until_shown("1 of 2");
        let first = lab.until_need(".made");
        let (yes, no) = if first.to_string().contains("1.made") {
            ("1.made", "2.made")
        } else {
            ("2.made", "1.made")
        };
        lab.ok(&["answer", first["id"].as_str().unwrap(), "yes"]);
        let second = need(lab, no);
        agent.subagent().until_request(2);
        lab.scan_for(2);
        lab.ok(&["answer", &second, "no"]);
        assert_eq!([yes, no].map(|it| lab.home().join("project").join(it).exists()), [true, false]);
    });
}

#[test]
fn with_no_daemon_the_users_own_hook_decides_and_a_print_run_approves_nothing() {
    in_lab(|lab| {
        let allow = json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}});
        let hook =
            json!({"type": "command", "command": format!("grep -q mine && echo '{allow}'; true")});
        lab.write(
            ".claude/settings.json",
            json!({"hooks": {"PermissionRequest": [{"hooks": [hook]}]}}).to_string(),
        );
        let agent = session(lab, "api", &[]);
        agent.go([bash("touch mine")]);
        agent.until_request(1);
        assert!(lab.home().join("project/mine").exists());

        agent.until_shown("OK");
        agent.enter("/exit");
        agent.script([bash("touch other")]);
        agent.shell("claude -p go --permission-mode manual");
        agent.until_request(3);
        assert!(!lab.home().join("project/other").exists());
    });
}
