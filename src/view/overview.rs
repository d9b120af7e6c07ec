//! How everything stands, with those of the sessions that a verb asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::hosts::HostView;
use super::quota::QuotaView;
use super::session::SessionView;
use super::source::{Source, stamp};
use crate::decide;
use crate::model::{
    Brain, BrainSetup, Cadence, ChannelHealth, ChannelId, Denial, Exit, Gauge, HeartbeatSource,
    HostName, LogEntry, NeedFields, NeedKind, OnHost, PaneId, Pause, ProcessId, QueueState,
    Session, SessionId, SessionKey, Span, State,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Select {
    None,
    /// No session, and every need. The others leave out those that are only a finished turn.
    Needs,
    /// Those that `status` lists, and every need.
    All,
    /// Those that `status` lists.
    Listed,
    /// The live ones, in detail.
    Live,
    /// The one that a person means by this, in detail.
    One(String),
    Keys(BTreeSet<SessionKey>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Overview {
    pub sessions: Vec<SessionView>,
    /// Oldest first.
    pub needs: Vec<NeedFields>,
    pub summary: String,
    pub pause: Option<Pause>,
    pub present: bool,
    pub quiet_until: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub problems: Vec<String>,
    /// Those of the problems that are things which cannot be seen.
    pub unseen: Vec<String>,
    pub sources: BTreeMap<String, String>,
    pub queues: Vec<QueueView>,
    pub quotas: Vec<QuotaView>,
    pub brains: Vec<BrainView>,
    pub channels: BTreeMap<ChannelId, ChannelHealth>,
    /// The session that is asking, and what it is told if it asks for what only a person may.
    pub agent: Option<(SessionKey, Denial)>,
    /// This one first.
    pub hosts: Vec<HostView>,
    /// Unset with no hub.
    pub hub: Option<HubView>,
    /// Those of the others that have paused all their sessions.
    pub paused_hosts: Vec<HostName>,
    /// The last entries about the one session that was asked for, if that is on another host.
    pub log: Vec<LogEntry>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HubView {
    pub url: String,
    pub connected: bool,
    pub problems: Vec<String>,
}

/// A queue in `status --json`.
#[derive(Debug, Serialize, Deserialize)]
pub struct QueueView {
    pub name: String,
    pub error: Option<String>,
    pub startable: Option<Vec<String>>,
    pub review: Vec<String>,
}

/// A brain in `brain status --json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BrainStatus {
    pub name: String,
    pub dir: PathBuf,
    pub problem: Option<String>,
    pub on_duty: bool,
    pub running: bool,
    pub state: Option<State>,
    pub key: Option<SessionKey>,
    pub session: Option<SessionId>,
    pub pane: Option<PaneId>,
    pub heartbeat: HeartbeatSource,
    pub interval: Cadence,
    pub idle_pause: Span,
    pub last_heartbeat: String,
    pub last_nudge: Option<String>,
    pub restarts: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BrainView {
    pub status: BrainStatus,
    pub setup: BrainSetup,
    pub session_name: Option<String>,
    pub nudged_at: Option<Timestamp>,
}

impl Overview {
    /// The needs that are more than a finished turn.
    pub fn pressing(&self) -> impl DoubleEndedIterator<Item = &NeedFields> {
        self.needs.iter().filter(|need| need.kind != NeedKind::Idle)
    }

    /// The oldest of each session's.
    pub fn pressing_by_session(&self) -> BTreeMap<OnHost<SessionKey>, &NeedFields> {
        self.pressing().rev().filter_map(|need| Some((need.full_key()?, need))).collect()
    }

    pub fn brain(&self, name: &str) -> Option<&BrainView> {
        self.brains.iter().find(|brain| brain.status.name == name)
    }
}

impl Source<'_> {
    /// `agent` is the process of the session that is asking.
    pub fn overview(self, select: &Select, agent: Option<ProcessId>) -> Result<Overview, Denial> {
        let memory = self.memory;
        let agent =
            agent.map(|process| match memory.live().find(|it| it.seen.process == process) {
                Some(session) => (session.key, decide::refusal(session)),
                // What a goal's check has left running can outlast its session.
                None => (
                    SessionKey::default(),
                    Exit::Refused.because("the caller's session is not known"),
                ),
            });
        let sessions = self.sessions(select)?;
        let is_wanted = |need: &&NeedFields| match select {
            Select::Needs | Select::All => true,
            Select::One(_) if need.full_key() == Some(sessions[0].key) => true,
            _ => need.kind != NeedKind::Idle,
        };
        Ok(Overview {
            needs: memory.open_needs().filter(is_wanted).cloned().collect(),
            sessions,
            summary: memory.summary([], self.now),
            pause: memory.pause,
            present: memory.person.present,
            quiet_until: memory.person.quiet_until,
            started_at: memory.install.started_at,
            problems: memory.problems().collect(),
            unseen: memory.notify.problems.keys().cloned().collect(),
            sources: memory.sources.clone(),
            queues: memory.queues.iter().map(queue).collect(),
            quotas: self.quotas_everywhere(),
            brains: memory.brains.iter().map(|(name, brain)| self.brain(name, brain)).collect(),
            channels: memory.notify.channels.clone(),
            agent,
            hosts: self.hosts(),
            hub: memory.hub.url.clone().map(|url| HubView {
                url,
                connected: memory.hub.is_connected,
                problems: memory.hub.all_problems().collect(),
            }),
            paused_hosts: Vec::new(),
            log: Vec::new(),
        })
    }

    /// In the order of their keys.
    fn sessions(self, select: &Select) -> Result<Vec<SessionView>, Denial> {
        let (chosen, is_detailed) = match select {
            Select::None | Select::Needs => return Ok(Vec::new()),
            Select::Listed | Select::All => (self.memory.listed(self.now).collect(), false),
            Select::Live => (self.memory.live().collect(), true),
            Select::One(wanted) => (vec![self.memory.find(wanted)?], true),
            Select::Keys(keys) => {
                (Vec::from_iter(keys.iter().filter_map(|&key| self.memory.session(key))), false)
            }
        };
        let view = |it: &Session| {
            let detail = is_detailed.then(|| self.detail(it).into());
            SessionView { detail, ..self.session(it) }
        };
        let mut views = Vec::from_iter(chosen.into_iter().map(view));
        for (ceiling, gauge) in self.ceilings {
            let covered = decide::covered(&ceiling.scope, self.memory, self.policy);
            for session in &covered {
                let Ok(index) = views.binary_search_by_key(&session.key, |it| it.key.id) else {
                    continue;
                };
                let view = &mut views[index];
                let is_fuller = |it: &&Gauge| {
                    view.budget.as_ref().is_none_or(|(old, _)| it.percent() >= old.percent())
                };
                if let Some(gauge) = gauge.as_ref().filter(is_fuller) {
                    view.budget = Some((gauge.clone(), covered.len() > 1));
                }
                view.deadline = view.deadline.into_iter().chain(ceiling.deadline).min();
            }
        }
        Ok(views)
    }

    fn brain(self, name: &str, brain @ Brain { setup, .. }: &Brain) -> BrainView {
        let session = self.memory.session(brain.session);
        let status = BrainStatus {
            name: name.into(),
            dir: setup.dir.clone(),
            problem: decide::brain_fitness(self.memory, brain).err(),
            on_duty: decide::brain_on_duty(self.memory).is_some_and(|(chosen, _)| chosen == name),
            running: session.is_some_and(Session::is_live),
            state: session.map(|it| it.state),
            key: brain.session,
            session: session.and_then(|it| it.seen.id.clone()),
            pane: session.and_then(|it| Some(it.seen.pane.as_ref()?.id)),
            heartbeat: setup.heartbeat_source,
            interval: setup.cadence.clone(),
            idle_pause: setup.idle_pause,
            last_heartbeat: stamp(brain.beat_at),
            last_nudge: brain.nudged_at.map(stamp),
            restarts: brain.restarts.len(),
        };
        let session_name = session.map(|it| it.seen.name.clone());
        BrainView { status, setup: setup.clone(), session_name, nudged_at: brain.nudged_at }
    }
}

fn queue(QueueState { queue_id, snapshot, error, .. }: &QueueState) -> QueueView {
    let reviews = snapshot.items.iter().filter(|it| it.kind == NeedKind::Idle);
    QueueView {
        name: queue_id.to_string(),
        error: error.clone(),
        startable: error.is_none().then(|| snapshot.startable.clone()),
        review: reviews.map(|it| it.task.clone()).collect(),
    }
}
