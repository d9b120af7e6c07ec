//! Carries out the steps of a stop: an interrupt, an end, or the holding of a restart loop.

mod draft;
mod restart_loop;
mod signal;

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use draft::Draft;
use nix::sys::signal::Signal;
pub use restart_loop::release;
pub(super) use signal::terminate;
use tokio::process::Command;

use super::{direct, inspect, keyboard};
use crate::engine::{self, Request, View};
use crate::host::process;
use crate::host::tmux::{self, Key};
use crate::model::{
    End, EndReason, Job, Launch, Obstacle, PaneRef, Route, StopOrder, StopResult, StopStep,
};
use crate::policy::Policy;

const STOP_COMMAND: Duration = Duration::from_secs(10);

pub async fn carry_out(order: &StopOrder, policy: &Policy, drafts: &Path) -> StopResult {
    let job = &order.job;
    if let Some(until) = order.yields_until {
        keyboard::wait_for_pause(job.at_viewer().as_ref().unwrap_or(job), until, policy).await;
    }
    match (&order.step, &job.route) {
        (StopStep::HoldLoop { origin, since, dir, held }, _) => {
            restart_loop::watch(origin, *since, dir.as_deref(), held, order.kill_after).await
        }
        (StopStep::End(EndReason::NextRun), _) => {
            restart_loop::hold(job.process, order.kill_after).await
        }
        (StopStep::End(why), Route::Server(address)) => {
            end_served(order, why, &address.id, policy, drafts).await
        }
        (StopStep::End(why), _) => end_process(order, why, policy, drafts).await,
        (StopStep::Interrupt, Route::Server(_)) => direct::request(job, Request::Halt)
            .await
            .map_or_else(StopResult::Failed, |()| StopResult::Interrupted),
        (StopStep::Interrupt, _) => {
            escape(job, policy).await.map_or_else(StopResult::Failed, |()| StopResult::Interrupted)
        }
    }
}

/// At the input box only: at a dialog it would be an answer.
async fn escape(job: &Job, policy: &Policy) -> Result<(), String> {
    let Route::Pane(pane) = &job.route else { return Err("it has no pane".into()) };
    // The screen of a working session moves, so the guard may need more than one try.
    for _ in 0..5 {
        let sight = inspect::pane(job, pane, policy).await.map_err(Obstacle::into_words)?;
        let guard = sight.guard(job, policy).filter(|_| matches!(sight.view, View::Prompt { .. }));
        let guard = guard.ok_or_else(|| inspect::in_the_way(&sight.view).into_words())?;
        let key = match keyboard::has_draft(&sight.view) {
            true => engine::named(job.engine).escape_amid_typing(),
            false => Key::Escape,
        };
        if tmux::press(pane, key, &guard).await.map_err(|error| error.to_string())? {
            escape_again(job, pane, policy).await;
            return Ok(());
        }
    }
    Err("its screen keeps changing".into())
}

/// Only while the CLI asks for it: at any other time it would open the rewind menu.
async fn escape_again(job: &Job, pane: &PaneRef, policy: &Policy) -> Option<()> {
    policy.dialect(job.engine).patterns(|layout| &layout.escape_again).next()?;
    let deadline = Instant::now() + Duration::from_secs(1);
    while Instant::now() < deadline {
        let guard = inspect::pane(job, pane, policy).await.ok()?.guard_again(job, policy);
        if let Some(guard) = guard
            && tmux::press(pane, Key::Escape, &guard).await != Ok(false)
        {
            break;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Some(())
}

/// A session in a server has its work ended there, and then its viewer, if that is known for sure
/// and holds no draft that could be lost.
async fn end_served(
    order: &StopOrder,
    why: &EndReason,
    id: &str,
    policy: &Policy,
    drafts: &Path,
) -> StopResult {
    if let Err(error) = direct::request(&order.job, Request::Halt).await {
        return StopResult::Failed(error);
    }
    if let Some(job @ Job { route: Route::Pane(pane), .. }) = &order.job.at_viewer()
        && inspect::pane(job, pane, policy).await.is_ok_and(|sight| sight.shows(job, id))
    {
        let draft = Draft::read(job, policy).await;
        if why.is_by_hand() || !draft.is_partial {
            return terminate_with(job, &draft, order, drafts).await;
        }
    }
    StopResult::Ended(End::LeftOpen)
}

async fn end_process(
    order: &StopOrder,
    why: &EndReason,
    policy: &Policy,
    drafts: &Path,
) -> StopResult {
    let job = &order.job;
    if let Some(command) = &order.stop_command {
        let ran = run(command).await;
        let patience = order.kill_after.std().max(signal::AFTER_KILL);
        return match (signal::is_gone_within(job.process, patience).await, ran) {
            (true, _) => StopResult::Ended(End::Exited { draft: None }),
            (false, Ok(())) => {
                StopResult::Failed("its engine's stop command left it running".into())
            }
            (false, Err(why)) => StopResult::Failed(why),
        };
    }
    let draft = Draft::read(job, policy).await;
    let is_in_use = !draft.is_empty()
        && keyboard::grace_ends(job, process::input_at(job.process.pid)).is_some();
    if *why == EndReason::Restarted && is_in_use && escape(job, policy).await.is_ok() {
        return StopResult::Interrupted;
    }
    let may_suspend = draft.is_partial && !why.is_by_hand() && job.process.part.is_none();
    if may_suspend
        && signal::signal_job(job.process, Signal::SIGSTOP)
        && signal::stays_suspended(job.process).await
    {
        return StopResult::Ended(End::Suspended);
    }
    terminate_with(job, &draft, order, drafts).await
}

async fn terminate_with(job: &Job, draft: &Draft, order: &StopOrder, drafts: &Path) -> StopResult {
    let draft = draft.save(order.key, drafts);
    let ended = terminate(job.process, order.kill_after).await;
    ended.map_or_else(StopResult::Failed, |()| StopResult::Ended(End::Exited { draft }))
}

pub(super) async fn run(launch: &Launch) -> Result<(), String> {
    let (program, arguments) = launch.words.split_first().ok_or("there is no stop command")?;
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env_clear()
        .envs(launch.environment.iter().cloned())
        .current_dir(&launch.cwd);
    match tokio::time::timeout(
        STOP_COMMAND,
        command.stdin(Stdio::null()).kill_on_drop(true).output(),
    )
    .await
    {
        Ok(Ok(output)) if output.status.success() => Ok(()),
        Ok(Ok(output)) => Err(format!(
            "its engine's stop command failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )),
        Ok(Err(error)) => {
            Err(format!("its engine's stop command, {program}, cannot be run: {error}"))
        }
        Err(_) => Err("its engine's stop command did not finish".into()),
    }
}
