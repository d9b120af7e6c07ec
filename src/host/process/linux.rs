//! Process facts from `/proc`.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use nix::libc::{ENOENT, ESRCH};
use nix::time::{ClockId, clock_gettime};
use procfs::FromRead;
use procfs::net::TcpState;
use procfs::process::{Process, Stat, StatFlags};

use super::{Environment, Facts, arguments, is_terminal};
use crate::model::ProcessId;

/// These files give no size, so `fs::read` would take several calls to find it.
fn read(pid: i32, name: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    File::open(format!("/proc/{pid}/{name}"))?.take(u64::MAX).read_to_end(&mut bytes).map(|_| bytes)
}

/// `None` if there is no such process, or only its unreaped remains.
fn stat(pid: i32) -> io::Result<Option<Stat>> {
    let bytes = match read(pid, "stat") {
        Err(error) if matches!(error.raw_os_error(), Some(ENOENT | ESRCH)) => return Ok(None),
        read => read?,
    };
    let stat = Stat::from_read(&bytes[..]).map_err(io::Error::other)?;
    Ok(Some(stat).filter(|stat| !matches!(stat.state, 'Z' | 'X')))
}

pub fn facts(pid: i32) -> io::Result<Option<Facts>> {
    let Some(stat) = stat(pid)? else { return Ok(None) };
    let age = uptime_ms()? - (stat.starttime * 1000 / procfs::ticks_per_second()) as i64;
    Ok(Some(Facts {
        id: ProcessId::new(pid, stat.starttime),
        parent: stat.ppid,
        leader: stat.session,
        stopped: matches!(stat.state, 'T' | 't'),
        started_at: Timestamp::now() - SignedDuration::from_millis(age),
    }))
}

/// Whether `written`, a start time in the form that this platform's tools print, is this process's.
pub fn is_start_of(written: &str, facts: &Facts) -> Option<bool> {
    written.parse().ok().map(|ticks: u64| ticks == facts.id.start)
}

/// Whether it is the one that its terminal's keys go to.
pub fn is_in_foreground(pid: i32) -> io::Result<bool> {
    Ok(stat(pid)?.is_some_and(|stat| stat.tpgid == stat.pgrp))
}

/// False once it has gone or its terminal has hung up.
pub fn has_terminal(pid: i32) -> io::Result<bool> {
    Ok(stat(pid)?.is_some_and(|stat| stat.tty_nr != 0))
}

/// As it was at the start of the process; empty if it cannot be read.
pub fn environment(pid: i32) -> Environment {
    let pairs = Process::new(pid).and_then(|process| process.environ()).unwrap_or_default();
    let text = |part: std::ffi::OsString| part.to_string_lossy().into_owned();
    pairs.into_iter().map(|(name, value)| (text(name), text(value))).collect()
}

pub fn command(pid: i32) -> Vec<String> {
    arguments::of_cmdline(&read(pid, "cmdline").unwrap_or_default())
}

pub fn cwd(pid: i32) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

/// Those of its main thread, right now; `None` where the system does not say so cheaply.
pub fn children(pid: i32) -> Option<Vec<i32>> {
    let list = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok()?;
    list.split_whitespace().map(|child| child.parse().ok()).collect()
}

/// Its children, as they were at most some seconds ago.
pub fn recent_children(pid: i32) -> Vec<i32> {
    children(pid).unwrap_or_default()
}

/// Those of the processes of this user that are wanted.
pub fn of_user(is_wanted: impl Fn(i32) -> bool) -> Vec<i32> {
    let uid = nix::unistd::getuid().as_raw();
    let own = |entry: std::fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok().filter(|&pid| is_wanted(pid))?;
        (entry.metadata().ok()?.uid() == uid).then_some(pid)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(own).collect()
}

/// The pid namespace that we see, like `pid:[4026531836]`.
pub fn namespace() -> Option<String> {
    Some(std::fs::read_link("/proc/self/ns/pid").ok()?.to_string_lossy().into_owned())
}

fn uptime_ms() -> io::Result<i64> {
    let uptime = clock_gettime(ClockId::CLOCK_BOOTTIME)?;
    Ok(uptime.tv_sec() * 1000 + uptime.tv_nsec() / 1_000_000)
}

pub fn boot_id() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().to_owned())
}

/// The uptime stands still in WSL2 and in a paused virtual machine, so it can give too late a time.
/// `/proc` bears the time at which it was mounted, which cannot be before the boot.
pub fn booted_at(now: Timestamp) -> Option<Timestamp> {
    let by_uptime = now - SignedDuration::from_millis(uptime_ms().ok()?);
    let mounted = || Timestamp::try_from(Path::new("/proc").metadata().ok()?.modified().ok()?).ok();
    Some(mounted().map_or(by_uptime, |at| at.min(by_uptime)))
}

/// Those of every thread, right now.
pub fn all_children(pid: i32) -> Vec<i32> {
    let threads = Process::new(pid).and_then(|it| it.tasks()).into_iter().flatten().flatten();
    threads.flat_map(|it| it.children().unwrap_or_default()).map(|child| child as i32).collect()
}

pub fn executable(pid: i32) -> Option<String> {
    std::fs::read_link(format!("/proc/{pid}/exe")).ok()?.into_os_string().into_string().ok()
}

/// The device that its input comes from, if that is a terminal.
pub fn terminal(pid: i32) -> Option<PathBuf> {
    let input = PathBuf::from(format!("/proc/{pid}/fd/0"));
    let device = input.read_link().ok()?;
    (device.starts_with("/dev/pts") || device.to_str()?.starts_with("/dev/tty")).then_some(input)
}

/// It is a copy of its parent that has started no program, as a subshell is.
pub fn is_fork(pid: i32) -> bool {
    let flags = stat(pid).ok().flatten().and_then(|stat| stat.flags().ok());
    flags.is_some_and(|flags| flags.contains(StatFlags::PF_FORKNOEXEC))
}

/// Whether this descriptor is known to be no terminal.
pub fn is_redirected(pid: i32, descriptor: u8) -> bool {
    std::fs::read_link(format!("/proc/{pid}/fd/{descriptor}"))
        .is_ok_and(|file| !is_terminal(&file.to_string_lossy()))
}

/// False if this path leads it to another file than it does us, as in a container.
pub fn shares(pid: i32, path: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(path) == identity(format!("/proc/{pid}/root{}", path.display()).as_ref())
}

pub fn open_files(pid: i32) -> Vec<PathBuf> {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.filter_map(|descriptor| descriptor.path().read_link().ok()).collect()
}

/// Which of these processes listens on each TCP port of IPv4.
pub fn listeners(pids: &[i32]) -> HashMap<u16, i32> {
    let sockets =
        procfs::net::tcp().into_iter().flatten().filter(|it| it.state == TcpState::Listen);
    let file = |inode| PathBuf::from(format!("socket:[{inode}]"));
    let ports: HashMap<_, _> =
        sockets.map(|it| (file(it.inode), it.local_address.port())).collect();
    let files = pids.iter().flat_map(|&pid| open_files(pid).into_iter().map(move |it| (it, pid)));
    files.filter_map(|(file, pid)| Some((*ports.get(&file)?, pid))).collect()
}

/// For each file, the process that has it locked. Asking takes no lock, so it can foil nobody.
pub fn lock_holders(paths: &[PathBuf]) -> io::Result<Vec<Option<i32>>> {
    let locks = procfs::locks().map_err(io::Error::other)?;
    let holder = |path: &PathBuf| {
        // Some file systems give another device number here than in the table.
        let inode = path.metadata().ok()?.ino();
        let mut pids = locks.iter().filter(|lock| lock.inode == inode).filter_map(|lock| lock.pid);
        pids.find(|&pid| open_files(pid).contains(path))
    };
    Ok(paths.iter().map(holder).collect())
}

/// From now on a descendant whose parent exits becomes a child of this process.
pub fn adopt_orphans() {
    let _ = nix::sys::prctl::set_child_subreaper(true);
}

pub fn umask(pid: i32) -> Option<u32> {
    Process::new(pid).ok()?.status().ok()?.umask
}
