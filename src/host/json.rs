//! JSON as programs in JavaScript read and write it.

use std::io::{self, Read};
use std::path::Path;
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;
use serde::Serialize;
use serde_json::Value;

use crate::host::file;

pub type Object = serde_json::Map<String, Value>;

/// Of one record, or one line of a ledger.
pub const LARGEST: usize = 4 << 20;

pub fn parse(bytes: &[u8]) -> Option<Object> {
    // JavaScript cuts a summary between the halves of a character, and writes the half.
    static HALF: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i-u)\\ud[89a-f][0-9a-f]{2}").expect("it is valid"));
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}');
    let mended = || serde_json::from_str(&HALF.replace_all(text, r"\ufffd")).ok();
    serde_json::from_str(text).ok().or_else(mended)
}

pub fn read(path: &Path) -> Option<Object> {
    let mut bytes = Vec::new();
    let file = file::open(path).ok()?;
    file.take(LARGEST as u64).read_to_end(&mut bytes).ok()?;
    parse(&bytes)
}

pub fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    file::replace(path, format!("{}\n", serde_json::to_string_pretty(value)?).as_bytes())
}

/// The keys of a `json!` object that have a value, in their order.
pub fn present(value: Value) -> Object {
    let Value::Object(mut object) = value else { return Object::new() };
    object.retain(|_, value| !value.is_null());
    object
}

/// A string that says something. A pid may have been written as a number.
pub fn text(object: &Object, key: &str) -> Option<String> {
    match object.get(key)? {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// One with no offset is in UTC.
pub fn time(value: &Value) -> Option<Timestamp> {
    let text = value.as_str()?.trim();
    text.parse().ok().or_else(|| jiff::tz::TimeZone::UTC.to_timestamp(text.parse().ok()?).ok())
}

/// Cut to whole seconds, with `Z`.
pub fn stamp(at: Timestamp) -> String {
    format!("{at:.0}")
}
