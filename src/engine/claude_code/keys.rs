//! Reads `keybindings.json`, which the CLI follows as it changes.

use super::invocation;
use crate::engine::Purpose;
use crate::engine::shared::arguments::is_among;
use crate::engine::shared::files;
use crate::engine::shared::keys::{self, Setup, Spelling};
use crate::host::key::{Base, Key, Stroke};

const FILE: &str = "keybindings.json";
const SPELLING: Spelling = Spelling { joiner: '+', meta: Stroke::ALT };
const AT_PROMPT: &str = "Chat Global";
const IN_DIALOG: &str = "Confirmation Select Tabs Global";

/// What the file makes of one key in one context.
struct Binding {
    key: Key,
    /// Unset if it only takes the key's own action away.
    action: Option<String>,
}

pub fn key_for(setup: &Setup, purpose: Purpose) -> Result<Key, String> {
    let usual = purpose.usual_key();
    let (contexts, actions) = match (purpose, usual) {
        (Purpose::Submit, _) => (AT_PROMPT, "chat:submit"),
        (Purpose::Interrupt, _) => (AT_PROMPT, "chat:cancel"),
        (_, Key::Enter) => (IN_DIALOG, "select:accept confirm:yes"),
        (_, Key::Escape) => (IN_DIALOG, "select:cancel confirm:no"),
        (_, Key::Up) => (IN_DIALOG, "select:previous confirm:previous"),
        (_, Key::Down) => (IN_DIALOG, "select:next confirm:next"),
        (_, Key::Left) => (IN_DIALOG, "tabs:previous"),
        (_, Key::Right) => (IN_DIALOG, "tabs:next"),
        (_, Key::Tab) => (IN_DIALOG, "confirm:nextField tabs:next"),
        _ => (IN_DIALOG, ""),
    };
    let all = bindings(setup, contexts);
    let serves = |it: &Binding| it.action.as_ref().is_some_and(|action| is_among(actions, action));
    let is_about = |it: &&Binding| it.key == usual || first_of_two(it.key) == Some(usual);
    let mut changes = all.iter().filter(is_about);
    let bound = if contexts == IN_DIALOG {
        // Which context a dialog is in does not show, so no other key is sure to work there.
        Vec::from_iter(changes.all(|it| it.key == usual && serves(it)).then_some(usual))
    } else {
        let last = |key: Key| all.iter().rfind(|it| it.key == key);
        let mut bound = Vec::from_iter(all.iter().map(|it| it.key).filter(|&key| is_read(key)));
        bound.retain(|&key| last(key).is_some_and(serves));
        match changes.next_back() {
            None => bound.push(usual),
            // With no action of its own, Enter falls through to the text field, which submits.
            Some(Binding { key: Key::Enter, action: None }) if bound.is_empty() => {
                bound.push(usual)
            }
            Some(_) => {}
        }
        bound
    };
    keys::choose(purpose, &bound, &format!("its {FILE}"))
}

fn first_of_two(key: Key) -> Option<Key> {
    match key {
        Key::Chord(first, Some(_)) if first == Stroke::plain('\r') => Some(Key::Enter),
        Key::Chord(first, Some(_)) if first == Stroke::plain('\x1b') => Some(Key::Escape),
        _ => None,
    }
}

/// The CLI takes no notice of function keys.
fn is_read(key: Key) -> bool {
    !matches!(key, Key::Chord(Stroke { base: Base::Function(_), .. }, _))
}

/// In the order of the file, in which the last for a key wins.
fn bindings(setup: &Setup, contexts: &str) -> Vec<Binding> {
    if invocation::arguments(&setup.command).has("--safe-mode") {
        return Vec::new();
    }
    let document = files::document(&setup.config.join(FILE));
    let blocks = document["bindings"].as_array().into_iter().flatten();
    let blocks =
        blocks.filter(|it| it["context"].as_str().is_some_and(|it| is_among(contexts, it)));
    let entries = blocks.filter_map(|block| block["bindings"].as_object()).flatten();
    let read = entries.filter_map(|(key, action)| {
        Some(Binding { key: SPELLING.key(key)?, action: action.as_str().map(String::from) })
    });
    read.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn with(context: &str, bindings: Value, command: &str, purpose: Purpose) -> Option<Key> {
        let config = tempfile::tempdir().unwrap();
        let document = json!({"bindings": [{"context": context, "bindings": bindings}]});
        std::fs::write(config.path().join(FILE), document.to_string()).unwrap();
        let command = shlex::split(command).unwrap();
        key_for(&Setup { config: config.path().into(), command, ..Setup::default() }, purpose).ok()
    }

    #[test]
    fn text_is_submitted_with_the_key_that_the_file_names() {
        for (context, bindings, key) in [
            ("Chat", json!({"ctrl+s": "chat:submit"}), "enter"),
            ("Chat", json!({"enter": "chat:newline", "meta+enter": "chat:submit"}), "alt+enter"),
            ("Chat", json!({"enter": null, "ctrl+k ctrl+s": "chat:submit"}), "ctrl+k ctrl+s"),
            ("Chat", json!({"enter": null}), "enter"),
            ("Chat", json!({"Return": "chat:newline"}), ""),
            ("Chat", json!({"enter": "chat:newline", "f5": "chat:submit"}), ""),
            ("Chat", json!({"enter x": "chat:stash"}), ""),
            ("Global", json!({"enter": "app:toggleTodos"}), ""),
            ("Select", json!({"enter": "select:next"}), "enter"),
        ] {
            let found = with(context, bindings.clone(), "claude", Purpose::Submit);
            assert_eq!(found, SPELLING.key(key), "{bindings}");
        }
    }

    #[test]
    fn safe_mode_has_the_usual_keys() {
        let found =
            |command| with("Chat", json!({"enter": "chat:newline"}), command, Purpose::Submit);
        assert_eq!([found("claude --safe-mode"), found("claude")], [Some(Key::Enter), None]);
    }

    #[test]
    fn an_escape_that_does_not_interrupt_is_not_pressed() {
        let found = |bindings| with("Chat", bindings, "claude", Purpose::Interrupt);
        assert_eq!(found(json!({"escape": null})), None);
        assert_eq!(found(json!({"esc": null, "ctrl+q": "chat:cancel"})), SPELLING.key("ctrl+q"));
        assert_eq!(found(json!({"enter": null})), Some(Key::Escape));
    }

    #[test]
    fn a_key_with_another_meaning_in_dialogs_is_not_pressed_there() {
        let found = |context, key| {
            let bindings =
                json!({"escape": "confirm:yes", "1": "confirm:no", "up": "confirm:previous"});
            with(context, bindings, "claude", Purpose::Menu(key)).is_some()
        };
        let keys = [Key::Escape, Key::Digit(1), Key::Digit(2), Key::Up, Key::Enter];
        assert_eq!(keys.map(|key| found("Confirmation", key)), [false, false, true, true, true]);
        assert_eq!(keys.map(|key| found("Chat", key)), [true; 5]);
    }
}
