//! `sequence`

use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::join_all;
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::watch;

use super::targets::{self, Targets};
use super::{Context, output, send, state};
use crate::host;
use crate::model::prose::LastWords;
use crate::model::{Activity, Command, Exit, Memory, Rest, Session, SessionKey, Span, text};

const POLL: Duration = Duration::from_millis(250);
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

/// The daemon's memory, with the time at which it was asked for.
type Feed = watch::Receiver<(Timestamp, Memory)>;

impl Sequence {
    pub async fn run(self, context: &Context) -> Result<()> {
        if self.steps.iter().any(|step| text::squeezed(step).is_empty()) {
            return Err(Exit::Usage.because("one of the steps is empty").into());
        }
        let view = state::look(context).await?;
        view.health.as_ref().ok_or_else(state::no_daemon)?;
        let (sessions, _) = self.targets.choose(&view.memory)?;
        self.steps.iter().for_each(|step| targets::caution_if_command(context, step, self.raw));
        let (publisher, feed) = watch::channel((Timestamp::MIN, Memory::default()));
        // With no daemon there is nothing new to tell, and a restart is waited out.
        let poll = async {
            loop {
                let asked_at = host::now();
                if let Some(memory) = state::snapshot(context).await {
                    publisher.send_replace((asked_at, memory));
                }
                tokio::time::sleep(POLL).await;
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
            let row = |(session, (done, stop)): (&&Session, &(usize, Option<String>))| {
                let status = stop.as_ref().map_or("done", |_| "stopped");
                json!({"key": session.key, "name": session.seen.name, "status": status, "steps_done": done, "reason": stop})
            };
            let rows: Vec<_> = sessions.iter().zip(&results).map(row).collect();
            context.out.value(&json!({"steps": self.steps.len(), "results": rows}))?;
        } else {
            let all = text::counted(sessions.len(), "session", "sessions");
            context.out.text(&format!("{complete} of {all} finished every step."))?;
        }
        if complete == sessions.len() {
            Ok(())
        } else {
            Err(output::Reported(Exit::Missing).into())
        }
    }

    /// Returns how many steps it has finished, and why it stopped if that is not all of them.
    async fn walk(
        &self,
        context: &Context,
        session: &Session,
        mut feed: Feed,
    ) -> (usize, Option<String>) {
        for (index, step) in self.steps.iter().enumerate() {
            let tell = |what: &str| {
                let line = format!(
                    "{}: step {} of {} {what}",
                    session.seen.name,
                    index + 1,
                    self.steps.len()
                );
                if context.out.json {
                    context.out.note(&line)
                } else {
                    drop(context.out.text(&line))
                }
            };
            let deadline = host::now() + self.timeout;
            let turn = async {
                let rest = wait(&mut feed, session.key, deadline, |it, _| ready(it)).await?;
                let (sent_at, within) = (host::now(), Span::between(host::now(), deadline));
                let command = Command::Step {
                    key: session.key,
                    text: step.clone(),
                    raw: self.raw,
                    rest,
                    within,
                };
                state::ask(context, command, within.std() + send::PATIENCE).await?;
                tell("is sent");
                let quiet_until = self.raw.then(|| host::now() + NO_TURN);
                wait(&mut feed, session.key, deadline, |it, now| {
                    ended(it, sent_at, quiet_until.is_some_and(|at| now > at))
                })
                .await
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

/// Judges only what the daemon has seen from now on.
async fn wait<T>(
    feed: &mut Feed,
    key: SessionKey,
    deadline: Timestamp,
    judge: impl Fn(&Session, Timestamp) -> Result<Option<T>>,
) -> Result<T> {
    let from = host::now();
    loop {
        let left = Span::between(host::now(), deadline).std();
        if tokio::time::timeout(left, feed.changed()).await.is_err() {
            bail!("it timed out");
        }
        let (at, memory) = &*feed.borrow_and_update();
        let session = memory.find(&key.to_string())?;
        if let Some(found) = (*at >= from).then(|| judge(session, *at)).transpose()?.flatten() {
            return Ok(found);
        }
    }
}

/// When its present rest began, if it is at rest.
fn ready(session: &Session) -> Result<Option<Timestamp>> {
    match &session.seen.activity {
        _ if session.is_held() => bail!("a ceiling holds it"),
        Activity::Idle(_) => Ok(Some(session.since)),
        Activity::Working { .. } | Activity::Unknown => Ok(None),
        Activity::Asking(question) => {
            bail!("it asks: {}", text::clip(&text::one_line(&question.text), 200))
        }
        Activity::Failed(failure) => {
            bail!("it has an error: {}", text::clip(&text::one_line(&failure.text), 200))
        }
        Activity::Lost(_) | Activity::Ended(_) => bail!("it has exited"),
    }
}

fn ended(session: &Session, sent_at: Timestamp, needs_no_turn: bool) -> Result<Option<()>> {
    let (Some(since), Activity::Idle(rest)) = (ready(session)?, &session.seen.activity) else {
        return Ok(None);
    };
    match rest {
        // The daemon may have retried it between two looks.
        _ if session.failed_at > Some(sent_at) => bail!("it had an error"),
        _ if since < sent_at => Ok(needs_no_turn.then_some(())),
        Rest::Interrupted => bail!("its turn was interrupted"),
        Rest::Finished {
            words: LastWords::Question(words) | LastWords::Waiting(words), ..
        } => {
            bail!("it asks: {}", text::clip(&text::one_line(words), 200))
        }
        Rest::Finished { .. } | Rest::Fresh => Ok(Some(())),
    }
}
