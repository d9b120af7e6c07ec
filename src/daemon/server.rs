//! Accepts requests on the control socket, from this user alone.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::socket::{MsgFlags, recv};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

use super::Event;
use crate::control::{self, Address, Reply};
use crate::model::Exit;

const LONGEST_REQUEST: u64 = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(10);

/// A caller's end of the socket, and its pid.
pub struct Connection(OwnedFd, pub Option<i32>);

impl Connection {
    /// It asks the system, since the daemon may have been frozen since it read the request.
    pub fn is_closed(&self) -> bool {
        recv(self.0.as_raw_fd(), &mut [0], MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT) == Ok(0)
    }
}

/// Removes the socket when it is dropped.
pub struct Listening {
    path: Option<PathBuf>,
    task: AbortHandle,
}

impl Listening {
    /// Leaves alone whatever is at its path, which may be another daemon's socket by now.
    pub fn abandon(mut self) {
        self.path = None;
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.task.abort();
        let _ = self.path.as_ref().map(std::fs::remove_file);
    }
}

/// The caller holds the lock, so any socket that is there belongs to a daemon that has died.
pub fn listen(state: &Path, events: mpsc::UnboundedSender<Event>) -> Result<Listening> {
    let path = state.join(control::SOCKET);
    let _ = std::fs::remove_file(&path);
    let listener = (Address::of(state).and_then(|address| UnixListener::bind(&address.path)))
        .with_context(|| format!("cannot listen on {}", path.display()))?;
    let task = tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(serve(stream, events.clone()))),
                // Out of descriptors, most likely; some will be free in a moment.
                Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        }
    });
    Ok(Listening { path: Some(path), task: task.abort_handle() })
}

async fn serve(mut stream: UnixStream, events: mpsc::UnboundedSender<Event>) -> Option<()> {
    let peer = stream.peer_cred().ok()?;
    let request =
        tokio::time::timeout(PATIENCE, control::read(&mut stream, LONGEST_REQUEST)).await.ok()?;
    let reply = match request {
        _ if peer.uid() != nix::unistd::geteuid().as_raw() => {
            Reply::Denied(Exit::Refused.because("this daemon belongs to another user"))
        }
        Err(error) => Reply::Denied(Exit::Usage.because(format!(
            "the daemon cannot read the request ({error}); restart it if fleet-atc has been upgraded"
        ))),
        Ok(request) => {
            let (reply, answer) = oneshot::channel();
            let caller = Connection(stream.as_fd().try_clone_to_owned().ok()?, peer.pid());
            events.send(Event::Request { caller, request, reply }).ok()?;
            answer.await.ok()?
        }
    };
    tokio::time::timeout(PATIENCE, control::write(&mut stream, &reply)).await.ok()?.ok()
}
