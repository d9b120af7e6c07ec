//! The words before a permission prompt, in the real CLIs.

use serde_json::{Value, json};

use crate::support::{Engine, Lab, QUICK, bash, in_lab, streamed, until, until_some};

const WARNING: &str = "This loses the seed data.";

fn saying(words: &str, mut step: Value) -> Value {
    step["text"] = words.into();
    step
}

/// Waits until the prompt for this command has that lead-in, and approves it.
fn approve(lab: &Lab, command: &str, lead_in: Option<&str>) {
    let need = until_some(&format!("{lead_in:?} for {command}"), || {
        let need = lab.until_need(command);
        let text = need["text"].as_str().unwrap();
        let shown = text.split_once("had just written: “").map(|(_, it)| it.trim_end_matches('”'));
        (shown == lead_in && need["form"] == "permission").then(|| need.clone())
    });
    assert!(
        need["whole"] == true && need["text"].as_str().unwrap().starts_with("Allow "),
        "{need}"
    );
    lab.ok(&["answer", need["id"].as_str().unwrap(), "yes"]);
}

fn each_call_has_its_own_words(lab: &Lab, engine: Engine) {
    let agent = engine.start(lab, "api");
    let _daemon = lab.start(QUICK);
    until("a route", || lab.sessions().iter().any(|it| it["via"].is_string()));
    let mut two = saying("Two files, with DB_PASS=quzzle", bash("touch four"));
    two["also"] = json!([bash("touch five")]);
    agent.go([
        streamed(saying(&format!("I looked.\n\n{WARNING}"), bash("touch one"))),
        saying("This only lists files.", bash("ls")),
        streamed(bash("touch two")),
        saying("This one is quick.", bash("touch three")),
        streamed(two),
    ]);
    approve(lab, "touch one", Some(&format!("I looked. {WARNING}")));
    lab.until_need("touch two");
    lab.scan_for(1);
    approve(lab, "touch two", None);
    approve(lab, "touch three", Some("This one is quick."));
    approve(lab, "touch four", Some("Two files, with DB_PASS=[redacted]"));
    approve(lab, "touch five", Some("Two files, with DB_PASS=[redacted]"));
    agent.until_request(5);
}

#[test]
fn a_prompt_in_a_pane_has_the_words_that_led_to_it() {
    in_lab(|lab| each_call_has_its_own_words(lab, Engine::Claude));
}

#[test]
fn a_prompt_that_the_plugin_reports_has_the_words_that_led_to_it() {
    in_lab(|lab| each_call_has_its_own_words(lab, Engine::ClaudePlugin));
}
