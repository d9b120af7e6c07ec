//! One pass over every source. A whole one reads every session and looks for new ones; any other
//! reads only the sessions that something has touched, and the sightings of the rest stand.

pub mod caller;
mod engines;
mod lineage;
mod members;
pub mod meter;
pub mod queues;
mod servers;
mod sleep;
mod sources;
mod typing;

use std::cell::OnceCell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use engines::Engines;
use itertools::Itertools;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use crate::engine::{Reading, Reason};
use crate::host::dirs::Dirs;
use crate::host::watch::{Changes, Paths};
use crate::model::{BookmarkChanges, Bookmarker, Bookmarks, Memory, Observation, ProcessId};
use crate::policy::Policy;

/// Transcript bytes in one pass. A backlog is read over several, with decisions in between.
const BUDGET: u64 = 8 << 20;
const SOON: Duration = Duration::from_millis(60);

pub struct Observer {
    engines: Engines,
    /// What the engines have found since the last whole pass began.
    reading: Reading,
    marker: Bookmarker,
    home: Dirs,
    typing: typing::Terminals,
    servers: servers::Servers,
    sleep: sleep::Detector,
    sources: sources::Sources,
    pub members: members::Members,
    /// It serves a verb, and so has no later pass to wait for.
    looks_once: bool,
    wake: Arc<Notify>,
    reminder: Option<JoinHandle<()>>,
    /// The next pass has to be a whole one.
    pub is_whole_due: bool,
    /// Since the last pass, a skim has found something that may make a person's presence matter.
    is_stirred: bool,
    /// The last pass left something to read or to look at.
    pub unfinished: bool,
}

impl Observer {
    /// `wake` is told when another pass is worth making at once.
    pub fn new(dirs: &Dirs, bookmarks: &Bookmarks, wake: Arc<Notify>) -> Observer {
        Observer {
            engines: Engines::new(dirs, bookmarks),
            reading: Reading::default(),
            marker: Bookmarker::after(bookmarks),
            home: dirs.clone(),
            typing: typing::Terminals::default(),
            servers: servers::Servers::new(wake.clone()),
            sleep: sleep::Detector::default(),
            sources: sources::Sources::new(dirs),
            members: members::Members::new(dirs, bookmarks),
            looks_once: false,
            wake,
            reminder: None,
            is_whole_due: true,
            is_stirred: false,
            unfinished: false,
        }
    }

    /// Takes the file events. Any that is about no known file of a session makes the next pass whole.
    pub fn note(&mut self, changes: Changes) {
        self.is_whole_due =
            self.is_whole_due || changes.is_vague || !self.engines.choose_owners(&changes.paths);
    }

    /// Has the next pass look closely at these, whether or not anything has touched them.
    pub fn attend_to(&mut self, processes: impl IntoIterator<Item = ProcessId>) {
        self.engines.choose(processes, Reason::Due);
    }

    /// Looks for what makes no file event, at far less than the cost of a pass.
    pub fn scan(&mut self, policy: &Policy, memory: &Memory) {
        self.is_whole_due = self.is_whole_due || self.has_news(policy) || self.has_slept(policy);
        let awake = memory.sessions.awake().filter(|it| it.is_live());
        self.engines.choose_gone(awake.map(|it| it.seen.process));
        self.engines.choose_routine();
        self.engines.choose_due(crate::host::now());
    }

    /// Reads the lines that have been noted, and returns whether anything calls for a pass. The mere
    /// progress of a turn does not, unless that `is_awaited`.
    pub fn skim(&mut self, policy: &Policy, is_awaited: impl Fn(ProcessId) -> bool) -> bool {
        if self.is_whole_due || self.engines.has_chosen_due() {
            return true;
        }
        let (pass, reading) = (self.servers.pass_input(policy), &mut self.reading);
        reading.begin(false, BUDGET);
        self.is_stirred = self.engines.skim(&pass, reading, is_awaited)
            || !reading.heard.is_empty()
            || reading.behind
            || reading.expectant;
        self.is_stirred
    }

    /// Waits no longer than `patience` for tmux. A slower answer goes into a later pass.
    pub async fn pass(
        &mut self,
        policy: &Policy,
        memory: &Memory,
        patience: Duration,
    ) -> Observation {
        self.members.begin(memory).await;
        // The engines time their next looks by the clock, so they start again as after a restart.
        if self.sleep.take_set_back(policy.settings.scan.interval.0) {
            let mut marker = Bookmarker::default();
            self.engines.bookmark(&mut marker, true);
            let all = marker.changes.into_iter().filter_map(|(name, json)| Some((name, json?)));
            (self.engines, self.is_whole_due) = (Engines::new(&self.home, &all.collect()), true);
        }
        self.read(policy, patience).await;

        let (pass, reading) = (self.servers.pass_input(policy), &mut self.reading);
        let sightings = self.engines.sightings(&pass);
        self.servers.note_need(reading, &sightings);
        let panes = Vec::from_iter(self.servers.listed());
        let machine = members::Machine {
            now: crate::host::now(),
            sightings: &sightings,
            panes: &panes,
            accounts: &|| self.engines.accounts(policy),
            home: &self.home.home,
            herd: OnceCell::new(),
            is_whole: reading.problems.is_empty() && self.servers.is_current(),
            is_last: self.looks_once,
        };
        let of_engines = reading.problems.len();
        let fleet_states = self.members.pass(&machine, reading);
        let mut problems = reading.problems.clone();
        problems.extend(self.servers.problems());
        reading.problems.truncate(of_engines);
        self.unfinished = reading.behind || reading.expectant || !reading.screens.is_empty();
        if reading.expectant && self.reminder.as_ref().is_none_or(JoinHandle::is_finished) {
            let wake = self.wake.clone();
            self.reminder = Some(tokio::spawn(async move {
                tokio::time::sleep(SOON).await;
                wake.notify_one();
            }));
        }
        if reading.behind {
            self.wake.notify_one();
        }
        let mut observation = Observation {
            client_used_at: self.servers.client_used_at(),
            pane_inputs: self.servers.pane_inputs().collect(),
            typed_at: self.typing.input_at(reading.is_whole.then_some(&sightings)),
            sightings,
            detached: reading.detached.clone(),
            heard: std::mem::take(&mut reading.heard),
            problems,
            fleet_states,
            counting: true,
            woke_at: self.sleep.look(policy.settings.scan.interval.0),
            slept_at: self.sleep.slept_at,
            ..Observation::default()
        };
        lineage::add_to(&mut observation, memory);
        self.sources.add_to(&mut observation, &panes, policy);
        observation
    }

    /// The engines' files, and the screens that they ask for.
    async fn read(&mut self, policy: &Policy, patience: Duration) {
        let reading = &mut self.reading;
        reading.begin(std::mem::take(&mut self.is_whole_due), BUDGET);
        if !reading.is_whole {
            self.engines.choose_routine();
            self.engines.choose_due(crate::host::now());
        }
        self.engines.read(&self.servers.pass_input(policy), reading);

        let has_read = !reading.heard.is_empty() || reading.budget + reading.routine_bytes < BUDGET;
        self.servers.refresh(policy, reading, std::mem::take(&mut self.is_stirred) || has_read);
        let is_answered = self.servers.settle(patience).await;
        // A pane that has come or gone can be any session's.
        let has_other_panes = self.servers.take_change();
        // The files are read again after any wait, since the gate acts on what this pass says.
        if is_answered || has_other_panes {
            let pass = self.servers.pass_input(policy);
            (reading.is_whole, reading.expectant) = (reading.is_whole || has_other_panes, false);
            reading.problems.retain(|_| !reading.is_whole);
            for (process, screen) in &self.servers.screens {
                self.engines.show(*process, screen, &pass);
            }
            self.engines.read(&pass, reading);
        }
        reading.problems = std::mem::take(&mut reading.problems).into_iter().unique().collect();
    }

    /// Passes until nothing is left to read, for a verb that looks only once.
    pub async fn once(&mut self, policy: &Policy, memory: &Memory) -> Observation {
        (self.looks_once, self.is_whole_due) = (true, true);
        let mut observation = self.pass(policy, memory, Duration::from_secs(6)).await;
        for _ in 0..64 {
            if !self.unfinished || self.servers.problems().next().is_some() {
                break;
            }
            if let Some(reminder) = self.reminder.take() {
                let _ = reminder.await;
            }
            self.servers.hurry();
            self.is_whole_due = true;
            let later = self.pass(policy, memory, Duration::from_secs(6)).await;
            let exited = observation.sightings.into_iter().filter(|seen| !seen.activity.is_live());
            let sightings = exited.chain(later.sightings).collect();
            let heard = [observation.heard, later.heard].concat();
            observation = Observation { sightings, heard, ..later };
        }
        observation
    }

    /// Whether an account, a pane or a source has changed, none of which has a watch.
    pub fn has_news(&self, policy: &Policy) -> bool {
        !self.accounts(policy).is_subset(&self.known_accounts())
            || self.servers.have_changed()
            || self.sources.have_changed()
    }

    /// Since the last look.
    fn has_slept(&mut self, policy: &Policy) -> bool {
        let woke_at = self.sleep.woke_at;
        self.sleep.look(policy.settings.scan.interval.0) != woke_at
    }

    /// The last pass left nothing to look at.
    pub fn is_at_rest(&self) -> bool {
        !self.unfinished && self.members.unwatched.is_empty()
    }

    pub fn was_whole(&self) -> bool {
        self.reading.is_whole
    }

    /// Where a change is worth a pass. After one that was not whole, these add to the earlier ones.
    pub fn take_dirs(&mut self) -> Paths {
        std::mem::take(&mut self.reading.dirs)
    }

    /// The files whose growth is not.
    pub fn routine(&self) -> impl Iterator<Item = (ProcessId, &PathBuf)> {
        self.engines
            .routine()
            .flat_map(|(&process, files)| files.iter().map(move |it| (process, it)))
    }

    pub fn accounts(&self, policy: &Policy) -> meter::Accounts {
        self.engines.accounts(policy)
    }

    pub fn known_accounts(&self) -> meter::Accounts {
        self.engines.known_accounts()
    }

    /// Those that are yet to be stored; the caller empties them once they are. With `afresh`, all.
    pub fn bookmarks(&mut self, afresh: bool) -> &mut BookmarkChanges {
        if afresh {
            self.marker.forget();
        }
        self.engines.bookmark(&mut self.marker, afresh);
        self.members.bookmark(&mut self.marker);
        &mut self.marker.changes
    }
}
