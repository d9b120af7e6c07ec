//! Questions in prose: their options, the answers to them, and `recover.go_on`.

mod corpus;
mod lead_in;

use serde_json::{Value, json};

use crate::support::{Lab, QUICK, Receiver, in_lab, until};

const CHOICE: &str =
    "It is a race.\n\nWould you like me to:\n\n1. **Add a lock** - slower\n2. Retry the test";

fn says(text: &str) -> Value {
    json!({"text": text})
}

fn ask(lab: &Lab, words: &str) -> (String, Value) {
    let need = lab.until_need(words);
    assert_eq!((&need["kind"], &need["form"]), (&json!("ask"), &json!("text")));
    (need["id"].as_str().unwrap().to_owned(), need["options"].clone())
}

fn has_finished(lab: &Lab, words: &str) -> bool {
    lab.output().contains(&format!("finished: {words}"))
}

#[test]
fn an_option_reaches_the_agent_with_its_number_and_its_words() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start("");
        let leave = "Let me know if you want me to continue with step 4.";
        let lettered = "Which one?\nA) Postgres\nB) SQLite";
        let closing = "Why did it fail? A stale lock. Let me know if you need anything else.";
        agent.go([CHOICE, leave, lettered, CHOICE, closing].map(says));

        let (id, options) = ask(lab, "2. Retry the test");
        assert_eq!(options, json!(["Add a lock", "Retry the test"]));
        let refused = lab.run(&["answer", &id, "3"]);
        assert!(refused.code == 2 && refused.err.contains("not one of the options"), "{refused:?}");
        lab.ok(&["answer", &id, "2"]);
        let (id, options) = ask(lab, "step 4");
        assert_eq!(options, json!(["Go on"]));
        lab.ok(&["answer", &id, "Go on"]);
        lab.ok(&["answer", &ask(lab, "Postgres").0, "b"]);
        lab.ok(&["answer", &ask(lab, "Retry the test").0, "--text", "2"]);

        until("the last reply", || has_finished(lab, closing));
        assert_eq!(lab.needs().len(), 0);
        let answers = ["Option 2: Retry the test", "Yes, go on.", "Option B: SQLite", "2"];
        assert_eq!(agent.prompts()[1..], answers.map(|it| format!("[person] {it}")));
    });
}

#[test]
fn leave_to_go_on_is_given_quietly_up_to_the_cap_and_never_for_a_risky_step() {
    in_lab(|lab| {
        let (agent, hook) = (lab.claude("api"), Receiver::start());
        let policy = format!("{QUICK}go_on = 2\n{}", hook.channel());
        let _daemon = lab.start(&policy);
        let risky = "Step 3 drops the old table.\n\nShall I go on with step 3?";
        let step = |n| format!("Step {} is done. Shall I go on with step {n}?", n - 1);
        agent.go([&step(2), risky, &step(4), &step(5)].map(says));

        let rung = hook.until_post(0);
        assert_eq!((&rung["text"], &rung["options"]), (&json!(risky), &json!(["Go on"])));
        lab.ok(&["answer", rung["id"].as_str().unwrap(), "1"]);
        assert_eq!(hook.until_post(2)["text"], step(5));
        assert_eq!(hook.types(), ["need.opened", "need.closed", "need.opened"]);
        let senders = agent.prompts().into_iter().skip(1);
        let senders = senders.map(|it| it.split_once(" Yes, go on.").unwrap().0.to_owned());
        assert_eq!(Vec::from_iter(senders), ["[fleet-atc]", "[person]", "[fleet-atc]"]);
    });
}

#[test]
fn a_crash_at_any_step_sends_no_second_yes() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let policy = format!("{QUICK}go_on = 9");
        for (turn, step) in ["asked whether to go on", "Yes, go on."].into_iter().enumerate() {
            let mut daemon = lab.start(&policy);
            let before = lab.output().matches(step).count();
            let last = format!("Finished part {turn}.");
            agent.go(["Shall I go on?", &last].map(says));
            until(step, || lab.output().matches(step).count() > before);
            daemon.signal(nix::sys::signal::Signal::SIGKILL);
            daemon.until_exit();
            let _daemon = lab.start(&policy);
            // Killed between its record and its paste, the yes is given up and the person asked.
            until("an end", || has_finished(lab, &last) || !lab.needs().is_empty());
            lab.scan_for(1);
        }
        let prompts = agent.prompts();
        assert!(prompts.iter().any(|it| it.contains("Yes, go on.")), "{prompts:?}");
        assert!(prompts.windows(2).all(|it| it[0] == "go" || it[1] == "go"), "{prompts:?}");
    });
}
