//! Several hosts: what one sees of the others, and what it remembers of them.

mod name;
mod state;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
pub use name::*;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
pub use state::*;

use crate::model::{Ceiling, CeilingId, Denial, Exit, Scope, Span, Spend};

/// What a daemon sees of its hub at one moment.
#[derive(Clone, Debug, Default)]
pub struct HubSighting {
    pub reach: Reach,
    pub peers: BTreeMap<HostName, Peer>,
    /// This host's own state, as far as the hub has confirmed it.
    pub own: Arc<HostState>,
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reach {
    /// The first attempt is under way.
    #[default]
    Untried,
    Connected(Timestamp),
    Failed(HubTrouble),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum HubTrouble {
    #[error("the hub is out of reach: {0}")]
    Unreachable(String),
    /// It is there, and this host cannot use it as things are set.
    #[error("this host is shut out of the hub: {0}")]
    Refused(String),
}

#[derive(Clone, Debug, Default)]
pub struct Peer {
    /// Unset once it has left.
    pub state: Option<Arc<HostState>>,
    /// Its next heartbeat is not overdue.
    pub is_heard: bool,
    pub heard_at: Timestamp,
    /// How far its clock is ahead of ours; zero unless that is enough to matter.
    pub skew: SignedDuration,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hub {
    /// This host's, with or without a hub.
    pub name: HostName,
    /// Unset while there is none.
    pub url: Option<String>,
    /// The others.
    pub hosts: BTreeMap<HostName, KnownHost>,
    pub limit: LimitStamp,
    /// By this host's sessions, under the limit on all.
    pub spent: Spend,
    /// By the other hosts', those that have left included.
    pub shares: BTreeMap<HostName, Share>,
    /// How each provider that is in trouble, or just was, fares on this host.
    pub providers: BTreeMap<String, ProviderState>,
    /// When the hub was last there, this was the host that would tell of its loss.
    pub is_speaker: bool,
    pub is_connected: bool,
    pub loss: Option<HubLoss>,
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KnownHost {
    pub state: Arc<HostState>,
    /// Unset while it is heard.
    pub silent_since: Option<Timestamp>,
    pub skew: SignedDuration,
}

/// Another host's part in the budget of all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Share {
    pub install: String,
    pub spent: Spend,
    /// What its spend may come to if it is cut off, in the budget's unit.
    pub most: Option<Decimal>,
    /// The word from it on which that was worked out.
    #[serde(skip)]
    pub heard_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HubLoss {
    pub trouble: HubTrouble,
    pub since: Timestamp,
    pub is_told: bool,
}

impl KnownHost {
    /// One of its times, by our clock.
    pub fn our_time(&self, at: Timestamp) -> Timestamp {
        at.checked_sub(self.skew).unwrap_or(at)
    }
}

impl Hub {
    pub fn is_joined(&self) -> bool {
        self.url.is_some()
    }

    pub fn heard(&self) -> impl Iterator<Item = (HostName, &KnownHost)> + Clone {
        self.hosts.iter().filter(|(_, it)| it.silent_since.is_none()).map(|(&name, it)| (name, it))
    }

    pub fn unheard(&self) -> impl Iterator<Item = HostName> {
        self.hosts.iter().filter(|(_, it)| it.silent_since.is_some()).map(|(&name, _)| name)
    }

    pub fn all_problems(&self) -> impl Iterator<Item = String> {
        self.loss.iter().map(|it| it.trouble.to_string()).chain(self.problems.iter().cloned())
    }

    /// Whether all hosts are under it together.
    pub fn shares_ceiling(&self, id: &CeilingId) -> bool {
        self.is_joined() && matches!(id, CeilingId::Limit(Scope::All, _))
    }

    /// `api@dev` is plain `api` on `dev` itself.
    pub fn without_own_name<'a>(&self, written: &'a str) -> &'a str {
        HostName::split(written).filter(|it| it.1 == self.name).map_or(written, |it| it.0)
    }

    /// Why nothing can be asked of this host now.
    pub fn obstacle(&self, host: HostName, now: Timestamp) -> Option<Denial> {
        let why = match self.hosts.get(&host) {
            None if !self.is_joined() => {
                format!("there is no host {host}; this one is {}, and has no hub", self.name)
            }
            None => format!("there is no host {host}; `fleet-atc hub status` lists them"),
            Some(known) => {
                let age = Span::between(known.silent_since?, now).rough();
                match &self.loss {
                    Some(loss) => format!("{host} cannot be reached, since {}", loss.trouble),
                    None if known.state.is_stopped => {
                        format!("{host} stopped its daemon {age} ago")
                    }
                    None => format!("{host} is out of reach, and was last heard {age} ago"),
                }
            }
        };
        Some(Exit::Missing.because(why))
    }
}

impl LimitTerms {
    pub fn of(Ceiling { since, budget, deadline, ends, keep, .. }: &Ceiling) -> LimitTerms {
        LimitTerms { since: *since, budget: *budget, deadline: *deadline, ends: *ends, keep: *keep }
    }
}

/// Whose a message from the phone is, by one host's own records. The strongest comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    Nothing,
    /// It has a brain, which takes the text that is for no session.
    Brain,
    /// It is a press of one of its buttons, or a reply to one of its messages.
    Own,
    /// It has been dealt with.
    Seen,
}

/// What one host is to do with a message from the phone.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Carry it out, and reply.
    Lead,
    /// Do its own part of a word for all hosts, such as `pause`.
    Follow,
    /// Only remember it, so that it is not taken for new after a change of listener.
    Note,
}

#[derive(Clone, Copy, derive_more::Display)]
pub enum HubEvent<'a> {
    #[display("connected to the hub")]
    Connected,
    #[display("{_0} is heard")]
    Heard(HostName),
    #[display("{_0} is out of reach")]
    Unheard(HostName),
    #[display("{_0} has stopped its daemon")]
    Stopped(HostName),
    #[display("{_0} has left")]
    Left(HostName),
    #[display("another host has told {_1} of {_0}")]
    ToldElsewhere(&'a crate::model::Alert, &'a crate::model::ChannelId),
}
