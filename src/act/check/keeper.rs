//! The process that runs one check. It reads an order from its input and writes one result. The
//! check runs in a terminal session of the keeper's, and whatever leaves that stays its descendant.

use std::io::{Read, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use nix::errno::Errno;
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::{Pid, getpid, setsid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::output::LastBytes;
use super::shell;
use crate::engine;
use crate::host::process::{self, Environment, Facts};
use crate::model::{CheckEnd, CheckOrder, CheckResult, ProcessId};

/// How long the last output may take to come, if something else holds the pipe open.
const LAST_OUTPUT: Duration = Duration::from_millis(500);
/// From SIGTERM to SIGKILL, and from that to giving up.
const GRACE: Duration = Duration::from_secs(2);
/// What a shell exits with when a command cannot be executed, or is not found.
const UNRUNNABLE: [i32; 2] = [126, 127];

enum News {
    Ended(CheckEnd),
    /// The daemon has gone, or no longer wants the result.
    Unwanted,
    Terminated,
    Childless,
}

struct Check {
    news: Receiver<News>,
    output: Arc<Mutex<LastBytes>>,
    /// Hung up when the pipe has closed.
    reading: Receiver<()>,
    /// Its first word is a program that exists.
    has_program: bool,
}

pub fn serve() -> Result<()> {
    let line = std::io::stdin().lines().next().context("no order has come")??;
    let order: CheckOrder = serde_json::from_str(&line)?;
    let check = match start(&order) {
        Ok(check) => check,
        Err(error) => return report(CheckEnd::Unrunnable(format!("{error:#}")).into()),
    };
    let end = match check.news.recv_timeout(order.timeout.std()) {
        Ok(News::Ended(end)) => end,
        Ok(_) => CheckEnd::CutShort,
        Err(_) => CheckEnd::TimedOut(order.timeout),
    };
    let is_finished = !matches!(end, CheckEnd::CutShort | CheckEnd::TimedOut(_));
    if is_finished {
        let _ = check.reading.recv_timeout(LAST_OUTPUT);
    }
    let output = check.output.lock().map(|it| it.text()).unwrap_or_default();
    end_processes(!is_finished);
    let mut later = Vec::from_iter(check.news.try_iter());
    let end = match end {
        // A service manager signals the check and the keeper together.
        _ if later.iter().any(|it| matches!(it, News::Terminated)) => CheckEnd::CutShort,
        // From a program that exists the code is its own, as when `npm test` lacks a package.
        CheckEnd::Failed(code) if UNRUNNABLE.contains(&code) && !check.has_program => {
            CheckEnd::Unrunnable("a command in it is not found, or is not executable".into())
        }
        end => end,
    };
    let reported = report(CheckResult { end, output });
    // A server that the check has left on purpose counts as the agent for as long as this lives.
    if is_finished {
        let mut news = later.drain(..).chain(&check.news);
        news.find(|it| matches!(it, News::Childless | News::Terminated));
    }
    reported
}

fn report(result: CheckResult) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string(&result)?)?)
}

/// That of the terminal in which a person started the session, and never the daemon's.
fn environment(order: &CheckOrder) -> Option<(ProcessId, Environment)> {
    order.client.into_iter().chain([order.agent]).find_map(|id| {
        let environment = process::environment(id.pid);
        process::same(id).ok()??;
        (!environment.is_empty()).then_some((id, environment))
    })
}

fn start(order: &CheckOrder) -> Result<Check> {
    setsid().context("it cannot leave the daemon's terminal")?;
    process::adopt_orphans();
    ensure!(order.cwd.is_dir(), "the session's directory is gone");
    let (source, environment) =
        environment(order).context("the session's environment cannot be read")?;
    // A service's own mask would hide the check's files from every other user, as in a container.
    umask(Mode::from_bits_truncate(process::umask(source.pid).unwrap_or(0o022) as _));

    let (tell, news) = mpsc::channel();
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    beside(&tell, move |_| {
        signals.forever().next();
        News::Terminated
    })?;
    beside(&tell, |_| {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        News::Unwanted
    })?;

    let ((mut pipe, writer), path) = (std::io::pipe()?, environment.get("PATH"));
    let has_program = shell::program(&order.command, path, &order.cwd).is_some();
    let mut command = shell::command(path);
    command.args(["-c", "--", &order.command, "check"]).current_dir(&order.cwd);
    command.env_clear().envs(&environment).envs([process::check_mark(order.agent)]);
    command.stdout(writer.try_clone()?).stderr(writer);
    let shell = command.as_std_mut().spawn().context("its shell does not start")?.id();
    beside(&tell, move |tell| reap(Pid::from_raw(shell as i32), tell))?;

    let (output, (is_reading, reading)) = (Arc::<Mutex<LastBytes>>::default(), mpsc::channel());
    let kept = output.clone();
    thread::Builder::new().spawn(move || {
        let (mut chunk, _is_reading) = (vec![0; 64 << 10], is_reading);
        while let Ok(size @ 1..) = pipe.read(&mut chunk) {
            let _ = kept.lock().map(|mut it| it.push(&chunk[..size]));
        }
    })?;
    Ok(Check { news, output, reading, has_program })
}

fn beside(
    tell: &Sender<News>,
    work: impl FnOnce(&Sender<News>) -> News + Send + 'static,
) -> std::io::Result<()> {
    let tell = tell.clone();
    thread::Builder::new().spawn(move || drop(tell.send(work(&tell)))).map(drop)
}

/// Waits for the shell, and for each orphan that comes to this process.
fn reap(shell: Pid, tell: &Sender<News>) -> News {
    loop {
        let end = match wait() {
            Ok(WaitStatus::Exited(pid, 0)) if pid == shell => CheckEnd::Passed,
            Ok(WaitStatus::Exited(pid, code)) if pid == shell => CheckEnd::Failed(code),
            Ok(WaitStatus::Signaled(pid, it, _)) if pid == shell => CheckEnd::Signalled(it as i32),
            Err(Errno::ECHILD) => return News::Childless,
            _ => continue,
        };
        let _ = tell.send(News::Ended(end));
    }
}

/// Ends what is left in this terminal session. What has left it is ended only `with_detached`,
/// since a compiler's or a build tool's server is meant to outlast a check.
fn end_processes(with_detached: bool) {
    let own = getpid().as_raw();
    // A tmux server or an engine's may by now hold other people's sessions.
    let is_spared = |it: &Facts| {
        let command = process::command(it.id.pid);
        it.leader != own
            && (process::is_manager(it)
                || engine::ALL.iter().any(|&name| engine::named(name).is_shared(&command)))
    };
    let (began, mut asked) = (Instant::now(), Vec::new());
    while began.elapsed() < 2 * GRACE {
        let all =
            process::of_user(|_| true).into_iter().filter_map(|pid| process::facts(pid).ok()?);
        let mut left =
            Vec::from_iter(all.filter(|it| it.leader == own && it.id.pid != own).map(|it| it.id));
        if with_detached {
            left.extend(process::descendants(own, is_spared));
        }
        left.extend(asked.iter().filter(|&&id| matches!(process::same(id), Ok(Some(_)))));
        if left.is_empty() {
            return;
        }
        for id in left {
            if began.elapsed() >= GRACE {
                let _ = process::signal(id, Signal::SIGKILL);
            } else if !asked.contains(&id) {
                asked.push(id);
                let _ = process::signal(id, Signal::SIGTERM);
            }
        }
        thread::sleep(Duration::from_millis(50));
    }
}
