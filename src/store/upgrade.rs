//! Rewrites the documents of version 1 in the shapes of version 2.

use anyhow::Result;
use rusqlite::Connection;
use serde_json::{Map, Value, json};

use super::documents::Documents;

/// Each kind of document that has changed, and its place in a copy of the whole memory.
const KINDS: [(&str, &str); 2] = [("fleet", "fleet"), ("session", "sessions")];

/// A row that is not JSON is left for the reading to report.
pub fn documents(connection: &Connection) -> Result<()> {
    let mut all = json!({"sessions": {}});
    let mut select = connection.prepare("SELECT id, json FROM document WHERE kind = ?")?;
    for (kind, place) in KINDS {
        for row in select.query_map([kind], |row| <(String, String)>::try_from(row))? {
            let Ok((id, json)) = row else { continue };
            let Ok(value @ Value::Object(_)) = serde_json::from_str(&json) else { continue };
            *(if id.is_empty() { &mut all[place] } else { &mut all[place][id] }) = value;
        }
    }
    memory(&mut all);
    for (kind, place) in KINDS {
        match &all[place] {
            Value::Null => {}
            fleet if kind == "fleet" => Documents(connection).put(kind, "", fleet)?,
            many => {
                objects(many).try_for_each(|(id, it)| Documents(connection).put(kind, id, it))?
            }
        }
    }
    Ok(())
}

fn objects(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten().filter(|(_, value)| value.is_object())
}

fn take(object: &mut Value, key: &str) -> Value {
    object.as_object_mut().and_then(|it| it.shift_remove(key)).unwrap_or_default()
}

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
