//! Reads JSON that another program wrote. A value of an unexpected type reads as empty.

use serde_json::Value;

/// Ends a string that `from_start` has cut short.
pub const CUT: char = '…';

pub fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Of tokens. No reply has more, and no sum of these can overflow.
pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0).min(u32::MAX.into())
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string, or the texts of a list of parts.
pub fn content(value: &Value) -> String {
    let parts = items(value).iter().map(|part| word(&part["text"]));
    parts.chain(value.as_str()).collect()
}

/// As much of a document as its start holds.
pub fn from_start(start: &str) -> Option<Value> {
    let (mut open, mut is_quoted, mut is_escaped) = (Vec::new(), false, false);
    let mut last_comma = (0, Vec::new());
    for (at, sign) in start.char_indices() {
        match sign {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '{' => open.push('}'),
            '[' => open.push(']'),
            '}' | ']' => drop(open.pop()),
            ',' => last_comma = (at, open.clone()),
            _ => {}
        }
    }
    let close = |text: &str, open: &[char]| {
        serde_json::from_str(&String::from_iter(text.chars().chain(open.iter().rev().copied())))
            .ok()
    };
    // Half of an escape would not parse, and half of a secret would not be blanked.
    let words = start.trim_end_matches(|sign| sign != ' ' && sign != '"');
    close(&format!("{words}{CUT}\""), &open)
        .or_else(|| close(&start[..last_comma.0], &last_comma.1))
}

#[test]
fn a_document_can_be_cut_anywhere() {
    let whole = r#"{"id":"a,}","list":[1,{"text":"say \"é\" \u00e9 \\"}],"last":true}"#;
    for (end, _) in whole.char_indices().skip_while(|&(at, _)| at < 12) {
        assert_eq!(from_start(&whole[..end]).expect(&whole[..end])["id"], "a,}");
    }
}
