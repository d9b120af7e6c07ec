//! `pause` and `resume`

use anyhow::Result;

use super::hosts::Hosts;
use super::{Context, client};
use crate::model::{Command, Span};

/// Keep the daemon's hands off one session, or off all
///
/// A paused session is still watched and reported, and your own `send` still reaches it.
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc pause api --for 2h")]
pub struct Pause {
    /// A key, a name, a pane id, a session id or the start of one; all sessions if left out
    session: Option<String>,
    /// End the pause by itself after this long
    #[arg(long = "for", value_name = "DURATION")]
    span: Option<Span>,
    #[command(flatten)]
    hosts: Hosts,
}

/// End the pause on one session, or every pause
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc resume api")]
pub struct Resume {
    /// A key, a name, a pane id, a session id or the start of one; all sessions if left out
    session: Option<String>,
    #[command(flatten)]
    hosts: Hosts,
}

impl Pause {
    pub async fn run(self, context: &Context) -> Result<()> {
        client::change_on(
            context,
            self.hosts.host,
            Command::Pause { session: self.session, span: self.span },
        )
        .await
    }
}

impl Resume {
    pub async fn run(self, context: &Context) -> Result<()> {
        client::change_on(context, self.hosts.host, Command::Resume { session: self.session }).await
    }
}
