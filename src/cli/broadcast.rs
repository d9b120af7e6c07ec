//! `broadcast`

use anyhow::Result;
use futures_util::{StreamExt, stream};
use serde_json::json;

use super::output::{self, cell};
use super::targets::{self, Targets};
use super::{Context, send, state};
use crate::control::Reply;
use crate::decide::{self, Pass};
use crate::model::{Command, Denial, Exit, Session};

/// Sends that are at the gate at one time.
const AT_ONCE: usize = 16;

/// Send one text to several sessions; exits non-zero if any refuses it
///
/// It leaves out the brain and your own session. What cannot go now waits in that session's mailbox.
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc broadcast --filter '^api' \"rebase on main\"")]
pub struct Broadcast {
    #[arg(required = true)]
    text: Vec<String>,
    #[command(flatten)]
    targets: Targets,
    /// Send the text as written, so that it can be a command such as /compact
    #[arg(long)]
    raw: bool,
    /// Say who would get it, and send nothing
    #[arg(long)]
    dry_run: bool,
}

impl Broadcast {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (view, text) = (state::look(context).await?, self.text.join(" "));
        if view.health.is_none() && !self.dry_run {
            return Err(state::no_daemon().into());
        }
        let (sessions, caller) = self.targets.choose(&view.memory)?;
        targets::caution_if_command(context, &text, self.raw);
        let command = |it: &Session| Command::Send {
            session: it.key.to_string(),
            text: text.clone(),
            raw: self.raw,
        };
        let outcomes: Vec<Result<(&str, Option<String>)>> = if self.dry_run {
            let (policy, mut memory) = (view.policy(context)?, view.memory.clone());
            let rehearse = |session: &&Session| {
                decide::command(
                    &mut Pass::new(&policy, view.now),
                    &mut memory,
                    caller,
                    command(session),
                )?;
                let delay = format!("it would wait, since the session is {}", session.state);
                Ok(("would-send", (!session.seen.activity.is_at_prompt()).then_some(delay)))
            };
            sessions.iter().map(rehearse).collect()
        } else {
            let send = async |session: &&Session| match state::ask(
                context,
                command(session),
                send::PATIENCE,
            )
            .await?
            {
                Reply::Sent(receipt) => Ok((
                    receipt.waiting.as_ref().map_or("delivered", |_| "queued"),
                    receipt.waiting,
                )),
                other => Err(state::unexpected(other)),
            };
            stream::iter(&sessions).map(send).buffered(AT_ONCE).collect().await
        };
        let errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        let exit = errors
            .map(|error| error.downcast_ref::<Denial>().map_or(Exit::Failed, |it| it.exit))
            .next();
        let rows = sessions.iter().zip(outcomes).map(|(session, outcome)| {
            let (status, reason) =
                outcome.unwrap_or_else(|error| ("refused", Some(format!("{error:#}"))));
            (session.key, &session.seen.name, status, reason)
        });
        if context.out.json {
            let rows = rows.map(|(key, name, status, reason)| json!({"key": key, "name": name, "status": status, "reason": reason}));
            context.out.value(&json!({"results": rows.collect::<Vec<_>>()}))?;
        } else {
            let rows = rows.map(|(key, name, status, reason)| {
                vec![cell(key), cell(name), cell(status), cell(reason.unwrap_or_default())]
            });
            context.out.table(&["KEY", "NAME", "RESULT", "WHY"], &["NAME"], rows.collect())?;
        }
        exit.map_or(Ok(()), |exit| Err(output::Reported(exit).into()))
    }
}
