//! Where to look for sessions, and where their requests go.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::invocation;
pub use crate::engine::common::storable;
use crate::host::dirs::{self, Dirs};
use crate::host::process::Environment;
use crate::policy::Policy;

pub const CONFIG_DIR: &str = "CLAUDE_CONFIG_DIR";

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

/// The service that its requests go to. An address is cut to its host, as the rest may hold a token.
pub fn provider(environment: &Environment) -> String {
    let is_on = |name: &String| environment.get(name).is_some_and(|value| invocation::is_on(value));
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
