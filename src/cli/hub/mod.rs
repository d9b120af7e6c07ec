//! `hub setup`, `hub invite`, `hub join`, `hub status` and `hub leave`

mod entry;
mod join;
mod leave;
mod setup;

use anyhow::Result;
use serde_json::json;

use super::hosts::Hosts;
use super::output::Reported;
use super::table::cell;
use super::{Context, look};
use crate::hub::invite::Invite;
use crate::hub::server::Server;
use crate::model::{Denial, Exit, text};
use crate::policy::{HubUrl, Policy};
use crate::view::Select;

/// Join several machines, for one list, one budget and one phone
#[derive(clap::Subcommand)]
#[command(after_help = "Example: fleet-atc hub setup")]
pub enum Hub {
    Setup(setup::Setup),
    /// Print the line that joins another host. It is a secret: it holds the hub's token and your channels
    #[command(after_help = "Example: fleet-atc hub invite")]
    Invite {
        /// Where the other host finds the hub, if not where the invite would say
        #[arg(long)]
        url: Option<HubUrl>,
    },
    Join(join::Join),
    /// List the hosts; exits 3 if this one is not connected to a hub
    #[command(after_help = "Example: fleet-atc hub status")]
    Status,
    Leave(leave::Leave),
}

impl Hub {
    pub async fn run(self, context: &Context) -> Result<()> {
        if !matches!(self, Hub::Status) {
            look::refuse_agents(context).await?;
        }
        match self {
            Hub::Setup(verb) => verb.run(context).await,
            Hub::Invite { url } => invite(context, &context.source.load()?, url, "").await,
            Hub::Join(verb) => verb.run(context).await,
            Hub::Status => status(context).await,
            Hub::Leave(verb) => verb.run(context).await,
        }
    }
}

fn no_hub() -> Denial {
    Exit::Missing.because(
        "this host has no hub; `fleet-atc hub setup` makes one, and `fleet-atc hub join` joins one",
    )
}

/// Only the line itself goes to standard output, so that it can be piped to `ssh HOST sh`.
async fn invite(
    context: &Context,
    policy: &Policy,
    url: Option<HubUrl>,
    before: &str,
) -> Result<()> {
    policy.settings.hub.url.as_ref().ok_or_else(no_hub)?;
    let own = Server::of(&context.dirs).setup().map(|it| it.url()).transpose()?;
    let invite = Invite::of(policy, url.or(own)).await.map_err(|why| Exit::Failed.because(why))?;
    let (word, url) = (invite.write(), &invite.url);
    let channels = match invite.channels.len() {
        0 => {
            " It has no channel in it; after `fleet-atc phone setup`, invite and join again.".into()
        }
        count => format!(
            " It also holds the secrets of {}.",
            text::counted(count, "channel", "channels")
        ),
    };
    let way = match url.ssh() {
        Some(_) => format!("reaches {url} with your own `ssh`, which has to log in with no prompt"),
        None => format!("connects to {url}"),
    };
    context.out.note(&format!(
        "{before}Run this on each other host, which then {way}.\nKeep it secret: whoever has it can type into your agents on every host.{channels}\n"
    ));
    let command = format!("fleet-atc hub join {word}");
    context.out.either(
        &command,
        &json!({"invite": word, "command": command, "url": url, "host": policy.host}),
    )
}

async fn status(context: &Context) -> Result<()> {
    let mut view = look::at(context, Select::Listed).await?;
    Hosts::default().add_to(context, &mut view).await?;
    view.seen.hosts[0].runs_hub = Server::of(&context.dirs).setup().is_some();
    let hub = view.hub.as_ref().ok_or_else(no_hub)?;
    if context.out.json {
        let mut value = json!(hub);
        (value["host"], value["hosts"], value["daemon"]) =
            (json!(view.own_host()), json!(view.hosts), view.daemon_json());
        context.out.value(&value)?;
    } else {
        let standing = if hub.connected { "connected" } else { "NOT connected" };
        context.out.text(&format!(
            "{} is {standing} to the hub at {}.",
            view.own_host(),
            hub.url
        ))?;
        let rows = view.hosts.iter().map(|host| {
            let sessions =
                view.sessions.iter().filter(|it| it.host == host.name && it.is_live).count();
            let notes = [
                (host.name == view.own_host()).then_some("this host"),
                host.runs_hub.then_some("runs the hub"),
                host.reason.as_deref(),
            ];
            let state = if host.online { "online" } else { "offline" };
            vec![
                cell(host.name),
                cell(state),
                cell(sessions),
                cell(Vec::from_iter(notes.into_iter().flatten()).join("; ")),
            ]
        });
        context.out.table(&["HOST", "STATE", "SESSIONS", "NOTE"], &["NOTE"], rows.collect())?;
        hub.problems
            .iter()
            .try_for_each(|problem| context.out.text(&format!("Problem: {problem}")))?;
    }
    if hub.connected { Ok(()) } else { Err(Reported(Exit::Missing).into()) }
}
