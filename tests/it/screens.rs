//! Screens and key bindings as people set them up. The recordings in `tests/recordings/screens/`
//! cover many more screens, without a key being pressed.

use serde_json::{Value, json};

use crate::support::{Agent, Daemon, Engine, Lab, QUICK, in_lab, until, until_some};

fn policy() -> String {
    format!("{QUICK}[ceiling]\nwrap_up = '0s'\n")
}

/// tmux then tells its panes their colours, as it does those of a terminal that is attached.
fn tell_colours(lab: &Lab) {
    lab.tmux(&["new-session", "-d", "-s", "colours", "cat"]);
    lab.tmux(&["set-option", "-g", "window-style", "bg=#202020,fg=#eeeeee"]);
}

const TRUE_COLOUR: (&str, &str) = ("LAB_ENV", "COLORTERM=truecolor");

fn until_reachable(lab: &Lab, agent: &Agent) {
    until("its pane", || lab.until_state(&agent.name, "idle")["via"] == "pane");
}

/// Sends a text whose turn fails, and waits for the retry, which the model never answers.
fn send_and_retry(lab: &Lab, agent: &Agent, engine: Engine) {
    let (before, failure) = (agent.requests().len(), engine.transient());
    let failures = failure["times"].as_u64().unwrap_or(1) as usize;
    agent.script([failure, json!({"hang": 600})]);
    until_reachable(lab, agent);
    lab.ok(&["send", &agent.name, "add a parser"]);
    agent.until_request(before + failures);
    // What comes through a socket is in a frame, so these have been typed.
    let requests = agent.requests();
    let prompts = Vec::from_iter(requests.iter().map(|it| it["text"].as_str().unwrap()));
    assert_eq!(prompts[before].trim_end(), "[person] add a parser");
    let retry = if engine == Engine::Gemini { "[person] add a parser" } else { "continue" };
    assert_eq!(prompts[before + failures].trim_end(), retry);
}

/// A turn that the interrupt had missed would go on, or its session would be ended.
fn interrupt(lab: &Lab, agent: &Agent) {
    lab.until_state(&agent.name, "working");
    lab.ok(&["limit", &agent.name, "--until", "1s"]);
    lab.until_state(&agent.name, "idle");
}

fn bind(lab: &Lab, bindings: Value) {
    let file = json!({"bindings": [{"context": "Chat", "bindings": bindings}]});
    lab.write(".claude/keybindings.json", file.to_string());
}

#[test]
fn claude_code_is_reached_with_its_own_keys_under_a_quoted_menu_and_a_long_name() {
    in_lab(|lab| {
        let name = "a".repeat(60);
        let agent = lab.claude_with(&name, &[], &[("LAB_SIZE", "50x24")]);
        agent.go([json!({"text": "Pick one:\n\n❯ 1. Yes\n  2. No"})]);
        agent.until_shown("2. No");
        let keys = json!({"enter": "chat:newline", "ctrl+enter": "chat:submit", "escape": null, "ctrl+q": "chat:cancel"});
        bind(lab, keys);
        // The CLI takes a moment to read the file, and then its help names the key.
        agent.script([json!({"hang": 600})]);
        agent.enter("wait");
        agent.until_shown("ctrl+q to interrupt");
        agent.press("C-q");
        agent.until_shown("❯\u{a0}wait");
        agent.press("C-u");

        let _daemon = lab.start(&policy());
        assert!(agent.screen().contains("❯ 1. Yes"));
        send_and_retry(lab, &agent, Engine::Claude);
        interrupt(lab, &agent);
    });
}

#[test]
fn claude_code_is_continued_through_its_socket_where_keys_would_go_astray() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let task =
            json!({"description": "Look", "prompt": "look", "subagent_type": "general-purpose"});
        agent.subagent().script([json!({"hang": 600})]);
        agent.go([json!({"tool": "Agent", "input": task})]);
        agent.until_shown("Waiting for 1 background agent");
        let press = |steps: &[(&str, &str)]| {
            for (key, shown) in steps {
                agent.press(key);
                agent.until_shown(shown);
            }
        };
        press(&[("Down", "❯ ● main"), ("Down", "enter to view"), ("Enter", "Message @")]);
        press(&[("Escape", "esc to stop"), ("Escape", "stopped")]);
        let _daemon = lab.start(QUICK);
        // Gives whether the text was typed, which leaves it with no frame around it.
        let send = |text: &str| {
            lab.until_state("api", "idle");
            lab.ok(&["send", "api", text]);
            let texts = || agent.requests().into_iter().map(|it| it["text"].to_string());
            let sent = until_some(text, || texts().find(|it| it.contains(text)));
            !sent.contains("Another Claude session")
        };
        assert!(!send("first") && agent.screen().contains("Message @"));

        press(&[("Down", "❯ ◯ main"), ("Enter", "❯ ● main")]);
        press(&[("Escape", "? for shortcuts")]);
        assert!(send("second"));
        bind(lab, json!({"enter": "chat:newline"}));
        assert!(!send("third") && !agent.screen().contains("❯\u{a0}[person]"));
        assert_eq!(agent.subagent().requests().len(), 1);
    });
}

#[test]
fn claude_code_is_reached_in_screen_reader_mode_and_interrupted_in_vims_insert_mode() {
    in_lab(|lab| {
        let agent = lab.claude_with("api", &["--settings", r#"{"editorMode": "vim"}"#], &[]);
        let daemon = lab.start(&policy());
        agent.go([json!({"hang": 600})]);
        agent.draft("mine");
        agent.until_shown("-- INSERT --");
        lab.until_state("api", "working");
        lab.ok(&["limit", "api", "--until", "1s"]);
        // What the log calls an interrupt has to be one, with no second try.
        lab.until_logged(") interrupted:");
        drop(daemon);
        agent.until_shown("Interrupted");
        assert!(agent.screen().contains("❯\u{a0}mine"));

        let flat =
            lab.claude_with("flat", &["--ax-screen-reader"], &[("LAB_READY", "manual mode on")]);
        let _daemon = lab.start(&policy());
        send_and_retry(lab, &flat, Engine::Claude);
    });
}

#[test]
fn codex_is_reached_in_a_shaded_box_with_its_own_keys_and_not_in_a_side_chat() {
    in_lab(|lab| {
        tell_colours(lab);
        let keymap = [
            "composer.submit='ctrl-j'",
            "editor.insert_newline='enter'",
            "chat.interrupt_turn='f12'",
        ];
        let keymap = keymap.map(|it| format!("--config=tui.keymap.{it}"));
        let args = Vec::from_iter(keymap.iter().map(String::as_str).chain(["--no-daemon"]));
        let agent = lab.other("codex", "api", &args, &[TRUE_COLOUR, ("LAB_SIZE", "80x24")]);
        let _daemon = lab.start(&policy());
        until_reachable(lab, &agent);
        lab.ok(&["send", "api", "go"]);
        agent.until_shown("Worked for");
        assert!(!agent.screen().contains("───"));
        let main = lab.until_state("api", "idle")["id"].clone();

        agent.enter("/side");
        agent.until_shown("Side from main thread");
        lab.ok(&["send", "api", "hello"]);
        lab.until_logged("go back to the main conversation");
        assert_eq!((agent.requests().len(), &lab.until_state("api", "idle")["id"]), (1, &main));
        agent.press("C-_");
        agent.until_request(1);
        assert!(agent.screen().contains("Main [default]"));

        send_and_retry(lab, &agent, Engine::Codex);
        interrupt(lab, &agent);
        let _send = Daemon(lab.atc().args(["send", "api", "--raw", "/status"]).spawn().unwrap());
        agent.until_shown("Session status");
    });
}

#[test]
fn copilot_is_reached_in_a_shaded_box_in_vims_normal_mode() {
    in_lab(|lab| {
        tell_colours(lab);
        lab.write(".copilot/settings.json", r#"{"editorMode": "vim"}"#);
        let agent = lab.other("copilot", "api", &[], &[TRUE_COLOUR]);
        agent.until_shown("╹▀▀");
        agent.press("Escape");
        agent.until_shown("-- NORMAL --");
        let _daemon = lab.start(&policy());
        agent.script([json!({"hang": 600})]);
        until_reachable(lab, &agent);
        lab.ok(&["send", "api", "add a parser"]);
        agent.until_request(0);
        assert_eq!(agent.prompts()[0].trim_end(), "[person] add a parser");
        interrupt(lab, &agent);
    });
}

#[test]
fn gemini_is_reached_in_vim_mode_with_its_own_keys() {
    in_lab(|lab| {
        let settings = json!({"general": {"vimMode": true, "maxAttempts": 1},
            "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": false}}});
        lab.write(".gemini/settings.json", settings.to_string());
        let keys = json!([{"command": "input.newline", "key": "enter"},
            {"command": "-input.newline", "key": "alt+enter"}, {"command": "input.submit", "key": "alt+enter"}]);
        lab.write(".gemini/keybindings.json", keys.to_string());
        let agent = lab.other("gemini", "api", &[], &[("LAB_READY", "for NORMAL mode")]);
        let _daemon = lab.start(&policy());
        send_and_retry(lab, &agent, Engine::Gemini);
        interrupt(lab, &agent);
    });
}
