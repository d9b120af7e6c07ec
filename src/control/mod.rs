//! The control socket: one line of JSON each way on each connection.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::model::{Command, Denial, Done, Gauge, Memory, Posted, SessionKey, Stamp, Trial};

pub const SOCKET: &str = "control.sock";
/// The longest path that a socket address holds on every platform.
const LONGEST_PATH: usize = 100;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Health,
    Snapshot,
    Command(Command),
    /// Send a test notice now, ahead of the outbox.
    Test(Trial),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Health(Health),
    Snapshot(Box<Snapshot>),
    Done(Done),
    Sent(Receipt),
    Tested(Posted),
    Denied(Denial),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub memory: Memory,
    pub health: Health,
    pub ceilings: Vec<Standing>,
    /// The text of the policy that is in force, which the file may no longer hold.
    pub policy: String,
}

/// A ceiling that the daemon enforces.
#[derive(Debug, Serialize, Deserialize)]
pub struct Standing {
    pub gauge: Option<Gauge>,
    pub deadline: Option<Timestamp>,
    /// In order.
    pub sessions: Vec<SessionKey>,
}

impl Standing {
    pub fn covers(&self, key: SessionKey) -> bool {
        self.sessions.binary_search(&key).is_ok()
    }
}

/// The daemon answers only after a scan, so any answer shows that its loop turns.
#[derive(Debug, Serialize, Deserialize)]
pub struct Health {
    pub pid: i32,
    pub last_scan: Timestamp,
    pub starts: u64,
    /// The line for a status bar.
    pub summary: String,
    /// Its meter has read every transcript into the file.
    pub is_metered: bool,
    /// Its executable as it was when it started.
    pub binary: Option<Stamp>,
    pub openfleet: PathBuf,
    pub policy_path: PathBuf,
    pub policy_digest: [u8; 32],
    /// Why the last reload failed.
    pub reload_error: Option<String>,
    /// Why it cannot keep the machine awake.
    pub sleep_refusal: Option<String>,
}

impl Health {
    /// Whether the daemon runs the file that is at this path now.
    pub fn runs(&self, binary: &Path) -> bool {
        binary.metadata().is_ok_and(|file| Some(Stamp::of(&file)) == self.binary)
    }
}

/// What has become of a text for a session, so far.
#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub key: SessionKey,
    pub name: String,
    /// Why it is still in the mailbox; unset once the transcript has it.
    pub waiting: Option<String>,
}

/// The socket's address. It is valid for as long as this value lives.
pub struct Address {
    pub path: PathBuf,
    _dir: Option<File>,
}

impl Address {
    /// A state directory that lies too deep for a socket address is reached through a descriptor.
    pub fn of(state: &Path) -> io::Result<Address> {
        let path = state.join(SOCKET);
        if path.as_os_str().len() <= LONGEST_PATH || !cfg!(target_os = "linux") {
            return Ok(Address { path, _dir: None });
        }
        let dir = crate::host::file::open_dir(state)?;
        Ok(Address {
            path: format!("/proc/self/fd/{}/{SOCKET}", dir.as_raw_fd()).into(),
            _dir: Some(dir),
        })
    }
}

/// `None` if no daemon is listening.
pub async fn ask(state: &Path, request: &Request, patience: Duration) -> Result<Option<Reply>> {
    let connect = async { UnixStream::connect(&Address::of(state)?.path).await };
    let mut stream = match connect.await {
        Ok(stream) => stream,
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
        {
            return Ok(None);
        }
        Err(error) => return Err(error).context("cannot reach the daemon"),
    };
    let exchange = async {
        write(&mut stream, request).await?;
        read(&mut stream, u64::MAX).await
    };
    match tokio::time::timeout(patience, exchange).await {
        Ok(reply) => reply.map(Some).context("the daemon hung up, or is of another version"),
        Err(_) => bail!(
            "the daemon did not answer within {patience:?}; it drops a command that it has not begun, and `fleet-atc log` tells what it has done"
        ),
    }
}

pub async fn write(stream: &mut UnixStream, message: &impl Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(stream.write_all(&line).await?)
}

pub async fn read<T: DeserializeOwned>(stream: &mut UnixStream, longest: u64) -> Result<T> {
    let mut line = Vec::new();
    BufReader::new(stream.take(longest)).read_until(b'\n', &mut line).await?;
    Ok(serde_json::from_slice(&line)?)
}
