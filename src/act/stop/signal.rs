//! Signals. Only a process whose start time has just been checked ever gets one.

use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpgid};

use crate::engine;
use crate::host::process;
pub use crate::host::process::signal;
use crate::model::{AncestorKind, ProcessId, Span};

/// A process in an uninterruptible wait acts on no signal, not even SIGKILL, until that is over.
pub const TAKES_EFFECT: Duration = Duration::from_secs(3);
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
    let is_gone = is_gone_within(process, TAKES_EFFECT).await;
    is_gone.then_some(()).ok_or("it is still there after SIGKILL".into())
}

pub async fn is_gone_within(process: ProcessId, patience: Duration) -> bool {
    holds_within(patience, || matches!(process::same(process), Ok(None))).await
}

async fn holds_within(patience: Duration, condition: impl Fn() -> bool) -> bool {
    let deadline = Instant::now() + patience;
    while !condition() {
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

/// The process group of the shell's job that it is in, which a key at its terminal would signal.
pub fn job_of(process: ProcessId) -> Option<Pid> {
    let facts = process::same(process).ok()??;
    let group = getpgid(Some(Pid::from_raw(process.pid))).ok()?;
    let above = process::ancestors(group.as_raw());
    let shell = above.first().filter(|it| it.kind == AncestorKind::Shell)?;
    (group.as_raw() != facts.leader
        && getpgid(Some(Pid::from_raw(shell.process.pid))).ok()? != group)
        .then_some(group)
}

/// Whether it stays suspended. The rest of its job comes second: a process that is starting a
/// program cannot stop, or do anything else, until that child has run.
pub async fn suspend(process: ProcessId, job: Option<Pid>) -> bool {
    let facts = || process::same(process).ok().flatten();
    if signal(process, Signal::SIGSTOP).is_err() {
        return false;
    }
    tokio::time::sleep(WOKEN_WITHIN).await;
    let may_be_woken = facts().is_none_or(|it| it.leader == process.pid);
    let patience = if may_be_woken { Duration::ZERO } else { TAKES_EFFECT };
    holds_within(patience, || facts().is_some_and(|it| it.stopped)).await
        && job.is_none_or(|job| killpg(job, Signal::SIGSTOP).is_ok())
}

#[cfg(target_os = "linux")]
#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;

    use super::*;

    #[tokio::test]
    async fn a_job_is_suspended_even_while_it_is_starting_a_program() {
        let dir = tempfile::tempdir().unwrap();
        let pipe = dir.path().join("pipe");
        nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
        // The child gets no further than opening the pipe until that has a writer.
        let program = "import os, sys, time
os.posix_spawnp('true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, sys.argv[1], 0, 0)])
time.sleep(60)";
        let mut command = std::process::Command::new("python3");
        let mut job = command.args(["-c", program]).arg(&pipe).process_group(0).spawn().unwrap();
        let (pid, group) = (job.id() as i32, Pid::from_raw(job.id() as i32));
        let is_starting = || {
            let mut children = process::all_children(pid).into_iter();
            children.any(|it| process::command(it).get(1).is_some_and(|word| word == "-c"))
        };
        assert!(holds_within(Duration::from_secs(60), is_starting).await);
        std::thread::spawn(move || {
            std::thread::sleep(WOKEN_WITHIN * 3);
            std::fs::write(pipe, "")
        });
        let is_suspended = suspend(process::facts(pid).unwrap().unwrap().id, Some(group)).await;
        killpg(group, Signal::SIGKILL).unwrap();
        job.wait().unwrap();
        assert!(is_suspended);
    }
}
