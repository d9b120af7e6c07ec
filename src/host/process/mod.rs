//! Facts about processes, one file for each system.

mod ancestors;
mod arguments;
mod boot;
mod descendants;
#[cfg(any(target_os = "macos", test))]
mod lsof;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;
mod terminal;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

pub use ancestors::{ancestors, is_manager, launcher, origin, shell};
pub use boot::Boot;
pub use descendants::{check_mark, checked_by, descendants};
use jiff::Timestamp;
use nix::sys::signal::Signal;
pub use platform::{
    adopt_orphans, all_children, booted_at, children, command, cwd, environment, executable, facts,
    has_terminal, is_in_foreground, is_redirected, is_start_of, listeners, lock_holders, namespace,
    of_user, open_files, recent_children, shares, terminal, umask,
};
pub use terminal::{input_after_start, input_at, is_raw, make_raw};

use crate::model::ProcessId;

pub type Environment = HashMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub struct Facts {
    pub id: ProcessId,
    pub parent: i32,
    /// The pid that leads its terminal session. In a tmux pane that is the pane's own pid.
    pub leader: i32,
    /// Suspended, by Ctrl-Z or a signal.
    pub stopped: bool,
    pub started_at: Timestamp,
}

/// `None` if it is gone, even if another process has its pid now.
pub fn same(id: ProcessId) -> io::Result<Option<Facts>> {
    Ok(facts(id.pid)?.filter(|facts| facts.id == id.whole()))
}

/// Only if it is still the same process. One that has gone is no error.
pub fn signal(id: ProcessId, signal: Signal) -> io::Result<()> {
    match same(id)?.map(|_| nix::sys::signal::kill(nix::unistd::Pid::from_raw(id.pid), signal)) {
        Some(Err(error)) if error != nix::errno::Errno::ESRCH => Err(error.into()),
        _ => Ok(()),
    }
}

/// The socket that a `TMUX` variable names: it reads `socket,server pid,session`.
pub fn socket_of(variable: &str) -> Option<PathBuf> {
    variable.rsplitn(3, ',').nth(2).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// The tmux server's pid, from the same variable.
pub fn server_of(variable: &str) -> Option<i32> {
    variable.rsplit(',').nth(1)?.parse().ok()
}

/// Far cheaper than `facts`, and true for a dead process that has not been reaped.
pub fn exists(pid: i32) -> bool {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), None).is_ok()
}

/// The process, its parent, and so on, as far as they can be seen.
pub fn ancestry(pid: i32) -> impl Iterator<Item = ProcessId> {
    upwards(pid).take(256).map(|facts| facts.id)
}

fn upwards(pid: i32) -> impl Iterator<Item = Facts> {
    let look = |pid| facts(pid).ok().flatten();
    std::iter::successors(look(pid), move |child| look(child.parent))
}

fn is_terminal(file: &str) -> bool {
    ["/dev/pts/", "/dev/tty", "/dev/console"].iter().any(|start| file.starts_with(start))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn tells_a_process_from_its_remains_and_from_a_reused_pid() {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let id = facts(child.id() as i32).unwrap().unwrap().id;
        assert!(same(id).unwrap().is_some());
        assert!(same(ProcessId { start: id.start + 1, ..id }).unwrap().is_none());
        assert_eq!(ancestry(id.pid).nth(1).unwrap().pid, std::process::id() as i32);
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(same(id).unwrap().is_none());
    }
}
