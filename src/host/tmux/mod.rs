//! Talks to tmux servers. Every call names its socket and has a timeout.

mod capture;
mod glob;
mod guard;
mod search;
mod server;
mod survey;
mod trial;
mod visit;
mod window;

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use tokio::sync::Semaphore;

pub use capture::{Capture, capture};
pub use guard::{Guard, holds, kill_pane, paste, press};
pub use server::{ensure_server, release_server};
pub use survey::{Listed, Survey, survey};
pub use trial::try_guard;
pub use visit::{attach_to, is_near, switch_to};
pub use window::{open_session, open_window};

pub use super::process::socket_of;
pub use super::screen::Key;
use super::{dirs, run};
use crate::model::Span;

const TIMEOUT: Span = Span::secs(5);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("tmux is not on PATH")]
    NotInstalled,
    /// Nothing listens on the socket.
    #[error("the tmux server is gone")]
    NoServer,
    /// The server may still carry out the command later.
    #[error("tmux did not answer within {TIMEOUT}")]
    Hung,
    #[error("tmux failed: {0}")]
    Failed(String),
}

pub fn is_installed() -> bool {
    which::which("tmux").is_ok()
}

/// Like `tmux 3.3a`. No server is asked.
pub async fn version() -> Result<String, Error> {
    Ok(ask(Path::new("/dev/null"), &["-V"]).await?.trim().to_owned())
}

/// The directory in which tmux itself would put this user's sockets.
pub fn socket_dir() -> PathBuf {
    let base = dirs::from_env("TMUX_TMPDIR").unwrap_or_else(|| "/tmp".into());
    base.join(format!("tmux-{}", nix::unistd::getuid()))
}

pub fn sockets_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = dir.read_dir().into_iter().flatten().flatten();
    entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_socket())).map(|it| it.path())
}

/// What the commands print, if all of them succeed.
async fn ask(socket: &Path, args: &[&str]) -> Result<String, Error> {
    checked(call(socket, args, "").await?)
}

fn checked(output: run::Output) -> Result<String, Error> {
    let run::Output { status, out, err } = output;
    if status.success() { Ok(out) } else { Err(Error::Failed(err.trim().into())) }
}

async fn call(
    socket: &Path,
    args: &[impl AsRef<OsStr>],
    input: &str,
) -> Result<run::Output, Error> {
    // A ceiling can have a thousand sessions interrupted at once, and each client takes four descriptors.
    static CLIENTS: Semaphore = Semaphore::const_new(64);
    let _turn = CLIENTS.acquire().await;
    let mut command = run::command("tmux");
    // Without -u and a UTF-8 locale, which a service lacks, tmux prints `_` for all but ASCII.
    command.arg("-u").arg("-S").arg(socket).args(args);
    run::with_input(&mut command, input.as_bytes(), TIMEOUT).await.map_err(|error| match error {
        run::Error::Io(error) if error.kind() == ErrorKind::NotFound => Error::NotInstalled,
        run::Error::Io(error) => Error::Failed(error.to_string()),
        run::Error::TimedOut(_) => Error::Hung,
        run::Error::TooLong => Error::Failed(format!("it {error}")),
    })
}
