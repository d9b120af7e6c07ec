//! A short connection to the shared server: JSON-RPC over a WebSocket on a Unix socket.

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

use crate::engine::shared::files;
use crate::engine::shared::json::{items, word};
use crate::model::ProcessId;

const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Server {
    socket: WebSocket<UnixStream>,
    calls: u64,
    /// What the server has asked of its clients, and any of them may answer.
    asked: Vec<Value>,
}

/// Whether this is the server that listens in `home`. An editor runs one of its own, which does not.
pub fn listens(home: &Path, process: ProcessId) -> bool {
    files::document(&home.join("app-server-daemon/daemon.pid"))["pid"] == process.pid
}

impl Server {
    pub fn connect(home: &Path, process: ProcessId) -> Result<Server> {
        ensure!(listens(home, process), "its server has been replaced");
        // The link keeps the socket's own path short.
        let path = home.join("app-server-control/app-server-control.sock").canonicalize();
        let stream = path.and_then(UnixStream::connect).context("its server cannot be reached")?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        let (socket, _) = tungstenite::client("ws://localhost/", stream)
            .map_err(|error| anyhow!("its server does not answer ({error})"))?;
        let mut server = Server { socket, calls: 0, asked: Vec::new() };
        let us = json!({"name": "fleet-atc", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"clientInfo": us, "capabilities": {"experimentalApi": true}});
        server.call("initialize", hello)?;
        server.send(json!({"method": "initialized"}))?;
        Ok(server)
    }

    pub fn send(&mut self, message: Value) -> Result<()> {
        self.socket.send(Message::text(message.to_string())).context("its server takes no input")
    }

    /// A reply, if that is what came.
    fn receive(&mut self) -> Result<Option<Value>> {
        let Message::Text(text) = self.socket.read().context("its server does not answer")? else {
            return Ok(None);
        };
        let message: Value = serde_json::from_str(&text)?;
        match (message.get("id"), message.get("method")) {
            (Some(_), Some(_)) => self.asked.push(message),
            (Some(_), None) => return Ok(Some(message)),
            (None, _) => {}
        }
        Ok(None)
    }

    pub fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        self.send(json!({"id": self.calls, "method": method, "params": params}))?;
        let deadline = Instant::now() + TIMEOUT;
        while Instant::now() < deadline {
            let Some(mut reply) = self.receive()?.filter(|reply| reply["id"] == self.calls) else {
                continue;
            };
            if let Some(error) = reply.get("error") {
                bail!("its server refused {method}: {}", word(&error["message"]));
            }
            return Ok(reply["result"].take());
        }
        bail!("its server does not answer {method}")
    }

    pub fn thread(&mut self, id: &str) -> Result<Value> {
        Ok(self.call("thread/read", json!({"threadId": id}))?["thread"].take())
    }

    /// This thread, and then its subagents.
    pub fn tree(&mut self, id: &str) -> Result<Vec<Value>> {
        let mut tree = vec![self.thread(id)?];
        for other in items(&self.call("thread/loaded/list", json!({}))?["data"]) {
            // One may be unloaded at any moment.
            let Ok(thread) = self.thread(word(other)) else { continue };
            if thread["parentThreadId"].is_string() && thread["sessionId"] == tree[0]["sessionId"] {
                tree.push(thread);
            }
        }
        Ok(tree)
    }

    /// The requests that a thread waits on. A client that joins it is sent them again.
    pub fn pending(&mut self, thread: &Value) -> Result<Vec<Value>> {
        if items(&thread["status"]["activeFlags"]).is_empty() {
            return Ok(Vec::new());
        }
        let id = word(&thread["id"]);
        self.call("thread/resume", json!({"threadId": id, "excludeTurns": true}))?;
        let is_its = |request: &Value| request["params"]["threadId"] == id;
        for _ in 0..50 {
            // They follow the reply, unless somebody has answered them by then.
            let is_waiting = !items(&self.thread(id)?["status"]["activeFlags"]).is_empty();
            if !is_waiting || self.asked.iter().any(is_its) {
                let requests = self.asked.extract_if(.., |it| is_its(it));
                return Ok(requests.filter(|_| is_waiting).collect());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(vec![json!({})])
    }
}
