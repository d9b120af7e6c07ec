//! `send`

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Context, client};
use crate::control::{Receipt, Reply};
use crate::model::Command;

/// Longer than the gate can take over one mail.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Send text to a session, as soon as that is safe
///
/// The text arrives as data, behind its sender's name, so `!ls`, `/clear` and `@file` do nothing.
/// If it cannot go now it waits in the session's mailbox, and this says why.
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc send api \"use SQLite\"")]
pub struct Send {
    /// A key, a name, a pane id, a session id or the start of one
    session: String,
    /// What to say; put -- before text that starts with a dash
    #[arg(required = true)]
    text: Vec<String>,
    /// Send the text as written, so that it can be a command such as /compact
    #[arg(long)]
    raw: bool,
}

impl Send {
    pub async fn run(self, context: &Context) -> Result<()> {
        let command =
            Command::Send { session: self.session, text: self.text.join(" "), raw: self.raw };
        deliver(context, command).await
    }
}

/// Has the daemon take something to a session, and prints what became of it.
pub async fn deliver(context: &Context, command: Command) -> Result<()> {
    let (words, value) = outcome(context, command).await?;
    context.out.either(&words, &value)
}

/// What became of it: for a person, and for a script.
pub async fn outcome(context: &Context, command: Command) -> Result<(String, Value)> {
    match client::ask(context, command, PATIENCE).await? {
        Reply::Done(done) => {
            let value = json!({"status": "delivered", "message": done.message});
            Ok((done.message, value))
        }
        Reply::Sent(receipt) => {
            let (status, Receipt { key, name, waiting }) = (receipt.status(), receipt);
            let words = waiting.as_ref().map_or(format!("Delivered to {name}."), |reason| {
                format!(
                    "Queued for {name}, since {reason}. It will be sent as soon as that is safe."
                )
            });
            Ok((words, json!({"status": status, "key": key, "name": name, "reason": waiting})))
        }
        other => Err(client::unexpected(other)),
    }
}
