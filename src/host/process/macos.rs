//! Process facts on macOS, which has no `/proc`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use nix::errno::Errno;
use nix::unistd::{Pid, getsid, getuid};
use sysctl::{Ctl, Sysctl};
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Environment, Facts, is_terminal};
use crate::host::run;
use crate::model::{ProcessId, Span};

/// The loop waits for these tools, and `lsof` hangs on a network mount that has gone.
const TIMEOUT: Span = Span::secs(2);

/// Listing children takes a process of its own here, so a list is used for this long.
const CHILDREN_FOR: Duration = Duration::from_secs(15);

fn examine<T>(pid: i32, parts: ProcessRefreshKind, read: impl FnOnce(&Process) -> T) -> Option<T> {
    let pid = sysinfo::Pid::from_u32(pid.try_into().ok()?);
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, parts);
    system.process(pid).map(read)
}

pub fn facts(pid: i32) -> io::Result<Option<Facts>> {
    let leader = match getsid(Some(Pid::from_raw(pid))) {
        _ if pid <= 0 => return Ok(None),
        Ok(leader) => leader.as_raw(),
        Err(Errno::ESRCH) => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    let facts = examine(pid, ProcessRefreshKind::nothing(), |process| {
        (process.status() != ProcessStatus::Zombie).then(|| Facts {
            id: ProcessId::new(pid, process.start_time()),
            parent: process.parent().map_or(0, |parent| parent.as_u32() as i32),
            leader,
            stopped: process.status() == ProcessStatus::Stop,
            started_at: Timestamp::from_second(process.start_time() as i64).unwrap_or_default(),
        })
    });
    facts.ok_or_else(|| io::Error::other("the system does not describe it"))
}

/// Whether `written`, a start time as `ps` prints it in UTC, is this process's.
pub fn is_start_of(written: &str, facts: &Facts) -> Option<bool> {
    let written = DateTime::strptime("%a %b %e %T %Y", written.trim()).ok()?;
    let written = TimeZone::UTC.to_timestamp(written).ok()?;
    Some((written.as_second() - facts.started_at.as_second()).abs() <= 2)
}

/// What a tool prints. These exit with 1 when they find nothing, so the status is passed over.
fn ask(tool: &str, args: &[&str]) -> io::Result<String> {
    Ok(run::blocking(run::command(tool).args(args), TIMEOUT).map_err(io::Error::other)?.out)
}

fn numbers(tool: &str, args: &[&str]) -> io::Result<Vec<i32>> {
    Ok(ask(tool, args)?.split_whitespace().filter_map(|word| word.parse().ok()).collect())
}

pub fn is_in_foreground(pid: i32) -> io::Result<bool> {
    let groups = numbers("/bin/ps", &["-o", "pgid=", "-o", "tpgid=", "-p", &pid.to_string()])?;
    Ok(matches!(groups[..], [own, foreground] if own == foreground))
}

pub fn has_terminal(pid: i32) -> io::Result<bool> {
    let groups = numbers("/bin/ps", &["-o", "tpgid=", "-p", &pid.to_string()])?;
    Ok(matches!(groups[..], [foreground] if foreground > 0))
}

pub fn environment(pid: i32) -> Environment {
    let pairs = |process: &Process| {
        let entries = process.environ().iter().filter_map(|entry| entry.to_str()?.split_once('='));
        entries.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    };
    examine(pid, ProcessRefreshKind::nothing().with_environ(UpdateKind::Always), pairs)
        .unwrap_or_default()
}

pub fn command(pid: i32) -> Vec<String> {
    let words = |process: &Process| {
        process.cmd().iter().map(|word| word.to_string_lossy().into_owned()).collect()
    };
    examine(pid, ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always), words)
        .unwrap_or_default()
}

pub fn cwd(pid: i32) -> Option<PathBuf> {
    examine(pid, ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always), |process| {
        process.cwd().map(PathBuf::from)
    })?
}

pub fn children(_pid: i32) -> Option<Vec<i32>> {
    None
}

pub fn recent_children(pid: i32) -> Vec<i32> {
    thread_local! {
        static LISTS: RefCell<HashMap<i32, (Instant, Vec<i32>)>> = RefCell::default();
    }
    LISTS.with_borrow_mut(|lists| {
        lists.retain(|_, (at, _)| at.elapsed() < CHILDREN_FOR);
        lists.entry(pid).or_insert_with(|| (Instant::now(), all_children(pid))).1.clone()
    })
}

pub fn of_user() -> Vec<i32> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let parts = ProcessRefreshKind::nothing().with_user(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, parts);
    let is_ours = |it: &&Process| it.user_id().is_some_and(|uid| **uid == getuid().as_raw());
    system.processes().values().filter(is_ours).map(|it| it.pid().as_u32() as i32).collect()
}

pub fn namespace() -> Option<String> {
    None
}

/// sysinfo knows no parent for another user's process, such as `login` or `sudo`.
pub fn all_children(pid: i32) -> Vec<i32> {
    numbers("/usr/bin/pgrep", &["-P", &pid.to_string()]).unwrap_or_default()
}

pub fn boot_id() -> Option<String> {
    Ctl::new("kern.bootsessionuuid").ok()?.value_string().ok().filter(|id| !id.is_empty())
}

pub fn booted_at(_now: Timestamp) -> Option<Timestamp> {
    Timestamp::from_second(System::boot_time().ok()? as i64).ok()
}

pub fn executable(pid: i32) -> Option<String> {
    let path = |process: &Process| Some(process.exe()?.to_str()?.to_owned());
    examine(pid, ProcessRefreshKind::nothing().with_exe(UpdateKind::Always), path)?
}

pub fn terminal(pid: i32) -> Option<PathBuf> {
    let name = ask("/bin/ps", &["-o", "tty=", "-p", &pid.to_string()]).ok()?;
    let device = format!("/dev/{}", name.trim());
    device.contains("tty").then(|| device.into())
}

/// A subshell has the command line of its parent.
pub fn is_fork(pid: i32) -> bool {
    facts(pid).ok().flatten().is_some_and(|facts| command(facts.parent) == command(pid))
}

pub fn is_redirected(pid: i32, descriptor: u8) -> bool {
    let files = listed_files(&["-a", "-d", &descriptor.to_string(), "-p", &pid.to_string()]);
    files.first().is_some_and(|file| !is_terminal(&file.to_string_lossy()))
}

pub fn shares(_pid: i32, _path: &Path) -> bool {
    true
}

pub fn open_files(pid: i32) -> Vec<PathBuf> {
    listed_files(&["-p", &pid.to_string()])
}

fn listed_files(selection: &[&str]) -> Vec<PathBuf> {
    let listing = ask("/usr/sbin/lsof", &[&["-Fn"], selection].concat()).unwrap_or_default();
    listing.lines().filter_map(|line| line.strip_prefix('n')).map(PathBuf::from).collect()
}

/// Which of these processes listens on each TCP port of IPv4.
pub fn listeners(pids: &[i32]) -> HashMap<u16, i32> {
    let ports = |&pid: &i32| {
        let sockets = listed_files(&["-nPa", "-i4TCP", "-sTCP:LISTEN", "-p", &pid.to_string()]);
        let port = move |it: PathBuf| Some((it.to_str()?.rsplit_once(':')?.1.parse().ok()?, pid));
        sockets.into_iter().filter_map(port)
    };
    pids.iter().flat_map(ports).collect()
}

/// For each file, a process that has it open.
pub fn lock_holders(paths: &[PathBuf]) -> io::Result<Vec<Option<i32>>> {
    let holder = |path: &PathBuf| {
        Ok(numbers("/usr/sbin/lsof", &["-t", "--", &path.to_string_lossy()])?.first().copied())
    };
    paths.iter().map(holder).collect()
}
