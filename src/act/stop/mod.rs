//! Carries out the steps of a stop: an interrupt, an end, or the holding of a restart loop.

mod draft;
mod restart_loop;
mod signal;

use std::path::PathBuf;
use std::sync::Arc;

pub use restart_loop::release;
pub(super) use signal::terminate;

use super::route::{self, Draft, Halted};
use crate::host::{process, run};
use crate::model::{
    Ability, End, EndReason, Launch, Recipient, Span, StopOrder, StopResult, StopStep,
};
use crate::policy::Policy;

const STOP_COMMAND: Span = Span::secs(10);

pub(super) const EXITED: StopResult = StopResult::Ended(End::Exited { draft: None });

/// What every stop needs beside its order.
pub struct Stopper {
    pub policy: Arc<Policy>,
    /// Where a draft is saved before its process is ended.
    pub drafts: PathBuf,
}

impl Stopper {
    pub async fn carry_out(&self, order: &StopOrder) -> StopResult {
        let (policy, kill_after) = (&*self.policy, order.kill_after);
        let route = route::open(&order.to, Ability::Interrupt, policy);
        if let (Some(until), Ok(route)) = (order.yields_until, &route) {
            route.wait_for_pause(until).await;
        }
        let why = match &order.step {
            StopStep::HoldLoop { origin, since, dir, held } => {
                return restart_loop::watch(origin, *since, dir.as_deref(), held, kill_after).await;
            }
            StopStep::End(EndReason::NextRun) => {
                return restart_loop::hold(order.to.process, kill_after).await;
            }
            StopStep::Interrupt => return self.interrupt(&order.to).await,
            StopStep::End(why) => why,
        };
        let Ok(route) = route else { return self.end_process(order, why).await };
        match route.halt().await {
            Err(error) => StopResult::Failed(error),
            Ok(Halted::NotYet) => self.end_process(order, why).await,
            Ok(Halted::InServer(None)) => StopResult::Ended(End::LeftOpen),
            // Its viewer goes too, unless that holds a draft which could be lost.
            Ok(Halted::InServer(Some(viewer))) => match draft::read(&viewer, policy).await {
                draft if draft.is_partial && !why.is_by_hand() => StopResult::Ended(End::LeftOpen),
                draft => self.terminate(&viewer, &draft, order).await,
            },
        }
    }

    pub async fn interrupt(&self, to: &Recipient) -> StopResult {
        let mut failure = None;
        for route in route::all(to, Ability::Interrupt, &self.policy) {
            match route.interrupt().await {
                Ok(()) => return StopResult::Interrupted,
                Err(why) => failure = Some(why),
            }
        }
        StopResult::Failed(failure.unwrap_or_else(|| route::lack(to, Ability::Interrupt)))
    }

    async fn end_process(&self, order: &StopOrder, why: &EndReason) -> StopResult {
        let to = &order.to;
        if let Some(command) = &order.stop_command {
            let ran = run(command).await;
            let patience = order.kill_after.std().max(signal::TAKES_EFFECT);
            let failure = ran.err().unwrap_or("its engine's stop command left it running".into());
            let is_gone = signal::is_gone_within(to.process, patience).await;
            return if is_gone { EXITED } else { StopResult::Failed(failure) };
        }
        let draft = draft::read(to, &self.policy).await;
        let is_in_use = !draft.rows.is_empty()
            && route::grace_ends(to, process::input_at(to.process.pid)).is_some();
        if *why == EndReason::Restarted
            && is_in_use
            && self.interrupt(to).await == StopResult::Interrupted
        {
            return StopResult::Interrupted;
        }
        let may_suspend = draft.is_partial && !why.is_by_hand() && to.process.part.is_none();
        if may_suspend
            && let Some(job) = signal::job_of(to.process)
            && signal::suspend(to.process, Some(job)).await
        {
            return StopResult::Ended(End::Suspended);
        }
        self.terminate(to, &draft, order).await
    }

    async fn terminate(&self, to: &Recipient, draft: &Draft, order: &StopOrder) -> StopResult {
        let draft = draft::save(draft, order.key, &self.drafts);
        let ended = terminate(to.process, order.kill_after).await;
        ended.map_or_else(StopResult::Failed, |()| StopResult::Ended(End::Exited { draft }))
    }
}

pub(super) async fn run(launch: &Launch) -> Result<(), String> {
    let (program, arguments) = launch.words.split_first().ok_or("there is no stop command")?;
    let mut command = run::command(program);
    command.args(arguments).env_clear().envs(launch.environment.iter().cloned());
    match run::output(command.current_dir(&launch.cwd), STOP_COMMAND).await {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(format!("its engine's stop command failed: {}", output.err.trim())),
        Err(run::Error::TimedOut(_)) => Err("its engine's stop command did not finish".into()),
        Err(error) => Err(format!("its engine's stop command, {program}, {error}")),
    }
}
