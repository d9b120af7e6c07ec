//! What is particular to Copilot and to Gemini.

use serde_json::json;

use super::{need, sigkill};
use crate::support::{Engine, QUICK, in_lab, until};

#[test]
fn copilot_gets_no_text_in_shell_mode_and_keeps_its_key_across_clear() {
    in_lab(|lab| {
        let agent = Engine::Copilot.start(lab, "api");
        let _daemon = lab.start(QUICK);
        agent.go([Engine::Copilot.command("touch no")]);
        lab.ok(&["answer", &need(lab, "touch no"), "use make"]);
        assert!(agent.until_result(1).contains("[person] use make"));
        let before = lab.until_state("api", "idle");
        agent.enter("/clear");
        until("another conversation", || lab.until_state("api", "idle")["id"] != before["id"]);

        until("the old lock to go", || lab.ok(&["explain", "api"]).contains("pane %"));
        agent.until_shown("Started a fresh session");
        agent.press("!");
        agent.until_shown("Shell ·");
        lab.ok(&["send", "api", "x; touch ran"]);
        lab.until_logged("holds a draft");
        agent.press("BSpace");
        agent.until_request(2);
        assert!(!lab.home().join("work/api/ran").exists());
        assert_eq!(lab.until_state("api", "idle")["key"], before["key"]);
        agent.enter("/exit");
        lab.until_state("api", "ended");
    });
}

#[test]
fn geminis_quota_loop_is_a_stall() {
    in_lab(|lab| {
        lab.write(".gemini/settings.json", r#"{"security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": false}}}"#);
        let agent = lab.other("gemini", "api", &["-m", "gemini-2.5-pro"], &[]);
        let _daemon = lab.start(&format!("{QUICK}[stall]\nafter = '3s'\nrestart = false"));
        let delay =
            json!({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "7200s"});
        agent.go([json!({"status": 429, "error": "RESOURCE_EXHAUSTED", "times": -1, "hang": 0.2,
            "text": "You have exhausted your capacity on this model.", "body": {"details": [delay]}})]);
        lab.until_state("api", "stalled");
        agent.until_request(5);
    });
}

#[test]
fn geminis_in_one_folder_are_told_apart_by_the_hook_that_doctor_offers() {
    in_lab(|lab| {
        let start = |name| lab.other("gemini", name, &[], &[("LAB_DIR", "same")]);
        let unhooked = ["a", "b"].map(start);
        unhooked.iter().for_each(|agent| agent.go([]));
        let _daemon = lab.start(QUICK);
        until("doctor's advice", || lab.run(&["doctor"]).out.contains("SessionStart"));
        let doctor = lab.run(&["doctor", "--json"]).out;
        let doctor: serde_json::Value = serde_json::from_str(&doctor).unwrap();
        let fixes = doctor["checks"].as_array().unwrap().iter().filter_map(|it| it["fix"].as_str());
        let hook = fixes.filter_map(|fix| fix.split_once("restart it: ")).next().unwrap().1;
        let settings = std::fs::read_to_string(lab.home().join(".gemini/settings.json")).unwrap();
        lab.write(".gemini/settings.json", settings.replacen('{', &format!("{{{hook},"), 1));
        unhooked
            .iter()
            .for_each(|agent| drop(lab.tmux(&["respawn-pane", "-k", "-t", &agent.pane, "cat"])));

        drop(_daemon);
        let [failing, fine] = ["c", "d"].map(start);
        fine.go([]);
        failing.go([Engine::Gemini.transient()]);
        let _daemon = lab.start(QUICK);
        failing.until_request(1);
        assert_eq!(fine.requests().len(), 1);

        let two = json!({"tool": "ask_user", "input": {"questions": [
            {"header": "A", "type": "yesno", "question": "Push?"}, {"header": "B", "type": "yesno", "question": "Tag?"}]}});
        fine.go([two]);
        lab.ok(&["answer", &need(lab, "Tag?"), "no", "yes"]);
        assert!(fine.until_result(2).contains(r#""0":"No","1":"Yes""#));
    });
}

#[test]
fn a_resumed_copilot_is_the_same_session_before_its_first_prompt() {
    in_lab(|lab| {
        let agent = Engine::Copilot.start(lab, "api");
        let _daemon = lab.start(QUICK);
        agent.go([]);
        lab.until_logged("finished");
        let before = lab.until_state("api", "idle");
        let pid = nix::unistd::Pid::from_raw(before["pid"].as_i64().unwrap() as i32);
        nix::sys::signal::kill(pid, nix::sys::signal::Signal::SIGKILL).unwrap();
        lab.until_state("api", "lost");
        agent.shell(&format!("clear; copilot --resume={}", before["id"].as_str().unwrap()));
        assert_eq!(lab.until_state("api", "idle")["key"], before["key"]);
        lab.ok(&["send", "api", "hello"]);
        agent.until_request(1);
    });
}

#[test]
fn copilots_compaction_is_counted() {
    let lab = crate::support::Lab::new();
    let used = json!({"model": "gpt-4.1", "inputTokens": 22000, "outputTokens": 7, "cacheReadTokens": 4400});
    let line = json!({"type": "session.compaction_complete", "data": {"compactionTokensUsed": used}, "id": "c", "timestamp": jiff::Timestamp::now()});
    lab.write(".copilot/session-state/one/events.jsonl", format!("{line}\n"));
    assert_eq!(lab.json(&["cost"])["total"]["tokens"], 22007);
}

#[test]
fn geminis_loop_dialog_is_a_question() {
    in_lab(|lab| {
        let agent = Engine::Gemini.start(lab, "api");
        let _daemon = lab.start(QUICK);
        agent.go([json!({"tool": "glob", "input": {"pattern": "*"}, "hang": 0.5, "times": -1})]);
        agent.until_shown("A potential loop was detected");
        until("a question", || lab.needs().iter().any(|need| need["kind"] == "ask"));
    });
}

#[test]
fn gemini_is_continued_after_a_reply_that_breaks_off() {
    in_lab(|lab| {
        let agent = Engine::Gemini.start(lab, "api");
        let _daemon = lab.start(QUICK);
        agent.go([json!({"drop": true, "text": "Half a"}), json!({"text": "All of it."})]);
        agent.until_shown("All of it.");
        lab.until_logged("[api error: terminated");
    });
}

/// Its list begins as one of all commands, with `/clear` selected.
#[test]
fn gemini_has_no_list_open_when_a_command_is_entered() {
    in_lab(|lab| {
        let agent = Engine::Gemini.start(lab, "api");
        agent.go([json!({"text": "Remember me."})]);
        lab.wrap_tmux(
            r#"[[ $* != *send-keys*Enter* ]] || { sleep 2; real capture-pane -p >>~/shown; }; real "$@""#,
        );
        let _daemon = lab.start(QUICK);
        lab.until_state("api", "idle");
        assert_eq!(lab.json(&["send", "api", "--raw", "/compress"])["status"], "delivered");
        agent.until_shown("Chat history compressed");
        let shown = std::fs::read_to_string(lab.home().join("shown")).unwrap();
        assert!(shown.contains("> /compress") && !shown.contains("Compresses the"), "{shown}");
    });
}

#[test]
fn gemini_stays_at_rest_after_an_interrupt_in_a_tool() {
    in_lab(|lab| {
        let agent = Engine::Gemini.start_trusted(lab, "api");
        let _daemon = lab.start(QUICK);
        agent.go([Engine::Gemini.trusted_command("touch ~/begun; sleep 600")]);
        until("the command", || lab.home().join("begun").exists());
        lab.ok(&["limit", "api", "--until", "0s"]);
        lab.until_need("was interrupted, and is held");
        let evidence = lab.json(&["explain", "api"])["evidence"].to_string();
        assert!(evidence.contains("its last turn was interrupted"), "{evidence}");
    });
}

#[test]
fn a_paste_that_gemini_has_dropped_is_made_once_more() {
    in_lab(|lab| {
        let agent = Engine::Gemini.start(lab, "api");
        agent.go([]);
        lab.wrap_tmux(
            r#"real "$@" || exit
            [[ $* == *paste-buffer* && ! -e ~/dropped ]] || exit 0
            until real capture-pane -p | grep -q hello; do sleep 0.1; done
            real send-keys C-u
            while real capture-pane -p | grep -q hello; do sleep 0.1; done
            touch ~/dropped"#,
        );
        let _daemon = lab.start(QUICK);
        lab.until_state("api", "idle");
        lab.ok(&["send", "api", "hello"]);
        lab.until_logged("confirmed");
        agent.until_request(1);
        assert!(lab.home().join("dropped").exists());
        assert_eq!(agent.prompts(), ["go", "[person] hello"]);
    });
}

#[test]
fn work_that_only_the_title_shows_is_over_when_the_title_says_so() {
    in_lab(|lab| {
        let agent = Engine::Gemini.start(lab, "api");
        agent.go([json!({"text": "Done."})]);
        agent.until_shown("Done.");
        let title = || agent.display("#{pane_title}");
        until("its turn to end", || title().contains("Ready"));
        let ready = title();
        lab.tmux(&["select-pane", "-t", &agent.pane, "-T", "✦  Working… (api)"]);
        let _daemon = lab.start("");
        lab.until_state("api", "working");
        lab.scan_for(3);
        lab.tmux(&["select-pane", "-t", &agent.pane, "-T", &ready]);
        lab.until_state("api", "idle");
    });
}

#[test]
fn gemini_is_followed_through_each_clear_and_takes_over_no_crashed_conversation() {
    in_lab(|lab| {
        let agent = Engine::Gemini.start(lab, "api");
        let _daemon = lab.start(QUICK);
        let mut ids = vec![lab.until_state("api", "idle")["id"].clone()];
        for round in 1..=2 {
            agent.go([json!({"text": format!("Before {round}.")})]);
            agent.until_shown(&format!("Before {round}."));
            agent.enter("/clear");
            // It clears the screen last, and drops what is typed until then.
            until("a clear screen", || {
                let screen = agent.screen();
                !screen.contains("Before") && screen.contains("Type your message")
            });
            until("its new log", || !ids.contains(&lab.until_state("api", "idle")["id"]));
            ids.push(lab.until_state("api", "idle")["id"].clone());
            agent.go([Engine::Gemini.transient(), json!({"text": format!("After {round}.")})]);
            agent.until_shown(&format!("After {round}."));
        }

        agent.go([json!({"text": "Enough for a summary."})]);
        agent.until_shown("Enough for a summary.");
        agent.go([json!({"hang": 600})]);
        let crashed = lab.until_state("api", "working");
        sigkill(&crashed["pid"]);
        lab.until_state("api", "lost");
        agent.shell("clear; gemini");
        let log = lab.json(&["explain", "api"])["transcript"].as_str().unwrap().to_owned();
        until("the summary", || std::fs::read_to_string(&log).unwrap().contains(r#"{"summary":"#));
        lab.scan_for(2);
        let fresh = lab.until_state("api-2", "idle");
        assert!(fresh["id"].is_string() && !ids.contains(&fresh["id"]), "{fresh}");
        assert_eq!(lab.until_state("api", "lost")["key"], crashed["key"]);
    });
}
