//! One session, as `status`, `explain`, `top` and the verbs that wait on it see it.

mod queued;

pub use queued::*;

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::source::{Source, stamp};
use crate::decide;
use crate::model::{
    Ability, Account, EngineName, Fault, Gauge, HostName, Mail, Metering, OnHost, PaneId, PaneRef,
    Pause, Plan, ProcessId, QueueWorker, QuotaWindow, Recipient, Route, SequenceId, Session,
    SessionId, SessionKey, Span, Spend, State, Stop, StopStage,
};

/// A session in `status --json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub key: OnHost<SessionKey>,
    pub host: HostName,
    pub id: Option<SessionId>,
    pub name: String,
    /// What the model calls its conversation.
    pub title: Option<String>,
    pub engine: EngineName,
    pub pid: Option<i32>,
    pub pane: Option<PaneId>,
    /// The kind of its first route that can send.
    pub via: Option<String>,
    pub cwd: PathBuf,
    pub state: State,
    pub fault: Option<Fault>,
    pub resets_at: Option<String>,
    pub since: String,
    pub retries: u32,
    /// The verb fills it in from the meter.
    pub spend: Option<Spend>,
    pub held: Option<String>,
    pub stop: Option<StopStatus>,
    pub parent: Option<OnHost<SessionKey>>,
    pub runs: Option<u32>,
    pub fleet: Option<String>,
    pub swarm: Option<String>,
    pub member: Option<String>,
    pub worker: Option<Worker>,
    pub group: Option<String>,
    pub brain: Option<String>,
    pub version: Option<String>,
    pub paused: bool,
    pub ignored: bool,
    pub next: Option<Next>,
    pub missing: Vec<String>,
    pub queued: QueuedWork,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StopStatus {
    pub stage: String,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worker {
    pub queue: String,
    pub name: String,
    pub task: Option<String>,
    pub lease_ends: Option<Timestamp>,
    /// Unset while the queue cannot be read.
    pub waiting: Option<usize>,
    pub parked: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Next {
    pub text: String,
    pub at: Option<Timestamp>,
}

/// The status, and what a verb needs beside it. That is no part of the JSON for scripts.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionView {
    pub status: Status,
    pub is_live: bool,
    pub since: Timestamp,
    pub pane: Option<PaneRef>,
    /// What `--filter` matches; empty if it takes no broadcast.
    pub names: Vec<String>,
    /// Why a ceiling has it, and how far that has got.
    pub hold: Option<String>,
    /// Why a text waits, and until when if only for that.
    pub delay: Option<(String, Option<Timestamp>)>,
    pub lineage: Option<String>,
    pub is_unmetered: bool,
    pub last_words: Option<String>,
    pub sequences: Vec<(SequenceId, SequenceStatus)>,
    pub ending: Option<Ending>,
    /// Its fullest budget, and whether others share it.
    pub budget: Option<(Gauge, bool)>,
    pub deadline: Option<Timestamp>,
    pub account: Account,
    pub transcript: Option<PathBuf>,
    pub conversations: BTreeSet<SessionId>,
    pub detail: Option<Box<Detail>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Ending {
    UnderWay,
    Failed(String),
}

/// For `explain` and `doctor`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Detail {
    pub provider: String,
    pub route: Option<String>,
    pub recipient: Recipient,
    pub evidence: Vec<String>,
    pub mailbox: Vec<String>,
    pub pause: Option<Pause>,
    pub resets_at: Option<Timestamp>,
    /// The reason for its hold, and the remedy.
    pub ceiling: Option<[String; 2]>,
    /// When it opened, and how many sends count against the daily cap.
    pub incident: Option<(Timestamp, usize)>,
    pub has_strange_layout: bool,
    /// What it lacks, and the setting of its engine that would supply that.
    pub advice: Option<[String; 2]>,
    pub unpriced: Option<String>,
    pub quota: Vec<QuotaWindow>,
}

impl std::ops::Deref for SessionView {
    type Target = Status;

    fn deref(&self) -> &Status {
        &self.status
    }
}

impl Source<'_> {
    fn status(self, session @ Session { seen, .. }: &Session) -> Status {
        let (failure, place) = (seen.activity.failure(), session.membership.as_ref());
        let route = seen.routes.able(Ability::Send).ok();
        let stop = |stop: &Stop| StopStatus {
            stage: <&str>::from(&stop.stage).into(),
            text: decide::fate(session),
        };
        let next = |plan: &Plan| Next { text: plan.text.clone(), at: plan.at.map(whole_second) };
        Status {
            key: session.key.into(),
            host: self.policy.host,
            id: seen.id.clone(),
            name: seen.name.clone(),
            title: seen.details.title.clone(),
            engine: seen.engine,
            pid: Some(seen.process.pid).filter(|_| seen.process != ProcessId::NONE),
            pane: seen.pane.as_ref().map(|pane| pane.id),
            via: route.filter(|_| session.is_live()).map(|it| it.word().into()),
            cwd: seen.cwd.clone(),
            state: session.state,
            fault: failure.map(|failure| failure.fault),
            resets_at: failure.and_then(|failure| failure.resets_at).map(stamp),
            since: stamp(session.since),
            retries: session.incident.as_deref().map_or(0, |incident| incident.retries),
            spend: None,
            held: session.hold().filter(|_| !session.is_unstopped()).map(|it| it.reason.clone()),
            stop: session.stop.as_deref().map(stop),
            parent: session.owner.map(Into::into),
            runs: session.runs.as_deref().map(|runs| runs.count),
            fleet: place.map(|place| place.fleet.clone()),
            swarm: place.and_then(|place| place.swarms.last().cloned()),
            member: place.map(|place| place.member.clone()),
            worker: self.worker(session),
            group: seen.details.group.clone(),
            brain: self.memory.brain_name(session.key).map(String::from),
            version: seen.version.clone(),
            paused: self.memory.is_paused(session),
            ignored: session.ignored,
            next: session.plan.as_ref().map(next),
            missing: seen.lacks().collect(),
            queued: self.queued(session),
        }
    }

    fn worker(self, session: &Session) -> Option<Worker> {
        let QueueWorker { queue_id, name, task, .. } = session.worker.as_deref()?;
        let queue = self.memory.queue(queue_id).filter(|it| it.error.is_none());
        let listed = queue.and_then(|it| it.snapshot.workers.get(name));
        Some(Worker {
            queue: queue_id.to_string(),
            name: name.clone(),
            task: task.clone().or_else(|| listed?.task.clone()),
            lease_ends: listed.and_then(|it| it.lease_ends).map(whole_second),
            waiting: queue.map(|it| it.snapshot.waiting_for(name).len()),
            parked: session.seen.activity.waits_for_work(),
        })
    }

    /// With no budget, deadline or detail yet.
    pub(super) fn session(self, session @ Session { seen, .. }: &Session) -> SessionView {
        let is_open = session.is_supervised()
            && !seen.is_one_shot()
            && self.memory.brain_name(session.key).is_none();
        let names = seen.names().chain(seen.details.group.as_deref()).filter(|_| is_open);
        let progress = match session.is_live() && !seen.details.is_suspended {
            true if session.is_unstopped() => "over its ceiling",
            true => "held",
            false => "stopped",
        };
        let delay = self.memory.mail_for(session.key).find_map(|mail| mail.delay.as_ref());
        let owner =
            self.memory.owners(session).next().map(|it| format!("started by {}", it.seen.name));
        let runs = session.runs.as_deref().filter(|runs| runs.is_loop());
        SessionView {
            status: self.status(session),
            is_live: session.is_live(),
            since: session.since,
            pane: seen.pane.clone(),
            names: names.map(String::from).collect(),
            hold: session.hold().map(|hold| format!("{progress}: {}", hold.reason)),
            delay: delay
                .map(|it| (it.reason.clone(), it.retry_at.filter(|_| it.blocked_since.is_none()))),
            lineage: owner.or(runs.map(|runs| format!("a loop of {} runs", runs.count))),
            is_unmetered: session.metering == Metering::Blind,
            last_words: seen.last_words.clone(),
            sequences: self.sequences_by_id(session),
            ending: session.stop.as_deref().and_then(|stop| match &stop.stage {
                StopStage::Ending { .. } => Some(Ending::UnderWay),
                StopStage::Failed { error, .. } => Some(Ending::Failed(error.clone())),
                _ => None,
            }),
            budget: None,
            deadline: None,
            account: seen.account.clone(),
            transcript: seen.transcript.path().cloned(),
            conversations: session.conversations.clone(),
            detail: None,
        }
    }

    pub(super) fn detail(self, session @ Session { seen, .. }: &Session) -> Detail {
        let mail = |mail: &Mail| {
            let standing = mail.stuck.as_ref().or(mail.delay.as_ref().map(|it| &it.reason));
            let text = self.policy.redactor.clip(&mail.text, 80);
            format!("{text:?} ({}): {}", mail.purpose, standing.map_or("on its way", |it| it))
        };
        let lack = || seen.missing.first().cloned().unwrap_or_default();
        Detail {
            provider: seen.provider.clone(),
            route: seen.routes.able(Ability::Send).ok().map(Route::describe),
            recipient: Recipient::new(session, Span::ZERO),
            evidence: seen.evidence.clone(),
            mailbox: self.memory.mail_for(session.key).map(mail).collect(),
            pause: self.memory.pause_of(session),
            resets_at: seen.activity.failure().and_then(|failure| failure.resets_at),
            ceiling: session.hold().map(|hold| [hold.reason.clone(), hold.remedy.clone()]),
            incident: session.incident.as_deref().map(|it| (it.opened_at, session.sends.len())),
            has_strange_layout: seen.details.strange_layout,
            advice: seen.details.advice.clone().map(|advice| [lack(), advice]),
            unpriced: seen.details.unpriced.clone(),
            quota: seen.details.quota.clone(),
        }
    }
}

fn whole_second(at: Timestamp) -> Timestamp {
    Timestamp::from_second(at.as_second()).unwrap_or(at)
}
