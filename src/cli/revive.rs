//! `revive`

use std::time::Duration;

use anyhow::{Result, bail};

use super::{Context, client, look};
use crate::control::{Changes, Reply};
use crate::model::{Command, Done, EventKind, Exit, OnHost, State};
use crate::view::Select;

/// Start a lost or stopped session again, in a new tmux window
///
/// A session that was cut off in a turn is told to carry on. A ceiling or a pause that holds it
/// goes on holding it.
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc revive api")]
pub struct Revive {
    /// A key, a name, a pane id, a session id or the start of one
    session: String,
}

impl Revive {
    pub async fn run(self, context: &Context) -> Result<()> {
        context.out.done(&outcome(context, self.session).await?)
    }
}

/// Waits until the session is back, or the daemon has given it up.
pub async fn outcome(context: &Context, session: String) -> Result<String> {
    let mut changes = Changes::new(&context.dirs.state);
    let (key, message) =
        match client::ask(context, Command::Revive { session }, client::PATIENCE).await? {
            Reply::Done(Done { key: Some(key), message }) => (key, message),
            other => return Err(client::unexpected(other)),
        };
    context.out.note(&message);
    let before = look::quietly(context, Select::One(key.to_string())).await?;
    // The new process may bring a key of its own.
    let id =
        before.sessions.first().and_then(|it| it.id.clone()).map_or(key.id.to_string(), |it| it.0);
    let id = OnHost { host: Some(key.host.unwrap_or(before.own_host())), id }.to_string();
    loop {
        let mut log = look::log_of_one(
            context,
            &look::quietly(context, Select::One(key.to_string())).await?,
        )?;
        log.drain(..log.iter().rposition(|it| it.kind == EventKind::Revive).unwrap_or(0));
        let unheard =
            Exit::Failed.because("the daemon has stopped answering before the session was back");
        let view = look::quietly(context, Select::One(id.clone())).await?.with_daemon(unheard)?;
        let Some(session) = view.sessions.first() else { bail!("its session is no longer known") };
        if session.is_live && session.state != State::Unknown {
            let pane =
                session.status.pane.map_or(String::new(), |pane| format!(", in pane {pane}"));
            let held = session.hold.as_ref().map_or(String::new(), |hold| format!(" It is {hold}"));
            return Ok(format!("Revived {}{pane}.{held}", session.name));
        }
        match log.iter().find(|it| matches!(it.kind, EventKind::ReviveFailed | EventKind::Remedy)) {
            Some(it) if it.kind == EventKind::Remedy => return Ok(it.reason.clone()),
            Some(it) => bail!(
                Exit::Missing.because(format!("{} was not revived: {}", session.name, it.reason))
            ),
            None => changes.next(Duration::from_secs(1)).await,
        };
    }
}
