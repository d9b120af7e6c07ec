//! Signals. Only a process whose start time has just been checked ever gets one.

use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpgid};

use crate::engine;
use crate::host::process;
pub use crate::host::process::signal;
use crate::model::{AncestorKind, ProcessId, Span};

/// A process in an uninterruptible wait can outlast SIGKILL.
pub const AFTER_KILL: Duration = Duration::from_secs(3);
/// tmux wakes the first process of a pane as soon as it finds it suspended.
const WOKEN_WITHIN: Duration = Duration::from_millis(150);

/// SIGTERM, and then SIGKILL.
pub async fn terminate(process: ProcessId, kill_after: Span) -> Result<(), String> {
    if process.part.is_some() {
        let why = "its process serves other sessions too, and offers no way to stop only this one";
        return Err(why.into());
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
    let is_gone = is_gone_within(process, AFTER_KILL).await;
    is_gone.then_some(()).ok_or("it is still there after SIGKILL".into())
}

pub async fn is_gone_within(process: ProcessId, patience: Duration) -> bool {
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
    let Ok(Some(facts)) = process::same(process) else { return Vec::new() };
    process::descendants(facts.id.pid, |child| is_shared(&process::command(child.id.pid)))
}

/// To the whole job of a shell, as a key at its terminal would. False if the process is in none.
pub fn signal_job(process: ProcessId, signal: Signal) -> bool {
    let group = || {
        let facts = process::same(process).ok()??;
        let group = getpgid(Some(Pid::from_raw(process.pid))).ok()?;
        let above = process::ancestors(group.as_raw());
        let shell = above.first().filter(|it| it.kind == AncestorKind::Shell)?;
        (group.as_raw() != facts.leader
            && getpgid(Some(Pid::from_raw(shell.process.pid))).ok()? != group)
            .then_some(group)
    };
    group().is_some_and(|group| killpg(group, signal).is_ok())
}

pub async fn stays_suspended(process: ProcessId) -> bool {
    tokio::time::sleep(WOKEN_WITHIN).await;
    process::same(process).is_ok_and(|facts| facts.is_some_and(|facts| facts.stopped))
}
