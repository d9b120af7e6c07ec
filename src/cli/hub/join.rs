//! `hub join`

use std::io::{IsTerminal, Read};
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::entry;
use crate::cli::Context;
use crate::cli::phone::entry::policy;
use crate::host::file;
use crate::hub::invite::Invite;
use crate::hub::server::Server;
use crate::hub::{Connection, Login};
use crate::model::{Exit, HostName};

/// Join this host to a hub, by an invite or by the address of a NATS server that you have
///
/// Nothing is saved unless the hub can be reached.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fleet-atc hub join\n  fleet-atc hub join tls://nats.example --token-file ~/nats-token"
)]
pub struct Join {
    /// Left out, it is read from standard input, which keeps it out of your shell's history
    #[arg(value_name = "INVITE-OR-URL")]
    invite: Vec<String>,
    /// What to call this host [default: the machine's name]
    #[arg(long)]
    name: Option<HostName>,
    /// Reach the hub here, and not where the invite says
    #[arg(long)]
    url: Option<crate::policy::HubUrl>,
    /// The file that holds the server's token, or the password of --user
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// For a server that has users
    #[arg(long)]
    user: Option<String>,
    /// For a server that takes a .creds file
    #[arg(long, value_name = "FILE")]
    credentials: Option<PathBuf>,
    /// Trust this certificate for the server, in place of the system's
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
}

fn read(path: &Option<PathBuf>) -> Result<Option<String>> {
    let Some(path) = path else { return Ok(None) };
    let text = file::open_argument(path).and_then(|it| std::io::read_to_string(it.take(1 << 20)));
    let text = text
        .map_err(|error| Exit::Usage.because(format!("cannot read {}: {error}", path.display())))?;
    Ok(Some(text.trim_start_matches('\u{feff}').trim().into()))
}

impl Join {
    fn invite(&self, context: &Context) -> Result<Invite> {
        let written = match self.invite.join(" ") {
            written if !["", "-"].contains(&&*written) => written,
            _ if std::io::stdin().is_terminal() => {
                context.out.ask("Paste the invite: ")?.unwrap_or_default()
            }
            _ => std::io::read_to_string(std::io::stdin().take(1 << 20))?,
        };
        let invite = match written.contains("://") {
            true => written.parse().map(|url| Invite {
                url,
                user: None,
                token: None,
                credentials: None,
                ca: None,
                channels: Vec::new(),
            }),
            false => Invite::read(&written),
        };
        let invite = invite.map_err(|why| Exit::Usage.because(why))?;
        Ok(Invite {
            url: self.url.clone().unwrap_or(invite.url),
            user: self.user.clone().or(invite.user),
            token: read(&self.token_file)?.or(invite.token),
            credentials: read(&self.credentials)?.or(invite.credentials),
            ca: read(&self.ca)?.or(invite.ca),
            channels: invite.channels,
        })
    }

    pub async fn run(self, context: &Context) -> Result<()> {
        let Invite { url, user, token, credentials, ca, channels } = self.invite(context)?;
        let runs_one =
            "this host runs a hub, and has joined that; `fleet-atc hub leave` takes it down";
        ensure!(Server::of(&context.dirs).setup().is_none(), Exit::Refused.because(runs_one));
        let trial = tempfile::NamedTempFile::new()?;
        ca.as_ref().map(|it| std::fs::write(&trial, it)).transpose()?;
        let mut login =
            Login { url, user, token, credentials, ca: ca.as_ref().map(|_| trial.path().into()) };
        let connection = login
            .connect()
            .await
            .map_err(|why| Exit::Missing.because(format!("nothing was saved, since {why}")))?;
        let name = name(context, &connection, self.name).await?;

        if let Some(certificate) = ca {
            let path = login.ca.insert(entry::authority_path(context));
            file::replace_durably(path, certificate.as_bytes())
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let added = entry::add_channels(context, &channels).await?;
        entry::save(context, &login, name)?;
        connection.enrol(name).await?;
        let mut lines = vec![format!("Joined {} as {name}.", login.url)];
        lines.extend(added.iter().map(|it| format!("Alerts now go to {it} too.")));
        lines.push(entry::reload(context, true).await?);
        let message = lines.join(" ");
        context.out.either(&message, &json!({"message": message, "host": name}))
    }
}

/// Machines made from one image all have one name, so each after the first gets a number. A name
/// that a person has chosen is taken as it is, unless a daemon answers to it now.
pub async fn name(
    context: &Context,
    connection: &Connection,
    chosen: Option<HostName>,
) -> Result<HostName> {
    let (policy, taken) = (policy(context)?, connection.hosts().await?);
    let Some(chosen) = chosen.or(policy.settings.hub.name) else {
        let mut names =
            [policy.host].into_iter().chain((2..).map(|number| policy.host.numbered(number)));
        let is_ours = |name: &HostName| *name == policy.host && policy.settings.hub.url.is_some();
        return Ok(names.find(|it| !taken.contains(it) || is_ours(it)).unwrap_or(policy.host));
    };
    let view = crate::cli::look::quietly(context, crate::view::Select::None).await.ok();
    let is_ours = view.is_some_and(|it| {
        it.own_host() == chosen && it.hub.as_ref().is_some_and(|hub| hub.connected)
    });
    let why = format!(
        "nothing was saved, since another host there is called {chosen}; choose another --name"
    );
    ensure!(is_ours || !connection.is_answered_by(chosen).await, Exit::Refused.because(why));
    Ok(chosen)
}
