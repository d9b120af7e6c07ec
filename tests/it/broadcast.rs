//! `broadcast` and `sequence`

use serde_json::{Value, json};

use crate::support::isolate::atc_bin;
use crate::support::{QUICK, Ran, bash, fails, in_lab, question};

fn by_name(ran: &Ran, key: &str) -> Value {
    let results =
        serde_json::from_str::<Value>(&ran.out).unwrap()["results"].as_array().unwrap().clone();
    results.iter().map(|row| (row["name"].as_str().unwrap(), row[key].clone())).collect()
}

#[test]
fn a_broadcast_says_what_became_of_it_at_each_session() {
    in_lab(|lab| {
        let [api, busy] = ["api", "api-busy"].map(|name| lab.claude(name));
        let (caller, _outside) =
            (lab.claude_with("caller", &["--allowedTools", "Bash"], &[]), lab.stand_in("outside"));
        assert_eq!(lab.run(&["broadcast", "--all", "hi"]).code, 3);
        let _daemon = lab.start(QUICK);
        let brain = lab.brain("tower", &["--no-heartbeat"]);
        busy.go([json!({"hang": 600})]);
        for wrong in [
            &["hi"][..],
            &["--filter", "(", "hi"],
            &["--filter", "", "hi"],
            &["--all", "--cwd", "a", "hi"],
        ] {
            assert_eq!(lab.run(&[&["broadcast"], wrong].concat()).code, 2, "{wrong:?}");
        }
        assert_eq!(lab.run(&["broadcast", "--filter", "API", "--cwd", "/src", "hi"]).code, 3);

        let dry = lab.run(&["broadcast", "--all", "--dry-run", "--json", "never"]);
        let all = lab.run(&["broadcast", "--all", "--json", "/clear"]);
        assert_eq!(
            by_name(&dry, "status"),
            json!({"api": "would-send", "api-busy": "would-send", "caller": "would-send", "outside": "refused"})
        );
        assert_eq!(
            by_name(&all, "status"),
            json!({"api": "delivered", "api-busy": "queued", "caller": "delivered", "outside": "refused"})
        );
        assert!(all.code == 3 && all.err.contains("needs --raw"), "{all:?}");

        lab.until_state("caller", "idle");
        lab.until_state("api", "idle");
        caller.go([bash(&format!(
            "{} broadcast --cwd home --filter '^(api|caller|tower)$' hello",
            atc_bin().display()
        ))]);
        assert!(!caller.until_result(2).contains("caller"));
        api.until_request(1);
        assert_eq!(api.prompts(), ["[person] /clear", "[agent caller] hello"]);
        assert_eq!(brain.requests().len(), 0);
    });
}

#[test]
fn a_sequence_waits_for_each_turn_and_stops_only_the_session_that_cannot_go_on() {
    in_lab(|lab| {
        let names = ["slow", "failing", "asking", "prose", "hanging"];
        let [slow, failing, asking, prose, hanging] =
            names.map(|name| lab.claude_with(name, &["--allowedTools", "Bash"], &[]));
        let _daemon = lab.start(QUICK);
        slow.script([
            json!({"text": "First this.", "tool": "Bash", "input": {"command": "sleep 2"}}),
        ]);
        failing.script([
            json!({"text": "Fine."}),
            fails(400, "invalid_request_error", "Your credit balance is too low"),
        ]);
        asking.script([question()]);
        prose.script([json!({"text": "Shall I?"})]);
        let ran = lab.run(&["sequence", "--json", "--filter", "^[^h]", "one", "two", "three"]);
        assert_eq!(
            by_name(&ran, "steps_done"),
            json!({"slow": 3, "failing": 1, "asking": 0, "prose": 0})
        );
        assert!(ran.code == 3 && ran.err.contains("slow: step 2 of 3 is done"), "{ran:?}");
        assert_eq!(slow.prompts(), ["[person] one", "", "[person] two", "[person] three"]);
        assert!(!failing.prompts().concat().contains("three"));
        assert_eq!((asking.requests().len(), prose.requests().len()), (1, 1));

        // A step that could not go in time must not go later.
        hanging.draft("wait");
        let ran = lab.run(&["sequence", "--filter", "hanging", "--timeout", "2", "one"]);
        assert!(ran.code == 3 && ran.out.contains("holds a draft"), "{ran:?}");
        hanging.script([json!({"hang": 600})]);
        hanging.press("Enter");
        lab.until_state("hanging", "working");
        assert!(
            lab.run(&["sequence", "--filter", "hanging", "--timeout", "2s", "two"])
                .out
                .contains("timed out")
        );
        assert_eq!(lab.json(&["explain", "hanging"])["mailbox"], json!([]));

        let before = lab.until_state("slow", "idle")["id"].clone();
        lab.ok(&["sequence", "--filter", "slow", "--raw", "/clear", "afresh"]);
        assert_eq!(slow.prompts().last().unwrap(), "afresh");
        assert_ne!(lab.until_state("slow", "idle")["id"], before);
    });
}
