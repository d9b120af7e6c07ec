//! Tells an agent's request from a person's. It prevents accidents, and is no security boundary.

use crate::engine;
use crate::host::process;
use crate::model::{Caller, Memory};

/// The nearest watched session among the process's ancestors, else one that its environment names.
pub fn identify(pid: i32, memory: &Memory) -> Caller {
    let live = || memory.sessions.values().filter(|session| session.is_live());
    let above =
        process::ancestry(pid).find_map(|id| live().find(|session| session.seen.process == id));
    let named = || {
        let environment = process::environment(pid);
        live().find(|session| {
            engine::named(session.seen.engine).is_named_by(&environment, &session.seen)
        })
    };
    // Whichever of a server's sessions it is, it is no person.
    let served =
        || process::ancestry(pid).find_map(|id| live().find(|it| it.seen.process.whole() == id));
    above
        .or_else(named)
        .or_else(served)
        .map_or(Caller::Person, |session| Caller::Agent(session.key))
}
