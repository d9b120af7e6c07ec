//! Opens a bookmark from version 0.1, in which a session of this engine had a shape of its own.

use serde::Deserialize;
use serde_json::{Value, json};

use super::call;
use super::session::Session;
use crate::engine::shared::json::{items, word};

pub fn session(json: &str) -> Option<Session> {
    let old: Value = serde_json::from_str(json).ok()?;
    let subagents = items(&old["subagents"]).iter().map(|it| json!([it, state(&it["digest"])]));
    let changes = json!({
        "id": old["deduced"].as_str().or(old["registry"]["sessionId"].as_str()),
        "moved_to": old["config"].as_str().filter(|_| old["own_config"] == true),
        "one_shot": false,
        "token": old["key"],
        "log": old["transcript"],
        "story": state(&old["transcript"]["digest"]),
        "own": with(&old, json!({"subagents": Vec::from_iter(subagents)})),
    });
    let mut session = Session::deserialize(with(&old, changes)).ok()?;
    session.update_one_shot();
    Some(session)
}

fn state(digest: &Value) -> Value {
    let (last, at) = (&digest["last"][0], &digest["last"][1]);
    let turn = match word(last) {
        "input" => json!("open"),
        "interrupt" => json!("interrupted"),
        _ if last["error"].is_object() => json!({"failed": last["error"]}),
        _ if last["reply"]["ended"] == true => json!("finished"),
        _ if last["reply"].is_object() => json!("replied"),
        _ => json!("none"),
    };
    let call = |it: &Value| {
        call::to(word(&it["tool"]), word(&it["id"]), Deserialize::deserialize(&it["question"]).ok())
    };
    let calls = Vec::from_iter(items(&digest["open"]).iter().map(call));
    let words = &last["reply"]["words"];
    let changes =
        json!({"turn": turn, "since": at, "progress_at": at, "words": words, "calls": calls});
    with(digest, changes)
}

/// The fields that are not changed keep their names.
fn with(old: &Value, changes: Value) -> Value {
    let fields = [old, &changes].into_iter().filter_map(Value::as_object).flatten();
    fields.map(|(name, value)| (name.clone(), value.clone())).collect()
}
