//! `stop`

use std::time::Duration;

use anyhow::{Context as _, Result, bail};

use super::{Context, client, look};
use crate::control::Changes;
use crate::model::{Command, Done, Exit, OnHost};
use crate::view::{Ending, Select};

/// End a session's process, after saving any draft; its conversation can be resumed
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc stop api")]
pub struct Stop {
    /// A key, a name, a pane id, a session id or the start of one
    session: String,
}

impl Stop {
    pub async fn run(self, context: &Context) -> Result<()> {
        let done = client::carry_out(context, Command::Stop { session: self.session }).await?;
        context.out.done(&outcome(context, done).await?)
    }
}

/// Waits for the end of any stop that a command has begun.
pub async fn outcome(context: &Context, done: Done) -> Result<String> {
    let Some(key) = done.key else { return Ok(done.message) };
    let mut changes = Changes::new(&context.dirs.state);
    // Every step of a stop has a time limit, so it ends in success or in a failure on record.
    loop {
        let view = look::quietly(context, Select::One(key.to_string())).await?;
        let session = view.sessions.first().context("its session is no longer known")?;
        let name = OnHost { host: key.host, id: &session.name };
        let fate = session.stop.as_ref().map_or("goes on", |it| &it.text);
        match (&session.ending, &view.daemon) {
            (Some(Ending::UnderWay), Ok(_)) => changes.next(Duration::from_secs(1)).await,
            (Some(Ending::UnderWay), Err(Some(_))) => {
                let why = format!("the daemon has stopped answering before {name} was ended");
                bail!(Exit::Failed.because(why))
            }
            (Some(Ending::Failed(why)), _) => {
                bail!(Exit::Missing.because(format!("{name} could not be stopped: {why}")))
            }
            _ => return Ok(format!("{name} {fate}.")),
        };
    }
}
