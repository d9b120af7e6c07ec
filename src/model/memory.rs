//! Everything that the daemon remembers. The store keeps each part as JSON, so a field that is
//! added needs a default, and one that changes its meaning needs a migration.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Brain, Ceiling, ChannelHealth, ChannelId, Conversation, Delivery, DeliveryId, Denial, Ending,
    Exit, Expulsion, Fault, Inbox, Mail, MailId, Membership, Need, NeedFields, NeedId, NeedKind,
    Notice, PaneRef, Plea, Post, Purpose, QueueState, Restraint, SessionId, SessionKey, Sighting,
    Span, State, Thread, nearest, text,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub fleet: Fleet,
    pub sessions: BTreeMap<SessionKey, Session>,
    pub needs: BTreeMap<NeedId, Need>,
    pub threads: BTreeMap<NeedId, Thread>,
    pub mailbox: BTreeMap<MailId, Mail>,
    pub outbox: BTreeMap<DeliveryId, Delivery>,
}

/// What belongs to no one session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fleet {
    /// Random, so that message ids differ between machines and after a reinstall.
    pub nonce: String,
    /// How many daemons have started on this state.
    pub starts: u64,
    pub started_at: Option<Timestamp>,
    pub first_started_at: Option<Timestamp>,
    /// The last id of each kind that was given out.
    pub last_session: u64,
    pub last_need: u64,
    pub last_mail: u64,
    pub last_delivery: u64,
    pub pause: Option<Pause>,
    /// What the person has said about being here.
    pub stated: Option<Presence>,
    pub present: bool,
    /// The end of the quiet hours, during them.
    pub quiet_until: Option<Timestamp>,
    /// By provider.
    pub outages: BTreeMap<String, Outage>,
    /// The last time that a staggered send was let go.
    pub released_at: Option<Timestamp>,
    pub woke_at: Option<Timestamp>,
    /// The ceilings that `limit` gave, one for each scope at most.
    pub limits: Vec<Ceiling>,
    /// Who has been told that a ceiling is near, by the ceiling's id.
    pub warned: BTreeMap<String, BTreeSet<String>>,
    /// By the id of the member.
    pub expulsions: BTreeMap<String, Expulsion>,
    pub notices: Vec<Notice>,
    /// The subjects that have had their one notice, and when.
    pub noticed: BTreeMap<String, Timestamp>,
    /// What cannot be looked at, and since when.
    pub problems: BTreeMap<String, Timestamp>,
    pub channels: BTreeMap<ChannelId, ChannelHealth>,
    /// By name.
    pub brains: BTreeMap<String, Brain>,
    pub pleas: Vec<Plea>,
    pub bulletin: Option<Bulletin>,
    pub queues: Vec<QueueState>,
    /// How each further source of sessions stands, by its name.
    pub sources: BTreeMap<String, String>,
    pub inboxes: BTreeMap<ChannelId, Inbox>,
}

/// Where the schedule of the report stands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bulletin {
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub since: Timestamp,
    /// The session that probes, and since when.
    pub prober: Option<(SessionKey, Timestamp)>,
    pub probed_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub key: SessionKey,
    pub seen: Sighting,
    pub state: State,
    pub since: Timestamp,
    /// What it is doing had begun more than `max_age` before it was first seen.
    pub dated: bool,
    /// A rule in the policy says to leave it alone.
    pub ignored: bool,
    pub pause: Option<Pause>,
    /// It has been taken out of the present pause on all sessions.
    pub exempt: bool,
    pub incident: Option<Incident>,
    /// The sends that count against the daily cap. Old ones go only at a new error, so that a
    /// session which was reported as out of sends does not start by itself as the day moves on.
    pub sends: Vec<Timestamp>,
    /// When we last sent a key to its pane.
    pub touched_at: Option<Timestamp>,
    /// The last message from a person or an agent that did not arrive, and why.
    pub undelivered: Option<(Timestamp, String)>,
    pub plan: Option<Plan>,
    /// Every conversation that it has held. Their spend is its spend.
    pub conversations: BTreeSet<SessionId>,
    /// When a person last answered its dialog, or reached it with `send`.
    pub attended_at: Option<Timestamp>,
    /// When the last text that was not a person's reached it. A transcript cannot tell who typed.
    pub own_prompt_at: Option<Timestamp>,
    pub restraint: Option<Restraint>,
    pub ending: Option<Ending>,
    /// How it stood when that was last known.
    pub last_pane: Option<PaneRef>,
    pub was_working: bool,
    /// Set while it is lost.
    pub departure: Option<Departure>,
    pub revivals: Vec<Timestamp>,
    pub membership: Option<Membership>,
    pub post: Option<Post>,
    /// Its latest error.
    pub failed_at: Option<Timestamp>,
    /// The brain that it is or was, whose budget its spend counts against.
    pub brain: Option<String>,
    /// When its present `WAITING:` summary was first seen.
    pub summary_at: Option<Timestamp>,
    /// The channel that waits for its reply, and since when.
    pub awaited: Option<(ChannelId, Timestamp)>,
}

/// What has been made of a session's loss.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Departure {
    /// The cause of its need, which sessions that went together share.
    pub cause: String,
    pub revival: Option<Revival>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Revival {
    Started(Timestamp),
    Refused(String),
}

/// What the daemon will do next about a session's error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub text: String,
    pub at: Option<Timestamp>,
    /// Nothing will be done and nobody is woken, so the error is listed among the needs.
    pub listed: bool,
}

/// A run of errors with no finished model output between them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub opened_at: Timestamp,
    pub retries: u32,
    pub resumes: u32,
    /// When a retry last ended in another transient error.
    pub retry_failed_at: Option<Timestamp>,
    /// It has had the one send after an outage that is allowed with no retry left.
    pub followed: bool,
    /// The resume time that a notice has covered.
    pub announced: Option<Timestamp>,
    /// What the person has been told. It stands until the incident ends or the fault changes.
    pub alarm: Option<String>,

    // The rest is about the latest error alone.
    pub error: String,
    pub error_at: Timestamp,
    pub fault: Fault,
    /// It was past `max_age` when first seen.
    pub stale: bool,
    /// The send that it has had.
    pub answered: Option<(Purpose, Timestamp)>,
    /// Nothing more is sent for it.
    pub halted: bool,
    /// The outage that held it is over.
    pub released: bool,
}

impl Session {
    pub fn is_live(&self) -> bool {
        self.seen.activity.is_live()
    }

    /// Live, and not ignored.
    pub fn is_supervised(&self) -> bool {
        self.is_live() && !self.ignored
    }

    /// One that was lost or stopped in the night is still there in the morning.
    pub fn is_listed(&self, now: Timestamp) -> bool {
        let stopped =
            self.ending.as_ref().is_some_and(|ending| !ending.by_hand) && !self.seen.one_shot;
        let hours = if stopped || self.state == State::Lost || self.seen.tags.parked.is_some() {
            24
        } else {
            1
        };
        self.is_live() || now < self.since + Span::hours(hours)
    }

    pub fn has_held(&self, conversation: &Conversation) -> bool {
        self.conversations.contains(&conversation.id)
            && self.seen.account.dir == conversation.account
    }

    /// A fleet's ceiling is ending it, or has.
    pub fn is_expelled(&self) -> bool {
        self.restraint.as_ref().is_some_and(|held| held.scope.is_fleet())
    }

    /// When a person last set it to work.
    pub fn person_at(&self) -> Option<Timestamp> {
        self.seen.prompted_at.filter(|&at| Some(at) > self.own_prompt_at).max(self.attended_at)
    }
}

impl Memory {
    pub fn is_paused(&self, session: &Session) -> bool {
        self.pause_of(session).is_some()
    }

    pub fn pause_of(&self, session: &Session) -> Option<Pause> {
        session.pause.or(self.fleet.pause.filter(|_| !session.exempt))
    }

    /// The name of the brain that this session is.
    pub fn brain_name(&self, key: SessionKey) -> Option<&str> {
        let mut brains = self.fleet.brains.iter();
        brains.find(|(_, brain)| brain.session == Some(key)).map(|(name, _)| name.as_str())
    }

    pub fn mail_for(&self, key: SessionKey) -> impl Iterator<Item = &Mail> {
        self.mailbox.values().filter(move |mail| mail.session == key)
    }

    /// The session that each conversation belongs to.
    pub fn holders(&self) -> BTreeMap<&SessionId, &Session> {
        let sessions = self.sessions.values();
        sessions.flat_map(|it| it.conversations.iter().map(move |id| (id, it))).collect()
    }

    /// The needs that are more than a finished turn, oldest first.
    pub fn pressing(&self) -> impl DoubleEndedIterator<Item = &NeedFields> {
        self.needs.values().map(|need| &need.fields).filter(|need| need.kind != NeedKind::Idle)
    }

    pub fn pressing_needs(&self) -> usize {
        self.pressing().count()
    }

    /// The oldest of each session's.
    pub fn pressing_by_session(&self) -> BTreeMap<SessionKey, &NeedFields> {
        self.pressing().rev().filter_map(|need| Some((need.key?, need))).collect()
    }

    /// Counts, the most pressing first. It has no name in it, since tmux would read a `#` as a format.
    pub fn summary(&self, now: Timestamp) -> String {
        let listed = || self.sessions.values().filter(|session| session.is_listed(now));
        let states = State::ALL.iter().filter(|state| **state != State::Ended).map(|&state| {
            let word = state.into();
            (listed().filter(|session| session.state == state).count(), word, word)
        });
        let counts = [
            (self.pressing_needs(), "needs you", "need you"),
            (self.problems().count(), "problem", "problems"),
        ];
        let counts = counts.into_iter().chain(states).filter(|(count, ..)| *count > 0);
        let paused = self.fleet.pause.map(|_| "PAUSED".to_owned());
        let parts: Vec<String> = paused
            .into_iter()
            .chain(counts.map(|(count, one, many)| text::counted(count, one, many)))
            .collect();
        if parts.is_empty() { "no sessions".into() } else { parts.join(", ") }
    }

    /// What cannot be seen, and the channels that cannot be reached.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        let channels = self.fleet.channels.iter().flat_map(|(ChannelId(id), health)| {
            let failing = health.failing.iter().map(move |why| format!("{id} is failing: {why}"));
            let deaf = health.deaf.iter().map(move |why| format!("{id} gets no replies: {why}"));
            failing.chain(deaf).map(|what| format!("the channel {what}"))
        });
        self.fleet.problems.keys().cloned().chain(channels)
    }

    /// The session that a person means by a key, an id, a name, a pane id or an id prefix.
    pub fn find(&self, wanted: &str) -> Result<&Session, Denial> {
        self.search(wanted, true)
    }

    /// The same with no prefixes, since a mistyped name in a chat could be one.
    pub fn named(&self, wanted: &str) -> Result<&Session, Denial> {
        self.search(wanted, false)
    }

    fn search(&self, wanted: &str, by_prefix: bool) -> Result<&Session, Denial> {
        let wanted = wanted.trim();
        let lower = wanted.to_lowercase();
        let id = |s: &Session| s.seen.id.as_ref().map(|id| id.0.to_lowercase());
        let ways: [&dyn Fn(&Session) -> bool; 3] = [
            &|s| s.key.to_string() == lower || id(s).as_ref() == Some(&lower),
            &|s| {
                s.seen.names().any(|name| name.to_lowercase() == lower)
                    || s.seen.pane.as_ref().is_some_and(|pane| pane.id.to_string() == wanted)
            },
            &|s| by_prefix && !wanted.is_empty() && id(s).is_some_and(|id| id.starts_with(&lower)),
        ];
        for way in ways {
            let mut matches: Vec<&Session> = self.sessions.values().filter(|s| way(s)).collect();
            if matches.iter().any(|s| s.is_live()) {
                matches.retain(|s| s.is_live());
            }
            match matches[..] {
                [] => {}
                [only] => return Ok(only),
                _ => {
                    let lines = matches.iter().map(|s| {
                        format!("\n  {}  {}  {}", s.key, s.seen.name, s.seen.cwd.display())
                    });
                    let list: String = lines.collect();
                    return Err(Exit::Usage.because(format!(
                        "{wanted:?} matches several sessions; name one by its key:{list}"
                    )));
                }
            }
        }
        let live = self.sessions.values().filter(|session| session.is_live());
        let hint = nearest(&lower, live.map(|session| session.seen.name.as_str()))
            .map_or("`fleet-atc status` lists them".into(), |name| format!("did you mean {name}?"));
        Err(Exit::Missing.because(format!("no session matches {wanted:?}; {hint}")))
    }
}
