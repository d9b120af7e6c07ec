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

fn event_stream(events: impl Iterator<Item = String>) -> Value {
    let raw = String::from_iter(events.map(|event| format!("{event}\n\n")));
    json!({"raw": raw, "headers": {"content-type": "text/event-stream"}})
}

/// Each command with words of its own before it.
fn in_one_reply(calls: [(&str, &str); 2]) -> Value {
    let message = json!({"id": "m1", "role": "assistant", "model": "m", "content": [], "usage": {"input_tokens": 5}});
    let mut events = vec![json!({"type": "message_start", "message": message})];
    let blocks = calls.into_iter().flat_map(|(words, command)| {
        let call = json!({"type": "tool_use", "id": command.replace(' ', "_"), "name": "Bash", "input": {}});
        let input = json!({"command": command}).to_string();
        [
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": words})),
            (call, json!({"type": "input_json_delta", "partial_json": input})),
        ]
    });
    for (index, (block, delta)) in blocks.enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 5}}));
    events.push(json!({"type": "message_stop"}));
    event_stream(
        events.iter().map(|it| format!("event: {}\ndata: {it}", it["type"].as_str().unwrap())),
    )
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
        in_one_reply([(WARNING, "touch six"), ("This is harmless.", "touch seven")]),
    ]);
    approve(lab, "touch one", Some(&format!("I looked. {WARNING}")));
    lab.until_need("touch two");
    lab.scan_for(1);
    approve(lab, "touch two", None);
    approve(lab, "touch three", Some("This one is quick."));
    approve(lab, "touch four", Some("Two files, with DB_PASS=[redacted]"));
    approve(lab, "touch five", Some("Two files, with DB_PASS=[redacted]"));
    approve(lab, "touch six", Some(WARNING));
    approve(lab, "touch seven", Some("This is harmless."));
    agent.until_request(6);
}

#[test]
fn a_prompt_in_a_pane_has_the_words_that_led_to_it() {
    in_lab(|lab| each_call_has_its_own_words(lab, Engine::Claude));
}

#[test]
fn a_prompt_that_the_plugin_reports_has_the_words_that_led_to_it() {
    in_lab(|lab| each_call_has_its_own_words(lab, Engine::ClaudePlugin));
}

/// A reply of words and then a call, in the wire format of an engine that is not Claude Code.
fn words_and_call(engine: Engine, words: &str, step: &Value) -> Value {
    let (name, input) = (&step["tool"], &step["input"]);
    let events = match engine {
        Engine::Gemini => {
            let parts = json!([{"text": words}, {"functionCall": {"name": name, "args": input}}]);
            let content = json!({"role": "model", "parts": parts});
            vec![json!({"candidates": [{"content": content, "finishReason": "STOP"}]})]
        }
        Engine::Copilot => {
            let function = json!({"name": name, "arguments": input.to_string()});
            let call = json!({"index": 0, "id": "c1", "type": "function", "function": function});
            let chunk = |delta, reason| {
                let choice = json!({"index": 0, "delta": delta, "finish_reason": reason});
                json!({"id": "r1", "object": "chat.completion.chunk", "choices": [choice]})
            };
            vec![
                chunk(json!({"role": "assistant", "content": words}), None),
                chunk(json!({"tool_calls": [call]}), None),
                chunk(json!({}), Some("tool_calls")),
            ]
        }
        _ => {
            let content = json!([{"type": "output_text", "text": words}]);
            let done = |item| json!({"type": "response.output_item.done", "item": item});
            vec![
                json!({"type": "response.created", "response": {"id": "r1"}}),
                done(
                    json!({"type": "message", "id": "m1", "role": "assistant", "content": content}),
                ),
                done(
                    json!({"type": "custom_tool_call", "id": "f1", "call_id": "c1", "name": name, "input": input["code"]}),
                ),
                json!({"type": "response.completed", "response": {"id": "r1"}}),
            ]
        }
    };
    event_stream(events.iter().map(|event| format!("data: {event}")))
}

fn only_the_first_call_has_words(lab: &Lab, engine: Engine) {
    let agent = engine.start(lab, "api");
    let _daemon = lab.start(QUICK);
    let first = words_and_call(engine, WARNING, &engine.command("touch one"));
    agent.go([first, engine.command("touch two")]);
    approve(lab, "touch one", Some(WARNING));
    lab.until_need("touch two");
    lab.scan_for(1);
    approve(lab, "touch two", None);
}

#[test]
fn a_prompt_of_codex_has_the_words_that_led_to_it() {
    in_lab(|lab| only_the_first_call_has_words(lab, Engine::Codex));
}

#[test]
fn a_prompt_of_copilot_has_the_words_that_led_to_it() {
    in_lab(|lab| only_the_first_call_has_words(lab, Engine::Copilot));
}

#[test]
fn a_prompt_of_gemini_has_the_words_that_led_to_it() {
    in_lab(|lab| only_the_first_call_has_words(lab, Engine::Gemini));
}
