//! The demo, as a newcomer meets it.

use std::path::Path;

use crate::support::isolate::demo_bin;
use crate::support::{Lab, in_lab, until};

/// Its pane, and its private home.
fn start(lab: &Lab, shell: &str) -> (String, String) {
    let line = format!("{shell} {}; echo exit $?; exec sleep 600", demo_bin().display());
    let pane = lab.tmux(&["new-session", "-dPF", "#{pane_id}", "-x", "110", "-y", "90", &line]);
    shows(lab, &pane, "The agents are stand-ins");
    lab.tmux(&["send-keys", "-t", &pane, "Enter"]);
    shows(lab, &pane, "A stand-in: no agent runs here");
    let daemon = crate::support::Ran::of(lab.command("pgrep").args(["-f", "^fleet-atc run"])).out;
    let home =
        fleet_atc::host::process::environment(daemon.trim().parse().unwrap())["HOME"].clone();
    assert!(Path::new(&home).join(".claude/sessions").is_dir());
    (pane, home)
}

#[track_caller]
fn shows(lab: &Lab, pane: &str, words: &str) -> String {
    let screen = || lab.tmux(&["capture-pane", "-pJ", "-t", pane]);
    until(words, || screen().contains(words));
    screen()
}

fn has_left_nothing(lab: &Lab, home: &str) {
    let left =
        || crate::support::Ran::of(lab.command("pgrep").args(["-f", "stand-in|^fleet-atc"])).out;
    until("its processes to go", || left().is_empty() && !Path::new(home).exists());
    assert_eq!(std::fs::read_dir(lab.home()).unwrap().count(), 1, "only the project is there");
}

#[test]
fn plays_a_night_and_leaves_nothing_behind() {
    in_lab(|lab| {
        let (pane, home) = start(lab, "");
        let screen = shows(lab, &pane, "removes all that it made");
        for words in [
            "schema: Should the orders go in Postgres or SQLite?",
            "api recovered from an error at",
            "docs recovered from a usage limit at",
            "crawler was interrupted at",
            "deploy was lost at",
            "| The flaky test was a race in the fixture, and is fixed.",
        ] {
            assert!(screen.contains(words), "no {words:?} in\n{screen}");
        }
        assert!(
            std::fs::read_to_string(format!("{home}/report.html")).unwrap().contains("Timeline")
        );
        lab.tmux(&["send-keys", "-t", &pane, "Enter"]);
        shows(lab, &pane, "exit 0");
        has_left_nothing(lab, &home);
    });
}

#[test]
fn cleans_up_when_its_terminal_is_closed() {
    in_lab(|lab| {
        // With no shell above it, the hang-up signals the demo alone, and `top` has to notice by itself.
        let (pane, home) = start(lab, "exec");
        lab.tmux(&["kill-pane", "-t", &pane]);
        has_left_nothing(lab, &home);
    });
}
