//! Whether tmux would let the gate's keys through. Nothing is typed into any session for this.

use itertools::Itertools;

use super::{Finding, fail, ok, warn};
use crate::cli::look::Look;
use crate::engine::{self, View};
use crate::host::tmux::{self, Guard};
use crate::model::{EngineName, PaneRef};
use crate::policy::Policy;

/// A screen that moves can be refused once or twice by chance.
const TRIES: usize = 3;
/// Of one server. Each takes calls of its own.
const PANES: usize = 20;

pub async fn trial() -> Finding {
    match tmux::try_guard().await {
        Ok(()) => ok("tmux let a paste into a trial pane, and refused one after each change"),
        Err(error) => fail(
            format!("the check before each key does not work: {error:#}"),
            "install another version of tmux or of fleet-atc; until then, do not count on a retry, an answer or an interrupt in a pane",
        ),
    }
}

/// A server that has run for long may be of another version than the trial's, and a screen may hold
/// a row that tmux cannot tell from a dialog.
pub async fn panes(view: &Look, policy: &Policy) -> Vec<Finding> {
    let mut findings = Vec::new();
    let panes = view
        .sessions
        .iter()
        .filter(|it| !it.ignored)
        .filter_map(|it| Some((it, it.pane.as_ref()?)));
    let by_server = panes.into_group_map_by(|(_, pane)| &pane.socket).into_values();
    for (session, pane) in
        by_server.flat_map(|all| all.into_iter().take(PANES)).sorted_by_key(|it| it.0.key)
    {
        if is_always_refused(pane, session.engine, policy).await {
            findings.push(warn(
                format!(
                    "tmux would refuse every key for {} ({}), though its screen stands still",
                    session.name, session.key
                ),
                "clear its screen with Ctrl-L; if that does not help, start its tmux server again",
            ));
        }
    }
    findings
}

async fn is_always_refused(pane: &PaneRef, engine: EngineName, policy: &Policy) -> bool {
    let (dialect, mut first) = (policy.dialect(engine), None);
    for _ in 0..TRIES {
        let Ok(seen) = tmux::capture(pane).await else { return false };
        let View::Prompt { rows, .. } = engine::named(engine).view(&seen.screen, dialect) else {
            return false;
        };
        let blockers = dialect.patterns(|layout| &layout.blockers).map(|it| it.as_str());
        let guard = Guard::new(&seen, rows, blockers);
        // The session's own finding tells of a mode.
        let is_diverted = seen.in_mode || seen.synchronised || seen.input_off;
        let has_moved = *first.get_or_insert_with(|| seen.screen.clone()) != seen.screen;
        if is_diverted || has_moved || tmux::holds(pane, &guard).await != Ok(false) {
            return false;
        }
    }
    true
}
