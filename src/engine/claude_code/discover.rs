//! Where to look for sessions: the config directories, and the processes in tmux panes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use crate::engine::common::storable;
use crate::host::dirs::{self, Dirs};
use crate::host::process::Environment;
use crate::policy::Policy;

pub const CONFIG_DIR: &str = "CLAUDE_CONFIG_DIR";
/// These run the program without starting a session.
const SUBCOMMANDS: [&str; 18] = [
    "agents",
    "attach",
    "auth",
    "config",
    "daemon",
    "doctor",
    "install",
    "logs",
    "mcp",
    "plugin",
    "rm",
    "setup-token",
    "stop",
    "update",
    "--bg",
    "--help",
    "--version",
    "-h",
];

/// The usual one, ours, those in the policy, and those beside the usual one that are named like it.
pub fn config_dirs(dirs: &Dirs, policy: &Policy) -> BTreeSet<PathBuf> {
    let entries = [&dirs.home, &dirs.config_home]
        .into_iter()
        .flat_map(|dir| dir.read_dir().into_iter().flatten().flatten());
    let alike = entries
        .filter(|entry| {
            entry.file_name().to_string_lossy().trim_start_matches('.').starts_with("claude")
        })
        .map(|entry| entry.path())
        .filter(|dir| dir.join("sessions").is_dir() || dir.join("projects").is_dir());
    let listed = policy.settings.scan.config_dirs.iter().map(|dir| policy.path(&dir.0));
    let all =
        alike.chain(listed).chain(dirs::from_env(CONFIG_DIR)).chain([dirs.home.join(".claude")]);
    all.filter_map(|dir| dir.canonicalize().ok()).collect()
}

/// The one that a process uses.
pub fn config_dir(environment: &Environment, cwd: &Path, dirs: &Dirs) -> PathBuf {
    let set = |name: &str| environment.get(name).filter(|value| !value.is_empty());
    let home = set("HOME").map_or(dirs.home.clone(), PathBuf::from);
    let dir = set(CONFIG_DIR).map_or(home.join(".claude"), |dir| cwd.join(dir));
    dir.canonicalize().unwrap_or(dir)
}

/// Older versions are a script that one of these runs.
pub fn is_runtime(program: &str) -> bool {
    matches!(program.rsplit('/').next(), Some("node" | "bun"))
}

pub fn is_session(command: &[String]) -> bool {
    let base = |word: &String| word.rsplit('/').next().unwrap_or_default().to_owned();
    let is_cli = |word: &String| {
        matches!(base(word).as_str(), "claude" | "claude.exe")
            || word.contains("/claude/versions/")
            || word.ends_with("/claude-code/cli.js")
    };
    let under_runtime = command.first().is_some_and(|word| is_runtime(word));
    match command.get(usize::from(under_runtime)..) {
        Some([program, rest @ ..]) => {
            is_cli(program) && rest.first().is_none_or(|word| !SUBCOMMANDS.contains(&word.as_str()))
        }
        _ => false,
    }
}

/// The service that its requests go to. An address is cut to its host, as the rest may hold a token.
pub fn provider(environment: &Environment) -> String {
    let is_on = |name: &String| {
        environment.get(name).is_some_and(|value| !matches!(value.as_str(), "" | "0"))
    };
    let cloud = ["Bedrock", "Vertex", "Foundry"]
        .into_iter()
        .find(|cloud| is_on(&format!("CLAUDE_CODE_USE_{}", cloud.to_uppercase())));
    let gateway = environment.get("ANTHROPIC_BASE_URL").and_then(|url| url::Url::parse(url).ok());
    let host = gateway.and_then(|url| match (url.host_str()?, url.port()) {
        ("api.anthropic.com", _) => None,
        (host, Some(port)) => Some(format!("{host}:{port}")),
        (host, None) => Some(host.to_owned()),
    });
    cloud.map(str::to_owned).or(host).unwrap_or_else(|| "Anthropic".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_the_cli_by_its_command_line() {
        let is = |line: &str| is_session(&line.split(' ').map(str::to_owned).collect::<Vec<_>>());
        for line in [
            "claude",
            "/a/bin/claude --resume x",
            "node /a/claude-code/cli.js",
            "/a/claude/versions/2.1.9",
        ] {
            assert!(is(line), "{line}");
        }
        for line in ["vim claude", "claude attach 1f", "claude-monitor", "node server.js", "bash"] {
            assert!(!is(line), "{line}");
        }
    }
}
