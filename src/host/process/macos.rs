//! Process facts on macOS, which has no `/proc`.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use libproc::kinfo::Eproc;
use libproc::proc_pid::kproc_info_raw;
use libproc::processes::{ProcFilter, pids_by_type};
use nix::errno::Errno;
use nix::libc::{CTL_KERN, KERN_PROCARGS2};
use nix::unistd::{Pid, getsid, getuid};
use sysctl::{Ctl, CtlValue, Sysctl};
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::lsof::Lsof;
use super::{Environment, Facts, arguments, is_terminal};
use crate::model::ProcessId;

/// The one program that is run for any of this. `ps` and `pgrep` can take seconds too.
static LSOF: LazyLock<Lsof> =
    LazyLock::new(|| Lsof::new("/usr/sbin/lsof".into(), Duration::from_secs(2)));

/// The terminal's device number for a process that has none.
const NO_DEVICE: i32 = -1;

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

/// Its process group and its terminal; `None` if it is gone.
fn job(pid: i32) -> io::Result<Option<Eproc>> {
    match kproc_info_raw(pid) {
        Ok(process) => Ok(Some(process.kp_eproc)),
        Err(_) if getsid(Some(Pid::from_raw(pid))) == Err(Errno::ESRCH) => Ok(None),
        Err(why) => Err(io::Error::other(why)),
    }
}

pub fn is_in_foreground(pid: i32) -> io::Result<bool> {
    Ok(job(pid)?.is_some_and(|job| job.e_tdev != NO_DEVICE && job.e_pgid == job.e_tpgid))
}

pub fn has_terminal(pid: i32) -> io::Result<bool> {
    Ok(job(pid)?.is_some_and(|job| job.e_tdev != NO_DEVICE && job.e_tpgid > 0))
}

fn started_with(pid: i32) -> Option<(Vec<String>, Environment)> {
    match Ctl::Oid(vec![CTL_KERN, KERN_PROCARGS2, pid]).value().ok()? {
        CtlValue::Node(bytes) | CtlValue::Struct(bytes) => arguments::of_procargs(&bytes),
        _ => None,
    }
}

pub fn environment(pid: i32) -> Environment {
    started_with(pid).unwrap_or_default().1
}

pub fn command(pid: i32) -> Vec<String> {
    started_with(pid).unwrap_or_default().0
}

pub fn cwd(pid: i32) -> Option<PathBuf> {
    examine(pid, ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always), |process| {
        process.cwd().map(PathBuf::from)
    })?
}

pub fn children(pid: i32) -> Option<Vec<i32>> {
    // The crate tells an empty list from a failure by `errno`, which it does not clear.
    Errno::clear();
    let pids = pids_by_type(ProcFilter::ByParentProcess { ppid: pid.try_into().ok()? }).ok()?;
    Some(pids.into_iter().map(|child| child as i32).collect())
}

pub fn recent_children(pid: i32) -> Vec<i32> {
    all_children(pid)
}

pub fn of_user(is_wanted: impl Fn(i32) -> bool) -> Vec<i32> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let parts = ProcessRefreshKind::nothing().with_user(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, parts);
    let is_ours = |it: &&Process| it.user_id().is_some_and(|uid| **uid == getuid().as_raw());
    let ours = system.processes().values().filter(is_ours).map(|it| it.pid().as_u32() as i32);
    ours.filter(|&pid| is_wanted(pid)).collect()
}

pub fn namespace() -> Option<String> {
    None
}

pub fn all_children(pid: i32) -> Vec<i32> {
    children(pid).unwrap_or_default()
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

/// A pseudo-terminal is named for the low 24 bits of its device number.
pub fn terminal(pid: i32) -> Option<PathBuf> {
    let device = job(pid).ok()??.e_tdev;
    let path = PathBuf::from(format!("/dev/ttys{:03}", device & 0xff_ffff));
    (path.metadata().ok()?.rdev() == device as u64).then_some(path)
}

/// A subshell has the command line of its parent.
pub fn is_fork(pid: i32) -> bool {
    facts(pid).ok().flatten().is_some_and(|facts| command(facts.parent) == command(pid))
}

pub fn is_redirected(pid: i32, descriptor: u8) -> bool {
    let files = LSOF.names(&["-a", "-d", &descriptor.to_string(), "-p", &pid.to_string()]);
    files.first().is_some_and(|file| !is_terminal(&file.to_string_lossy()))
}

pub fn shares(_pid: i32, _path: &Path) -> bool {
    true
}

pub fn open_files(pid: i32) -> Vec<PathBuf> {
    LSOF.names(&["-p", &pid.to_string()])
}

/// Which of these processes listens on each TCP port of IPv4.
pub fn listeners(pids: &[i32]) -> HashMap<u16, i32> {
    let ports = |&pid: &i32| {
        let sockets = LSOF.names(&["-a", "-i4TCP", "-sTCP:LISTEN", "-p", &pid.to_string()]);
        let port = move |it: PathBuf| Some((it.to_str()?.rsplit_once(':')?.1.parse().ok()?, pid));
        sockets.into_iter().filter_map(port)
    };
    pids.iter().flat_map(ports).collect()
}

/// For each file, the process that has it locked. Fails with `WouldBlock` while `lsof` is slow.
pub fn lock_holders(paths: &[PathBuf]) -> io::Result<Vec<Option<i32>>> {
    let names = Vec::from_iter(paths.iter().filter_map(|path| path.to_str()));
    // With no name, it would list every file that is open.
    let lockers = if names.is_empty() { HashMap::new() } else { LSOF.lockers(&names)? };
    let holder = |path: &PathBuf| lockers.get(&path.metadata().ok()?.ino()).copied();
    Ok(paths.iter().map(holder).collect())
}

/// The system has no way to do that: an orphan always goes to launchd.
pub fn adopt_orphans() {}

/// The system does not tell another process's.
pub fn umask(_pid: i32) -> Option<u32> {
    None
}
