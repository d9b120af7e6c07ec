//! Interrupts a session's turn, or ends its process. Only a process whose start time has just been
//! checked is ever signalled.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::process::Command;

use super::{direct, inspect};
use crate::engine::{self, Input, Request, View};
use crate::host::tmux::{self, Key};
use crate::host::{self, process};
use crate::model::{Enforced, Job, Launch, Obstacle, Order, PaneRef, ProcessId, Route, Span};
use crate::policy::Policy;

const STOP_COMMAND: Duration = Duration::from_secs(10);
/// A process in an uninterruptible wait can outlast SIGKILL.
const AFTER_KILL: Duration = Duration::from_secs(3);
/// A hung tmux must not hold up a stop for the sake of a draft.
const DRAFT: Duration = Duration::from_secs(1);

/// Escape, at the input box only: at a dialog it would be an answer.
pub async fn interrupt(order: &Order, policy: &Policy) -> Enforced {
    let job = &order.job;
    if let Route::Server(_) = job.route {
        return halt(job).await;
    }
    let Route::Pane(pane) = &job.route else { return Enforced::Failed("it has no pane".into()) };
    if let Some(deferred) = deferral(job) {
        return deferred;
    }
    let attempt = async {
        // The screen of a working session moves, so the guard may need more than one try.
        for _ in 0..5 {
            let sight = inspect::pane(job, pane, policy).await?;
            inspect::hands_off(job, sight.input_at())?;
            let guard =
                sight.guard(job, policy).filter(|_| matches!(sight.view, View::Prompt { .. }));
            let guard = guard.ok_or_else(|| inspect::in_the_way(&sight.view))?;
            if tmux::press(pane, Key::Escape, &guard)
                .await
                .map_err(|error| Obstacle::Blocked(error.to_string()))?
            {
                escape_again(job, pane, policy).await;
                return Ok(());
            }
        }
        Err(Obstacle::Blocked("its screen keeps changing".into()))
    };
    match attempt.await {
        Ok(()) => Enforced::Interrupted,
        Err(Obstacle::Typing { until }) => Enforced::Deferred { until },
        Err(Obstacle::Blocked(reason)) => Enforced::Failed(reason),
    }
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

async fn halt(job: &Job) -> Enforced {
    direct::request(job, Request::Halt)
        .await
        .map_or_else(Enforced::Failed, |()| Enforced::Interrupted)
}

/// A session in a server has its work ended there, and then its viewer, if that is known for sure.
async fn end_served(order: &Order, id: &str, policy: &Policy, drafts: &Path) -> Enforced {
    let halted = halt(&order.job).await;
    let viewer = order.job.at_viewer().filter(|_| halted == Enforced::Interrupted);
    let Some(job @ Job { route: Route::Pane(pane), .. }) = &viewer else { return halted };
    let is_its = inspect::pane(job, pane, policy).await.is_ok_and(|sight| sight.shows(job, id));
    if !is_its || (deferral(job).is_some() && !order.by_hand) {
        return halted;
    }
    end_process(&Order { job: job.clone(), ..order.clone() }, policy, drafts).await
}

/// A suspended process spends nothing, and a person who is typing gets their grace. Neither needs
/// tmux to tell.
pub(super) fn deferral(job: &Job) -> Option<Enforced> {
    if process::same(job.process).ok()??.stopped {
        return Some(Enforced::Deferred { until: host::now() + Span::secs(1) });
    }
    match inspect::hands_off(job, Some(process::input_at(job.process.pid)?)) {
        Err(Obstacle::Typing { until }) => Some(Enforced::Deferred { until }),
        _ => None,
    }
}

/// `Interrupted` if its work has been ended and the session itself cannot be.
pub async fn end(order: &Order, policy: &Policy, drafts: &Path) -> Enforced {
    match &order.job.route {
        Route::Server(address) => end_served(order, &address.id, policy, drafts).await,
        _ => end_process(order, policy, drafts).await,
    }
}

async fn end_process(order: &Order, policy: &Policy, drafts: &Path) -> Enforced {
    let job = &order.job;
    if let Some(command) = &order.stop_command {
        let ran = run(command).await;
        return match (
            is_gone_within(job.process, order.kill_after.std().max(AFTER_KILL)).await,
            ran,
        ) {
            (true, _) => Enforced::Ended { draft: None },
            (false, Ok(())) => Enforced::Failed("its engine's stop command left it running".into()),
            (false, Err(why)) => Enforced::Failed(why),
        };
    }
    if let Some(deferred) = deferral(job).filter(|_| !order.by_hand) {
        return deferred;
    }
    let draft = tokio::time::timeout(DRAFT, save_draft(order, policy, drafts)).await.ok().flatten();
    let ended = terminate(job.process, order.kill_after).await;
    ended.map_or_else(Enforced::Failed, |()| Enforced::Ended { draft })
}

/// SIGTERM, and then SIGKILL.
pub(super) async fn terminate(process: ProcessId, kill_after: Span) -> Result<(), String> {
    if process.part.is_some() {
        return Err(
            "its process serves other sessions too, and offers no way to stop only this one".into(),
        );
    }
    let mut tools = tools_of(process);
    // A suspended process has to run to act on SIGTERM.
    (signal(process, Signal::SIGTERM).and(signal(process, Signal::SIGCONT)))
        .map_err(|error| format!("it cannot be signalled: {error}"))?;
    if !is_gone_within(process, kill_after.std()).await {
        // SIGKILL leaves a CLI's tools running, so they go with it.
        tools.extend(tools_of(process));
        for process in [process].into_iter().chain(tools) {
            let _ = signal(process, Signal::SIGKILL);
        }
    }
    is_gone_within(process, AFTER_KILL)
        .await
        .then_some(())
        .ok_or("it is still there after SIGKILL".into())
}

fn signal(process: ProcessId, signal: Signal) -> std::io::Result<()> {
    match process::same(process)?.map(|_| kill(Pid::from_raw(process.pid), signal)) {
        Some(Err(error)) if error != nix::errno::Errno::ESRCH => Err(error.into()),
        _ => Ok(()),
    }
}

async fn is_gone_within(process: ProcessId, patience: Duration) -> bool {
    let deadline = Instant::now() + patience;
    while !matches!(process::same(process), Ok(None)) {
        if Instant::now() >= deadline {
            return false;
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    true
}

/// Its descendants, less any server that it happened to start for other sessions too.
fn tools_of(process: ProcessId) -> Vec<ProcessId> {
    let is_shared =
        |command: &[String]| engine::ALL.iter().any(|&name| engine::named(name).is_shared(command));
    let mut found = Vec::new();
    let mut parents =
        Vec::from_iter(process::same(process).ok().flatten().map(|facts| facts.id.pid));
    while let Some(parent) = parents.pop() {
        let children =
            process::all_children(parent).into_iter().filter_map(|pid| process::facts(pid).ok()?);
        let own = children
            .filter(|child| child.parent == parent && !is_shared(&process::command(child.id.pid)));
        for child in own {
            parents.push(child.id.pid);
            found.push(child.id);
        }
    }
    found
}

/// The CLI forgets a draft when it is signalled. A failure to save one does not hold up the stop.
async fn save_draft(order: &Order, policy: &Policy, drafts: &Path) -> Option<PathBuf> {
    let Route::Pane(pane) = &order.job.route else { return None };
    let (engine, look) = (order.job.engine, tmux::look(pane).await.ok()?);
    let View::Prompt { rows, input } =
        engine::named(engine).view(&look.screen, policy.dialect(engine))
    else {
        return None;
    };
    let rows = look.screen.rows.get(rows).filter(|_| input != Input::Empty)?;
    std::fs::create_dir_all(drafts).ok()?;
    let mut file = tempfile::Builder::new()
        .prefix(&format!("{}-", order.key))
        .suffix(".txt")
        .tempfile_in(drafts)
        .ok()?;
    rows.iter()
        .try_for_each(|row| {
            writeln!(file, "{}", row.text.chars().skip(2).collect::<String>().trim_end())
        })
        .ok()?;
    file.keep().ok().map(|(_, path)| path)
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
