//! Everything that the daemon remembers. Only `decide` changes it, and `store` has its shape on disk.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{
    Billing, Brain, Breach, Budget, Ceiling, CeilingId, ChannelHealth, ChannelId, CopyOnWrite,
    Delivery, DeliveryId, Dismissal, Escalation, Hub, Inbox, Mail, Mailbox, MemberStop, Need,
    NeedFields, NeedId, NeedKind, Notice, Outage, PendingRevival, QueueId, QueueState, Quota,
    Session, SessionId, SessionKey, Sessions, State, Thread, Topic, Warned, text,
};

/// Each finished turn has one, so the store's copy shares them.
pub type Needs = BTreeMap<NeedId, CopyOnWrite<Need>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    pub sessions: Sessions,
    pub needs: Needs,
    pub threads: BTreeMap<NeedId, Thread>,
    pub mailbox: Mailbox,
    pub outbox: BTreeMap<DeliveryId, Delivery>,
    pub install: Install,
    pub last: LastIds,
    pub person: Person,
    pub clock: Clock,
    pub ceilings: Ceilings,
    pub notify: Notify,
    pub hub: Hub,
    /// On all sessions.
    pub pause: Option<Pause>,
    /// By provider.
    pub outages: BTreeMap<String, Outage>,
    /// By name.
    pub brains: BTreeMap<String, Brain>,
    pub escalations: Vec<Escalation>,
    pub quotas: Vec<Quota>,
    pub dismissed: Vec<Dismissal>,
    pub revivals: Vec<PendingRevival>,
    pub queues: Vec<QueueState>,
    /// How each further source of sessions stands, by its name.
    pub sources: BTreeMap<String, String>,
    /// What was lost with a damaged database. It stands until a person resumes all sessions.
    pub damage: Option<String>,
    /// A session that began before this and is not on record may have been paused, so it is again.
    pub forgotten_before: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Install {
    /// Random, so that message ids differ between machines and after a reinstall.
    pub nonce: String,
    /// How many daemons have started on this state.
    pub starts: u64,
    pub started_at: Option<Timestamp>,
    pub first_started_at: Option<Timestamp>,
}

/// How many things need a person, and how many sessions are in each state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub needs: usize,
    pub problems: usize,
    pub states: BTreeMap<State, usize>,
}

/// The last id of each kind that was given out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LastIds {
    pub session: u64,
    pub need: u64,
    pub mail: u64,
    pub delivery: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Person {
    /// What the person has said about being here.
    pub stated: Option<Presence>,
    pub present: bool,
    /// The end of the quiet hours, during them.
    pub quiet_until: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Clock {
    pub woke_at: Option<Timestamp>,
    /// Times that were in the future after the clock was set back, and what each is taken for.
    pub moved: BTreeMap<Timestamp, Timestamp>,
    /// The last time that a staggered send was let go.
    pub released_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ceilings {
    /// Those that `limit` gave, one for each scope at most.
    pub limits: Vec<Ceiling>,
    /// Those that ended at a deadline which still holds some session.
    pub lapsed: Vec<Ceiling>,
    /// What a person has made of a budget of the policy's, for its day and while the policy has it.
    pub raised: BTreeMap<CeilingId, Budget>,
    pub warned: BTreeMap<CeilingId, BTreeSet<Warned>>,
    pub breaches: BTreeMap<CeilingId, Breach>,
    /// By the member's id.
    pub member_stops: BTreeMap<String, MemberStop>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Notify {
    pub notices: Vec<Notice>,
    pub noticed: BTreeMap<Topic, Timestamp>,
    /// What cannot be looked at, and since when.
    pub problems: BTreeMap<String, Timestamp>,
    pub channels: BTreeMap<ChannelId, ChannelHealth>,
    pub inboxes: BTreeMap<ChannelId, Inbox>,
    pub report: Option<ReportSchedule>,
}

/// Where the schedule of the report stands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportSchedule {
    /// The next is the first that is due after this.
    pub after: Timestamp,
    /// It is being written. Not stored: a restart writes it again.
    #[serde(skip)]
    pub busy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Away,
    /// This lapses, or one forgotten `back` would hold every later question.
    Back {
        until: Timestamp,
    },
}

impl Memory {
    pub fn session(&self, key: impl Into<Option<SessionKey>>) -> Option<&Session> {
        self.sessions.get(&key.into()?)
    }

    pub fn session_mut(&mut self, key: impl Into<Option<SessionKey>>) -> Option<&mut Session> {
        self.sessions.get_mut(&key.into()?)
    }

    /// The keys of these sessions, for a rule that goes on to change them.
    pub fn keys_where(&self, is_meant: impl Fn(&Session) -> bool) -> Vec<SessionKey> {
        self.sessions.values().filter(|it| is_meant(it)).map(|it| it.key).collect()
    }

    /// The same for a rule that means none of those that rest.
    pub fn awake_where(&self, is_meant: impl Fn(&Session) -> bool) -> Vec<SessionKey> {
        self.sessions.awake().filter(|it| is_meant(it)).map(|it| it.key).collect()
    }

    pub fn live(&self) -> impl Iterator<Item = &Session> + Clone {
        self.sessions.values().filter(|session| session.is_live())
    }

    pub fn listed(&self, now: Timestamp) -> impl Iterator<Item = &Session> {
        self.sessions.values().filter(move |session| session.is_listed(now))
    }

    /// Of those that are awake, the listed ones that no rule ignores.
    pub fn reported(&self, now: Timestamp) -> impl Iterator<Item = &Session> {
        self.sessions.awake().filter(move |it| it.is_listed(now) && !it.ignored)
    }

    /// Of those that are awake, the live ones that no rule ignores.
    pub fn supervised(&self) -> impl Iterator<Item = &Session> {
        self.sessions.awake().filter(|it| it.is_supervised())
    }

    pub fn open_needs(&self) -> impl DoubleEndedIterator<Item = &NeedFields> {
        self.needs.values().map(|need| &need.fields)
    }

    pub fn queue(&self, id: &QueueId) -> Option<&QueueState> {
        self.queues.iter().find(|state| state.queue_id == *id)
    }

    /// By the id of the member that each is, or last was.
    pub fn by_member(&self) -> BTreeMap<String, &Session> {
        let sessions = self.sessions.values().filter(|it| !it.is_live()).chain(self.live());
        sessions.filter_map(|session| Some((session.membership.as_ref()?.id(), session))).collect()
    }
    /// The subscription that it is on. One that has made no request yet is taken to be on that of its
    /// config directory, unless another session there pays by key.
    pub fn quota_of(&self, session: &Session) -> Option<&Quota> {
        let quota = self.quotas.iter().find(|it| it.may_pay_for(&session.seen))?;
        let has_key =
            |it: &Session| quota.shares_place_with(&it.seen) && !quota.may_pay_for(&it.seen);
        let is_sure = session.seen.account.billing == Billing::Subscription;
        (is_sure || session.is_held_by_reserve() || !self.sessions.values().any(has_key))
            .then_some(quota)
    }

    pub fn is_paused(&self, session: &Session) -> bool {
        self.pause_of(session).is_some()
    }

    pub fn pause_of(&self, session: &Session) -> Option<Pause> {
        session.pause.or(self.pause.filter(|_| !session.exempt))
    }

    /// The name of the brain that this session is.
    pub fn brain_name(&self, key: SessionKey) -> Option<&str> {
        let mut brains = self.brains.iter();
        brains.find(|(_, brain)| brain.session == Some(key)).map(|(name, _)| name.as_str())
    }

    pub fn mail_for(&self, key: SessionKey) -> impl Iterator<Item = &Mail> {
        self.mailbox.of(key)
    }

    /// The session's owner, that one's owner, and so on.
    pub fn owners(&self, session: &Session) -> impl Iterator<Item = &Session> + use<'_> {
        let owner = |session: &Session| self.sessions.get(&session.owner?);
        std::iter::successors(owner(session), move |it| owner(it)).take(self.sessions.len())
    }

    /// The session, and all that it owns at any depth.
    pub fn family(&self, key: SessionKey) -> Vec<&Session> {
        let mut family = Vec::from_iter(self.sessions.get(&key));
        for next in 0..self.sessions.len() {
            let Some(&session) = family.get(next) else { break };
            family.extend(session.owned.iter().filter_map(|key| self.sessions.get(key)));
        }
        family
    }

    /// The session that each conversation belongs to.
    pub fn holders(&self) -> BTreeMap<&SessionId, &Session> {
        let sessions = self.sessions.values();
        sessions.flat_map(|it| it.conversations.iter().map(move |id| (id, it))).collect()
    }

    /// The needs that are more than a finished turn, oldest first.
    pub fn pressing(&self) -> impl DoubleEndedIterator<Item = &NeedFields> {
        self.open_needs().filter(|need| need.kind != NeedKind::Idle)
    }

    pub fn pressing_needs(&self) -> usize {
        self.pressing().count()
    }

    /// The oldest of each session's.
    pub fn pressing_by_session(&self) -> BTreeMap<SessionKey, &NeedFields> {
        self.pressing().rev().filter_map(|need| Some((need.key?, need))).collect()
    }

    pub fn counts(&self, now: Timestamp) -> Counts {
        let mut states = BTreeMap::new();
        for session in self.listed(now).filter(|it| it.state != State::Ended) {
            *states.entry(session.state).or_default() += 1;
        }
        Counts { needs: self.pressing_needs(), problems: self.problems().count(), states }
    }

    /// Counts, the most pressing first. It has no name in it, since tmux would read a `#` as a format.
    pub fn summary(&self, elsewhere: impl IntoIterator<Item = Counts>, now: Timestamp) -> String {
        let mut all = self.counts(now);
        for Counts { needs, problems, states } in elsewhere {
            (all.needs, all.problems) = (all.needs + needs, all.problems + problems);
            states
                .into_iter()
                .for_each(|(state, more)| *all.states.entry(state).or_default() += more);
        }
        let states =
            all.states.into_iter().map(|(state, count)| (count, state.into(), state.into()));
        let counts = [
            (all.needs, "needs you", "need you"),
            (all.problems, "problem", "problems"),
            (self.hub.unheard().count(), "host offline", "hosts offline"),
        ];
        let counts = counts.into_iter().chain(states).filter(|(count, ..)| *count > 0);
        let counts = counts.map(|(count, one, many)| text::counted(count, one, many));
        let parts = Vec::from_iter(self.pause.map(|_| "PAUSED".into()).into_iter().chain(counts));
        let counts = if parts.is_empty() { "no sessions".into() } else { parts.join(", ") };
        let readings = self.quotas.iter().flat_map(Quota::readings).filter(|it| now < it.ends());
        match readings.max_by(|a, b| a.used.total_cmp(&b.used)) {
            _ if self.quotas.iter().any(|it| it.overage(now).is_some()) => counts + ", OVERAGE",
            Some(it) if it.length().is_some() => {
                format!("{counts}, {} {:.0}%", it.window, it.used.floor())
            }
            Some(it) => format!("{counts}, quota {:.0}%", it.used.floor()),
            None => counts,
        }
    }

    /// What cannot be seen, and the channels that cannot be reached.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        let channels = self.notify.channels.iter().flat_map(|(ChannelId(id), health)| {
            let failing = health.failing.iter().map(move |why| format!("{id} is failing: {why}"));
            let deaf = health.deaf.iter().map(move |why| format!("{id} gets no replies: {why}"));
            failing.chain(deaf).map(|what| format!("the channel {what}"))
        });
        let own = self.damage.iter().chain(self.notify.problems.keys()).cloned();
        own.chain(self.hub.all_problems()).chain(channels).chain(self.undelivered())
    }

    /// The open needs that a channel has not taken, together where their fate is the same.
    fn undelivered(&self) -> impl Iterator<Item = String> {
        let mut fates: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (id, thread) in self.threads.iter().filter(|(id, _)| self.needs.contains_key(id)) {
            let others = thread.fallbacks.iter().filter(|it| !thread.missed.contains_key(it));
            let others: String = others.map(|it| format!("; {} stands in", it.0)).collect();
            for (ChannelId(channel), why) in &thread.missed {
                fates.entry(format!("{channel}: {why}{others}")).or_default().push(id.to_string());
            }
        }
        fates.into_iter().map(|(fate, ids)| format!("{} did not reach {fate}", ids.join(", ")))
    }
}
