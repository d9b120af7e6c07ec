//! `stop`

use std::time::Duration;

use anyhow::Result;

use super::{Context, state};
use crate::decide::ceiling::alerts;
use crate::model::{Command, Done, Exit, StopStage};

/// End a session's process, after saving any draft; its conversation can be resumed
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc stop api")]
pub struct Stop {
    /// A key, a name, a pane id, a session id or the start of one
    session: String,
}

impl Stop {
    pub async fn run(self, context: &Context) -> Result<()> {
        let done = state::carry_out(context, Command::Stop { session: self.session }).await?;
        context.out.done(&outcome(context, done).await?)
    }
}

/// Waits for the end of any stop that a command has begun.
pub async fn outcome(context: &Context, done: Done) -> Result<String> {
    let Some(key) = done.key else { return Ok(done.message) };
    // Every step of a stop has a time limit, so it ends in success or in a failure on record.
    loop {
        let view = state::look_with(context, || Ok(context.source.load()?)).await?;
        let session = view.memory.find(&key.to_string())?;
        match session.stop.as_ref().map(|stop| &stop.stage) {
            Some(StopStage::Failed { error: why, .. }) => {
                return Err(Exit::Missing
                    .because(format!("{} could not be stopped: {why}", session.seen.name))
                    .into());
            }
            Some(StopStage::Ending { .. }) if view.health.is_some() => {}
            Some(StopStage::Ending { .. }) if view.is_slow => {
                let name = &session.seen.name;
                return Err(Exit::Failed
                    .because(format!("the daemon has stopped answering before {name} was ended"))
                    .into());
            }
            _ => return Ok(format!("{} {}.", session.seen.name, alerts::fate(session))),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
