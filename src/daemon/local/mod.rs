//! The daemon's turn in a verb's own process, for when no daemon runs or none is needed.

mod fleets;

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::runner::{Record, Runner};
use crate::act;
use crate::decide::{Input, Request, Scan};
use crate::host::dirs::Dirs;
use crate::model::{
    Action, Command, Denial, Done, Effect, Exit, Observation, StopSubject, Verdict,
};
use crate::observe::meter::Accounts;
use crate::policy::Policy;
use crate::store::{Saved, Store};
use crate::view::{Overview, Select, Source};

/// It works on a copy of the state, and stores nothing.
pub struct Local {
    runner: Runner,
    observation: Observation,
}

impl Local {
    pub fn new(dirs: &Dirs, policy: Arc<Policy>, saved: Saved) -> Local {
        let runner = Runner::new(dirs, policy, saved, Record::Nothing, Default::default());
        Local { runner, observation: Observation::default() }
    }

    /// Carries out a command that needs no typing, and stores it. For the holder of the lock alone.
    pub async fn change(dirs: &Dirs, policy: Arc<Policy>, command: Command) -> Result<Done> {
        let mut store = Store::open(&dirs.database())?;
        let (saved, record) = (store.latest(), Record::Commands(store));
        let mut runner = Runner::new(dirs, policy, saved, record, Default::default());
        let observation = runner.observe(None).await;
        let agent = crate::observe::caller::agent_of(own_pid(), observation.sightings.iter());
        let request = vec![Request::Command(agent, command.into())];
        let mut decision = runner.turn(Scan::Sessions(&observation), Vec::new(), request);
        let Effect::Done(done) = effect(decision.verdicts.pop())? else {
            return Err(Exit::Missing.because("only a running daemon can do that").into());
        };
        for action in decision.actions {
            runner.record_error.take().map_or(Ok(()), Err)?;
            match action {
                Action::Release(run) => act::stop::release(run),
                Action::Stop(order) => {
                    let result = runner.stopper().carry_out(&order).await;
                    let stopped = Input::Stopped(StopSubject::Session(order.key), result);
                    runner.turn(Scan::None, vec![stopped], Vec::new());
                }
                _ => {}
            }
        }
        runner.record_error.map_or(Ok(done), Err)
    }

    /// Judges every session as a daemon would, and does nothing about it.
    pub async fn scan(&mut self) {
        self.observation = self.runner.observe(None).await;
        self.runner.turn(Scan::All(&self.observation), Vec::new(), Vec::new());
    }

    /// Why a daemon would refuse each of these commands.
    pub fn rehearse(&self, commands: impl Iterator<Item = Command>) -> Vec<Option<Denial>> {
        self.runner.rehearse(own_pid(), commands)
    }

    pub fn view(&self) -> Source<'_> {
        self.runner.view()
    }

    pub fn overview(&self, select: &Select) -> Result<Overview, Denial> {
        self.view().overview(select, self.runner.agent_of(own_pid()))
    }

    pub fn policy(&self) -> &Policy {
        &self.runner.policy
    }

    pub fn accounts(&self) -> Accounts {
        self.runner.observer.accounts(self.policy())
    }

    pub fn last_scan(&self) -> Option<Timestamp> {
        self.runner.last_scan
    }
}

fn own_pid() -> i32 {
    nix::unistd::getpid().as_raw()
}

fn effect(verdict: Option<Verdict>) -> Result<Effect, Denial> {
    let Some(Verdict::Command(effect)) = verdict else {
        return Err(Exit::Failed.because("the command was not judged"));
    };
    effect
}
