//! The logs of older versions of each CLI, and a ledger in which version 0.1 has counted them.

use std::collections::BTreeMap;
use std::fs::File;
use std::time::{Duration, UNIX_EPOCH};

use crate::support::Lab;
use crate::support::isolate::repo;

/// What the mock API answered each with. `tests/recordings/README.md` says what the sessions did.
const SERVED: [(&str, u64); 13] = [
    ("claude-1.0.111", CLAUDE),
    // It warms up two subagents at each start.
    ("claude-2.0.54", CLAUDE + 6 * 4420),
    ("claude-2.1.104", CLAUDE),
    ("claude-2.1.358", CLAUDE),
    ("codex-0.130.0", 7 * 1050),
    ("codex-0.147.0", 7 * 1050),
    ("codex-0.163.0", 6 * 1050),
    ("codex-0.58.0", 6 * 1050),
    ("copilot-1.0.60", 5 * 1050),
    ("copilot-1.0.83", 5 * 1050),
    // It logs nothing of a fifth, between a resume and a fork.
    ("copilot-1.0.92", 4 * 1050),
    ("gemini-0.30.0", 3 * 1050),
    ("gemini-0.30.0-resumed", 10 * 1050),
];
const CLAUDE: u64 = 1000 + 2000 + 100 + 3000 + 4 * 4320;

fn with_logs() -> Lab {
    let (lab, root) = (Lab::new(), repo().join("tests/recordings/older"));
    for file in walkdir::WalkDir::new(&root).into_iter().flatten().filter(|it| it.path().is_file())
    {
        let name = file.path().strip_prefix(&root).unwrap().to_str().unwrap();
        let copy = File::open(lab.write(name, std::fs::read(file.path()).unwrap())).unwrap();
        // As when the ledger was made.
        copy.set_modified(UNIX_EPOCH + Duration::from_secs(1_780_400_000)).unwrap();
    }
    lab
}

fn with_ledger() -> Lab {
    let lab = with_logs();
    let home = lab.home().canonicalize().unwrap();
    let dump = include_str!("../stored/meter-1-older.sql").replace("HOME", home.to_str().unwrap());
    let ledger = lab.write(".local/state/fleet-atc/meter.db", "");
    rusqlite::Connection::open(ledger).unwrap().execute_batch(&dump).unwrap();
    lab
}

/// Tokens, and dollars.
fn cost(lab: &Lab, by: &str) -> BTreeMap<String, (u64, f64)> {
    let rows = lab.json(&["cost", "--by", by, "--period", "all"])["rows"].clone();
    let row = |row: &serde_json::Value| {
        let key = row["key"].as_str().unwrap().trim_start_matches("/work/").to_owned();
        (key, (row["tokens"].as_u64().unwrap(), row["usd"].as_f64().unwrap()))
    };
    rows.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn each_version_counts_as_what_it_was_served() {
    let lab = with_logs();
    let rows = cost(&lab, "project");
    assert_eq!(Vec::from_iter(rows.iter().map(|(key, it)| (key.as_str(), it.0))), SERVED);
    assert_eq!(lab.json(&["cost", "--period", "all"])["total"]["unpriced"], false);
    // One request of gpt-5.6-sol at $0.0056, and six after `/fast` at twice that.
    assert_eq!(rows["codex-0.147.0"].1, 0.0728);
    assert!(cost(&lab, "session").keys().all(|id| !id.starts_with("agent-")));
}

#[test]
fn a_count_is_the_same_if_the_logs_are_read_as_they_grow() {
    let (whole, lab) = (with_logs(), with_logs());
    let files = walkdir::WalkDir::new(lab.home()).into_iter().flatten().map(|it| it.into_path());
    let logs = files.filter(|it| it.extension().is_some_and(|it| it == "jsonl" || it == "json"));
    let logs: Vec<_> = logs.map(|log| (std::fs::read(&log).unwrap(), log)).collect();
    for part in 0..=40 {
        for (bytes, log) in &logs {
            std::fs::write(log, &bytes[..bytes.len() * part / 40]).unwrap();
        }
        lab.ok(&["cost"]);
    }
    assert_eq!(cost(&lab, "model"), cost(&whole, "model"));
}

#[test]
fn a_released_ledger_comes_to_what_a_new_one_does() {
    let (fresh, upgraded) = (with_logs(), with_ledger());
    for by in ["project", "model"] {
        assert_eq!(cost(&upgraded, by), cost(&fresh, by));
    }
    assert!(cost(&upgraded, "session").keys().all(|id| !id.starts_with("agent-")));
}

#[test]
fn a_released_ledger_keeps_what_it_had_from_logs_that_have_gone() {
    let lab = with_ledger();
    for folder in [".claude", ".codex", ".copilot", ".gemini"] {
        std::fs::remove_dir_all(lab.home().join(folder)).unwrap();
    }
    let rows = cost(&lab, "project");
    let tokens = ["claude-2.1.358", "codex-0.163.0", "copilot-1.0.60"].map(|key| rows[key].0);
    assert_eq!(tokens, [11_740, 6300, 1050]);
}

#[test]
fn a_fork_of_a_log_that_has_gone_repeats_nothing_in_a_released_ledger() {
    let lab = with_ledger();
    for original in [
        "claude-1.0.111/cf3bcb19-6c40-4724-bc20-f29bdda94a21",
        "claude-2.0.54/b0ba4b6a-392e-4d22-8efb-fba373de8a27",
        "claude-2.1.104/43bcb74e-6e67-4e39-ab26-5d5ea3f079bb",
        "claude-2.1.358/7f36e727-7fdf-4298-8d73-4f13432b4fb4",
    ] {
        std::fs::remove_file(lab.home().join(format!(".claude/projects/{original}.jsonl")))
            .unwrap();
    }
    assert_eq!(cost(&lab, "project"), cost(&with_logs(), "project"));
}

#[test]
fn an_old_codex_log_counts_however_long_its_instructions_are() {
    let lab = with_logs();
    for file in walkdir::WalkDir::new(lab.home().join(".codex")).into_iter().flatten() {
        let Ok(log) = std::fs::read_to_string(file.path()) else { continue };
        std::fs::write(file.path(), log.replacen("[trimmed]", &"A rule. ".repeat(4000), 1))
            .unwrap();
    }
    assert_eq!(cost(&lab, "project"), cost(&with_logs(), "project"));
}
