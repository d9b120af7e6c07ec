//! Version 3 has types where version 2 had sentences and flags: causes, the ids of ceilings, routes,
//! and what has been done about an error. A sentence that cannot be read gets a cause or an id that
//! nothing has, so that its need or its hold is made anew.

use regex::Regex;
use serde_json::{Value, json};

use super::json::{each, objects, take};

const NEVER: &str = "1970-01-01T00:00:00Z";

pub fn memory(memory: &mut Value) {
    for need in each(memory.get_mut("needs")) {
        rewrite(need, "cause", cause);
        count_sessions(need.get_mut("fields"));
    }
    for delivery in each(memory.get_mut("outbox")) {
        each(delivery.get_mut("alert")).into_iter().for_each(|it| count_sessions(Some(it)));
    }
    each(memory.get_mut("sessions")).into_iter().for_each(session);
    let Some(fleet) = memory.get_mut("fleet").filter(|it| it.is_object()) else { return };
    each(fleet.get_mut("limits")).into_iter().for_each(|it| rewrite(it, "id", ceiling));
    each(fleet.get_mut("member_stops")).into_iter().for_each(hold);
    let breach = |(id, it): (&String, &Value)| Some(json!([ceiling(id)?, it]));
    fleet["breaches"] = objects(&fleet["breaches"]).filter_map(breach).collect();
    let entries = |map: Value| map.as_object().cloned().into_iter().flatten();
    let warned = |(id, told): (String, Value)| {
        let whom = |it: &Value| match it.as_str()?.split_once(' ') {
            Some((kind, key)) => Some(json!({"session": [key, kind]})),
            None => Some(json!("person")),
        };
        Some(json!([ceiling(&id)?, Vec::from_iter(told.as_array()?.iter().filter_map(whom))]))
    };
    fleet["warned"] = entries(take(fleet, "warned")).filter_map(warned).collect();
    let noticed = |(text, at): (String, Value)| Some(json!([topic(&text)?, at]));
    fleet["noticed"] = entries(take(fleet, "noticed")).filter_map(noticed).collect();
}

fn rewrite(object: &mut Value, key: &str, read: fn(&str) -> Option<Value>) {
    let unknown = match key {
        "cause" => json!({"lost": ["s0", NEVER]}),
        _ => json!({"limit": ["all", NEVER]}),
    };
    if let Some(text) = object[key].as_str() {
        object[key] = read(text).unwrap_or(unknown);
    }
}

fn hold(holder: &mut Value) {
    holder.pointer_mut("/stop/hold").into_iter().for_each(|it| rewrite(it, "ceiling", ceiling));
}

fn count_sessions(need: Option<&mut Value>) {
    let Some(need) = need.filter(|it| it.is_object() && it["key"].is_null()) else { return };
    let count = need["name"].as_str().and_then(|name| name.strip_suffix(" sessions"));
    need["sessions"] = count.and_then(|count| count.parse::<u64>().ok()).into();
}

fn session(session: &mut Value) {
    hold(session);
    session.get_mut("departure").into_iter().for_each(|it| rewrite(it, "cause", cause));
    if let Some(incident) = session.get_mut("incident").filter(|it| it.is_object()) {
        incident["handling"] =
            match ["stale", "halted", "answered", "released"].map(|it| take(incident, it)) {
                [Value::Bool(true), ..] => "stale".into(),
                [_, Value::Bool(true), ..] => "halted".into(),
                [_, _, send @ Value::Array(_), _] => json!({"answered": send}),
                [.., Value::Bool(true)] => "released".into(),
                _ => "open".into(),
            };
    }
    let Some(seen) = session.get_mut("seen").filter(|it| it.is_object()) else { return };
    let mut tags = Some(take(seen, "tags")).filter(Value::is_object).unwrap_or(json!({}));
    seen["kind"] = match (take(seen, "one_shot"), take(&mut tags, "lead")) {
        (Value::Bool(true), _) => "one_shot".into(),
        (_, Value::Null) => "interactive".into(),
        (_, lead) => json!({"teammate": lead}),
    };
    seen["transcript"] = match (take(seen, "unrecorded"), take(seen, "transcript")) {
        (Value::Bool(true), path) => json!({"off": path}),
        (_, Value::Null) => "not_found".into(),
        (_, path) => json!({"at": path}),
    };
    let route = take(seen, "route");
    if let Some(missing) = seen["missing"].as_array_mut() {
        missing.retain(|it| *it != route["none"]);
    }
    seen["routes"] = match &route["none"] {
        Value::Null => json!({"open": [route]}),
        why => json!({"none": {"because": why}}),
    };
    let is_waiting = take(&mut tags, "is_parked") == true;
    if let Some(working) = seen.pointer_mut("/activity/working") {
        let tool = if is_waiting { "queue" } else { "tool" };
        *working = if working["tool_running"] == true { tool } else { "model" }.into();
    }
    tags["strange_layout"] = (take(seen, "strange_layout") == true).into();
    seen["tags"] = tags;
}

fn cause(text: &str) -> Option<Value> {
    let (word, rest) = text.split_once(' ')?;
    let parts = |count| Vec::from_iter(rest.splitn(count, ' '));
    Some(match word {
        "ask" | "idle" | "wait" | "stall" => json!({"state": Vec::from_iter(text.split(' '))}),
        "auth" | "billing" => json!({"account": [word, rest]}),
        "blocked" | "listed" | "unmetered" | "unwoken" | "damage" => json!({word: rest}),
        "parked" => json!({"detached": rest}),
        "call" | "lost" | "summary" | "undelivered" => json!({word: parts(2)}),
        "incident" => json!({word: parts(3)}),
        "plea" => json!({"escalation": parts(3)}),
        "unstoppable" if rest.contains('/') => json!({"unstoppable_member": rest}),
        "unstoppable" => json!({word: rest}),
        "exit" => json!({word: rest.rsplit_once(' ')?}),
        "ceiling" => json!({word: [parts(2)[0], ceiling(parts(2).get(1)?)?]}),
        "outage" => {
            let [provider, since, is_over] = found(r"(.*) (\S+) (\w+)", rest)?;
            json!({word: {"provider": provider, "since": since, "is_exhausted": is_over == "true"}})
        }
        "leak" => {
            let [id, value, unit] = found(r"(.*) (\S+) (\S+)", rest)?;
            json!({word: [ceiling(id)?, {"value": value, "unit": unit}]})
        }
        "queue" => {
            let [name, dir, id] = found(&format!(r"(.*?) (None|Some\({QUOTED}\)) (.*)"), rest)?;
            let queue = json!({"name": name, "dir": unquoted(dir)});
            match id.strip_prefix("deadly ") {
                Some(task) => json!({"deadly_task": [queue, task]}),
                None => json!({"queue_item": [queue, id]}),
            }
        }
        _ => return None,
    })
}

fn topic(text: &str) -> Option<Value> {
    Some(match text.split_once(' ')? {
        ("problem", problem) => json!({"problem": problem}),
        ("layout", rest) => json!({"layout": rest.split_once(' ')?}),
        ("timer", name) => json!({"brain_timer": name}),
        (_, name) => json!({"brain_exit": name}),
    })
}

/// A string as Rust's `Debug` writes it.
const QUOTED: &str = r#""(?:[^"\\]|\\.)*""#;

fn ceiling(text: &str) -> Option<Value> {
    if let Some([whom, at]) = found(r"limit (.*) (\S+)", text) {
        return Some(json!({"limit": [scope(whom)?, at]}));
    }
    let fleet = format!(r"(Fleet .* \}}) (None|Some\({QUOTED}\)) (?:Some\()?([^)]*)\)?");
    if let Some([whom, budget, until]) = found(&fleet, text) {
        let budget = unquoted(budget);
        let amount = budget.as_ref().and_then(|it| it.split_once(' '));
        let amount = amount.map(|(value, unit)| json!({"value": value, "unit": unit}));
        return Some(json!({"fleet": [scope(whom)?, amount, (until != "None").then_some(until)]}));
    }
    let [whom, day, budget] = found(r".*`\)? (\S+) (\S+) (\S+ \S+)", text)?;
    Some(json!({"daily": [scope(whom)?, day, budget]}))
}

fn scope(text: &str) -> Option<Value> {
    let number = || text.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u64>().ok();
    Some(match text.split(['(', ' ']).next()? {
        "All" => "all".into(),
        "Session" => json!({"session": format!("s{}", number()?)}),
        "Rule" => json!({"rule": number()?}),
        "Account" => json!({"account": unquoted(text)?}),
        "Brain" => json!({"brain": unquoted(text)?}),
        _ => {
            let [fleet, swarm] = found(&format!("Fleet . fleet: ({QUOTED}), swarm: (.*) ."), text)?;
            json!({"fleet": {"fleet": unquoted(fleet)?, "swarm": unquoted(swarm)}})
        }
    })
}

fn found<'a, const N: usize>(pattern: &str, text: &'a str) -> Option<[&'a str; N]> {
    Some(Regex::new(&format!("(?s)^{pattern}$")).ok()?.captures(text)?.extract().1)
}

/// The string in it. `Debug` escapes as JSON does, but for `\'` and `\u{301}`.
fn unquoted(text: &str) -> Option<String> {
    let character = |hex: &str| char::from_u32(u32::from_str_radix(hex, 16).ok()?);
    let json = |escape: &regex::Captures| match escape.get(1) {
        Some(hex) => String::from_iter(character(hex.as_str())),
        None => escape[0].replace(r"\'", "'"),
    };
    let quoted = text.get(text.find('"')?..=text.rfind('"')?)?;
    serde_json::from_str(&Regex::new(r"\\u\{(\w+)\}|\\.").ok()?.replace_all(quoted, json)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Cause, CeilingId, NeedKind, Scope};

    #[test]
    fn an_odd_directory_comes_out_of_its_debug_form_whole() {
        let dir = std::path::PathBuf::from("/home/o'neil/a \"b\" \\u{1} e\u{301}/日本");
        let old = format!("ceiling budget limit Account({dir:?}) {NEVER}");
        let id = CeilingId::Limit(Scope::Account(dir), Default::default());
        assert_eq!(
            serde_json::from_value(cause(&old).unwrap()).ok(),
            Some(Cause::Ceiling(NeedKind::Budget, id))
        );
    }
}
