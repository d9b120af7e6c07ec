//! Commands and questions for another host.

use serde_json::{Value, json};

use super::keys;
use crate::support::{Network, QUICK, bash, in_lab, until};

#[test]
fn a_command_reaches_the_host_that_owns_the_session_and_is_checked_there() {
    in_lab(|_| {
        let network = Network::new();
        let [dev, lap] = network.joined(["dev", "lap"], QUICK, "", &[]);
        let (api, own) =
            (dev.claude("api"), lap.claude_with("own", &["--allowedTools", "Bash"], &[]));
        [&dev, &lap].iter().for_each(|host| drop(host.actor("twin", &["say:Ready."])));
        until("four rows", || {
            lap.sessions().iter().filter(|it| it["state"] == "idle").count() == 4
        });

        assert_eq!(lap.json(&["send", "api", "!hello"])["key"], "s1@dev");
        api.until_request(0);
        assert_eq!(api.prompts(), ["[person] !hello"]);
        let twin = lap.run(&["send", "twin", "hello"]);
        assert!(twin.code == 2 && twin.err.contains("twin@lap or twin@dev"), "{twin:?}");
        assert_eq!(lap.ok(&["send", "Twin@DEV", "hello"]), "Delivered to twin@dev.\n");
        assert_eq!(lap.ok(&["send", "twin@lap", "hello"]), "Delivered to twin.\n");
        assert_eq!(lap.run(&["send", "api@nowhere", "hello"]).code, 3);
        for refused in
            [&["send", "--raw", "api", "/clear"][..], &["goal", "api@dev", "--check", "true"]]
        {
            let ran = lap.run(refused);
            assert!(ran.code == 4 && ran.err.contains("never crosses the hub"), "{ran:?}");
        }

        let atc = crate::support::isolate::atc_bin().display().to_string();
        let tries = format!("{atc} stop api; {atc} pause; {atc} hub invite; {atc} send api hi");
        own.go([bash(&tries)]);
        let said = own.until_result(1);
        assert!(
            said.matches("an agent may only").count() == 3 && said.contains("Delivered to api@dev"),
            "{said}"
        );
        api.until_request(1);
        assert_eq!(api.prompts()[1], "[agent s1 on lap] hi");

        let paused = |host: &str| {
            lap.sessions().iter().filter(|it| it["host"] == host && it["paused"] == true).count()
        };
        lap.ok(&["pause", "--host", "dev"]);
        until("dev's pause", || (paused("dev"), paused("lap")) == (2, 0));
        assert!(lap.ok(&["status"]).contains("Sessions on dev are paused."));
        lap.ok(&["resume"]);
        lap.ok(&["pause", "api"]);
        until("one pause", || paused("dev") == 1);
        lap.ok(&["resume", "s1@dev"]);
        let results = lap.json(&["broadcast", "--filter", "twin", "rebase"])["results"].clone();
        assert_eq!(
            Value::from_iter(results.as_array().unwrap().iter().map(|it| it["status"].clone())),
            json!(["delivered", "delivered"])
        );
        assert!(lap.ok(&["limit", "api", "--budget", "9 USD"]).contains("9 USD"));
        assert!(dev.ok(&["limit"]).contains("Limit on api"));

        lap.until_state("api", "idle");
        let explained = lap.json(&["explain", "api"]);
        assert!(
            explained["log"].to_string().contains("agent s1 on lap")
                && explained["spend"]["tokens"].as_u64() > Some(0),
            "{explained}"
        );
        assert!(lap.ok(&["cost"]).contains("api@dev"));
        assert!(!lap.ok(&["cost", "--host", "lap"]).contains("@dev"));
        let report = lap.ok(&["report"]);
        assert!(
            report.contains("api@dev finished at") && report.contains("own finished at"),
            "{report}"
        );
        assert!(!lap.ok(&["report", "--host", "dev"]).contains("own finished at"));
        until("the twins' turns to end", || lap.ok(&["status", "--line"]) == "4 idle\n");
        assert_eq!(lap.run(&["status", "--host", "nowhere"]).code, 3);

        assert!(lap.ok(&["stop", "api"]).starts_with("api@dev "));
        assert!(lap.ok(&["revive", "api"]).contains("Revived api"));
        assert_eq!(keys(&lap, &["--host", "lap"]), [json!("s1"), json!("s2")]);
    });
}

#[test]
fn a_command_that_was_held_up_never_runs_late() {
    in_lab(|_| {
        let network = Network::new();
        let [dev, lap] = network.joined(["dev", "lap"], QUICK, "", &[]);
        lap.actor("api", &["say:Ready."]);
        dev.until_state("api", "idle");
        let frozen = nix::unistd::Pid::from_raw(lap.daemon_pid() as i32);
        let signal = |signal| nix::sys::signal::kill(frozen, signal).unwrap();

        lap.cut_off();
        assert_eq!(dev.run(&["send", "api", "while cut off"]).code, 3);
        lap.reconnect();
        until("a send to get through", || dev.run(&["send", "api", "after the cut"]).code == 0);
        signal(nix::sys::signal::Signal::SIGSTOP);
        assert_eq!(dev.run(&["stop", "api"]).code, 3);
        signal(nix::sys::signal::Signal::SIGCONT);
        until("a send to get through", || dev.run(&["send", "api", "after the freeze"]).code == 0);

        lap.scan_for(3);
        let log = lap.output();
        assert!(!log.contains("while cut off") && !log.contains(" stop: "), "{log}");
        assert_eq!(log.matches("queued: ").count(), 2, "{log}");
    });
}
