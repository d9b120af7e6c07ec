//! Rewrites the documents of one version in the shapes of the next. A step works on JSON, and never
//! on the model, which will have moved on.

mod json;
mod to_2;
mod to_3;

use anyhow::Result;
use rusqlite::Connection;
use serde_json::{Value, json};

const STEPS: [fn(&mut Value); 2] = [to_2::memory, to_3::memory];
pub const LATEST: usize = STEPS.len() + 1;

/// Each kind of document that a step changes, and its place in a copy of the whole memory.
const KINDS: [(&str, &str); 4] =
    [("fleet", "fleet"), ("session", "sessions"), ("need", "needs"), ("delivery", "outbox")];

pub fn step(memory: &mut Value, from: usize) {
    STEPS.get(from.wrapping_sub(1)).inspect(|step| step(memory));
}

/// A row that is not JSON is left for the reading to report.
pub fn documents(connection: &Connection, from: usize) -> Result<()> {
    let mut all = json!({"sessions": {}});
    let mut select = connection.prepare("SELECT id, json FROM document WHERE kind = ?")?;
    for (kind, place) in KINDS {
        for row in select.query_map([kind], |row| <(String, String)>::try_from(row))? {
            let Ok((id, json)) = row else { continue };
            let Ok(value @ Value::Object(_)) = serde_json::from_str(&json) else { continue };
            *(if kind == "fleet" { &mut all[place] } else { &mut all[place][id] }) = value;
        }
    }
    step(&mut all, from);
    all["fleet"] = json!({"": all["fleet"].take()});
    let mut update =
        connection.prepare("UPDATE document SET json = ? WHERE kind = ? AND id = ?")?;
    for (kind, place) in KINDS {
        for (id, value) in json::objects(&all[place]) {
            update.execute([&value.to_string(), kind, id])?;
        }
    }
    Ok(())
}
