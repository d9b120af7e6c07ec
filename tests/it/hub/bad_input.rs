//! What is wrong on the hub is a problem in `status` and `doctor`, and disturbs nothing local.

use serde_json::json;

use crate::support::{Lab, QUICK, in_lab, until};

#[track_caller]
fn is_reported(lab: &Lab, words: &str) {
    lab.until_problem(words);
    let doctor: serde_json::Value =
        serde_json::from_str(&lab.run(&["doctor", "--json"]).out).unwrap();
    let has_it = |it: &serde_json::Value| {
        it["check"] == "hub" && it["status"] == "fail" && it["detail"].to_string().contains(words)
    };
    assert!(doctor["checks"].as_array().unwrap().iter().any(has_it), "{doctor}");
}

fn state(protocol: u32, state: serde_json::Value) -> Vec<u8> {
    json!({"protocol": protocol, "version": "9.1.0", "state": state}).to_string().into()
}

#[test]
fn a_wrong_token_and_a_taken_name_shut_out_only_the_host_that_has_them() {
    in_lab(|dev| {
        dev.with_nats();
        let _daemon = dev.start("");
        let invite =
            dev.json(&["hub", "setup", "--name", "dev"])["invite"].as_str().unwrap().to_owned();
        let lap = Lab::new();
        let join = |more: &[&str]| {
            lap.run(&[&["hub", "join", &invite, "--url", "nats://127.0.0.1"], more].concat())
        };
        let wrong = lap.write("wrong", "wr0ng").display().to_string();
        let refused = join(&["--token-file", &wrong]);
        assert!(
            refused.code == 3
                && refused.err.contains("does not accept its token")
                && !refused.err.contains("wr0ng"),
            "{refused:?}"
        );
        assert_eq!(join(&["--name", "Dev"]).code, 4);
        assert_eq!(lap.run(&["hub", "join", &invite[..invite.len() - 9]]).code, 2);
        assert!(!lap.home().join(".config/fleet-atc").exists());

        let token = dev.home().join(".config/fleet-atc/secrets/hub").display().to_string();
        for (file, words) in
            [(&wrong, "does not accept its token"), (&token, "another host there is called dev")]
        {
            let _daemon = lap.start(&format!(
                "[hub]\nurl = 'nats://127.0.0.1'\nname = 'dev'\ntoken = {{ file = '{file}' }}"
            ));
            is_reported(&lap, words);
            lap.ok(&["pause"]);
            let status = dev.json(&["status"]);
            assert!(status["problems"] == json!([]) && status["paused"] == false, "{status}");
        }
        dev.ok(&["hub", "status"]);
    });
}

#[test]
fn junk_another_version_and_a_wrong_clock_are_problems_and_change_nothing() {
    in_lab(|dev| {
        dev.with_nats();
        let _daemon = dev.start(QUICK);
        dev.ok(&["hub", "setup", "--name", "dev"]);
        dev.ok(&["limit", "--budget", "5 USD"]);
        let cleared = json!({"limit": {"changed": [i64::MAX, "new"]}});
        dev.publish("$KV.fleet-atc.state.new", &state(99, cleared.clone()));
        is_reported(dev, "new runs fleet-atc 9.1.0");
        dev.publish("$KV.fleet-atc.state.junk", &vec![b'['; 1 << 20]);
        is_reported(dev, "under state.junk is not a host's state");
        let mut rich = cleared;
        rich["spent"] = json!({"usd": -9, "tokens": 0});
        dev.publish("$KV.fleet-atc.state.rich", &state(1, rich));
        is_reported(dev, "cannot be right");
        dev.publish("$KV.fleet-atc.ledger.evil.2e2e.0", b"{}\n");
        is_reported(dev, "nothing that this version knows");
        dev.publish("fleet-atc.call.dev", br#"{"command": ["person", {"pause": {}}]}"#);
        is_reported(dev, "is no call");
        dev.publish("$KV.fleet-atc.state.dev", b"overwritten");
        assert_eq!(dev.json(&["limit"])["limits"][0]["budget"]["usd"], 5.0);
        assert_eq!((dev.hosts().len(), &dev.json(&["status"])["paused"]), (1, &json!(false)));

        // A deadline ten minutes off, by a clock that is an hour ahead.
        let theirs = || jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
        let ends = theirs() + jiff::SignedDuration::from_mins(10);
        let beat = || {
            dev.publish(
                "fleet-atc.beat.fast",
                json!([1, theirs().as_millisecond(), 200, false]).to_string().as_bytes(),
            )
        };
        beat();
        let terms = json!({"since": theirs(), "deadline": ends, "ends": ends});
        let limit = json!({"changed": [theirs().as_millisecond(), "fast"]});
        dev.publish("$KV.fleet-atc.state.fast", &state(1, json!({"limit": limit, "terms": terms})));
        dev.publish("$KV.fleet-atc.page.fast.1", br#"{"sessions": 7}"#);
        is_reported(dev, "the clock of fast is about 60 min ahead");
        is_reported(dev, "rows that fast has put on the hub cannot be read");
        until("its deadline by our clock", || {
            ["(in 9m)", "(in 10m)"].iter().any(|it| dev.ok(&["limit"]).contains(it))
        });
        dev.ok(&["limit", "--clear"]);
        dev.scan_for(1);
        assert_eq!(dev.json(&["limit"])["limits"], json!([]));

        dev.actor("api", &["error"]);
        dev.until_logged("recovered");
    });
}
