//! Accepts requests on the control socket, from this user alone.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::message::{Connection, Message, Messages, Read};
use crate::control::{self, Address, Failure, Reply, Request};
use crate::model::Exit;

const LONGEST_REQUEST: u64 = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(10);

/// The loop's ends of what a connection can ask of it.
#[derive(Clone)]
pub struct Lines {
    pub messages: Messages,
    pub reads: mpsc::UnboundedSender<Read>,
    /// How many turns have changed anything.
    pub changes: watch::Sender<u64>,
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
pub fn listen(state: &Path, lines: Lines) -> Result<Listening> {
    let path = state.join(control::SOCKET);
    let _ = std::fs::remove_file(&path);
    let listener = (Address::of(state).and_then(|address| UnixListener::bind(&address.path)))
        .with_context(|| format!("cannot listen on {}", path.display()))?;
    let task = tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(serve(stream, lines.clone()))),
                // Out of descriptors, most likely; some will be free in a moment.
                Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        }
    });
    Ok(Listening { path: Some(path), task: task.abort_handle() })
}

async fn serve(mut stream: UnixStream, lines: Lines) -> Option<()> {
    let peer = stream.peer_cred().ok()?;
    let wire = timeout(PATIENCE, control::read(&mut stream, LONGEST_REQUEST)).await.ok()?;
    let (reply, answer) = oneshot::channel();
    let caller =
        Connection { socket: stream.as_fd().try_clone_to_owned().ok()?, pid: peer.pid(), reply };
    let request = match wire.map(Request::from_wire) {
        _ if peer.uid() != nix::unistd::geteuid().as_raw() => {
            Err(Exit::Refused.because("this daemon belongs to another user"))
        }
        Ok(request) => request.ok_or(Exit::Failed.because(Failure::OtherVersion.to_string())),
        Err(why) => Err(Exit::Usage.because(format!("the daemon cannot read the request ({why})"))),
    };
    let Lines { messages, reads, changes } = lines;
    match request {
        Err(denial) => caller.reply.send(Reply::Denied(denial)).ok(),
        Ok(Request::Subscribe) => return tell_changes(stream, changes.subscribe()).await,
        Ok(Request::Health) => reads.send(Read(None, caller)).ok(),
        Ok(Request::Overview(select)) => reads.send(Read(Some(select), caller)).ok(),
        Ok(Request::Command(it)) => messages.send(Message::Command(it.into(), caller)).ok(),
        Ok(Request::Test(channel)) => messages.send(Message::Test(channel, caller)).ok(),
    }?;
    timeout(PATIENCE, control::write(&mut stream, &answer.await.ok()?)).await.ok()?.ok()
}

/// The changes that come while a subscriber is not reading become one line.
async fn tell_changes(mut stream: UnixStream, mut changes: watch::Receiver<u64>) -> Option<()> {
    loop {
        control::write(&mut stream, &Reply::Changed).await.ok()?;
        tokio::select! {
            changed = changes.changed() => changed.ok()?,
            _hung_up = stream.read_u8() => return None,
        }
    }
}
