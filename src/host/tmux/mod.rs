//! Talks to tmux servers. Every call names its socket and has a timeout.

mod guard;
mod look;
mod server;
mod survey;
mod visit;
mod window;

use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

pub use guard::{Guard, Key, kill_pane, paste, press};
pub use look::{Look, look};
pub use server::{ensure_server, release_server};
pub use survey::{Listed, Survey, survey};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
pub use visit::{attach_to, is_near, switch_to};
pub use window::{open_session, open_window};

use super::dirs;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub enum Error {
    NotInstalled,
    /// Nothing listens on the socket.
    NoServer,
    /// The server may still carry out the command later.
    Hung,
    Failed(String),
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Error::NotInstalled => f.write_str("tmux is not on PATH"),
            Error::NoServer => f.write_str("the tmux server is gone"),
            Error::Hung => write!(f, "tmux did not answer within {TIMEOUT:?}"),
            Error::Failed(message) => write!(f, "tmux failed: {message}"),
        }
    }
}

pub fn is_installed() -> bool {
    which::which("tmux").is_ok()
}

/// Like `tmux 3.3a`. No server is asked.
pub async fn version() -> Result<String, Error> {
    let output = call(Path::new("/dev/null"), &["-V"], b"").await?;
    output.error.map_or(Ok(output.text.trim().to_owned()), Err)
}

/// The directory in which tmux itself would put this user's sockets.
pub fn socket_dir() -> PathBuf {
    let base = dirs::from_env("TMUX_TMPDIR").unwrap_or_else(|| "/tmp".into());
    base.join(format!("tmux-{}", nix::unistd::getuid()))
}

pub fn sockets_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = dir.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_socket()))
        .map(|entry| entry.path())
}

/// The socket that a `TMUX` variable names: it reads `socket,server pid,session`.
pub fn socket_of(variable: &str) -> Option<PathBuf> {
    variable.rsplitn(3, ',').nth(2).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// The server's pid, from the same variable.
pub fn server_of(variable: &str) -> Option<i32> {
    variable.rsplit(',').nth(1)?.parse().ok()
}

struct Output {
    text: String,
    /// Set if any of the commands failed.
    error: Option<Error>,
}

async fn call(socket: &Path, args: &[&str], input: &[u8]) -> Result<Output, Error> {
    let failed = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound => Error::NotInstalled,
        _ => Error::Failed(error.to_string()),
    };
    let mut command = Command::new("tmux");
    // Without -u and a UTF-8 locale, which a service lacks, tmux prints `_` for all but ASCII.
    command.arg("-u").arg("-S").arg(socket).args(args).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(failed)?;
    let exchange = async {
        if let Some(mut stdin) = child.stdin.take() {
            // If tmux has gone already, its exit status says why.
            let _ = stdin.write_all(input).await;
        }
        child.wait_with_output().await
    };
    let output =
        tokio::time::timeout(TIMEOUT, exchange).await.map_err(|_| Error::Hung)?.map_err(failed)?;
    let message = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    Ok(Output {
        text: String::from_utf8_lossy(&output.stdout).into_owned(),
        error: (!output.status.success()).then_some(Error::Failed(message)),
    })
}
