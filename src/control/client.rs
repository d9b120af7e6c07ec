//! A verb's end of the control socket.

use std::io::ErrorKind::{ConnectionRefused, NotFound};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::time::{sleep, timeout};

use super::{Address, PROTOCOL, Reply, Request, read, write};

/// With no daemon to tell of changes, another verb may still make some.
const UNWATCHED: Duration = Duration::from_millis(300);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(
        "the daemon did not answer within {0:?}; it drops a command that it has not begun, and `fleet-atc log` tells what it has done"
    )]
    Slow(Duration),
    #[error(
        "the daemon is of another version than this fleet-atc; restart the service with `fleet-atc service install`, or end `fleet-atc run` and start it again"
    )]
    OtherVersion,
    #[error("cannot reach the daemon: {0}")]
    Unreachable(std::io::Error),
    #[error("the daemon hung up")]
    HungUp,
}

/// `None` if no daemon is listening.
pub type Answer = Result<Option<Reply>, Failure>;

pub async fn ask(state: &Path, request: &Request, patience: Duration) -> Answer {
    let reply = exchange(state, request, patience).await;
    // What a daemon of another version says of a request that it cannot read is not ours to know.
    if matches!(reply, Ok(Some(Reply::Denied(_))) | Err(Failure::HungUp))
        && let Ok(Some(Reply::Health(health))) = exchange(state, &Request::Health, patience).await
        && health.protocol != PROTOCOL
    {
        return Err(Failure::OtherVersion);
    }
    reply
}

async fn exchange(state: &Path, request: &Request, patience: Duration) -> Answer {
    let exchange = async {
        let Some(mut stream) = send(state, request).await? else { return Ok(None) };
        read(&mut stream, u64::MAX).await.map(Some).map_err(|_| Failure::HungUp)
    };
    timeout(patience, exchange).await.unwrap_or(Err(Failure::Slow(patience)))
}

async fn send(state: &Path, request: &Request) -> Result<Option<UnixStream>, Failure> {
    let connect = async { UnixStream::connect(&Address::of(state)?.path).await };
    match connect.await {
        Ok(mut stream) => {
            write(&mut stream, &request.to_wire()).await.map_err(|_| Failure::HungUp)?;
            Ok(Some(stream))
        }
        Err(error) if matches!(error.kind(), NotFound | ConnectionRefused) => Ok(None),
        Err(error) => Err(Failure::Unreachable(error)),
    }
}

/// A subscription to the daemon's changes, which outlasts its restarts.
pub struct Changes {
    state: PathBuf,
    stream: Option<UnixStream>,
}

impl Changes {
    pub fn new(state: &Path) -> Changes {
        Changes { state: state.into(), stream: None }
    }

    /// Returns true once anything may have changed since the last call, or false after `patience`.
    pub async fn next(&mut self, patience: Duration) -> bool {
        let changed = async {
            if self.stream.is_none() {
                self.stream = send(&self.state, &Request::Subscribe).await.ok().flatten();
            }
            let Some(stream) = &mut self.stream else {
                return sleep(UNWATCHED.min(patience / 2)).await;
            };
            if !stream.read(&mut [0; 4096]).await.is_ok_and(|count| count > 0) {
                self.stream = None;
                sleep(UNWATCHED.min(patience / 2)).await;
            }
        };
        timeout(patience, changed).await.is_ok()
    }
}
