//! What the shared code asks an engine about which sessions there are.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::interpreter::Interpreter;
use super::session::{Mode, Session};
use super::table::SessionTable;
use crate::engine::{PassInput, Reading};
use crate::host::dirs::Dirs;
use crate::host::process::{self, Facts};
use crate::model::{ProcessId, Sighting};
use crate::policy::Policy;

pub type Table<F> = SessionTable<<F as Finder>::Interpreter>;

/// Where a process of the CLI was found.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// One that no session has claimed.
    Pane,
    Elsewhere,
}

/// The steps of a pass are in the order in which they come.
pub trait Finder: Default + 'static {
    type Interpreter: Interpreter;

    /// Whether the usual config directories are stored, for a verb whose environment lacks the
    /// variable that named one.
    const STORES_USUAL: bool = true;

    /// Whether `find_one` and `follow_one` tell all that `find` and `follow` would of a session, and
    /// not only what comes of its lines.
    const KNOWS_EACH_ALONE: bool = false;

    /// Config directories beyond the usual ones.
    fn more_configs(_dirs: &Dirs, _policy: &Policy) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Reads any files that say which processes are there, before those are probed.
    fn list(&mut self, _table: &mut Table<Self>, _pass: &PassInput, _reading: &mut Reading) {}

    /// Takes up a process that was found by its command line, unless `find` can be left to.
    fn take_up(table: &mut Table<Self>, facts: &Facts, config: &Path, place: Place, _: Timestamp) {
        let mode = || (table.cli.mode)(facts.id.pid, &process::command(facts.id.pid));
        if place == Place::Pane || mode() != Mode::Open {
            table.enrol(facts, config);
        }
    }

    /// Adds the sessions that its files tell of, and gives each its id and its transcript.
    fn find(&mut self, table: &mut Table<Self>, pass: &PassInput, reading: &mut Reading);

    /// Comes after the transcripts have been read.
    fn follow(&mut self, _table: &mut Table<Self>, _pass: &PassInput, _reading: &mut Reading) {}

    /// In place of `list` and `find`, in a pass over only some. False if that will not do for this one.
    fn find_one(&self, session: &mut Session<Self::Interpreter>, _pass: &PassInput) -> bool {
        session.transcript.is_some()
    }

    /// The same in place of `follow`.
    fn follow_one(&self, session: &mut Session<Self::Interpreter>, _pass: &PassInput) -> bool {
        session.transcript.is_some()
    }

    /// The logs of a session's subagents, if nothing else reads them. They are read for loops.
    fn subagent_logs(&self, _session: &Session<Self::Interpreter>) -> Vec<PathBuf> {
        Vec::new()
    }

    /// `None` for a process that is no session of its own.
    fn amend(
        &self,
        session: &Session<Self::Interpreter>,
        seen: Sighting,
        pass: &PassInput,
    ) -> Option<Sighting>;

    /// The sessions whose sightings rest on each other.
    fn entangled(_table: &Table<Self>) -> BTreeSet<ProcessId> {
        BTreeSet::new()
    }

    /// Amends the sightings of those with what they say of each other.
    fn compare(_table: &Table<Self>, _sightings: &mut [Sighting], _pass: &PassInput) {}
}

/// Lists all of the user's processes. That is how a CLI is found that has no pane to itself, and
/// no file that names its pid.
pub fn search_everywhere<F: Finder>(table: &mut Table<F>, now: Timestamp, reading: &mut Reading) {
    let mut found = reading.programs.find_anywhere(table.cli.is_session);
    found.retain(|facts| !table.sessions.contains_key(&facts.id));
    for facts in found {
        let config = table.config_of(facts.id.pid);
        if table.is_ours(facts.id.pid, &config) {
            F::take_up(table, &facts, &config, Place::Elsewhere, now);
        }
    }
}

/// These signs, or until the CLI has made one of them, the directory that it will be in.
pub fn made_signs(config: &Path, signs: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let made = Vec::from_iter(signs.into_iter().filter(|dir| dir.is_dir()));
    if made.is_empty() { vec![config.to_owned()] } else { made }
}
