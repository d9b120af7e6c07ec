//! Says which sessions a pass over only some has to read: by whose file has changed, and by whose
//! time has come.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;

use jiff::Timestamp;

use super::interpreter::Interpreter;
use super::session::Session;
use crate::engine::PassInput;
use crate::model::{ProcessId, Span, fingerprint};

/// For this long after a change, a session's verdict can turn with the clock alone. It is read by every
/// pass at first, and then less and less often.
const SETTLING: [Span; 2] = [Span::secs(3), Span::secs(40)];

#[derive(Default)]
pub struct Agenda {
    /// By the fingerprint of a file's path.
    owners: HashMap<u64, ProcessId>,
    due: BTreeSet<(Timestamp, ProcessId)>,
}

impl Agenda {
    pub fn owner(&self, path: &OsStr) -> Option<ProcessId> {
        self.owners.get(&fingerprint(path)).copied()
    }

    pub fn due(&self, now: Timestamp) -> impl Iterator<Item = ProcessId> {
        self.due.iter().take_while(move |(at, _)| *at <= now).map(|(_, process)| *process)
    }

    pub fn clear(&mut self) {
        self.owners.clear();
        self.due.clear();
    }

    /// For a session that has just been read.
    pub fn enter<I: Interpreter>(&mut self, session: &mut Session<I>, pass: &PassInput) {
        let process = session.process;
        let files = I::files(session).into_iter();
        self.owners.extend(files.map(|path| (fingerprint(path.as_os_str()), process)));
        let due_at = next_reading(session, pass);
        if let Some(before) = std::mem::replace(&mut session.live.due_at, due_at) {
            self.due.remove(&(before, process));
        }
        self.due.extend(due_at.map(|at| (at, process)));
    }
}

fn next_reading<I: Interpreter>(session: &Session<I>, pass: &PassInput) -> Option<Timestamp> {
    let (live, now) = (&session.live, pass.now);
    let age = Span::between(live.changed_at.unwrap_or(now), now);
    if live.doubt.is_some() || age < SETTLING[0] {
        return Some(now);
    }
    let looks = session.schedules(pass).into_iter().flatten();
    let looks = looks.filter_map(|it| it.next(live.snapshot.as_deref()));
    let settling = (age < SETTLING[1]).then(|| now + age.times(0.25));
    looks.chain(settling).chain(I::polled_from(session)).min()
}
