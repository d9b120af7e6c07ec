//! Reaches a hub on another machine's loopback through the user's own `ssh`.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Stdio;

use tokio::io::{AsyncReadExt, copy};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use url::Url;

use crate::host::run;
use crate::model::text;

/// The NATS client speaks only TCP, so it is given a port on loopback. That takes one connection,
/// and is closed again. `ssh` ends with its input, and so cannot outlive us.
pub struct Tunnel {
    pub address: SocketAddr,
    task: JoinHandle<String>,
}

impl Tunnel {
    pub async fn open(url: &Url, port: u16) -> Result<Tunnel, String> {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(|it| it.to_string())?;
        let address = listener.local_addr().map_err(|it| it.to_string())?;
        let mut ssh = run::command("ssh");
        ssh.args([
            "-o",
            "BatchMode=yes",
            "-o",
            "ConnectTimeout=10",
            "-W",
            &format!("127.0.0.1:{port}"),
        ]);
        ssh.args(url.port().iter().flat_map(|port| ["-p".into(), port.to_string()]));
        ssh.args(["-l", url.username()].iter().filter(|_| !url.username().is_empty()));
        ssh.args(["--", url.host_str().unwrap_or_default().trim_matches(['[', ']'])]);
        let child =
            ssh.stdin(Stdio::piped()).spawn().map_err(|it| format!("ssh cannot be run: {it}"))?;
        let carry = async move {
            // It is killed when it is dropped.
            let mut child = child;
            let (mut input, mut output, errors) =
                (child.stdin.take()?, child.stdout.take()?, child.stderr.take()?);
            let (mut stream, _) = listener.accept().await.ok()?;
            drop(listener);
            stream.set_nodelay(true).ok()?;
            let (mut from, mut to) = stream.split();
            tokio::select! {
                _ = copy(&mut from, &mut input) => return None,
                _ = copy(&mut output, &mut to) => {}
            }
            let mut said = String::new();
            errors.take(4096).read_to_string(&mut said).await.ok()?;
            Some(text::one_line(&said))
        };
        Ok(Tunnel { address, task: tokio::spawn(async { carry.await.unwrap_or_default() }) })
    }

    /// What `ssh` has said, if it has given up.
    pub async fn complaint(&mut self) -> Option<String> {
        let said =
            tokio::time::timeout(std::time::Duration::from_millis(300), &mut self.task).await;
        said.ok()?
            .ok()
            .filter(|it| !it.is_empty())
            .map(|it| format!("ssh says: {}", text::clip(&it, 300)))
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.task.abort();
    }
}
