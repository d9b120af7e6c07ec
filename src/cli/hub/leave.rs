//! `hub leave`

use anyhow::{Result, ensure};

use super::{entry, no_hub};
use crate::cli::Context;
use crate::hub::Login;
use crate::hub::server::Server;
use crate::model::{Exit, HostName};
use crate::service::{Manager, Native};

/// Undo a join. On the host that runs the hub, this also takes the hub down
///
/// The channels stay, for this host alone. Of a shared budget, it keeps what it has spent and an equal
/// part of what is left.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet-atc hub leave\n  fleet-atc hub leave --host old-laptop")]
pub struct Leave {
    /// Remove this other host, which is gone for good, from the list and the budget
    #[arg(long, value_name = "NAME")]
    host: Option<HostName>,
}

impl Leave {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (policy, server) = (context.source.load()?, Server::of(&context.dirs));
        ensure!(policy.settings.hub.url.is_some() || server.setup().is_some(), no_hub());
        let connection = async { Login::of(&policy).await?.connect().await }.await;
        let view = crate::cli::look::quietly(context, crate::view::Select::None).await?;
        if let Some(host) = self.host.filter(|&it| it != policy.host) {
            let connection = connection.map_err(|why| Exit::Missing.because(why.to_string()))?;
            if !connection.hosts().await?.contains(&host) {
                crate::view::hosts::check(&view.hosts, host)?;
            }
            let is_there = format!("{host} is online; run `fleet-atc hub leave` there");
            ensure!(!connection.is_answered_by(host).await, Exit::Refused.because(is_there));
            connection.remove(host).await?;
            return context.out.done(&format!(
                "Removed {host}. It still has the token, and is listed again if it comes back."
            ));
        }

        entry::remove(context)?;
        let mut lines = vec![
            format!("{} has left the hub.", policy.host),
            entry::reload(context, false).await?,
        ];
        // A host that was shut out for its name must not remove the other of that name.
        let removal = match &connection {
            Ok(connection) if connection.is_answered_by(policy.host).await => Ok(()),
            Ok(connection) => connection.remove(policy.host).await,
            Err(why) => Err(why.clone()),
        };
        if server.setup().is_some() {
            Native::find(&context.dirs).await.remove_hub().await?;
            server.stop().await?;
            server.remove()?;
            lines.push(
                "The hub is taken down. Run `fleet-atc hub leave` on the other hosts too.".into(),
            );
        } else if let Err(why) = removal {
            lines.push(format!("The others could not be told, since {why}. If the hub is still in use, run `fleet-atc hub leave --host {}` on one of them.", policy.host));
        }
        if policy.channels().any(|it| it.room().is_some()) && view.hosts.len() > 1 {
            lines.push("It still has the channels that it shared, and only one machine can take answers from a bot or a topic. Remove those [[channel]] entries from its policy, and run `fleet-atc phone setup` to give it its own.".into());
        }
        if view.hosts.len() > 1 {
            lines.push("If a budget was shared, this host keeps only its part, which `fleet-atc limit` shows.".into());
        }
        lines.retain(|it| !it.is_empty());
        context.out.done(&lines.join(" "))
    }
}
