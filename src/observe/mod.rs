//! One pass over every source.

pub mod caller;
mod lineage;
mod members;
pub mod meter;
pub mod queues;
mod servers;
mod sleep;
mod sources;
mod typing;

use std::cell::OnceCell;
use std::iter::repeat;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::JoinHandle;

use crate::engine::{self, Reading, Watcher};
use crate::host::dirs::Dirs;
use crate::host::watch::Paths;
use crate::model::{Bookmarks, Memory, Observation, ProcessId};
use crate::policy::Policy;

/// Transcript bytes in one pass. A backlog is read over several, with decisions in between.
const BUDGET: u64 = 8 << 20;
const SOON: Duration = Duration::from_millis(60);

pub struct Observer {
    watchers: Vec<Box<dyn Watcher>>,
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
    /// Where a change is worth a pass.
    pub dirs: Paths,
    /// The files there whose growth is not.
    pub routine: Vec<(ProcessId, PathBuf)>,
    /// The last pass left something to read or to look at.
    pub unfinished: bool,
}

impl Observer {
    /// `wake` is told when another pass is worth making at once.
    pub fn new(dirs: &Dirs, bookmarks: &Bookmarks, wake: Arc<Notify>) -> Observer {
        Observer {
            watchers: watchers(dirs, bookmarks),
            home: dirs.clone(),
            typing: typing::Terminals::default(),
            servers: servers::Servers::new(wake.clone()),
            sleep: sleep::Detector::default(),
            sources: sources::Sources::new(dirs),
            members: members::Members::new(dirs, bookmarks),
            looks_once: false,
            wake,
            reminder: None,
            dirs: Paths::new(),
            routine: Vec::new(),
            unfinished: false,
        }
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
            let bookmarks = self.bookmarks();
            self.watchers = watchers(&self.home, &bookmarks);
        }
        let mut reading = Reading { budget: BUDGET, ..Reading::default() };
        self.read(policy, &mut reading);

        let stirred = !reading.heard.is_empty() || reading.budget + reading.routine_bytes < BUDGET;
        self.servers.refresh(policy, &mut reading, stirred);
        // The files are read again after any wait, since the gate acts on what this pass says.
        if self.servers.settle(patience).await {
            let pass = self.servers.pass_input(policy);
            (reading.problems, reading.expectant) = Default::default();
            for (process, screen) in &self.servers.screens {
                self.watchers.iter_mut().for_each(|watcher| watcher.show(*process, screen, &pass));
            }
            self.read(policy, &mut reading);
        }

        let pass = self.servers.pass_input(policy);
        let sightings = Vec::from_iter(self.watchers.iter_mut().flat_map(|it| it.sightings(&pass)));
        self.servers.note_need(&reading, &sightings);
        let panes = Vec::from_iter(self.servers.listed());

        let machine = members::Machine {
            now: crate::host::now(),
            sightings: &sightings,
            panes: &panes,
            accounts: &|| accounts(&self.watchers, policy),
            home: &self.home.home,
            herd: OnceCell::new(),
            is_whole: reading.problems.is_empty() && self.servers.is_current(),
            is_last: self.looks_once,
        };
        let fleet_states = self.members.pass(&machine, &mut reading);
        reading.problems.extend(self.servers.problems());
        self.unfinished = reading.behind || reading.expectant || !reading.screens.is_empty();
        if reading.expectant && self.reminder.as_ref().is_none_or(JoinHandle::is_finished) {
            let wake = self.wake.clone();
            self.reminder = Some(tokio::spawn(async move {
                tokio::time::sleep(SOON).await;
                wake.notify_one();
            }));
        }
        (self.dirs, self.routine) = (reading.dirs, reading.routine);
        if reading.behind {
            self.wake.notify_one();
        }
        let mut observation = Observation {
            client_used_at: self.servers.client_used_at(),
            pane_inputs: self.servers.pane_inputs().collect(),
            typed_at: self.typing.input_at(&sightings),
            sightings,
            detached: reading.detached,
            heard: reading.heard,
            problems: reading.problems,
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

    /// Passes until nothing is left to read, for a verb that looks only once.
    pub async fn once(&mut self, policy: &Policy, memory: &Memory) -> Observation {
        self.looks_once = true;
        let mut observation = self.pass(policy, memory, Duration::from_secs(6)).await;
        for _ in 0..64 {
            if !self.unfinished || self.servers.problems().next().is_some() {
                break;
            }
            if let Some(reminder) = self.reminder.take() {
                let _ = reminder.await;
            }
            self.servers.hurry();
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
        self.watchers.iter().any(|watcher| watcher.has_new_account(policy))
            || self.servers.have_changed()
            || self.sources.have_changed()
    }

    /// The last pass left nothing to look at, and the machine has not slept since.
    pub fn is_at_rest(&mut self, policy: &Policy) -> bool {
        let woke_at = self.sleep.woke_at;
        !self.unfinished
            && self.members.unwatched.is_empty()
            && self.sleep.look(policy.settings.scan.interval.0) == woke_at
    }

    fn read(&mut self, policy: &Policy, reading: &mut Reading) {
        (reading.programs, reading.routine) = Default::default();
        let pass = self.servers.pass_input(policy);
        self.watchers.iter_mut().for_each(|watcher| watcher.read(&pass, reading));
    }

    pub fn accounts(&self, policy: &Policy) -> meter::Accounts {
        accounts(&self.watchers, policy)
    }

    pub fn bookmarks(&mut self) -> Bookmarks {
        let mut bookmarks = Bookmarks::new();
        self.watchers.iter_mut().for_each(|watcher| watcher.bookmark(&mut bookmarks));
        self.members.bookmark(&mut bookmarks);
        bookmarks
    }
}

fn watchers(dirs: &Dirs, bookmarks: &Bookmarks) -> Vec<Box<dyn Watcher>> {
    engine::ALL.map(|name| engine::named(name).watcher(dirs, bookmarks)).into()
}

fn accounts(watchers: &[Box<dyn Watcher>], policy: &Policy) -> meter::Accounts {
    let engines = engine::ALL.into_iter().zip(watchers);
    engines.flat_map(|(engine, it)| repeat(engine).zip(it.accounts(policy))).collect()
}
