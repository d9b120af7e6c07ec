//! `broadcast`

use anyhow::Result;
use futures_util::{StreamExt, stream};
use serde_json::json;

use super::hosts::Hosts;
use super::output;
use super::targets::{self, Targets};
use super::{Context, client, look, send};
use crate::cli::table::cell;
use crate::control::{self, Reply, Request};
use crate::model::{Command, Denial, Exit, State};
use crate::view::{Select, SessionView};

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
    #[command(flatten)]
    hosts: Hosts,
}

impl Broadcast {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (mut view, text) = (look::at(context, Select::Listed).await?, self.text.join(" "));
        if !self.dry_run {
            view = view.with_daemon(client::no_daemon())?;
        }
        // --raw never crosses the hub, so unless a host is named it is for this one.
        let hosts = Hosts { host: self.hosts.host.or(self.raw.then(|| view.own_host())) };
        if hosts.host != self.hosts.host && view.hosts.len() > 1 {
            context.out.note("--raw reaches only the sessions of this host.");
        }
        hosts.add_to(context, &mut view).await?;
        let sessions = self.targets.choose(&view)?;
        targets::caution_if_command(context, &text, self.raw);
        let raw = self.raw;
        let sends = control::Broadcast {
            sessions: sessions.iter().map(|it| it.key.to_string()).collect(),
            text,
            raw,
        };
        let outcomes: Vec<Result<(&str, Option<String>)>> = if self.dry_run {
            let refusals = match view.health() {
                None => look::here(&context.muted()).await?.rehearse(sends.commands()),
                Some(_) => {
                    match client::request(context, Request::Rehearse(sends), client::PATIENCE)
                        .await?
                    {
                        Reply::Rehearsed(refusals) => refusals,
                        other => return Err(client::unexpected(other)),
                    }
                }
            };
            let outcome = |(session, refusal): (&&SessionView, Option<Denial>)| {
                // Only its own host could say more of another's session.
                let effect = match view.hosts.iter().find(|it| Some(it.name) == session.key.host) {
                    Some(_) if raw => Err(Exit::Refused.because("--raw never crosses the hub")),
                    Some(host) => {
                        host.reason.as_ref().map_or(Ok(()), |why| Err(Exit::Missing.because(why)))
                    }
                    None => refusal.map_or(Ok(()), Err),
                };
                let is_at_prompt =
                    matches!(session.state, State::Idle | State::Error | State::Limited);
                let delay = format!("it would wait, since the session is {}", session.state);
                Ok(effect.map(|_| ("would-send", (!is_at_prompt).then_some(delay)))?)
            };
            sessions.iter().zip(refusals).map(outcome).collect()
        } else {
            let sends = stream::iter(sends.commands()).map(|command| deliver(context, command));
            sends.buffered(AT_ONCE).collect().await
        };
        let exit = outcomes.iter().find_map(|outcome| outcome.as_ref().err()).map(super::exit_of);
        let rows = sessions.iter().zip(outcomes).map(|(session, outcome)| {
            let (status, reason) =
                outcome.unwrap_or_else(|error| ("refused", Some(format!("{error:#}"))));
            (session.key, &session.name, status, reason)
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

/// Its status, and why it waits if it does.
async fn deliver(context: &Context, command: Command) -> Result<(&'static str, Option<String>)> {
    match client::ask(context, command, send::PATIENCE).await? {
        Reply::Sent(receipt) => Ok((receipt.status(), receipt.waiting)),
        other => Err(client::unexpected(other)),
    }
}
