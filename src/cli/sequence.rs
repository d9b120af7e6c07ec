//! `sequence`

use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use futures_util::future::join_all;
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::{Notify, watch};

use super::targets::{self, Targets};
use super::{Context, client, look, output, send};
use crate::control::{self, Changes, Reply, Request};
use crate::host;
use crate::model::{Command, Exit, SessionKey, Span, text};
use crate::view::{Select, SessionView, TurnState};

/// The least time between two looks, and the most.
const LOOKS: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(1)];
/// A slash command may start no turn. If the session is still at rest by then, it has not.
const NO_TURN: Span = Span::secs(3);

/// Take several sessions through the same steps, each at its own pace
///
/// A session gets its next step only when its turn has ended. An error, a question or the timeout
/// stops that session, and the others go on. It leaves out the brain and your own session.
#[derive(clap::Args)]
#[command(
    after_help = "Example: fleet-atc sequence --all \"run the tests\" \"commit what passes\""
)]
pub struct Sequence {
    #[arg(required = true, value_name = "STEP")]
    steps: Vec<String>,
    #[command(flatten)]
    targets: Targets,
    /// For each step, from its turn to the end of the reply; a bare number is seconds
    #[arg(long, default_value = "30m", value_parser = timeout)]
    timeout: Span,
    /// Send the steps as written, so that they can be commands such as /compact
    #[arg(long)]
    raw: bool,
}

fn timeout(written: &str) -> Result<Span, String> {
    written.parse().or_else(|error| format!("{written}s").parse().map_err(|_| error))
}

#[derive(Clone)]
struct Feed<'a> {
    /// In the order of their keys, with the time at which they were asked for.
    sessions: watch::Receiver<(Timestamp, Vec<SessionView>)>,
    /// Brings the next look at once.
    hurry: &'a Notify,
}

impl Sequence {
    pub async fn run(self, context: &Context) -> Result<()> {
        let has_blank = self.steps.iter().any(|step| text::squeezed(step).is_empty());
        ensure!(!has_blank, Exit::Usage.because("one of the steps is empty"));
        let view = look::at(context, Select::Listed).await?.with_daemon(client::no_daemon())?;
        let sessions = self.targets.choose(&view)?;
        self.steps.iter().for_each(|step| targets::caution_if_command(context, step, self.raw));
        let (publisher, hurry) = (watch::Sender::new((Timestamp::MIN, Vec::new())), Notify::new());
        let feed = Feed { sessions: publisher.subscribe(), hurry: &hurry };
        let request = Request::Overview(Select::Keys(sessions.iter().map(|it| it.key).collect()));
        // With no daemon there is nothing new to tell, and a restart is waited out.
        let poll = async {
            let mut changes = Changes::new(&context.dirs.state);
            loop {
                let asked_at = host::now();
                let reply = control::ask(&context.dirs.state, &request, client::PATIENCE).await;
                if let Ok(Some(Reply::Overview(reply))) = reply {
                    publisher.send_replace((asked_at, reply.0.sessions));
                }
                tokio::time::sleep(LOOKS[0]).await;
                tokio::select! {
                    _ = changes.next(LOOKS[1]) => {}
                    () = hurry.notified() => {}
                }
            }
        };
        let walks =
            join_all(sessions.iter().map(|session| self.walk(context, session, feed.clone())));
        let results = tokio::select! {
            results = walks => results,
            never = poll => never,
        };
        let complete = results.iter().filter(|(_, stop)| stop.is_none()).count();
        if context.out.json {
            let row = |(session, (done, stop)): (&&SessionView, &(usize, Option<String>))| {
                let status = stop.as_ref().map_or("done", |_| "stopped");
                json!({"key": session.key, "name": session.name, "status": status, "steps_done": done, "reason": stop})
            };
            let rows: Vec<_> = sessions.iter().zip(&results).map(row).collect();
            context.out.value(&json!({"steps": self.steps.len(), "results": rows}))?;
        } else {
            let all = text::counted(sessions.len(), "session", "sessions");
            context.out.text(&format!("{complete} of {all} finished every step."))?;
        }
        ensure!(complete == sessions.len(), output::Reported(Exit::Missing));
        Ok(())
    }

    /// Returns how many steps it has finished, and why it stopped if that is not all of them.
    async fn walk(
        &self,
        context: &Context,
        session: &SessionView,
        mut feed: Feed<'_>,
    ) -> (usize, Option<String>) {
        let (key, raw) = (session.key, self.raw);
        for (index, step) in self.steps.iter().enumerate() {
            let place = format!("{}: step {} of {}", session.name, index + 1, self.steps.len());
            let tell = |what: &str| match context.out.json {
                true => context.out.note(&format!("{place} {what}")),
                false => drop(context.out.text(&format!("{place} {what}"))),
            };
            let deadline = host::now() + self.timeout;
            let turn = async {
                let rest = feed.wait(key, deadline, |it, _| ready(it)).await?;
                let (sent_at, within) = (host::now(), Span::between(host::now(), deadline));
                let command = Command::Send { session: key.to_string(), text: step.clone(), raw };
                let _ = rest;
                client::ask(context, command, within.std() + send::PATIENCE).await?;
                tell("is sent");
                let quiet_until = self.raw.then(|| host::now() + NO_TURN);
                let is_quiet = |now| quiet_until.is_some_and(|at| now > at);
                feed.wait(key, deadline, |it, now| ended(it, sent_at, is_quiet(now))).await
            };
            if let Err(error) = turn.await {
                tell(&format!("is not done: {error:#}"));
                return (index, Some(format!("{error:#}")));
            }
            tell("is done");
        }
        (self.steps.len(), None)
    }
}

impl Feed<'_> {
    /// Judges only what the daemon has seen from now on.
    async fn wait<T>(
        &mut self,
        key: SessionKey,
        deadline: Timestamp,
        judge: impl Fn(&SessionView, Timestamp) -> Result<Option<T>>,
    ) -> Result<T> {
        let from = host::now();
        self.hurry.notify_one();
        loop {
            let left = Span::between(host::now(), deadline).std();
            let changed = tokio::time::timeout(left, self.sessions.changed()).await;
            ensure!(changed.is_ok(), "it timed out");
            let (at, sessions) = &*self.sessions.borrow_and_update();
            let index = sessions.binary_search_by_key(&key, |it| it.key).ok();
            let session = &sessions[index.context("it has exited")?];
            if *at >= from
                && let Some(found) = judge(session, *at)?
            {
                return Ok(found);
            }
        }
    }
}

/// When its present rest began, if it is at rest.
fn ready(session: &SessionView) -> Result<Option<Timestamp>> {
    match &session.turn {
        TurnState::Running => Ok(None),
        TurnState::AtRest(_) => Ok(Some(session.since)),
        TurnState::Blocked(why) => bail!("{why}"),
    }
}

fn ended(session: &SessionView, sent_at: Timestamp, needs_no_turn: bool) -> Result<Option<()>> {
    let Some(since) = ready(session)? else { return Ok(None) };
    match &session.turn {
        // The daemon may have retried it between two looks.
        _ if session.failed_at > Some(sent_at) => bail!("it had an error"),
        _ if since < sent_at => Ok(needs_no_turn.then_some(())),
        TurnState::AtRest(Some(why)) => bail!("{why}"),
        _ => Ok(Some(())),
    }
}
