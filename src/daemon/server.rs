//! Accepts requests on the control socket, from this user alone.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::leave::Ask;
use super::message::{Connection, Message, Messages, Read, Reading};
use crate::control::{self, Address, Failure, Reply, Request};
use crate::engine::plugin::leave::Spent;
use crate::model::Exit;

const LONGEST_REQUEST: u64 = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(10);

/// The loop's ends of what a connection can ask of it.
#[derive(Clone)]
pub struct Lines {
    pub messages: Messages,
    pub reads: mpsc::UnboundedSender<Read>,
    pub asks: mpsc::UnboundedSender<Ask>,
    /// It goes up when anything that a verb shows has changed.
    pub changes: watch::Sender<u64>,
}

/// Removes the socket when it is dropped.
pub struct Listening {
    path: Option<PathBuf>,
    pub address: Address,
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
    let bind = |address: Address| Ok((UnixListener::bind(&address.path)?, address));
    let (listener, address) = (Address::of(state).and_then(bind))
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
    Ok(Listening { path: Some(path), address, task: task.abort_handle() })
}

async fn serve(mut stream: UnixStream, lines: Lines) -> Option<()> {
    let peer = stream.peer_cred().ok()?;
    let is_ours = peer.uid() == nix::unistd::geteuid().as_raw();
    let mut reader = BufReader::new(&mut stream);
    if timeout(PATIENCE, reader.fill_buf()).await.ok()?.ok()?.starts_with(b"G") && is_ours {
        return timeout(PATIENCE, serve_plugin(reader, peer.pid()?, lines)).await.ok()?;
    }
    let wire = timeout(PATIENCE, control::read(&mut reader, LONGEST_REQUEST)).await.ok()?;
    let (reply, answer) = oneshot::channel();
    let caller =
        Connection { socket: stream.as_fd().try_clone_to_owned().ok()?, pid: peer.pid(), reply };
    let request = match wire.map(Request::from_wire) {
        _ if !is_ours => Err(Exit::Refused.because("this daemon belongs to another user")),
        Ok(request) => request.ok_or(Exit::Failed.because(Failure::OtherVersion.to_string())),
        Err(why) => Err(Exit::Usage.because(format!("the daemon cannot read the request ({why})"))),
    };
    let Lines { messages, reads, changes, .. } = lines;
    match request {
        Err(denial) => caller.reply.send(Reply::Denied(denial)).ok(),
        Ok(Request::Subscribe) => return tell_changes(stream, changes.subscribe()).await,
        Ok(Request::Health) => reads.send(Read(Reading::Health, caller)).ok(),
        Ok(Request::Overview(select)) => reads.send(Read(Reading::Overview(select), caller)).ok(),
        Ok(Request::Limits(query)) => reads.send(Read(Reading::Limits(query), caller)).ok(),
        Ok(Request::Rehearse(sends)) => reads.send(Read(Reading::Rehearse(sends), caller)).ok(),
        Ok(Request::Pages) => reads.send(Read(Reading::Pages, caller)).ok(),
        Ok(Request::Ask(hosts, query)) => reads.send(Read(Reading::Ask(hosts, query), caller)).ok(),
        Ok(Request::CommandOn(host, it)) => {
            messages.send(Message::Command(it.into(), Some(host), caller)).ok()
        }
        Ok(Request::Command(it)) => messages.send(Message::Command(it.into(), None, caller)).ok(),
        Ok(Request::Test(channel)) => messages.send(Message::Test(channel, caller)).ok(),
    }?;
    timeout(PATIENCE, control::write(&mut stream, &answer.await.ok()?)).await.ok()?.ok()
}

/// The plugin can speak only HTTP. It sends one GET, to ask leave for a request to its model.
async fn serve_plugin(
    mut stream: BufReader<&mut UnixStream>,
    pid: i32,
    lines: Lines,
) -> Option<()> {
    let mut head = Vec::new();
    let spent = loop {
        (&mut stream)
            .take(LONGEST_REQUEST - head.len() as u64)
            .read_buf(&mut head)
            .await
            .ok()
            .filter(|&read| read > 0)?;
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&head).ok()?.is_complete() {
            break Spent::of(request.path?)?;
        }
    };
    let (refuse, refusal) = oneshot::channel();
    lines.asks.send(Ask { pid, spent, refuse }).ok()?;
    let (status, body) =
        refusal.await.map_or(("200 OK", String::new()), |why| ("403 Forbidden", why));
    let length = body.len();
    let response =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}");
    stream.write_all(response.as_bytes()).await.ok()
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
