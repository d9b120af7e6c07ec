//! The `nats-server` that `hub setup` runs on this machine: its files, and its process where no
//! service manager looks after that.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::certificate;
use crate::host::dirs::Dirs;
use crate::host::{self, file, process, run};
use crate::model::{Exit, ProcessId};
use crate::policy::HubUrl;

const HOW_TO_GET_IT: &str = "the hub is the program nats-server, which is not on PATH. Install it with `apt install nats-server` or `brew install nats-server`, or take a release from https://github.com/nats-io/nats-server; or use a server that you have with `fleet-atc hub join URL`";

/// What was chosen at `hub setup`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub listen: SocketAddr,
    /// What the other hosts call this machine.
    pub address: String,
}

pub struct Server {
    config: PathBuf,
    data: PathBuf,
}

pub fn program() -> Result<PathBuf> {
    let path = format!("{}:/usr/sbin:/usr/local/sbin", std::env::var("PATH").unwrap_or_default());
    Ok(which::which_in("nats-server", Some(path), "/")
        .map_err(|_| Exit::Missing.because(HOW_TO_GET_IT))?)
}

impl Setup {
    fn is_exposed(&self) -> bool {
        !self.listen.ip().is_loopback()
    }

    /// For this host's own daemon.
    pub fn own_url(&self) -> Result<HubUrl> {
        let ip = Some(self.listen.ip())
            .filter(|it| !it.is_unspecified())
            .unwrap_or(IpAddr::V4(Ipv4Addr::LOCALHOST));
        let scheme = if self.is_exposed() { "tls" } else { "nats" };
        format!("{scheme}://{}", SocketAddr::new(ip, self.listen.port()))
            .parse()
            .map_err(anyhow::Error::msg)
    }

    /// For the others. With a hub on loopback that is by `ssh`, as this user.
    pub fn url(&self) -> Result<HubUrl> {
        let (address, port) = (&self.address, self.listen.port());
        let address = if address.contains(':') { &format!("[{address}]") } else { address };
        let url = match self.is_exposed() {
            true => format!("tls://{address}:{port}"),
            false if port == HubUrl::USUAL_PORT => format!("ssh://{}@{address}", host::user()),
            false => format!("ssh://{}@{address}/{port}", host::user()),
        };
        url.parse()
            .map_err(|why| Exit::Usage.because(format!("{address:?} will not do: {why}")).into())
    }
}

impl Server {
    pub fn of(dirs: &Dirs) -> Server {
        Server { config: dirs.policy().with_file_name("hub"), data: dirs.state.join("hub") }
    }

    /// Unset if no hub has been set up here.
    pub fn setup(&self) -> Option<Setup> {
        serde_json::from_slice(&file::read(self.config.join("setup.json")).ok()?).ok()
    }

    fn config_file(&self) -> String {
        self.config.join("nats.conf").to_string_lossy().into()
    }

    pub fn log(&self) -> PathBuf {
        self.data.join("nats.log")
    }

    /// The certificate that the hosts have to trust, if it has TLS.
    pub fn authority(&self, setup: &Setup) -> Option<PathBuf> {
        setup.is_exposed().then(|| self.config.join(certificate::AUTHORITY))
    }

    pub fn command(&self) -> Result<Vec<String>> {
        Ok(vec![program()?.to_string_lossy().into(), "-c".into(), self.config_file()])
    }

    pub fn write(&self, setup: &Setup, token: &str) -> Result<()> {
        file::private_dir(&self.data)?;
        // The server's own format takes JSON.
        let mut config = json!({
            "listen": setup.listen.to_string(),
            "authorization": {"token": token, "timeout": 10},
            "jetstream": {"store_dir": self.data, "max_file_store": 1u64 << 30, "max_memory_store": 1 << 20},
            "pid_file": self.data.join("nats.pid"),
            "log_file": self.log(),
            "log_size_limit": 10 << 20,
        });
        if setup.is_exposed() {
            let own = [setup.address.clone(), setup.listen.ip().to_string(), host::name()];
            let names = own
                .into_iter()
                .chain(["localhost".into(), "127.0.0.1".into()])
                .filter(|it| it.is_ascii());
            certificate::issue(&self.config, names.collect())
                .context("cannot make its certificate")?;
            let [cert, key] =
                [certificate::CERTIFICATE, certificate::KEY].map(|it| self.config.join(it));
            config["tls"] = json!({"cert_file": cert, "key_file": key, "timeout": 10});
        }
        file::replace_durably(self.config_file().as_ref(), format!("{config:#}\n").as_bytes())?;
        Ok(file::replace_durably(&self.config.join("setup.json"), &serde_json::to_vec(setup)?)?)
    }

    fn process(&self) -> Option<ProcessId> {
        let pid = file::read_text(self.data.join("nats.pid")).ok()?.trim().parse().ok()?;
        let id = process::facts(pid).ok()??.id;
        process::command(pid).contains(&self.config_file()).then_some(id)
    }

    /// It outlives this program, and not a restart of the machine.
    pub fn start_by_hand(&self) -> Result<()> {
        let command = self.command()?;
        run::detached(&command[0], &command[1..]).context("nats-server cannot be run")
    }

    pub async fn stop(&self) -> Result<()> {
        let Some(id) = self.process() else { return Ok(()) };
        process::signal(id, Signal::SIGINT)?;
        for _ in 0..100 {
            if self.process() != Some(id) {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        bail!("nats-server (pid {}) does not exit", id.pid)
    }

    pub fn remove(&self) -> Result<()> {
        for dir in [&self.config, &self.data].into_iter().filter(|it| it.exists()) {
            std::fs::remove_dir_all(dir)
                .with_context(|| format!("cannot remove {}", dir.display()))?;
        }
        Ok(())
    }
}
