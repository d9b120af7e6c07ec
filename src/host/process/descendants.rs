//! What a process has started, and the mark by which a goal's check is known.

use super::{Environment, Facts, all_children, facts};
use crate::model::ProcessId;

/// It names the process of the session whose check this is.
const CHECK_MARK: &str = "FLEET_ATC_CHECK";

/// At any depth, less those that are spared and all below them.
pub fn descendants(pid: i32, is_spared: impl Fn(&Facts) -> bool) -> Vec<ProcessId> {
    let (mut found, mut parents) = (Vec::new(), vec![pid]);
    while let Some(parent) = parents.pop() {
        let children = all_children(parent).into_iter().filter_map(|pid| facts(pid).ok()?);
        for child in children.filter(|child| child.parent == parent && !is_spared(child)) {
            parents.push(child.id.pid);
            found.push(child.id);
        }
    }
    found
}

/// The variable for a check of this session.
pub fn check_mark(agent: ProcessId) -> (&'static str, String) {
    (CHECK_MARK, serde_json::json!(agent).to_string())
}

/// The session whose check has this environment.
pub fn checked_by(environment: &Environment) -> Option<ProcessId> {
    serde_json::from_str(environment.get(CHECK_MARK)?).ok()
}
