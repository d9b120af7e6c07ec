//! Finding sessions, binding each to its pane and transcript, and surviving what they write.

use std::io::Write;
use std::time::{Duration, SystemTime};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::{Lab, QUICK, Receiver, StandIn, in_lab, overloaded, until};

#[test]
fn finds_sessions_on_another_server_and_in_another_config_directory() {
    in_lab(|lab| {
        let (near, twin) = (lab.claude("near"), lab.claude("twin"));
        let elsewhere = lab.root().join("elsewhere");
        std::fs::create_dir(&elsewhere).unwrap();
        std::fs::copy(lab.home().join(".claude.json"), elsewhere.join(".claude.json")).unwrap();
        let setting = format!("CLAUDE_CONFIG_DIR={}", elsewhere.display());
        let other = lab.claude_with("other", &[], &[("LAB_ENV", &setting)]);
        let _daemon = lab.start(QUICK);
        other.go([overloaded(1)]);
        other.until_request(1);

        // Its pane is %0 too, on a socket that is in no usual place.
        twin.enter("/exit");
        twin.script([overloaded(1)]);
        twin.shell("TMUX= tmux -S ~/odd.sock new-session -d 'claude --name far go'");
        twin.until_request(1);
        assert_eq!(lab.until_state("far", "idle")["pane"], near.pane);
        assert_eq!(twin.prompts(), ["go", "continue"]);
        assert!(near.prompts().is_empty());
    });
}

#[test]
fn follows_a_resume_inside_one_process_and_leaves_the_error_that_it_finds() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(&QUICK.replace("['0s']", "['1h']"));
        agent.go([overloaded(1)]);
        let first = lab.until_state("api", "error");
        agent.enter("/clear");
        assert_ne!(lab.until_state("api", "idle")["id"], first["id"]);
        agent.enter(&format!("/resume {}", first["id"].as_str().unwrap()));
        let need = lab.until_need("before this conversation was resumed");
        assert_eq!((&need["key"], &need["session"]), (&first["key"], &first["id"]));
    });
}

#[test]
fn a_session_that_cannot_be_reached_becomes_a_need() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(QUICK);
        agent.enter("/exit");
        agent.script([json!({"status": 529, "error": "overloaded_error", "text": "Overloaded", "hang": 2, "times": -1})]);
        agent.shell("claude -p --name print go");
        assert_eq!(lab.until_need("exited on an error")["name"], "print");

        // It has the pane's variables, a terminal of its own, and a socket that takes nothing.
        lab.write("project/.claude/settings.json", r#"{"crossSessionInbound": "refuse"}"#);
        agent.shell("script -qc 'claude --name nested go' /dev/null");
        assert_eq!(lab.until_need("crossSessionInbound setting")["name"], "nested");
        assert_eq!(lab.until_state("nested", "error")["pane"], json!(null));
        assert_eq!(agent.prompts(), ["go", "go"]);
    });
}

#[test]
fn lists_a_session_that_has_no_registry_file_yet() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(QUICK);
        agent.enter("/exit");
        agent.shell("mkdir ~/new; cd ~/new; claude --name trusted");
        lab.until_need("Trust this folder?");
        let before = lab.until_state("new", "asking");
        assert!(before["missing"][0].as_str().unwrap().contains("no registry file"));
        agent.press("Down");
        agent.until_shown("❯ Yes");
        agent.press("Enter");
        assert_eq!(lab.until_state("trusted", "idle")["key"], before["key"]);
        assert!(lab.needs().is_empty());
    });
}

/// Such a version hides its arguments, and does not mark the transcript that it leaves.
#[test]
fn a_version_with_no_registry_is_tied_to_the_transcript_that_grows() {
    in_lab(|lab| {
        let cwd = lab.home().join("project");
        let slug = cwd.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let write = |id: &str| {
            let message = json!({"role": "user", "content": "go"});
            let line =
                json!({"type": "user", "timestamp": jiff::Timestamp::now(), "message": message});
            lab.write(&format!(".claude/projects/{slug}/{id}.jsonl"), format!("{line}\n"))
        };
        let [earlier, own] = [1, 2].map(|n| format!("0000000{n}-0000-4000-8000-000000000000"));
        let start =
            ["new-session", "-d", "-c", cwd.to_str().unwrap(), "bash", "-c", "exec -a claude cat"];
        lab.tmux(&start);
        lab.until_state("project", "unknown");
        // Another has written this since that one started, and has gone.
        let file = std::fs::File::open(write(&earlier)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_millis(1500)).unwrap();
        // A helper of the CLI's looks the same, and is no session.
        lab.outside("cd; exec -a claude sleep 600");
        let _daemon = lab.start(QUICK);
        lab.scan_for(3);
        let [only] = &lab.sessions()[..] else { panic!("{:?}", lab.sessions()) };
        assert_eq!(only["id"], json!(null));
        write(&own);
        until("its id", || lab.sessions()[0]["id"] == own);
        assert_eq!(lab.until_state("project", "unknown")["missing"], json!([]));
    });
}

#[test]
fn a_strange_layout_gets_one_notice_and_can_be_taught() {
    in_lab(|lab| {
        let hook = Receiver::start();
        let draw = r"printf '=====\n>> \n=====\033[2;4H'";
        let _sessions = [lab.stand_in_pane("one", draw), lab.stand_in_pane("two", draw)];
        let daemon = lab.start(&format!("{QUICK}{}", hook.channel()));
        assert!(
            hook.until_post(0)["text"]
                .as_str()
                .unwrap()
                .contains("claude-code 9.9.9 is not recognised")
        );
        until("both", || {
            lab.sessions().iter().all(|s| s["missing"].to_string().contains("not recognised"))
        });
        lab.scan_for(1);
        assert_eq!(hook.types(), ["notice"]);

        lab.policy("[[layout]]\nprompt = '>> '\nrule = '='");
        daemon.signal(Signal::SIGHUP);
        until("the layout", || {
            lab.sessions().iter().all(|session| session["missing"] == json!([]))
        });
    });
}

#[test]
fn goes_on_through_a_hung_tmux() {
    in_lab(|lab| {
        let (agent, outside) = (lab.claude("api"), lab.stand_in("outside"));
        agent.go([overloaded(1)]);
        lab.ok(&["pause"]);
        let _daemon = lab.start(QUICK);
        lab.until_state("api", "error");
        let server = Pid::from_raw(lab.tmux(&["display-message", "-p", "#{pid}"]).parse().unwrap());
        kill(server, Signal::SIGSTOP).unwrap();
        lab.ok(&["resume"]);
        outside.fail("Invalid API key");
        lab.until_need("Invalid API key");
        until("the report", || lab.ok(&["status"]).contains("Problem: tmux did not answer"));
        assert_eq!(lab.until_state("api", "error")["pane"], agent.pane);
        kill(server, Signal::SIGCONT).unwrap();
        lab.until_state("api", "idle");
        assert_eq!(agent.prompts(), ["go", "continue"]);
    });
}

#[test]
fn goes_on_with_no_tmux_and_no_sessions() {
    let lab = Lab::new();
    let _daemon = lab.start_as(lab.atc().env("PATH", "/nowhere").arg("run"));
    lab.until_logged("no sessions yet");
    assert!(lab.ok(&["status"]).contains("Problem: tmux is not on PATH"));
    let _session = lab.stand_in("late");
    lab.until_state("late", "idle");
}

#[test]
fn survives_whatever_a_transcript_holds_in_bounded_memory() {
    let lab = Lab::new();
    let session = lab.stand_in("api");
    let daemon = lab.start(QUICK);
    let fault = |fault: &str| until(fault, || lab.sessions()[0]["fault"] == fault);
    let peak = || daemon.memory_kb("VmHWM");

    session.append(b"not json\n\xff\xfe\n[1]\n{\"type\":\"novel\",\"message\":7}\n{\"type\":\"user\",\"message\":null}\n\n");
    let line = StandIn::error_line("Invalid API key LONE").replace("LONE", r"\ud83d");
    let (first, rest) = line.split_at(40);
    session.append(first);
    lab.scan_for(0);
    session.append(rest);
    fault("auth");

    let before = peak();
    let huge = format!("{{\"type\":\"attachment\",\"text\":\"{}\"}}\n", "x".repeat(50 << 20));
    session.append(&huge);
    session.fail("Prompt is too long");
    fault("context");
    assert!(peak() - before < 10 << 10, "the peak grew from {before} to {} kB", peak());

    // A reader that starts now has to look back past the huge line.
    std::fs::write(&session.transcript, StandIn::error_line("Credit balance is too low") + &huge)
        .unwrap();
    fault("billing");
    std::fs::write(&session.transcript, "").unwrap();
    lab.until_state("api", "idle");
}

#[test]
fn reads_on_from_the_saved_offset_after_a_restart() {
    let lab = Lab::new();
    let session = lab.stand_in("api");
    session.fail("Invalid API key");
    session.append(format!("{}\n", json!({"type": "attachment", "text": "x".repeat(2000)})));
    let mut daemon = lab.start(QUICK);
    lab.until_need("Invalid API key");
    daemon.signal(Signal::SIGTERM);
    daemon.until_exit();

    // Only a daemon that read the file again would find the error gone.
    std::fs::File::options()
        .write(true)
        .open(&session.transcript)
        .unwrap()
        .write_all(b"garbage")
        .unwrap();
    let _daemon = lab.start(QUICK);
    assert_eq!(lab.sessions()[0]["fault"], "auth");
    session.finish("Done.");
    lab.until_state("api", "idle");
}

#[test]
fn a_registry_file_counts_only_for_the_process_that_wrote_it() {
    let lab = Lab::new();
    let (_real, mut reused) = (lab.stand_in("real"), lab.stand_in("reused"));
    reused.registry["procStart"] = "1".into();
    reused.status("idle");
    lab.write(".claude/sessions/4194305.json", r#"{"status": "busy"}"#);
    let names: Vec<_> = lab.sessions().iter().map(|session| session["name"].clone()).collect();
    assert_eq!(names, ["real"]);
}

#[test]
fn a_damaged_registry_file_means_unknown_and_closes_no_need() {
    let lab = Lab::new();
    let mut session = lab.stand_in("api");
    session.fail("Invalid API key");
    let _daemon = lab.start(QUICK);
    let need = lab.until_need("Invalid API key");
    lab.write(&format!(".claude/sessions/{}.json", session.pid), "{\"pid\":");
    lab.until_state("api", "unknown");
    session.status("idle");
    lab.until_state("api", "error");
    assert_eq!(lab.needs(), [need]);
}

#[test]
fn two_processes_with_one_conversation_get_no_text() {
    let lab = Lab::new();
    let (one, mut two) = (lab.stand_in("one"), lab.stand_in("two"));
    two.registry["sessionId"] = one.registry["sessionId"].clone();
    two.status("idle");
    let _daemon = lab.start(QUICK);
    let refused = lab.run(&["send", "two", "hello"]);
    assert!(
        refused.code == 3 && refused.err.contains("two processes hold its conversation"),
        "{refused:?}"
    );
}

#[test]
fn a_directory_whose_name_is_not_utf8_does_not_stop_the_recording() {
    in_lab(|lab| {
        let _daemon = lab.start(QUICK);
        lab.tmux(&[
            "new-session",
            "-d",
            "bash",
            "-c",
            r"mkdir ~/$'a\xff'; cd ~/a*; exec -a claude sleep 600",
        ]);
        lab.until_state("a\u{fffd}", "unknown");
        assert!(lab.ok(&["log"]).contains("a\u{fffd} (s1) found"));
    });
}

#[test]
fn a_session_that_moves_to_the_background_keeps_its_key_its_pause_and_its_error() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(QUICK);
        lab.ok(&["pause", "api"]);
        agent.go([overloaded(1)]);
        let before = lab.until_state("api", "error");
        agent.press("Left");
        until("the job", || {
            lab.sessions().iter().any(|s| s["id"] != before["id"] && s["state"] == "error")
        });
        agent.until_shown("describe a task");
        lab.scan_for(2);
        let [after] = &lab.sessions()[..] else { panic!("{:?}", lab.sessions()) };
        assert_eq!(
            [&after["key"], &after["pane"], &after["paused"]],
            [&before["key"], &before["pane"], &json!(true)]
        );
        assert_eq!(agent.prompts(), ["go"]);

        lab.ok(&["resume", &agent.pane]);
        lab.until_logged("recovered");
        assert_eq!(agent.prompts(), ["go", "continue"]);
        assert!(agent.screen().contains("describe a task"));
        assert_eq!(lab.json(&["send", &agent.pane, "hello"])["status"], "delivered");
        assert!(lab.needs().is_empty());
    });
}
