//! The one turn, which the loop and the verbs share: observe, decide, and record. Nothing may be
//! done, and nobody answered, before `turn` has returned.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;

use crate::act::stop::Stopper;
use crate::decide::{self, Core, Input, Request, Scan, Turn};
use crate::host::{self, dirs::Dirs};
use crate::model::{Command, Decision, Denial, LogEntry, Observation, ProcessId, Verdict};
use crate::observe::{Observer, caller};
use crate::policy::Policy;
use crate::store::{self, Saved, Store};
use crate::view::Source;

/// Log entries that are kept while the database cannot be written.
const UNRECORDED: usize = 10_000;

pub struct Runner {
    pub dirs: Dirs,
    pub policy: Arc<Policy>,
    pub core: Core,
    pub observer: Observer,
    pub record: Record,
    /// The last whole scan that a daemon made.
    pub last_scan: Option<Timestamp>,
    /// Why the last save failed.
    pub record_error: Option<anyhow::Error>,
    unrecorded: Vec<LogEntry>,
}

/// What goes into the database.
pub enum Record {
    Nothing,
    /// The bookmarks stay as they are, so that the daemon reads what a verb has only glanced at.
    Commands(Store),
    Everything(Store),
}

impl Runner {
    /// `wake` is told when another turn is worth taking at once.
    pub fn new(
        dirs: &Dirs,
        policy: Arc<Policy>,
        saved: Saved,
        record: Record,
        wake: Arc<Notify>,
    ) -> Runner {
        let Saved { memory, bookmarks, last_scan, bad_rows, .. } = saved;

        let spare =
            bad_rows.first().and_then(|_| store::read_spare(&dirs.database())).map(Box::new);
        let mut runner = Runner {
            dirs: dirs.clone(),
            policy,
            core: Core::new(memory),
            observer: Observer::new(dirs, &bookmarks, wake),
            record,
            last_scan,
            record_error: None,
            unrecorded: Vec::new(),
        };
        runner.note(Input::Loaded { bad_rows, spare, last_scan });
        runner
    }

    /// Waits this long for tmux. With no limit, it looks until nothing is left to read.
    pub async fn observe(&mut self, patience: Option<Duration>) -> Observation {
        let (policy, memory) = (&self.policy, self.core.memory());
        let mut observation = match patience {
            Some(patience) => self.observer.pass(policy, memory, patience).await,
            None => self.observer.once(policy, memory).await,
        };
        decide::widen_periods(memory, &mut observation);
        observation
    }

    pub fn turn(&mut self, scan: Scan, inputs: Vec<Input>, requests: Vec<Request>) -> Decision {
        let (now, mut seed) = (host::now(), [0; 32]);
        let seed = getrandom::fill(&mut seed).ok().map(|()| seed);
        let decision =
            self.core.turn(Turn { policy: &self.policy, now, seed, inputs, scan, requests });
        if matches!((scan, &self.record), (Scan::All(_), Record::Everything(_))) {
            self.last_scan = Some(now);
        }
        self.unrecorded.extend_from_slice(&decision.log);
        self.unrecorded.drain(..self.unrecorded.len().saturating_sub(UNRECORDED));
        let replaced = self.save();
        // The journal comes second, so that a crash cannot undo a turn that it tells of.
        self.journal(&decision.log);
        replaced.into_iter().for_each(|text| self.note(Input::Notice(text)));
        decision
    }

    /// For news from outside a turn, which goes into the database with the next one.
    pub fn note(&mut self, input: Input) {
        let turn = Turn { inputs: vec![input], ..Turn::new(&self.policy, host::now(), Scan::None) };
        let log = self.core.turn(turn).log;
        self.journal(&log);
        self.unrecorded.extend(log);
    }

    /// Why each of these commands from this process would be refused. It changes nothing.
    pub fn rehearse(
        &self,
        pid: i32,
        commands: impl Iterator<Item = Command>,
    ) -> Vec<Option<Denial>> {
        let agent = self.agent_of(pid);
        let requests = commands.map(|command| Request::Command(agent, command.into())).collect();
        let turn = Turn { requests, ..Turn::new(&self.policy, host::now(), Scan::None) };
        let verdicts = Core::new(self.core.memory().clone()).turn(turn).verdicts;
        let refusal =
            |verdict| if let Verdict::Command(Err(it)) = verdict { Some(it) } else { None };
        verdicts.into_iter().map(refusal).collect()
    }

    pub fn view(&self) -> Source<'_> {
        Source::new(&self.core, &self.policy, host::now())
    }

    pub fn stopper(&self) -> Stopper {
        Stopper { policy: self.policy.clone(), drafts: self.dirs.drafts() }
    }

    /// The process of the session from which this one was started.
    pub fn agent_of(&self, pid: i32) -> Option<ProcessId> {
        caller::agent_of(pid, self.core.memory().live().map(|session| &session.seen))
    }

    pub fn store(&mut self) -> Option<&mut Store> {
        match &mut self.record {
            Record::Commands(store) | Record::Everything(store) => Some(store),
            Record::Nothing => None,
        }
    }

    /// Returns what a person has to be told, if the database had to be replaced.
    fn save(&mut self) -> Option<String> {
        let (memory, log) = (self.core.memory(), &self.unrecorded);
        self.record_error = match &mut self.record {
            Record::Nothing => None,
            Record::Commands(store) => store.save(memory, &Default::default(), log, None).err(),
            Record::Everything(store) => {
                let bookmarks = self.observer.bookmarks(!store.is_open());
                store.save(memory, bookmarks, log, self.last_scan).map(|()| bookmarks.clear()).err()
            }
        };
        match (&self.record_error, &mut self.record) {
            (None, _) => self.unrecorded = Vec::new(),
            (Some(error), Record::Everything(store)) if store::is_damage(error) => {
                let aside = store.replace().ok()?.display().to_string();
                return Some(format!(
                    "The database was damaged, and is now {aside}. Only the log is lost."
                ));
            }
            _ => {}
        }
        None
    }

    fn journal(&self, log: &[LogEntry]) {
        for entry @ LogEntry { key, name, kind, reason, .. } in log {
            let pane = self.core.memory().session(*key).and_then(|it| it.seen.pane.as_ref());
            let (session, action) = (name.as_deref(), kind.to_string());
            let (key, pane) = (key.map(String::from), pane.map(|pane| pane.id.to_string()));
            if kind.is_trouble() {
                tracing::warn!(session, key, pane, action, reason, "{entry}");
            } else {
                tracing::info!(session, key, pane, action, reason, "{entry}");
            }
        }
    }
}
