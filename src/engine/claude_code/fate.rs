//! Tells how a process that is gone went.

use std::collections::HashMap;

use jiff::Timestamp;
use nix::unistd::{Pid, getpgid};

use super::session::Session;
use crate::host::process::{self, Facts};
use crate::model::{Loss, ProcessId, Span};

/// Probes in a row that must find no process before it counts as lost.
const PROBES: u8 = 3;
/// A dying server hangs up its panes first, so their processes can be gone this long before it is.
const SERVER_LINGERS: Span = Span::secs(2);

/// Beyond this many, a pass examines only one process in `ROTA`, and asks of the others whether
/// they exist. Whatever sends a key or a signal examines its process itself.
const EXAMINED: usize = 24;
const ROTA: usize = 8;
const NOT_FOUND: &str = "its process was not found";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Ended,
    Lost(Loss),
}

/// Probes each session's process. Returns whether any has to be probed again soon.
pub fn probe<'a>(sessions: impl Iterator<Item = &'a mut Session>, now: Timestamp) -> bool {
    let mut sessions: Vec<&mut Session> = sessions.collect();
    let mut tenants: HashMap<ProcessId, u32> = HashMap::new();
    sessions
        .iter()
        .filter_map(|session| session.server)
        .for_each(|server| *tenants.entry(server).or_default() += 1);
    let mut again = false;
    // The longest unexamined go first.
    sessions.sort_by_key(|session| session.live.probed_at);
    let in_full = EXAMINED.max(sessions.len() / ROTA);
    for (index, session) in sessions.iter_mut().enumerate() {
        let live = &mut session.live;
        if index >= in_full
            && live.facts.is_some()
            && live.registered.is_some()
            && process::exists(session.process.pid)
        {
            continue;
        }
        live.probed_at = Some(now);
        match process::same(session.process) {
            Ok(Some(facts)) => {
                session.boot.confirm();
                note_company(session, &facts, &tenants);
                (session.live.facts, session.live.misses) = (Some(facts), 0);
            }
            Ok(None) => {
                let live = &mut session.live;
                if live.facts.take().is_some_and(|last| live.is_tenant && is_hung_up(&last)) {
                    live.hung_up_at = Some(now);
                }
                live.misses = live.misses.saturating_add(1);
                let is_early = live.hung_up_at.is_some_and(|at| now < at + SERVER_LINGERS);
                match judge(session, now) {
                    // The next run of a loop may be there already.
                    fate if session.is_one_shot() => session.live.fate = Some(fate),
                    Fate::Ended if is_early => session.live.doubt = Some(NOT_FOUND.into()),
                    Fate::Lost(_) if session.live.misses < PROBES => {
                        (session.live.doubt, again) = (Some(NOT_FOUND.into()), true);
                    }
                    fate => session.live.fate = Some(fate),
                }
            }
            Err(error) => {
                session.live.doubt = Some(format!("its process cannot be examined: {error}"))
            }
        }
    }
    again
}

/// A server exits with its last pane, and has then taken nothing along. So its death explains an
/// exit only if it had a reason to live on, and it or the pane went first.
fn note_company(session: &mut Session, facts: &Facts, tenants: &HashMap<ProcessId, u32>) {
    if session.live.registered.is_some() {
        let under_a_shell = getpgid(Some(Pid::from_raw(facts.id.pid)))
            .is_ok_and(|group| group.as_raw() != facts.leader);
        let has_company = session.server.is_some_and(|server| tenants[&server] > 1);
        // A run that has been detached outlives the server.
        let is_detached = session.is_one_shot() && (is_gone(session.server) || is_hung_up(facts));
        session.live.is_tenant = !is_detached
            && (under_a_shell
                || has_company
                || (session.live.is_tenant && is_gone(session.server)));
    } else if session.live.doubt.is_none() && !is_gone(session.server) {
        session.live.is_tenant = session.live.is_tenant && is_hung_up(facts);
    }
}

/// Its pane has been closed, whether by a person or by a server that is on its way out.
fn is_hung_up(facts: &Facts) -> bool {
    matches!(process::has_terminal(facts.leader), Ok(false))
}

fn is_gone(server: Option<ProcessId>) -> bool {
    server.is_some_and(|server| matches!(process::same(server), Ok(None)))
}

/// A hang-up or a shutdown lets the CLI clean up just as `/exit` does, so a missing registry file
/// does not prove that anybody meant it to end.
fn judge(session: &Session, now: Timestamp) -> Fate {
    let left_behind =
        session.config.join(format!("sessions/{}.json", session.process.pid)).exists()
            || session.key.as_ref().is_some_and(|key| key.exists());
    // A one-shot run is busy until it exits, and may take the last pane of its server along.
    let status = session.registry.as_ref().and_then(|registry| registry.status.as_deref());
    let was_busy = status == Some("busy") && !session.is_one_shot();
    if session.id().is_none() {
        Fate::Ended
    } else if session.boot.is_over(session.attached_at, now) {
        Fate::Lost(Loss::Reboot)
    } else if is_gone(session.server) && (session.live.is_tenant || (was_busy && !left_behind)) {
        Fate::Lost(Loss::Server)
    } else if left_behind {
        Fate::Lost(Loss::Killed)
    } else {
        Fate::Ended
    }
}
