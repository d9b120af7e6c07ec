//! Signs of a person for which tmux keeps no time.

use std::io::Write;
use std::process::Stdio;

use crate::support::{Daemon, Lab, QUICK, Terminal, in_lab, now, overloaded, until};

fn is_present(lab: &Lab) -> bool {
    lab.json(&["status"])["present"] == true
}

/// Waits until any input would move the access time of a terminal that was last read then, and
/// would be too late for the start of its program or for a key of the daemon's. The access time
/// is in whole seconds, so it can be a second earlier than the key.
fn until_input_shows(since: f64) {
    until("the next step of the access time", || {
        now() > (since + 6.0).max((since / 8.0).ceil() * 8.0) + 0.2
    });
}

#[test]
fn typing_through_iterm2_is_presence_but_a_programs_keys_and_our_own_are_not() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let driven = lab.tmux(&["new-session", "-dPF", "#{pane_id}", "-s", "driven", "cat"]);
        let mut iterm = Terminal::open(lab, "tmux -CC attach -t api");
        let mut attach = lab.command("tmux");
        attach.args(["-C", "attach", "-t", "driven"]).stdin(Stdio::piped()).stdout(Stdio::null());
        let mut program = Daemon(attach.spawn().unwrap());
        until("both clients", || lab.tmux(&["list-clients"]).lines().count() == 2);
        agent.go([overloaded(1)]);
        until_input_shows(now());

        let _daemon = lab.start(QUICK);
        agent.until_request(1);
        let continued_at = now();
        writeln!(program.0.stdin.as_mut().unwrap(), "send-keys -t {driven} x Enter").unwrap();
        iterm.type_in("list-windows\r");
        lab.until_logged("recovered");
        // A new pane has the server asked again.
        lab.tmux(&["new-window", "-d", "-t", "api:", "cat"]);
        until_input_shows(continued_at);
        assert!(!is_present(lab));

        iterm.type_in(&format!("send -t {} 0x61\r", agent.pane));
        agent.until_shown("❯\u{a0}a");
        lab.tmux(&["new-window", "-d", "-t", "api:", "cat"]);
        until("presence", || is_present(lab));
        lab.until_logged("typing at a tmux client in control mode");
    });
}

#[test]
fn typing_to_an_agent_outside_tmux_is_presence() {
    in_lab(|lab| {
        let _for_its_settings = lab.claude("first");
        let line = lab.line_as("api", "cd ~/project; exec claude --name api");
        let mut terminal = Terminal::open(lab, &line);
        let _daemon = lab.start(QUICK);
        assert!(lab.until_state("api", "idle")["pane"].is_null());
        until_input_shows(now());
        assert!(!is_present(lab));
        terminal.type_in("a");
        until("presence", || is_present(lab));
    });
}
