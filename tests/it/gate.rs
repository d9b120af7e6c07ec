//! What must never be typed into, with the real CLI in real tmux. Each test ends by showing that
//! the same session is continued once the obstacle has gone.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::{Agent, Lab, QUICK, bash, in_lab, now, overloaded, until};

fn failed<'a>(lab: &'a Lab, name: &str) -> Agent<'a> {
    let agent = lab.claude(name);
    agent.go([overloaded(1)]);
    lab.until_state(name, "error");
    agent
}

#[track_caller]
fn is_refused(lab: &Lab, agent: &Agent, reason: &str) {
    lab.until_need(reason);
    assert_eq!(agent.prompts(), ["go"]);
    assert!(!agent.screen().contains("continue"), "{}", agent.screen());
}

#[track_caller]
fn is_continued(lab: &Lab, agent: &Agent) {
    lab.until_state(&agent.name, "idle");
    assert_eq!(agent.prompts(), ["go", "continue"]);
    assert!(lab.needs().is_empty());
}

#[test]
fn leaves_a_draft_alone() {
    in_lab(|lab| {
        let agent = failed(lab, "api");
        agent.draft("w");
        agent.press("Home");
        let _daemon = lab.start(QUICK);
        is_refused(lab, &agent, "holds a draft");
        assert_eq!(lab.sessions()[0]["retries"], 0);
        agent.press("C-k");
        is_continued(lab, &agent);
    });
}

#[test]
fn waits_out_every_mode_that_would_take_the_keys() {
    in_lab(|lab| {
        let agent = failed(lab, "api");
        let tmux =
            |args: &[&str]| lab.tmux(&[&args[..1], &["-t", &agent.pane], &args[1..]].concat());
        agent.press("C-o");
        agent.until_shown("Showing detailed transcript");
        tmux(&["set-option", "-p", "synchronize-panes", "on"]);
        tmux(&["copy-mode"]);
        let _daemon = lab.start(QUICK);
        is_refused(lab, &agent, "copy mode");
        tmux(&["copy-mode", "-q"]);
        is_refused(lab, &agent, "synchronised");
        tmux(&["set-option", "-p", "synchronize-panes", "off"]);
        is_refused(lab, &agent, "another view");

        lab.ok(&["pause"]);
        agent.press("C-o");
        agent.until_shown("❯\u{a0}");
        agent.press("!");
        agent.until_shown("for shell mode");
        lab.ok(&["resume"]);
        is_refused(lab, &agent, "holds a draft");
        agent.press("BSpace");
        is_continued(lab, &agent);
    });
}

#[test]
fn never_types_into_the_shell_that_an_agent_leaves_behind() {
    in_lab(|lab| {
        let [killed, exited, suspended] =
            ["killed", "exited", "suspended"].map(|name| failed(lab, name));
        let pid =
            |name| Pid::from_raw(lab.until_state(name, "error")["pid"].as_i64().unwrap() as i32);
        lab.ok(&["pause"]);
        let _daemon = lab.start(QUICK);
        kill(pid("killed"), Signal::SIGKILL).unwrap();
        kill(pid("suspended"), Signal::SIGSTOP).unwrap();
        exited.enter("/exit");
        lab.until_state("killed", "lost");
        lab.until_state("exited", "ended");
        lab.ok(&["resume"]);
        is_refused(lab, &suspended, "suspended");
        for agent in [&killed, &exited] {
            assert_eq!(lab.run(&["send", &agent.name, "echo typed"]).code, 3);
            assert!(
                !agent.screen().contains("❯ continue") && !agent.screen().contains("$ continue")
            );
            assert!(!agent.screen().contains("typed"));
        }
        assert!(!lab.output().contains("sent:"));

        let control = failed_under_daemon(lab);
        control.until_request(1);
    });
}

fn failed_under_daemon(lab: &Lab) -> Agent<'_> {
    let agent = lab.claude("control");
    agent.go([overloaded(1)]);
    agent
}

/// A key in the same 8 s as a prompt does not move the terminal's clock.
const SLOW: f64 = 10.0;

fn slow(mut step: serde_json::Value) -> serde_json::Value {
    step["hang"] = SLOW.into();
    step
}

#[test]
fn a_prompt_the_mouse_and_focus_do_not_put_off_a_retry() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start("");
        let typed = now();
        agent.go([overloaded(1)]);
        let _mouse = agent.move_mouse();
        assert!(agent.until_request(1) < typed + 60.0);
        assert_eq!(agent.prompts(), ["go", "continue"]);
        assert!(!lab.output().contains("a person has just typed"));
    });
}

#[test]
fn gives_a_person_their_grace_and_does_not_mistake_its_own_keys_for_theirs() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(&QUICK.replace("human_grace = '0s'", "human_grace = '6s'"));
        agent.go([slow(overloaded(1)), overloaded(2)]);
        let typed = now();
        agent.type_for(SLOW + 3.0);
        assert!(agent.until_request(1) >= typed + SLOW + 6.0);
        agent.until_request(3);
        let since_first_send = lab.output().split_once("sent:").unwrap().1.to_owned();
        assert!(
            lab.output().contains("a person has just typed")
                && !since_first_send.contains("a person")
        );
    });
}

#[test]
fn status_says_how_long_a_persons_grace_will_last() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(&QUICK.replace("human_grace = '0s'", "human_grace = '210m'"));
        agent.go([slow(overloaded(1))]);
        agent.type_for(SLOW + 3.0);
        until("the note", || lab.ok(&["status"]).contains("a text waits 3h"));
    });
}

#[test]
fn holds_a_message_while_a_permission_prompt_is_open() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(QUICK);
        agent.go([bash("touch marker")]);
        lab.until_state("api", "asking");
        assert_eq!(lab.json(&["send", "api", "yes"])["status"], "queued");
        assert_eq!(lab.json(&["send", "api", "--raw", "second"])["status"], "queued");
        lab.scan_for(2);
        assert!(
            agent.screen().contains("Do you want to proceed?")
                && !agent.screen().contains("[person]")
        );

        agent.press("Escape");
        agent.until_request(2);
        assert_eq!(agent.prompts(), ["go", "[person] yes", "second"]);
        assert!(!lab.home().join("project/marker").exists());
    });
}

#[test]
fn relayed_text_reaches_the_model_as_text() {
    in_lab(|lab| {
        let agent = lab.claude_with("api", &[], &[("LAB_SIZE", "50x30")]);
        lab.write("project/secret.txt", "hunter2");
        let _daemon = lab.start(QUICK);
        let numbers = |count: u32| (0..count).map(|n| n.to_string()).collect::<Vec<_>>().join(" ");
        let (scrolls, long) = (numbers(190), numbers(5000));
        for (text, received) in [
            ("!touch marker", "!touch marker"),
            ("/clear", "/clear"),
            ("exit", "exit"),
            ("see @secret.txt", "see \\@secret.txt"),
            ("ends in \\", "ends in \\"),
            (
                "a\x1b[201~\x03b; #{pane_id} #(touch marker) }, 'x' \"y\";",
                "a[201~b; #{pane_id} #(touch marker) }, 'x' \"y\";",
            ),
            (
                "日本語のテキストは幅が広いので、この狭いペインでは折り返されます 🙂",
                "折り返されます 🙂",
            ),
            ("two\r\nlines", "two\nlines"),
            ("1\n2\n3\n4\n5", "1\n2\n3\n4\n5"),
            (&scrolls, &scrolls),
            (&long, &long),
        ] {
            let before = agent.requests().len();
            assert_eq!(lab.json(&["send", "api", text])["status"], "delivered", "{text}");
            agent.until_request(before);
            let prompt = &agent.prompts()[before];
            assert!(prompt.contains("[person] ") && prompt.contains(received), "{prompt}");
            until("the turn", || lab.output().matches(") finished: ").count() > before);
        }
        let explained = lab.json(&["explain", "api"]);
        let transcript =
            std::fs::read_to_string(explained["transcript"].as_str().unwrap()).unwrap();
        assert!(!transcript.contains("hunter2") && !lab.home().join("project/marker").exists());

        assert_eq!(lab.json(&["send", "api", "--raw", "/clear"])["status"], "delivered");
        assert_ne!(lab.sessions()[0]["id"], explained["id"]);
    });
}

#[test]
fn continues_a_session_with_no_colour_or_in_vim_mode() {
    in_lab(|lab| {
        let plain = lab.claude_with("plain", &[], &[("LAB_ENV", "NO_COLOR=1")]);
        let vim = lab.claude_with(
            "vim",
            &["--settings", r#"{"editorMode": "vim", "tui": "default"}"#],
            &[],
        );
        for agent in [&plain, &vim] {
            agent.go([overloaded(1)]);
            lab.until_state(&agent.name, "error");
        }
        vim.until_shown("INSERT");
        vim.press("Escape");
        until("normal mode", || !vim.screen().contains("INSERT"));
        let _daemon = lab.start(QUICK);
        is_continued(lab, &plain);
        is_continued(lab, &vim);
    });
}

/// The wrapper runs `meddle` once, just before the call whose arguments hold `before`.
fn meddle(lab: &Lab, before: &str, meddle: &str) {
    lab.wrap_tmux(&format!(
        r#"if [[ "$*" == *"{before}"* && ! -e ~/meddled ]]; then touch ~/meddled; {meddle}; fi; real "$@""#
    ));
}

#[test]
fn tmux_itself_refuses_a_paste_when_the_pane_has_changed_since_the_check() {
    in_lab(|lab| {
        let agent = failed(lab, "api");
        let types = "real send-keys -l mine </dev/null; until real capture-pane -p </dev/null | grep -q mine; do sleep .05; done";
        meddle(lab, "paste-buffer", types);
        let _daemon = lab.start(QUICK);
        is_refused(lab, &agent, "holds a draft");
        assert_eq!(lab.tmux(&["list-buffers"]), "");
        agent.press("C-u");
        is_continued(lab, &agent);
    });
}

#[test]
fn tmux_itself_refuses_enter_when_a_person_has_added_to_the_text() {
    in_lab(|lab| {
        let agent = failed(lab, "api");
        meddle(
            lab,
            "Enter",
            "real send-keys -l ' mine'; until real capture-pane -p | grep -q mine; do sleep .05; done",
        );
        let _daemon = lab.start(QUICK);
        lab.until_need("Enter was not pressed");
        assert_eq!(agent.prompts(), ["go"]);
        assert!(agent.screen().contains("continue mine"));
    });
}

#[test]
fn repeats_an_enter_that_was_lost_and_never_the_text() {
    in_lab(|lab| {
        let agent = failed(lab, "api");
        meddle(lab, "Enter", "echo done; exit");
        let _daemon = lab.start(QUICK);
        is_continued(lab, &agent);
        assert!(lab.home().join("meddled").exists());
    });
}

/// Kills the daemon at one tmux call, after running `first`, and starts another.
fn crash(lab: &Lab, at: &str, first: &str) -> crate::support::Daemon {
    meddle(lab, at, &format!("{first} kill -9 $PPID; exit"));
    assert_eq!(lab.start(QUICK).until_exit(), None);
    lab.start(QUICK)
}

#[test]
fn a_crash_before_the_paste_becomes_a_need_and_pastes_nothing() {
    in_lab(|lab| {
        let agent = failed(lab, "api");
        let _daemon = crash(lab, "paste-buffer", "");
        lab.until_need("did not arrive");
        assert_eq!(agent.prompts(), ["go"]);
        assert!(!agent.screen().contains("continue"));
    });
}

#[test]
fn a_crash_after_the_paste_is_finished_with_one_enter() {
    in_lab(|lab| {
        let agent = failed(lab, "api");
        let _daemon = crash(lab, "paste-buffer", r#"real "$@";"#);
        is_continued(lab, &agent);
    });
}

#[test]
fn a_crash_after_enter_repeats_nothing_and_still_counts_the_retry() {
    in_lab(|lab| {
        let agent = failed(lab, "api");
        agent.script([json!({"hang": 600})]);
        let _daemon = crash(lab, "Enter", r#"real "$@";"#);
        lab.until_logged("confirmed");
        lab.scan_for(2);
        assert_eq!(agent.prompts(), ["go", "continue"]);
        assert_eq!(lab.until_state("api", "working")["retries"], 1);
    });
}

#[test]
fn types_nothing_while_the_state_cannot_be_recorded_and_still_alerts() {
    in_lab(|lab| {
        let (hook, agent) = (crate::support::Receiver::start(), lab.claude("api"));
        let state = lab.small_state_disk(3);
        let _daemon = lab.start(&format!("{QUICK}{}", hook.channel()));
        lab.until_state("api", "idle");
        assert!(std::fs::write(state.join("filler"), vec![0; 4 << 20]).is_err());
        agent.go([overloaded(1)]);
        assert!(hook.until_post(0)["text"].as_str().unwrap().contains("cannot be recorded"));
        assert_eq!(agent.prompts(), ["go"]);
        std::fs::remove_file(state.join("filler")).unwrap();
        is_continued(lab, &agent);
    });
}

#[test]
fn waits_while_the_focus_is_in_the_footer() {
    in_lab(|lab| {
        let agent = lab.claude_with("api", &["--allowedTools", "Bash"], &[]);
        let mut server = bash("tail -f /dev/null");
        server["input"]["run_in_background"] = true.into();
        agent.go([server, overloaded(1)]);
        lab.until_state("api", "error");
        agent.until_shown("1 shell");
        agent.press("Down");
        agent.until_shown("enter to view");
        let _daemon = lab.start(QUICK);
        lab.until_need("the focus in its pane is not in the input box");
        assert_eq!(agent.requests().len(), 2);
        agent.press("Escape");
        agent.until_request(2);
    });
}

#[test]
fn panes_that_are_captured_together_each_get_their_own_screen() {
    in_lab(|lab| {
        let open = |index| {
            let script = format!("printf '\\033]2;title {index}\\007screen {index}'; sleep 600");
            lab.tmux(&["new-session", "-dPF", "#{pane_id}", "bash", "-c", &script])
        };
        let ids = Vec::from_iter((0..12).map(open));
        for id in &ids {
            until("its screen", || lab.tmux(&["capture-pane", "-p", "-t", id]).contains("screen"));
        }
        lab.tmux(&["kill-pane", "-t", &ids[7]]);
        let socket =
            std::path::PathBuf::from(lab.tmux(&["display-message", "-p", "#{socket_path}"]));
        let panes = ids.iter().map(|id| fleet_atc::model::PaneRef {
            socket: socket.clone(),
            id: id.clone().try_into().unwrap(),
        });
        let panes = Vec::from_iter(panes);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let capture = fleet_atc::host::tmux::capture;
        let together = runtime.block_on(futures_util::future::join_all(panes.iter().map(capture)));
        for (index, (pane, seen)) in panes.iter().zip(together).enumerate() {
            let [seen, alone] = [seen, runtime.block_on(capture(pane))]
                .map(|it| it.ok().map(|it| (it.pid, it.screen)));
            assert_eq!(seen, alone);
            let shown = seen
                .map(|(_, it)| (it.lines().next().unwrap().trim().to_owned(), it.title.clone()));
            assert_eq!(
                shown,
                (index != 7).then(|| (format!("screen {index}"), format!("title {index}")))
            );
        }
    });
}
