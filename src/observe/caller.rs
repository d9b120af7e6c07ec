//! Tells an agent's request from a person's. It prevents accidents, and is no security boundary.

use crate::engine;
use crate::host::process;
use crate::model::{ProcessId, Seen};

/// The nearest live session among the process's ancestors, or the one whose goal's check is among
/// them, which may have exited since. Failing that, a session that its environment names.
pub fn agent_of<'a>(pid: i32, all: impl Iterator<Item = &'a Seen> + Clone) -> Option<ProcessId> {
    let live = || all.clone().filter(|seen| seen.activity.is_live());
    let ancestors = Vec::from_iter(process::ancestry(pid));
    let is_above = |it: &&Seen| ancestors.contains(&it.process.whole());
    let related = Vec::from_iter(live().filter(is_above));
    let above =
        ancestors.iter().find_map(|&id| related.iter().copied().find(|it| it.process == id));
    let checked =
        || ancestors.iter().find_map(|id| process::checked_by(&process::environment(id.pid)));
    let named = || {
        let environment = process::environment(pid);
        live().find(|seen| engine::named(seen.engine).is_named_by(&environment, seen))
    };
    // Whichever of a server's sessions it is, it is no person.
    let served = || {
        ancestors.iter().find_map(|&id| related.iter().copied().find(|it| it.process.whole() == id))
    };
    let process = |seen: &Seen| seen.process;
    above.map(process).or_else(checked).or_else(|| named().or_else(served).map(process))
}
