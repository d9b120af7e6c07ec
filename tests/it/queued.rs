//! Text that is sent to a working session, with the real CLI and default settings.

use serde_json::{Value, json};

use crate::ceilings::stays_silent;
use crate::support::{Engine, Lab, Receiver, in_lab, overloaded, until};

fn slowly(mut step: Value) -> Value {
    step["hang"] = json!(3);
    step
}

fn waits_out_a_question_and_goes_one_for_each_turn(lab: &Lab, engine: Engine) {
    let (hook, agent) = (Receiver::start(), engine.start(lab, "api"));
    let _daemon = lab.start(&format!("notify.hold = '1s'\n{}", hook.channel()));
    lab.ok(&["away"]);
    let question = json!({"text": "Should I really drop the users table?"});
    agent.go([
        slowly(question),
        json!({"text": "Kept."}),
        json!({"text": "Shall I deploy?", "hang": 1}),
    ]);
    lab.until_state("api", "working");
    for task in ["task four", "task five"] {
        assert_eq!(lab.json(&["send", "api", task])["status"], "queued");
    }
    assert!(hook.until_post(0)["text"].as_str().unwrap().contains("drop the users table"));
    assert_eq!(stays_silent(lab, &agent), 1);
    lab.ok(&["send", "api", "keep it"]);
    lab.until_need("Shall I deploy?");
    assert_eq!(stays_silent(lab, &agent), 3);
    lab.ok(&["send", "api", "not yet"]);
    agent.until_request(4);
    let expected = ["go", "keep it", "task four", "not yet", "task five"];
    let prompts = agent.prompts();
    assert!(prompts.iter().zip(expected).all(|(it, words)| it.contains(words)), "{prompts:?}");
}

#[test]
fn is_no_reply_to_a_later_question() {
    in_lab(|lab| waits_out_a_question_and_goes_one_for_each_turn(lab, Engine::Claude));
}

#[test]
fn is_no_reply_to_a_later_question_of_codex() {
    in_lab(|lab| waits_out_a_question_and_goes_one_for_each_turn(lab, Engine::Codex));
}

#[test]
fn waits_for_the_retry_after_an_error_and_out_an_interrupt() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start("");
        agent.go([slowly(overloaded(1)), json!({"text": "Done."}), json!({"hang": 600})]);
        lab.until_state("api", "working");
        lab.ok(&["send", "api", "task four"]);
        agent.until_request(2);
        let prompts = agent.prompts();
        assert!(prompts[1] == "continue" && prompts[2].contains("task four"), "{prompts:?}");

        // A prompt that is confirmed after the deadline would count as its person taking it up again.
        until("both texts to be confirmed", || lab.output().matches(" confirmed: ").count() == 2);
        lab.until_state("api", "working");
        lab.ok(&["send", "api", "task five"]);
        lab.ok(&["limit", "--until", "0s"]);
        lab.until_need("was interrupted");
        assert_eq!(stays_silent(lab, &agent), 3);
        assert!(lab.ok(&["explain", "api"]).contains("turn was interrupted"));
    });
}
