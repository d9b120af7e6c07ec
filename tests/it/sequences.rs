//! `sequence` in the daemon, and `cancel`

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::isolate::atc_bin;
use crate::support::{
    Daemon, Lab, QUICK, Receiver, Terminal, bash, in_lab, limit, now, overloaded, until,
};

fn queued(lab: &Lab) -> Value {
    lab.json(&["explain", "api"])["queued"].clone()
}

/// A step that lasts until this file is there.
fn until_file(name: &str) -> Value {
    bash(&format!("until [ -e ~/{name} ]; do sleep 0.1; done"))
}

#[test]
fn a_sequence_waits_through_a_529_and_a_usage_limit() {
    in_lab(|lab| {
        let args = ["--settings", r#"{"autoContinueAtUsageLimit": false}"#];
        let agent = lab.claude_with("api", &args, &[("LAB_AUTH", "subscription")]);
        let hook = Receiver::start();
        let _daemon = lab.start(&format!("usage_limit.grace = '0s'\n{}", hook.channel()));
        agent.script([overloaded(1), json!({"text": "One."}), json!({"text": "Two."})]);
        let out = lab.ok(&["sequence", "--all", "one", "two"]);
        let lines = ["1 of 2 is sent", "1 of 2 is done", "2 of 2 is sent", "2 of 2 is done"];
        let lines = lines.map(|line| format!("api: step {line}\n")).concat();
        assert_eq!(out, lines + "1 of 1 session finished every step.\n");
        assert_eq!(agent.prompts(), ["[person] one", "continue", "[person] two"]);

        agent.script([limit("five_hour", now() + 5.0)]);
        let begun = lab.json(&["sequence", "--all", "--detach", "three", "four"]);
        assert_eq!(begun["results"][0]["status"], "running");
        let told = || Vec::from_iter(hook.posts().iter().map(|it| it.json.to_string())).concat();
        until("the notice", || told().contains("api: the sequence of 2 steps is finished"));
        assert_eq!(told().matches("the sequence").count(), 1);
        assert_eq!(agent.prompts()[3..], ["[person] three", "continue", "[person] four"]);
    });
}

#[test]
fn a_sequence_outlasts_its_terminal_and_the_daemon_and_ends_at_ctrl_c_or_cancel() {
    in_lab(|lab| {
        let (hook, agent) =
            (Receiver::start(), lab.claude_with("api", &["--allowedTools", "Bash"], &[]));
        let policy = format!("{QUICK}{}", hook.channel());
        let daemon = lab.start(&policy);
        let is_at = |sent: u64| queued(lab)["sequences"][0]["steps_sent"] == sent;
        agent.script([until_file("a")]);
        let terminal =
            Terminal::open(lab, &format!("{} sequence --all one two", atc_bin().display()));
        until("the first step", || is_at(1));
        drop((terminal, daemon));
        lab.write("a", "");
        agent.until_request(1);
        let _daemon = lab.start(&policy);
        assert!(hook.until_post(0).to_string().contains("the sequence of 2 steps is finished"));

        agent.script([until_file("b")]);
        let mut command =
            Daemon(lab.atc().args(["sequence", "--all", "three", "never"]).spawn().unwrap());
        until("the first step", || is_at(1));
        command.signal(Signal::SIGINT);
        assert_eq!(command.0.wait().unwrap().signal(), Some(Signal::SIGINT as i32));
        assert_eq!(queued(lab)["sequences"], json!([]));

        lab.until_state("api", "working");
        lab.ok(&["sequence", "--all", "--detach", "not this", "nor this"]);
        lab.ok(&["send", "api", "nor that"]);
        lab.ok(&["goal", "api", "--check", "false"]);
        let (shown, all) = (lab.ok(&["status"]), lab.sessions()[0]["queued"].clone());
        for part in
            ["goal `false`", "step 1 of 2: running; next is \"not this\"", "nor that\" waits"]
        {
            assert!(shown.contains(part), "{shown}");
        }
        assert_eq!((&all["goal"]["max"], &all["sequences"][0]["steps"]), (&json!(5), &json!(2)));
        assert_eq!(lab.ok(&["cancel", "api", "--messages"]), "Cancelled for api: 1 message.\n");
        assert_eq!(
            lab.ok(&["cancel", "--all"]),
            "Cancelled for api: 1 sequence, the goal `false`.\n"
        );
        lab.write("b", "");
        lab.ok(&["sequence", "--all", "last"]);
        let prompts = Vec::from_iter(agent.prompts().into_iter().filter(|it| !it.is_empty()));
        assert_eq!(prompts, ["one", "two", "three", "last"].map(|it| format!("[person] {it}")));
    });
}
