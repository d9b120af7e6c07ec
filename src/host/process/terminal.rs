//! The terminal that a process reads from.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use jiff::Timestamp;
use nix::libc::{O_NOCTTY, O_NONBLOCK};
use nix::sys::termios::{LocalFlags, SetArg, cfmakeraw, tcgetattr, tcsetattr};

use super::platform::terminal;
use super::{Facts, is_in_foreground, same};
use crate::model::{ProcessId, Span};

/// A program has asked its terminal what that can do within this time of its start.
const STARTING: Span = Span::secs(5);

/// When a key was last read from it.
pub fn input_at(pid: i32) -> Option<Timestamp> {
    read_at(&terminal(pid)?)
}

/// The same for this terminal of a process, less its making and the program's questions to it.
pub fn input_after_start(terminal: &Path, process: &Facts) -> Option<Timestamp> {
    read_at(terminal).filter(|&at| at > process.started_at + STARTING)
}

fn read_at(terminal: &Path) -> Option<Timestamp> {
    terminal.metadata().ok()?.accessed().ok()?.try_into().ok()
}

fn open(pid: i32) -> Option<File> {
    File::options().read(true).custom_flags(O_NOCTTY | O_NONBLOCK).open(terminal(pid)?).ok()
}

/// Whether keys go to the program one by one, and not line by line.
pub fn is_raw(pid: i32) -> bool {
    let modes = open(pid).and_then(|device| tcgetattr(device).ok());
    modes.is_some_and(|modes| !modes.local_flags.contains(LocalFlags::ICANON))
}

/// A shell that brings a job back leaves the terminal in its own modes, and a CLI that did not
/// suspend itself does not know to set its modes again.
pub fn make_raw(process: ProcessId) -> Option<()> {
    same(process).ok()?.filter(|_| is_in_foreground(process.pid).unwrap_or(false))?;
    let device = open(process.pid)?;
    let mut modes = tcgetattr(&device).ok()?;
    let output = modes.output_flags;
    cfmakeraw(&mut modes);
    modes.output_flags = output;
    tcsetattr(&device, SetArg::TCSANOW, &modes).ok()
}
