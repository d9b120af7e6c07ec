//! Stops OpenFleet members through their engines, and writes what a ledger lacks.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;

use super::stop;
use crate::host::{process, tmux};
use crate::model::{Chore, End, Job, Launch, Means, StopOrder, StopResult, Warrant};
use crate::openfleet::{Shared, Turn};
use crate::policy::Policy;

/// How long another writer may keep a member's end to itself. Every stop takes less.
const PATIENCE: Duration = Duration::from_secs(40);

const EXITED: StopResult = StopResult::Ended(End::Exited { draft: None });

/// Returns whether it wrote anything. What another writer is at is left for a later pass.
pub fn enter(fleet: &Shared, chore: &Chore, by: &str) -> Result<bool> {
    let mut fleet = fleet.get();
    match chore {
        Chore::Start(successor) => fleet.start_successor(successor, by),
        Chore::Spend(place, total) => fleet.report_spend(&place.member, total, by),
        Chore::Close { swarm, .. } => Ok(!fleet.close(swarm, by)?.is_empty()),
        Chore::End { farewell, .. } => match fleet
            .end_turn(&farewell.place.member, farewell.state)?
        {
            Turn::Ours(mark) => fleet.end_member(mark, farewell, by, Value::Null).map(|()| true),
            _ => Ok(false),
        },
    }
}

/// The end line follows success. A ledger that cannot be written does not prevent the stop, and is
/// the second result.
pub async fn expel(
    fleet: &Shared,
    warrant: &Warrant,
    by: &str,
    policy: &Policy,
    drafts: &Path,
) -> (StopResult, Result<()>) {
    let farewell = &warrant.farewell;

    let deadline = Instant::now() + PATIENCE;
    let mark = loop {
        let turn = fleet.get().end_turn(&farewell.place.member, farewell.state);
        match turn {
            Ok(Turn::Written) => return (EXITED, Ok(())),
            Ok(Turn::Ours(mark)) => break Ok(mark),
            Ok(_) if Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(50)).await
            }
            Ok(_) => break Err(anyhow::anyhow!("another program holds its end marker")),
            Err(error) => break Err(error),
        }
    };
    let result = through_engine(&warrant.means, &warrant.order, policy, drafts).await;
    let written = match result {
        StopResult::Ended(End::Exited { .. } | End::LeftOpen) => {
            mark.and_then(|mark| fleet.get().end_member(mark, farewell, by, Value::Null))
        }
        _ => Ok(()),
    };
    (result, written)
}

/// A failure ends the try, since the CLI and its pane may be all that ties the member to its turn.
/// A session that is only suspended keeps its pane.
async fn each(
    steps: &[Means],
    order: &Option<StopOrder>,
    policy: &Policy,
    drafts: &Path,
) -> StopResult {
    let (mut saved, mut is_suspended) = (None, false);
    let own =
        order.iter().map(|it| Means::Session(it.job.engine, it.job.process, it.job.route.clone()));
    for step in own.chain(steps.iter().cloned()) {
        let result = match (step.clone(), order) {
            (Means::Session(engine, process, route), Some(order)) => {
                let job = Job { engine, process, route, viewer: None, ..order.job.clone() };
                let stop_command =
                    order.stop_command.clone().filter(|_| process == order.job.process);
                stop::carry_out(&StopOrder { job, stop_command, ..order.clone() }, policy, drafts)
                    .await
            }
            _ if is_suspended => continue,
            _ => Box::pin(through_engine(&step, &None, policy, drafts)).await,
        };
        match result {
            StopResult::Ended(End::Exited { draft }) => saved = saved.or(draft),
            StopResult::Ended(End::LeftOpen) => {}
            _ if matches!(step, Means::Command(_)) => {}
            StopResult::Ended(End::Suspended) => is_suspended = true,
            _ => return result,
        }
    }
    StopResult::Ended(if is_suspended { End::Suspended } else { End::Exited { draft: saved } })
}

async fn through_engine(
    means: &Means,
    order: &Option<StopOrder>,
    policy: &Policy,
    drafts: &Path,
) -> StopResult {
    let kill_after = policy.settings.ceiling.kill_after;
    let result = match (means, order) {
        (Means::Each(steps), _) => return each(steps, order, policy, drafts).await,
        (Means::Session(..), None) => Err("its session is not known yet".into()),
        (Means::Pane(pane, first), order) => {
            // The session goes first, so that its draft is saved and its tools go with it.
            let session = match order {
                Some(order) => stop::carry_out(order, policy, drafts).await,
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
        (Means::Command(words), order)
            if order.as_ref().is_none_or(|order| order.stop_command.is_none()) =>
        {
            let environment =
                process::environment(nix::unistd::getpid().as_raw()).into_iter().collect();
            stop::run(&Launch { words: words.clone(), environment, cwd: "/".into() }).await
        }
        (Means::Signal(process), None) => stop::terminate(*process, kill_after).await,
        (Means::None(why), None) => Err(why.clone()),
        _ => Ok(()),
    };
    match order {
        // Whatever its engine's command has done, a session that we can see must be gone.
        Some(order) => stop::carry_out(order, policy, drafts).await,
        None => result.map_or_else(StopResult::Failed, |()| EXITED),
    }
}
