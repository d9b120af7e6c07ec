//! The control socket: one line of JSON each way on each connection, but for a subscription.

mod client;

pub use client::{Changes, Failure, ask};

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::model::{
    Claim, Command, CostPeriod, Denial, Done, Exit, HostName, OnHost, Posted, SessionKey, Span,
    Stamp, TestChannel,
};
use crate::view::cost::{By, Costs};
use crate::view::report::Part;
use crate::view::{Limits, LimitsQuery, Overview, Select};

/// Goes up with any change to a request or a reply. Only `Health` works between versions, since an
/// upgrade and the watchdog rest on it, so its fields are never renamed or removed.
pub const PROTOCOL: u32 = 5;
pub const SOCKET: &str = "control.sock";
/// The longest path that a socket address holds on every platform.
const LONGEST_PATH: usize = 100;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Health,
    Overview(Select),
    Limits(LimitsQuery),
    /// What it would say to sending this text to each of these sessions. It sends nothing.
    Rehearse(Broadcast),
    /// A line now, and another after each turn that changes anything.
    Subscribe,
    Command(Command),
    /// For one host alone, where it would be for all.
    CommandOn(HostName, Command),
    /// What the other hosts have put on the hub.
    Pages,
    /// The same question to each of these other hosts.
    Ask(Vec<HostName>, Query),
    /// Send a test notice now, ahead of the outbox.
    Test(TestChannel),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Health(Health),
    Overview(Box<(Overview, Health)>),
    Limits(Limits),
    /// For each session, why it would be refused.
    Rehearsed(Vec<Option<Denial>>),
    Changed,
    Done(Done),
    Sent(Receipt),
    Tested(Posted),
    Denied(Denial),
    Pages(Vec<(HostName, Vec<Box<RawValue>>)>),
    Each(Vec<(HostName, Reply)>),
    // These come from another host.
    Session(Box<Overview>),
    Costs(Box<Costs>),
    Report(Box<Part>),
    Claim(Claim),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Broadcast {
    pub sessions: Vec<String>,
    pub text: String,
    pub raw: bool,
}

impl Broadcast {
    pub fn commands(&self) -> impl Iterator<Item = Command> {
        let Broadcast { sessions, text, raw } = self;
        sessions.iter().map(|it| Command::Send {
            session: it.clone(),
            text: text.clone(),
            raw: *raw,
        })
    }
}

/// What only a host's own databases can answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    Session(String),
    Costs(By, CostPeriod),
    /// Of the last so long, since the hosts' clocks may differ.
    Report(Span),
}

impl Reply {
    /// For one that is not what was asked for.
    pub fn into_denial(self) -> Denial {
        match self {
            Reply::Denied(denial) => denial,
            _ => Exit::Failed.because(Failure::OtherVersion.to_string()),
        }
    }

    pub fn into_costs(self) -> Result<Costs, Denial> {
        if let Reply::Costs(costs) = self { Ok(*costs) } else { Err(self.into_denial()) }
    }

    pub fn into_report(self) -> Result<Part, Denial> {
        if let Reply::Report(part) = self { Ok(*part) } else { Err(self.into_denial()) }
    }
}

impl Request {
    fn to_wire(&self) -> Value {
        match self {
            Request::Health => json!(self),
            _ => json!({"protocol": PROTOCOL, "request": self}),
        }
    }

    /// `None` if it is of another version.
    pub fn from_wire(mut wire: Value) -> Option<Request> {
        match wire == json!(Request::Health) {
            true => Some(Request::Health),
            false if wire["protocol"] == PROTOCOL => {
                Request::deserialize(wire["request"].take()).ok()
            }
            false => None,
        }
    }
}

/// The loop itself answers, so any answer shows that it turns.
#[derive(Debug, Serialize, Deserialize)]
pub struct Health {
    #[serde(default)]
    pub protocol: u32,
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
    /// The text of the policy that is in force, which the file may no longer hold.
    #[serde(default)]
    pub policy: String,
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
    pub key: OnHost<SessionKey>,
    pub name: String,
    /// Why it is still in the mailbox; unset once the transcript has it.
    pub waiting: Option<String>,
}

impl Receipt {
    /// Its word in the JSON.
    pub fn status(&self) -> &'static str {
        if self.waiting.is_some() { "queued" } else { "delivered" }
    }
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
        let path = format!("/proc/{}/fd/{}/{SOCKET}", std::process::id(), dir.as_raw_fd()).into();
        Ok(Address { path, _dir: Some(dir) })
    }
}

pub async fn write(stream: &mut UnixStream, message: &impl Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(stream.write_all(&line).await?)
}

pub async fn read<T: DeserializeOwned>(
    stream: impl tokio::io::AsyncRead + Unpin,
    longest: u64,
) -> Result<T> {
    let mut line = Vec::new();
    BufReader::new(stream.take(longest)).read_until(b'\n', &mut line).await?;
    Ok(serde_json::from_slice(&line)?)
}
