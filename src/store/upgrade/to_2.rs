//! Version 2 has one record for each stop, where version 1 had four.

use serde_json::{Map, Value, json};

use super::json::{objects, take};

pub fn memory(memory: &mut Value) {
    let expulsions =
        memory.get_mut("fleet").map(|fleet| take(fleet, "expulsions")).unwrap_or_default();
    let sessions = memory.get_mut("sessions").and_then(Value::as_object_mut);
    for (key, session) in sessions.into_iter().flatten().filter(|(_, it)| it.is_object()) {
        let [hold, ending, halted_at] =
            ["restraint", "ending", "halted_at"].map(|it| take(session, it));
        let expulsion = objects(&expulsions).map(|(_, it)| it).find(|it| it["key"] == **key);
        let is_halted = time(&halted_at) > time(&session["seen"]["prompted_at"]);
        let stage = match expulsion {
            Some(it) => ended(&it["ending"], json!({"member": it["place"]})),
            None if ending.is_object() => ended(&ending, reason(&ending)),
            None if is_halted => {
                json!({"ended": {"at": halted_at, "why": if hold.is_null() { "by_hand" } else { "went_on" }, "how": "left_open"}})
            }
            None if hold.is_null() => continue,
            None => {
                json!({"held": {"interrupted_at": hold["rested"].as_bool().filter(|&it| it).map(|_| &hold["tried_at"])}})
            }
        };
        session["stop"] = json!({"hold": hold, "stage": stage});
    }
    let stop = |(id, it): (&String, &Value)| {
        let stage = ended(&it["ending"], json!({"member": it["place"]}));
        (id.clone(), json!({"place": it["place"], "stop": {"hold": it["held"], "stage": stage}}))
    };
    let stops: Map<_, _> =
        objects(&expulsions).filter(|(_, it)| it["key"].is_null()).map(stop).collect();
    if !stops.is_empty() {
        memory["fleet"]["member_stops"] = stops.into();
    }
}

fn time(value: &Value) -> Option<jiff::Timestamp> {
    value.as_str()?.parse().ok()
}

fn ended(ending: &Value, why: Value) -> Value {
    let at = &ending["next_try"];
    match &ending["failure"] {
        _ if ending["done"] == true => {
            json!({"ended": {"at": at, "why": why, "how": {"exited": {"draft": ending["draft"]}}}})
        }
        Value::Null => json!({"ending": {"since": at, "why": why}}),
        error => json!({"failed": {"why": why, "error": error, "retry_at": at}}),
    }
}

fn reason(ending: &Value) -> Value {
    match ending["reason"].as_str().unwrap_or_default() {
        "its brain was torn down" => "brain_removed".into(),
        _ if ending["by_hand"] == true => "by_hand".into(),
        "it started again by itself" => "restarted".into(),
        "it went on after being interrupted" => "went_on".into(),
        other => match other.strip_prefix("it could not be interrupted (") {
            Some(rest) => json!({"obstacle": rest.strip_suffix(')').unwrap_or(rest)}),
            None => "no_controls".into(),
        },
    }
}
