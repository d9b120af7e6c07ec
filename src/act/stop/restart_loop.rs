//! Holds back the next run of a restart loop. The launcher itself is never signalled: it waits for
//! a suspended run as it would for a slow one, and goes on when that does.

use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nix::sys::signal::{Signal, killpg};

use super::signal::{self, job_of, signal, terminate};
use crate::engine;
use crate::host::process;
use crate::model::{AncestorKind, End, Origin, ProcessId, Span, StopResult};

/// A CLI takes ten times as long to make its first request.
const POLL: Duration = Duration::from_millis(10);
/// For a launcher that is already waiting for a suspended run, and may do so all night.
const POLL_BEHIND: Duration = Duration::from_millis(50);
/// A launcher that waits for none of its runs would fill the memory with them.
const MOST_HELD: usize = 32;
/// Then the loop decides whether to go on watching.
const WATCH_FOR: Duration = Duration::from_secs(30);
/// A run is a few steps below its launcher, so a larger tree is not searched further.
const SEARCHED: usize = 256;

/// Catches a run before it has written any file, and so before a scan could.
pub async fn watch(
    origin: &Origin,
    since: Timestamp,
    dir: Option<&Path>,
    held: &[ProcessId],
    kill_after: Span,
) -> StopResult {
    let (deadline, mut has_interrupted) = (Instant::now() + WATCH_FOR, false);
    while let Some(launcher) =
        process::launcher(origin).filter(|it| it.kind != AncestorKind::Manager)
    {
        let (behind, new): (Vec<_>, Vec<_>) =
            runs(launcher.process.pid, since, dir).into_iter().partition(|it| held.contains(it));
        let waiting = behind.len();
        match new.first().copied() {
            Some(run) if break_off(run) => has_interrupted = true,
            Some(run) if waiting >= MOST_HELD => return end(run, kill_after).await,
            Some(run) => return suspend(run, kill_after).await,
            None => {}
        }
        if Instant::now() > deadline {
            return StopResult::NoRun;
        }
        tokio::time::sleep(if waiting == 0 { POLL } else { POLL_BEHIND }).await;
    }
    if has_interrupted {
        return StopResult::Ended(End::LoopBroken);
    }
    // A suspended run can outlive its launcher, and the next order would find the same at once.
    if !held.is_empty() {
        tokio::time::sleep_until(deadline.into()).await;
    }
    StopResult::NoRun
}

/// For a run that a scan has found. One that has got so far takes a Ctrl-C as a request to exit,
/// which breaks no loop, so in a shell it is ended and the next is caught.
pub async fn hold(run: ProcessId, kill_after: Span) -> StopResult {
    if is_job(run) { end(run, kill_after).await } else { suspend(run, kill_after).await }
}

pub fn release(run: ProcessId) {
    let _ = signal(run, Signal::SIGCONT);
}

/// An interactive shell is told when its own child is suspended, and starts the next.
fn is_job(run: ProcessId) -> bool {
    process::ancestors(run.pid).first().is_some_and(|parent| parent.kind == AncestorKind::Shell)
}

fn break_off(run: ProcessId) -> bool {
    is_job(run) && job_of(run).is_some_and(|job| killpg(job, Signal::SIGINT).is_ok())
}

async fn suspend(run: ProcessId, kill_after: Span) -> StopResult {
    if signal::suspend(run, None).await {
        return StopResult::Ended(End::LoopHeld(run));
    }
    end(run, kill_after).await
}

async fn end(run: ProcessId, kill_after: Span) -> StopResult {
    terminate(run, kill_after).await.map_or_else(StopResult::Failed, |()| super::EXITED)
}

fn runs(launcher: i32, since: Timestamp, dir: Option<&Path>) -> Vec<ProcessId> {
    let (mut below, mut runs) = (process::all_children(launcher), Vec::new());
    for next in 0..SEARCHED {
        let Some(&pid) = below.get(next) else { break };
        let Some(facts) = process::facts(pid).ok().flatten() else { continue };
        let command = process::command(pid);
        if !engine::ALL.iter().any(|&name| engine::named(name).is_session(pid, &command)) {
            below.extend(process::all_children(pid));
        } else if facts.started_at >= since
            && dir.is_none_or(|dir| process::cwd(pid).as_deref() == Some(dir))
        {
            runs.push(facts.id);
        }
    }
    runs
}
