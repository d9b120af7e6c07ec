//! Nothing outside `src/engine/` knows one agent CLI from another.

use fleet_atc::model::EngineName;

use crate::support::isolate::repo;

/// Another product's name, in any of its spellings.
const PEERS: [&str; 2] = ["claude-peers", "claude_peers"];

/// Help for people, which has to say which CLI it means.
const HELP: [&str; 7] = [
    "check the claude code hooks",
    "settings.json in $claude_config_dir or ~/.claude",
    "handle one claude code hook event",
    "check the claude code plugin",
    "so `claude plugin` updates",
    "such as `claude`, and",
    "`claude -p` runs and ignored ones",
];

fn names_an_engine(line: &str) -> bool {
    let allowed = PEERS.iter().chain(&HELP);
    let rest = allowed.fold(line.to_lowercase(), |rest, words| rest.replace(words, ""));
    EngineName::ALL.iter().any(|name| rest.contains(name.word().split('-').next().unwrap()))
}

#[test]
fn no_engine_is_named_outside_its_module() {
    let (mut inside, mut outside) = (0, Vec::new());
    for file in walkdir::WalkDir::new(repo().join("src")).into_iter().flatten() {
        let Ok(mut text) = std::fs::read_to_string(file.path()) else { continue };
        // The tests of prices name models.
        if file.path().ends_with("policy/prices.rs") {
            text.truncate(text.find("#[cfg(test)]").unwrap_or(text.len()));
        }
        let named = text.lines().filter(|line| names_an_engine(line));
        if file.path().starts_with(repo().join("src/engine")) {
            inside += named.count();
        } else {
            outside.extend(named.map(|line| format!("{}: {}", file.path().display(), line.trim())));
        }
    }
    assert!(inside > 0 && outside.is_empty(), "{outside:#?}");
}

#[test]
fn a_name_is_read_in_any_letter_case_and_stored_as_its_word() {
    let read = |word: &str| serde_json::from_value::<EngineName>(word.into());
    assert_eq!(serde_json::json!(read(" Claude_Code").unwrap()), "claude-code");
    let refusal = read("cursor").unwrap_err().to_string();
    assert_eq!(refusal, r#""cursor" is not one of: claude-code, codex, copilot, gemini"#);
}
