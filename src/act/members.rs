//! Stops OpenFleet members through their engines, and writes what a ledger lacks.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;

use super::stop::{self, EXITED, Stopper};
use crate::host::{process, tmux};
use crate::model::{
    End, Launch, LedgerWrite, MemberStopOrder, Recipient, StopMethod, StopOrder, StopResult,
};
use crate::openfleet::{MarkerState, Shared};

/// How long another writer may keep a member's end to itself. Every stop takes less.
const PATIENCE: Duration = Duration::from_secs(40);

/// Returns whether it wrote anything. What another writer is at is left for a later pass.
pub fn write_line(fleet: &Shared, write: &LedgerWrite, by: &str) -> Result<bool> {
    let mut fleet = fleet.get();
    match write {
        LedgerWrite::Start(successor) => fleet.start_successor(successor, by),
        LedgerWrite::Spend(place, total) => fleet.report_spend(&place.member, total, by),
        LedgerWrite::Close { swarm, .. } => Ok(!fleet.close(swarm, by)?.is_empty()),
        LedgerWrite::End { end_line, .. } => {
            match fleet.end_turn(&end_line.place.member, end_line.state)? {
                MarkerState::Ours(mark) => {
                    fleet.end_member(mark, end_line, by, Value::Null).map(|()| true)
                }
                _ => Ok(false),
            }
        }
    }
}

impl Stopper {
    /// The end line follows success. A ledger that cannot be written does not prevent the stop, and is
    /// the second result.
    pub async fn end_member(
        &self,
        fleet: &Shared,
        order: &MemberStopOrder,
        by: &str,
    ) -> (StopResult, Result<()>) {
        let end_line = &order.end_line;

        let deadline = Instant::now() + PATIENCE;
        let mark = loop {
            let turn = fleet.get().end_turn(&end_line.place.member, end_line.state);
            match turn {
                Ok(MarkerState::Written) => return (EXITED, Ok(())),
                Ok(MarkerState::Ours(mark)) => break Ok(mark),
                Ok(_) if Instant::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(50)).await
                }
                Ok(_) => break Err(anyhow::anyhow!("another program holds its end marker")),
                Err(error) => break Err(error),
            }
        };
        let result = self.through_engine(&order.stop_method, &order.session).await;
        let written = match result {
            StopResult::Ended(End::Exited { .. } | End::LeftOpen) => {
                mark.and_then(|mark| fleet.get().end_member(mark, end_line, by, Value::Null))
            }
            _ => Ok(()),
        };
        (result, written)
    }

    /// A failure ends the try, since the CLI and its pane may be all that ties the member to its turn.
    /// A session that is only suspended keeps its pane.
    async fn each(&self, steps: &[StopMethod], order: &Option<StopOrder>) -> StopResult {
        let (mut saved, mut is_suspended) = (None, false);
        let to = order.iter().map(|it| &it.to);
        let own = to.map(|to| StopMethod::Session(to.engine, to.process, to.routes.clone()));
        for step in own.chain(steps.iter().cloned()) {
            let result = match (step.clone(), order) {
                (StopMethod::Session(engine, process, routes), Some(order)) => {
                    let to =
                        Recipient { engine, process, routes, viewer: None, ..order.to.clone() };
                    let stop_command =
                        order.stop_command.clone().filter(|_| process == order.to.process);
                    self.carry_out(&StopOrder { to, stop_command, ..order.clone() }).await
                }
                _ if is_suspended => continue,
                _ => Box::pin(self.through_engine(&step, &None)).await,
            };
            match result {
                StopResult::Ended(End::Exited { draft }) => saved = saved.or(draft),
                StopResult::Ended(End::LeftOpen) => {}
                _ if matches!(step, StopMethod::Command(_)) => {}
                StopResult::Ended(End::Suspended) => is_suspended = true,
                _ => return result,
            }
        }
        StopResult::Ended(if is_suspended { End::Suspended } else { End::Exited { draft: saved } })
    }

    async fn through_engine(&self, method: &StopMethod, order: &Option<StopOrder>) -> StopResult {
        let kill_after = self.policy.settings.ceiling.kill_after;
        let result = match (method, order) {
            (StopMethod::Each(steps), _) => return self.each(steps, order).await,
            (StopMethod::Session(..), None) => Err("its session is not known yet".into()),
            (StopMethod::Pane(pane, first), order) => {
                // The session goes first, so that its draft is saved and its tools go with it.
                let session = match order {
                    Some(order) => self.carry_out(order).await,
                    None => EXITED,
                };
                if !matches!(session, StopResult::Ended(End::Exited { .. } | End::LeftOpen)) {
                    return session;
                }
                // tmux may be hung, and a program can ignore the hang-up, so the process is what counts.
                if matches!(process::same(*first), Ok(Some(_))) {
                    let _ = tmux::kill_pane(pane, first.pid).await;
                }
                let killed = stop::terminate(*first, kill_after).await;
                return killed.map_or_else(StopResult::Failed, |()| session);
            }
            (StopMethod::Command(words), order)
                if order.as_ref().is_none_or(|order| order.stop_command.is_none()) =>
            {
                let own = process::environment(nix::unistd::getpid().as_raw());
                let environment = own.into_iter().collect();
                stop::run(&Launch { words: words.clone(), environment, cwd: "/".into() }).await
            }
            (StopMethod::Signal(process), None) => stop::terminate(*process, kill_after).await,
            (StopMethod::None(why), None) => Err(why.clone()),
            _ => Ok(()),
        };
        match order {
            // Whatever its engine's command has done, a session that we can see must be gone.
            Some(order) => self.carry_out(order).await,
            None => result.map_or_else(StopResult::Failed, |()| EXITED),
        }
    }
}
