//! What is lined up for a session: its goal, its sequences, and the messages that wait.

use serde::{Deserialize, Serialize};

use crate::model::{
    CheckRun, Goal, GoalStage, Halt, Mail, MailId, Sequence, SequenceId, Session, SessionKey, Span,
    StepStage, text,
};
use crate::view::source::Source;

/// Characters of a check, a step or a message.
const SHOWN: usize = 200;

/// `queued` in `status --json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueuedWork {
    pub goal: Option<GoalStatus>,
    /// Those that run or wait, and those that have stopped with nobody watching.
    pub sequences: Vec<SequenceStatus>,
    pub messages: Vec<MessageStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GoalStatus {
    pub check: String,
    /// `waiting`, `checking`, `sending` or `missed`.
    pub status: String,
    pub reason: Option<String>,
    pub rounds: u32,
    pub max: u32,
    pub timeout: Span,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SequenceStatus {
    /// `running`, `done` or `stopped`.
    pub status: String,
    /// Why it has stopped, or what holds it up.
    pub reason: Option<String>,
    pub steps: usize,
    pub steps_sent: usize,
    pub steps_done: usize,
    pub next: Option<String>,
    /// The agent that started it.
    pub by: Option<SessionKey>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MessageStatus {
    pub text: String,
    pub reason: Option<String>,
}

impl Source<'_> {
    pub(super) fn queued(self, session: &Session) -> QueuedWork {
        let is_shown = |it: &&Sequence| {
            it.end().is_none() || it.halt().is_some_and(|halt| *halt != Halt::Cancelled)
        };
        let message =
            |mail: &Mail| MessageStatus { text: self.shown(&mail.text), reason: delay(mail) };
        let work = session.work.as_deref();
        let sequences = work.iter().flat_map(|it| &it.sequences).filter(is_shown);
        let mail = self.memory.mail_for(session.key).filter(|it| it.is_plain_message());
        QueuedWork {
            goal: work.and_then(|it| it.goal.as_ref()).map(|it| self.goal(it)),
            sequences: sequences.map(|it| self.sequence(it)).collect(),
            messages: mail.map(message).collect(),
        }
    }

    /// Those that have ended too, for the commands that follow them.
    pub(super) fn sequences_by_id(self, session: &Session) -> Vec<(SequenceId, SequenceStatus)> {
        let all = session.work.iter().flat_map(|it| &it.sequences);
        all.map(|it| (it.id, self.sequence(it))).collect()
    }

    fn goal(self, goal: &Goal) -> GoalStatus {
        let (status, reason) = match &goal.stage {
            GoalStage::Waiting(why) => ("waiting", Some(why.clone())),
            GoalStage::Checking { run: CheckRun::Unstarted, .. } => {
                ("waiting", Some("other checks go first".into()))
            }
            GoalStage::Checking { run: CheckRun::Ordered, .. } => {
                ("waiting", Some("the daemon has yet to start its check".into()))
            }
            GoalStage::Checking { .. } | GoalStage::Checked { .. } => ("checking", None),
            GoalStage::Sending { mail, .. } => ("sending", self.delay_of(*mail)),
            GoalStage::Missed { why, .. } => ("missed", Some(why.clone())),
        };
        let &Goal { rounds, max, timeout, .. } = goal;
        GoalStatus {
            check: self.shown(&goal.check),
            status: status.into(),
            reason,
            rounds,
            max,
            timeout,
        }
    }

    fn sequence(self, sequence: &Sequence) -> SequenceStatus {
        let (status, reason) = match &sequence.stage {
            StepStage::Over(end) => match &end.halt {
                Some(halt) => ("stopped", Some(halt.to_string())),
                None => ("done", None),
            },
            StepStage::Sending(mail) => ("running", self.delay_of(*mail)),
            _ => ("running", sequence.delay.clone()),
        };
        SequenceStatus {
            status: status.into(),
            reason,
            steps: sequence.total,
            steps_sent: sequence.sent,
            steps_done: sequence.done,
            next: sequence.steps.front().map(|step| self.shown(step)),
            by: sequence.by,
        }
    }

    fn delay_of(self, mail: MailId) -> Option<String> {
        delay(self.memory.mailbox.get(&mail)?)
    }

    fn shown(self, written: &str) -> String {
        text::one_line(&self.policy.redactor.clip(written, SHOWN))
    }
}

fn delay(mail: &Mail) -> Option<String> {
    mail.delay.as_ref().filter(|it| !it.brief).map(|it| it.reason.clone())
}

fn since(reason: Option<&String>) -> String {
    reason.map_or(String::new(), |why| format!(", since {why}"))
}

impl QueuedWork {
    /// One for each thing.
    pub fn lines(&self) -> Vec<String> {
        let message = |it: &MessageStatus| {
            format!("message {:?} waits{}", text::clip(&it.text, 60), since(it.reason.as_ref()))
        };
        let sequences = self.sequences.iter().map(SequenceStatus::line);
        let lines = self.goal.iter().map(GoalStatus::line).chain(sequences);
        lines.chain(self.messages.iter().map(message)).collect()
    }

    /// A few words, for a table's cell.
    pub fn summary(&self) -> Option<String> {
        let running = self.sequences.iter().find(|it| !it.is_over());
        let goal = self.goal.as_ref().map(|it| format!("goal {}/{}", it.rounds, it.max));
        running
            .map(SequenceStatus::place)
            .into_iter()
            .chain(goal)
            .reduce(|a, b| format!("{a}; {b}"))
    }
}

impl GoalStatus {
    pub fn line(&self) -> String {
        let GoalStatus { check, status, rounds, max, .. } = self;
        format!(
            "goal `{check}`, {rounds} of {max} rounds used: {status}{}",
            since(self.reason.as_ref())
        )
    }
}

impl SequenceStatus {
    pub fn is_over(&self) -> bool {
        self.status != "running"
    }

    fn place(&self) -> String {
        format!("step {} of {}", self.steps_done + 1, self.steps)
    }

    fn line(&self) -> String {
        let next = self.next.as_ref().map(|it| format!("; next is {:?}", text::clip(it, 60)));
        let status =
            if !self.is_over() && self.reason.is_some() { "waiting" } else { &self.status };
        let why = since(self.reason.as_ref());
        format!("sequence at {}: {status}{why}{}", self.place(), next.unwrap_or_default())
    }
}
