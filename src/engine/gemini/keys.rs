//! Reads `keybindings.json`, which the CLI reads once, as it starts.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::engine::Purpose;
use crate::engine::shared::json::word;
use crate::engine::shared::keys::{self, Setup, Spelling};
use crate::host::file;
use crate::host::key::{Key, Stroke};

const FILE: &str = "keybindings.json";
const SPELLING: Spelling = Spelling { joiner: '+', meta: Stroke::SUPER };
const NEWLINE: &str = "ctrl+enter cmd+enter alt+enter shift+enter ctrl+j";

pub fn key_for(setup: &Setup, purpose: Purpose) -> Result<Key, String> {
    let (path, usual) = (setup.config.join(FILE), purpose.usual_key());
    let command = match (purpose, usual) {
        (Purpose::Submit | Purpose::SubmitAnswer, _) => "input.submit",
        (_, Key::Enter) => "basic.confirm",
        (_, Key::Up) => "nav.dialog.up",
        (_, Key::Down) => "nav.dialog.down",
        // Escape cancels a turn, and its dialog with it, whatever the file says.
        _ => return Ok(usual),
    };
    let entries = document(&file::read_text(&path).unwrap_or_default());
    let mut bound = bound_to(command, vec![usual], &entries);
    if purpose == Purpose::Submit {
        // A key that has both commands makes a new line.
        let newline = NEWLINE.split(' ').filter_map(|it| SPELLING.key(it)).collect();
        let newline = bound_to("input.newline", newline, &entries);
        bound.retain(|key| !newline.contains(key));
    }
    let source = format!("its {FILE}");
    match keys::choose(purpose, &bound, &source)? {
        key if key == usual || setup.has_read(&path) => Ok(key),
        _ => Err(keys::unread(&source)),
    }
}

/// An entry adds its keys to a command, or with a `-` before the command takes them away.
fn bound_to(command: &str, mut bound: Vec<Key>, entries: &Value) -> Vec<Key> {
    for entry in entries.as_array().into_iter().flatten() {
        let written = entry["keys"].as_array().into_iter().flatten().chain([&entry["key"]]);
        let keys = Vec::from_iter(written.filter_map(|it| SPELLING.key(word(it))));
        match word(&entry["command"]) {
            named if named == command => bound.extend(keys),
            named if named.strip_prefix('-') == Some(command) => {
                bound.retain(|it| !keys.contains(it))
            }
            _ => {}
        }
    }
    bound
}

/// JSON that may have comments and trailing commas. Null if it is damaged, when the CLI ignores it.
fn document(text: &str) -> Value {
    static EXTRAS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let beside_strings = |extra| Regex::new(&format!(r#"("(?:[^"\\]|\\.)*")|{extra}"#));
        [r"//[^\n]*|/\*(?s:.*?)\*/", r",\s*([\]}])"]
            .map(|it| beside_strings(it).expect("it is valid"))
    });
    let plain =
        EXTRAS.iter().fold(text.to_owned(), |text, it| it.replace_all(&text, "$1$2").into());
    serde_json::from_str(&plain).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::model::Span;

    const SWAPPED: &str = r#"[
        // Enter is for new lines.
        {"command": "input.newline", "key": "enter"}, /* "and" */
        {"command": "-input.newline", "keys": ["ctrl+j", "alt+enter"], "note": "a // b,]"},
        {"command": "input.submit", "keys": ["ctrl+enter", "opt+enter",]},
    ]"#;

    fn with(text: &str, started_at: Timestamp, purpose: Purpose) -> Result<Key, String> {
        let config = tempfile::tempdir().unwrap();
        std::fs::write(config.path().join(FILE), text).unwrap();
        key_for(&Setup { config: config.path().into(), started_at, ..Setup::default() }, purpose)
    }

    #[test]
    fn each_purpose_has_a_key_that_is_left_to_its_command() {
        let confirm = r#"[{"command": "-basic.confirm", "key": "enter"}, {"command": "basic.confirm", "key": "f2"}]"#;
        for (text, purpose, key) in [
            (SWAPPED, Purpose::Submit, "alt+enter"),
            (SWAPPED, Purpose::Menu(Key::Enter), "enter"),
            (SWAPPED, Purpose::Interrupt, "escape"),
            (r#"[{"command": "-input.submit", "key": "enter"}]"#, Purpose::Submit, ""),
            (confirm, Purpose::Menu(Key::Enter), "f2"),
            (&SWAPPED[..90], Purpose::Submit, "enter"),
        ] {
            let started_at = Timestamp::now() + Span::hours(1);
            assert_eq!(with(text, started_at, purpose).ok(), SPELLING.key(key), "{text}");
        }
    }

    #[test]
    fn bindings_that_are_newer_than_the_session_are_not_trusted() {
        assert!(
            with(SWAPPED, Timestamp::UNIX_EPOCH, Purpose::Submit).unwrap_err().contains("restart")
        );
        assert_eq!(with("[]", Timestamp::UNIX_EPOCH, Purpose::Submit), Ok(Key::Enter));
    }
}
