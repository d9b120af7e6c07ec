//! `sequence`

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::targets::{self, Targets};
use super::{Context, client, look, output};
use crate::control::{self, Changes, Reply, Request};
use crate::model::{Command, Exit, SequenceId, SequenceOrder, SessionKey, Span, WorkCommand, text};
use crate::view::{Select, SequenceStatus};

/// The least time between two looks, and the most.
const LOOKS: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(1)];

/// Take several sessions through the same steps, each at its own pace
///
/// The daemon gives a session its next step when its turn has ended, and waits while it recovers
/// from an error or a usage limit. A question, an error that needs a person, or the timeout stops
/// that session, and the others go on. It leaves out the brain and your own session.
///
/// Ctrl-C cancels the steps that are left. If the terminal is closed they go on, as with --detach.
#[derive(clap::Args)]
#[command(
    after_help = "Example: fleet-atc sequence --all \"run the tests\" \"commit what passes\""
)]
pub struct Sequence {
    #[arg(required = true, value_name = "STEP")]
    steps: Vec<String>,
    #[command(flatten)]
    targets: Targets,
    /// For each step, from its turn to the end of the reply, and afresh after a recovery; a bare
    /// number is seconds
    #[arg(long, default_value = "30m", value_parser = timeout)]
    timeout: Span,
    /// Send the steps as written, so that they can be commands such as /compact
    #[arg(long)]
    raw: bool,
    /// Return at once; you are told when the sequence has ended, and `cancel` ends it sooner
    #[arg(long)]
    detach: bool,
}

pub fn timeout(written: &str) -> Result<Span, String> {
    written.parse().or_else(|error| format!("{written}s").parse().map_err(|_| error))
}

/// What has been printed of one session's way through the steps.
struct Row {
    key: SessionKey,
    name: String,
    sent: usize,
    done: usize,
    delay: Option<String>,
    /// Why it has stopped short.
    halt: Option<String>,
}

struct Follower<'a> {
    context: &'a Context,
    id: SequenceId,
    steps: usize,
    rows: Vec<Row>,
}

impl Sequence {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Sequence { steps, targets, timeout, raw, detach } = self;
        let has_blank = steps.iter().any(|step| text::squeezed(step).is_empty());
        ensure!(!has_blank, Exit::Usage.because("one of the steps is empty"));
        let view = look::at(context, Select::Listed).await?.with_daemon(client::no_daemon())?;
        let sessions = targets.choose(&view)?;
        steps.iter().for_each(|step| targets::caution_if_command(context, step, raw));
        let rows = Vec::from_iter(sessions.iter().map(|it| Row {
            key: it.key.id,
            name: it.name.clone(),
            sent: 0,
            done: 0,
            delay: None,
            halt: None,
        }));
        let (id, keys) = (SequenceId(fastrand::u64(..)), rows.iter().map(|it| it.key).collect());
        let mut follower = Follower { context, id, steps: steps.len(), rows };
        let caught = Arc::new(AtomicUsize::new(0));
        for signal in [SIGINT, SIGTERM].into_iter().filter(|_| !detach) {
            signal_hook::flag::register_usize(signal, caught.clone(), signal as usize)?;
        }
        let order = SequenceOrder { id, keys, steps, raw, timeout, is_detached: detach };
        client::ask(context, Command::Work(WorkCommand::Start(order)), client::PATIENCE).await?;
        if detach {
            follower.look().await;
            return follower.conclude(true);
        }
        let signal = tokio::select! {
            () = follower.follow(timeout) => return follower.conclude(false),
            signal = first_of(&caught) => signal,
        };
        follower.abandon().await?;
        context
            .out
            .note("The steps that were left are cancelled. A turn that is under way goes on.");
        Ok(signal_hook::low_level::emulate_default_handler(signal)?)
    }
}

async fn first_of(caught: &AtomicUsize) -> i32 {
    loop {
        match caught.load(Ordering::Relaxed) {
            0 => tokio::time::sleep(LOOKS[0]).await,
            signal => return signal as i32,
        }
    }
}

impl Follower<'_> {
    fn open(&self) -> Vec<SessionKey> {
        let is_open = |it: &&Row| it.halt.is_none() && it.done < self.steps;
        self.rows.iter().filter(is_open).map(|it| it.key).collect()
    }

    /// A restart of the daemon is waited out, for as long as a step may take.
    async fn follow(&mut self, patience: Span) {
        let (mut changes, mut heard_at) = (Changes::new(&self.context.dirs.state), Instant::now());
        loop {
            let before = self.open();
            if self.look().await {
                heard_at = Instant::now();
            } else if heard_at.elapsed() > patience.std() && self.abandon().await.is_ok() {
                for row in self.rows.iter_mut().filter(|it| before.contains(&it.key)) {
                    row.stop(self.context, self.steps, "it timed out while no daemon answered");
                }
            }
            let open = self.open();
            let keys = Vec::from_iter(before.into_iter().filter(|key| !open.contains(key)));
            if !keys.is_empty() {
                // If this is lost, the person is only told of the end a second time.
                let collect = Command::Work(WorkCommand::Collect { id: self.id, keys });
                let _ = client::ask(self.context, collect, client::PATIENCE).await;
            }
            if open.is_empty() {
                return;
            }
            tokio::time::sleep(LOOKS[0]).await;
            changes.next(LOOKS[1]).await;
        }
    }

    /// Prints what is new. False if no daemon has answered.
    async fn look(&mut self) -> bool {
        let open = self.open();
        let request = Request::Overview(Select::Keys(open.iter().copied().collect()));
        let reply = control::ask(&self.context.dirs.state, &request, client::PATIENCE).await;
        let Ok(Some(Reply::Overview(reply))) = reply else { return false };
        for row in self.rows.iter_mut().filter(|it| open.contains(&it.key)) {
            let session = reply.0.sessions.iter().find(|it| it.key.id == row.key);
            match session.map(|it| it.sequences.iter().find(|(id, _)| *id == self.id)) {
                Some(Some((_, status))) => row.catch_up(self.context, status),
                Some(None) => row.stop(self.context, self.steps, "the daemon no longer has it"),
                None => row.stop(self.context, self.steps, "it has exited"),
            }
        }
        true
    }

    /// With no daemon this is stored for the next.
    async fn abandon(&self) -> Result<()> {
        let command = Command::Work(WorkCommand::Abandon { id: self.id });
        client::carry_out(self.context, command).await.map(drop)
    }

    fn conclude(&self, is_detached: bool) -> Result<()> {
        let (out, Follower { steps, rows, .. }) = (self.context.out, self);
        let row = |Row { key, name, done, halt, .. }: &Row| {
            let status = match halt {
                Some(_) => "stopped",
                None if done == steps => "done",
                None => "running",
            };
            json!({"key": key, "name": name, "status": status, "steps_done": done, "reason": halt})
        };
        let well = rows.iter().filter(|it| it.halt.is_none()).count();
        let all = text::counted(rows.len(), "session", "sessions");
        let words = match is_detached {
            true => format!(
                "The daemon takes {well} of {all} through the steps. `fleet-atc status` shows how far each is, and `fleet-atc cancel SESSION` ends it."
            ),
            false => format!("{well} of {all} finished every step."),
        };
        out.either(
            &words,
            &json!({"steps": steps, "results": Vec::from_iter(rows.iter().map(row))}),
        )?;
        ensure!(well == rows.len(), output::Reported(Exit::Missing));
        Ok(())
    }
}

impl Row {
    /// Of the step that it is at.
    fn tell(&self, context: &Context, steps: usize, what: &str) {
        let line = format!("{}: step {} of {steps} {what}", self.name, self.done + 1);
        match context.out.json {
            true => context.out.note(&line),
            false => drop(context.out.text(&line)),
        }
    }

    fn stop(&mut self, context: &Context, steps: usize, why: &str) {
        self.tell(context, steps, &format!("is not done: {why}"));
        self.halt = Some(why.into());
    }

    /// Several steps can go by between two looks.
    fn catch_up(&mut self, context: &Context, status: &SequenceStatus) {
        loop {
            if self.sent == self.done && self.sent < status.steps_sent {
                self.tell(context, status.steps, "is sent");
                self.sent += 1;
            } else if self.done < status.steps_done {
                self.tell(context, status.steps, "is done");
                self.done += 1;
            } else {
                break;
            }
        }
        match &status.reason {
            Some(why) if status.is_over() => self.stop(context, status.steps, why),
            Some(why) if self.delay.as_ref() != Some(why) => {
                context.out.note(&format!("{}: the sequence waits, since {why}", self.name));
            }
            _ => {}
        }
        self.delay.clone_from(&status.reason);
    }
}
