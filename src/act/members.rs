//! Stops OpenFleet members through their engines, and writes what a ledger lacks.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;

use super::stop;
use crate::host::{process, tmux};
use crate::model::{Chore, End, Launch, Means, StopResult, Warrant};
use crate::openfleet::{Shared, Turn};
use crate::policy::Policy;

/// How long another writer may keep a member's end to itself. Every stop takes less.
const PATIENCE: Duration = Duration::from_secs(40);

const EXITED: StopResult = StopResult::Ended(End::Exited { draft: None });

/// Returns whether it wrote anything. What another writer is at is left for a later pass.
pub fn enter(fleet: &Shared, chore: &Chore, by: &str) -> Result<bool> {
    let mut fleet = fleet.get();
    match chore {
        Chore::Spend(place, total) => fleet.report_spend(&place.member, total, by).map(|()| true),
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
    let result = through_engine(warrant, policy, drafts).await;
    let written = match result {
        StopResult::Ended(End::Exited { .. } | End::LeftOpen) => {
            mark.and_then(|mark| fleet.get().end_member(mark, farewell, by, Value::Null))
        }
        _ => Ok(()),
    };
    (result, written)
}

async fn through_engine(warrant: &Warrant, policy: &Policy, drafts: &Path) -> StopResult {
    let kill_after = policy.settings.ceiling.kill_after;
    let result = match (&warrant.means, &warrant.order) {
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
    match &warrant.order {
        // Whatever its engine's command has done, a session that we can see must be gone.
        Some(order) => stop::carry_out(order, policy, drafts).await,
        None => result.map_or_else(StopResult::Failed, |()| EXITED),
    }
}
