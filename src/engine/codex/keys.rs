//! Reads `[tui.keymap]` from the layers of Codex's configuration.

use std::path::PathBuf;

use toml::{Table, Value};

use super::command;
use crate::engine::Purpose;
use crate::engine::shared::arguments::is_among;
use crate::engine::shared::keys::{self, Setup, Spelling};
use crate::host::file;
use crate::host::key::{Key, Stroke};

const SOURCE: &str = "`[tui.keymap]` in its config.toml";
const SPELLING: Spelling = Spelling { joiner: '-', meta: Stroke::ALT };

/// The keys of one action, such as `composer.submit`, in one layer.
struct Binding {
    action: String,
    keys: Vec<Key>,
    /// Its file has changed since the CLI started. That takes effect only if `/keymap` did it.
    is_doubtful: bool,
}

pub fn key_for(setup: &Setup, purpose: Purpose) -> Result<Key, String> {
    let (all, usual) = (bindings(setup), purpose.usual_key());
    let first = |action: &str| all.iter().find(|it| it.action == action);
    let set = |actions: &str| actions.split(' ').find_map(first);
    // The action that is wanted, and the others that may have the same key in a dialog.
    let (wanted, alike) = match (purpose, usual) {
        (Purpose::Submit | Purpose::SubmitAnswer, _) => ("composer.submit global.submit", ""),
        (Purpose::Interrupt, _) => ("chat.interrupt_turn", ""),
        (_, Key::Up) => ("list.move_up", ""),
        (_, Key::Down) => ("list.move_down", ""),
        (_, Key::Enter) => ("list.accept", "approval.approve"),
        _ => ("approval.decline", "list.cancel approval.cancel"),
    };
    let is_rival = |it: &&Binding| {
        matches!(purpose, Purpose::Menu(_))
            && (it.action.starts_with("list.") || it.action.starts_with("approval."))
            && !(is_among(wanted, &it.action) || is_among(alike, &it.action))
    };
    let mut bound = set(wanted).map_or_else(|| vec![usual], |it| it.keys.clone());
    bound.retain(|key| !all.iter().filter(is_rival).any(|it| it.keys.contains(key)));
    let key = keys::choose(purpose, &bound, SOURCE);
    if key == Ok(usual) || (key.is_ok() && !set(wanted).is_some_and(|it| it.is_doubtful)) {
        return key;
    }
    // Tab queues a message, which at the prompt is to send it.
    let has_tab = set("composer.queue global.queue").is_none_or(|it| it.keys.contains(&Key::Tab));
    match purpose {
        Purpose::Submit if has_tab => Ok(Key::Tab),
        // A key that is not in force yet does no more harm than none, as the stop goes on to an end.
        Purpose::Interrupt => key,
        _ => key.and(Err(keys::unread(SOURCE))),
    }
}

/// The layer that wins comes first.
fn bindings(setup: &Setup) -> Vec<Binding> {
    let arguments = command::arguments(&setup.command);
    let overrides = arguments.flags.iter().rev().filter(|it| is_among("-c --config", &it.name));
    // A value that is no TOML is taken as a string.
    let overrides = overrides.filter_map(|flag| {
        let (key, value) = flag.value?.split_once('=')?;
        let quoted = || format!("{key}={}", Value::from(value.trim())).parse();
        Some((flag.value?.parse().or_else(|_| quoted()).ok()?, false))
    });

    let cwd = setup.cwd.join(arguments.value("-C --cd").unwrap_or_default());
    let depth = cwd.ancestors().position(|dir| dir.join(".git").exists()).unwrap_or(0);
    let project = cwd.ancestors().take(depth + 1).map(|dir| dir.join(".codex/config.toml"));
    let profile = arguments.value("-p --profile").map(|name| format!("{name}.config.toml"));
    let own = profile.into_iter().chain(["config.toml".into()]).map(|it| setup.config.join(it));
    let paths = project.chain(own).chain([PathBuf::from("/etc/codex/config.toml")]);
    let files = paths.filter_map(|path| {
        Some((file::read_text(&path).ok()?.parse().ok()?, !setup.has_read(&path)))
    });
    overrides.chain(files).flat_map(|(layer, is_doubtful)| of_layer(&layer, is_doubtful)).collect()
}

fn of_layer(layer: &Table, is_doubtful: bool) -> Vec<Binding> {
    let contexts = layer.get("tui").and_then(|tui| tui.get("keymap")?.as_table());
    let mut found = Vec::new();
    for (context, actions) in contexts.into_iter().flatten() {
        for (action, value) in actions.as_table().into_iter().flatten() {
            let written = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            let keys = written.iter().filter_map(|it| SPELLING.key(it.as_str()?)).collect();
            found.push(Binding { action: format!("{context}.{action}"), keys, is_doubtful });
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn setup(root: &tempfile::TempDir, keymap: &str, command: &str) -> Setup {
        std::fs::write(root.path().join("config.toml"), format!("[tui.keymap]\n{keymap}")).unwrap();
        let (config, cwd) = (root.path().into(), root.path().join("project"));
        let command = shlex::split(command).unwrap();
        Setup { config, cwd, command, started_at: Timestamp::now() }
    }

    #[test]
    fn each_purpose_has_the_key_of_its_action() {
        let root = tempfile::tempdir().unwrap();
        for (keymap, purpose, key) in [
            ("composer.submit = ['ctrl-j', 'enter']", Purpose::Submit, "enter"),
            ("global.submit = 'alt-enter'", Purpose::SubmitAnswer, "alt-enter"),
            ("global.submit = 'f2'\ncomposer.submit = 'ctrl-enter'", Purpose::Submit, "ctrl-enter"),
            ("composer.submit = []", Purpose::Submit, "tab"),
            ("composer.submit = 'leader s'\ncomposer.queue = []", Purpose::Submit, ""),
            ("chat.interrupt_turn = 'f12'", Purpose::Interrupt, "f12"),
            ("chat.interrupt_turn = []", Purpose::Interrupt, ""),
            ("list.accept = 'ctrl-y'", Purpose::Menu(Key::Enter), "ctrl-y"),
            ("approval.approve = 'esc'", Purpose::Menu(Key::Escape), ""),
            ("list.cancel = 'esc'", Purpose::Menu(Key::Escape), "esc"),
        ] {
            let found = key_for(&setup(&root, keymap, "codex"), purpose).ok();
            assert_eq!(found, SPELLING.key(key), "{keymap}");
        }
    }

    #[test]
    fn the_most_particular_layer_wins() {
        let root = tempfile::tempdir().unwrap();
        let submit = |key| format!("tui.keymap.composer.submit = '{key}'");
        let found = |command| {
            key_for(&setup(&root, "composer.submit = 'f1'", command), Purpose::Submit).ok()
        };
        std::fs::write(root.path().join("night.config.toml"), submit("f2")).unwrap();
        assert_eq!(
            [found("codex"), found("codex -p night")],
            ["f1", "f2"].map(|it| SPELLING.key(it))
        );
        std::fs::create_dir_all(root.path().join("project/.codex")).unwrap();
        std::fs::write(root.path().join("project/.codex/config.toml"), submit("f3")).unwrap();
        assert_eq!(found("codex -p night"), SPELLING.key("f3"));
        assert_eq!(found("codex -c tui.keymap.composer.submit=f4"), SPELLING.key("f4"));
    }

    #[test]
    fn a_keymap_that_may_not_be_in_force_gives_way_to_tab() {
        let root = tempfile::tempdir().unwrap();
        let setup = setup(&root, "composer.submit = 'ctrl-s'", "codex");
        let older = Setup { started_at: Timestamp::UNIX_EPOCH, ..setup };
        assert_eq!(key_for(&older, Purpose::Submit), Ok(Key::Tab));
        assert!(key_for(&older, Purpose::SubmitAnswer).unwrap_err().contains("restart"));
    }
}
