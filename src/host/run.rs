//! Runs other programs: with no shell, no input but what is given, a time limit, and a bound on
//! what they may print.

use std::ffi::OsStr;
use std::io;
use std::process::{ExitStatus, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpgrp};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::model::Span;

/// Bytes, of each stream.
const LONGEST: u64 = 16 << 20;

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub out: String,
    pub err: String,
}

/// Each is worded to follow the program's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot be run: {0}")]
    Io(io::Error),
    #[error("did not finish within {0}")]
    TimedOut(Span),
    #[error("printed more than {} MiB", LONGEST >> 20)]
    TooLong,
}

type Result<T> = std::result::Result<T, Error>;

/// It gets a process group of its own, so that whatever it starts can be ended with it.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.process_group(0).kill_on_drop(true);
    command
}

/// For a program that may ask for a passphrase: only our own group can read our terminal.
pub fn prompting(program: impl AsRef<OsStr>) -> Command {
    let mut command = command(program);
    command.process_group(getpgrp().as_raw());
    command
}

/// This program again; on Linux the very file that runs, even after an upgrade. It may outlive its
/// caller, and it leads no group, since it could then not make a terminal session of its own.
pub fn own_program() -> io::Result<Command> {
    let is_linux = cfg!(target_os = "linux");
    let file = if is_linux { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(file);
    command.arg0("fleet-atc").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    Ok(command)
}

/// For a server, which is left running with no terminal.
pub fn detached(program: &str, args: &[String]) -> io::Result<()> {
    let mut command = command(program);
    command.args(args).current_dir("/").stdout(Stdio::null()).stderr(Stdio::null());
    command.kill_on_drop(false).spawn().map(drop)
}

/// For a program that takes over the terminal, for as long as a person likes.
pub fn interactive(program: &str) -> std::process::Command {
    std::process::Command::new(program)
}

pub async fn output(command: &mut Command, timeout: Span) -> Result<Output> {
    finish(command, b"", timeout).await
}

pub async fn with_input(command: &mut Command, input: &[u8], timeout: Span) -> Result<Output> {
    finish(command.stdin(Stdio::piped()), input, timeout).await
}

/// `output` for any thread. A runtime's own thread cannot start a second one, so another does.
pub fn blocking(command: &mut Command, timeout: Span) -> Result<Output> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(Error::Io)?.block_on(output(command, timeout))
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, run).map_err(Error::Io)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Kills the group of a program that is given up on.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        // It has an id only until it has been waited for, so no other's group can have that id.
        if let Some(id) = self.0.id() {
            let _ = killpg(Pid::from_raw(id as i32), Signal::SIGKILL);
        }
    }
}

async fn finish(command: &mut Command, input: &[u8], timeout: Span) -> Result<Output> {
    let Running(child) = &mut Running(command.spawn().map_err(Error::Io)?);
    let (stdin, out, err) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async {
        if let Some(mut stdin) = stdin {
            // If it has gone already, its exit status says why.
            let _ = stdin.write_all(input).await;
        }
        Ok(())
    };
    let exchange = async {
        let ((), out, err) = tokio::try_join!(feed, drain(out), drain(err))?;
        Ok(Output { status: child.wait().await.map_err(Error::Io)?, out, err })
    };
    tokio::time::timeout(timeout.std(), exchange).await.unwrap_or(Err(Error::TimedOut(timeout)))
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>) -> Result<String> {
    let (Some(pipe), mut bytes) = (pipe, Vec::new()) else { return Ok(String::new()) };
    let size = pipe.take(LONGEST + 1).read_to_end(&mut bytes).await.map_err(Error::Io)?;
    (size as u64 <= LONGEST).then(|| String::from_utf8_lossy(&bytes).into()).ok_or(Error::TooLong)
}
