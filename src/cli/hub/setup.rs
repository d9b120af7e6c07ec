//! `hub setup`

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};

use super::{entry, invite, join};
use crate::cli::Context;
use crate::cli::phone::entry::policy;
use crate::host;
use crate::hub::server::{self, Server};
use crate::hub::{Connection, Login};
use crate::model::{Exit, HostName};
use crate::policy::HubUrl;
use crate::service::{Manager, Native, Spec};

/// Run a hub on this machine as a user service, join it, and print the invite for the others
///
/// It listens on loopback, where the other hosts reach it through your own `ssh`. With --listen it
/// takes their connections itself, with TLS. Run it again to change either; the token stays.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fleet-atc hub setup\n  fleet-atc hub setup --listen 100.64.0.7"
)]
pub struct Setup {
    /// An IP address of this machine, or 0.0.0.0 for all, with or without a port
    #[arg(long, value_name = "IP[:PORT]", value_parser = listen)]
    listen: Option<(IpAddr, Option<u16>)>,
    /// What the other hosts call this machine [default: the IP address of --listen, or its own name]
    #[arg(long, value_name = "HOST")]
    address: Option<String>,
    /// What to call this host [default: the machine's name]
    #[arg(long)]
    name: Option<HostName>,
    /// Make a new token, which shuts out every host until it joins again
    #[arg(long)]
    new_token: bool,
}

fn listen(written: &str) -> Result<(IpAddr, Option<u16>), &'static str> {
    let written = written.trim().to_lowercase().replace("localhost", "127.0.0.1");
    let with_port =
        written.parse::<SocketAddr>().map(|it| (it.ip(), Some(it.port()).filter(|&port| port > 0)));
    with_port
        .or_else(|_| written.parse().map(|ip| (ip, None)))
        .map_err(|_| "write an IP address, like 100.64.0.7 or 0.0.0.0:4222")
}

impl Setup {
    /// The usual port may be taken, since Debian's package starts a server of its own there.
    fn choose(&self, before: Option<server::Setup>) -> Result<server::Setup> {
        let old = before.as_ref().map(|it| it.listen);
        let ip = self
            .listen
            .map(|it| it.0)
            .or(old.map(|it| it.ip()))
            .unwrap_or(Ipv4Addr::LOCALHOST.into());
        let given = self.listen.and_then(|it| it.1).or(old.map(|it| it.port()));
        let ports = given.map_or(HubUrl::USUAL_PORT..=HubUrl::USUAL_PORT + 20, |port| port..=port);
        let is_ours = |it: &SocketAddr| old.is_some_and(|old| old.port() == it.port());
        let mut tries = ports.map(|port| SocketAddr::new(ip, port));
        let unusable =
            |error| Exit::Usage.because(format!("this machine cannot listen on {ip}: {error}"));
        TcpListener::bind((ip, 0)).map_err(unusable)?;
        let listen = tries.find(|it| is_ours(it) || TcpListener::bind(it).is_ok());
        let listen = listen.ok_or(Exit::Usage.because(
            "that port is in use, or is not this user's to take; name another in --listen",
        ))?;
        let usual =
            if ip.is_loopback() || ip.is_unspecified() { host::name() } else { ip.to_string() };
        let kept = before.filter(|it| it.listen.ip() == ip).map(|it| it.address);
        Ok(server::Setup {
            listen,
            address: self.address.as_ref().map(|it| it.trim().into()).or(kept).unwrap_or(usual),
        })
    }

    pub async fn run(self, context: &Context) -> Result<()> {
        let (server, before) = (Server::of(&context.dirs), policy(context)?);
        let (command, old) = (server.command()?, server.setup());
        let has_joined = "this host has joined another hub; run `fleet-atc hub leave` first";
        ensure!(
            old.is_some() || before.settings.hub.url.is_none(),
            Exit::Refused.because(has_joined)
        );
        let kept =
            Login::of(&before).await.ok().and_then(|it| it.token).filter(|_| !self.new_token);
        let (setup, mut key) = (self.choose(old)?, [0; 24]);
        setup.url()?;
        getrandom::fill(&mut key)?;
        // A token that begins with a letter cannot be taken for a number.
        let token = kept.unwrap_or(format!("t{}", hex::encode(key)));
        context.dirs.create_state()?;
        server.write(&setup, &token).context("cannot write the hub's files")?;

        let manager = Native::find(&context.dirs).await;
        let started = match manager.check() {
            Ok(()) => {
                manager.remove_hub().await?;
                server.stop().await?;
                manager
                    .start_hub(&Spec {
                        command,
                        environment: Default::default(),
                        withheld: Vec::new(),
                    })
                    .await?;
                "as a user service".to_owned()
            }
            Err(_) => {
                server.stop().await?;
                server.start_by_hand()?;
                let words = shlex::try_join(command.iter().map(String::as_str))?;
                format!(
                    "outside any service, since no service manager can be reached. After a reboot, start it with `{words}`"
                )
            }
        };
        let login = Login {
            url: setup.own_url()?,
            user: None,
            token: Some(token),
            credentials: None,
            ca: server.authority(&setup),
        };
        let connection = connect(&login).await.with_context(|| {
            format!("the hub has not come up, and {} may say why", server.log().display())
        })?;
        let name = join::name(context, &connection, self.name.or(Some(before.host))).await?;
        entry::save(context, &login, name)?;
        connection.enrol(name).await?;
        let daemon = entry::reload(context, true).await?;
        let done = format!(
            "The hub listens on {}, {started}.\nThis host has joined it as {name}. {daemon}\n\n",
            setup.listen
        );
        invite(context, &policy(context)?, None, &done).await
    }
}

async fn connect(login: &Login) -> Result<Connection> {
    for _ in 0..100 {
        if let Ok(connection) = login.connect().await {
            return Ok(connection);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(login.connect().await?)
}
