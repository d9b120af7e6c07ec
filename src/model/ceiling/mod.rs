//! Budgets and deadlines.

mod member;
mod stop;

pub use member::*;
pub use stop::*;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::model::{Amount, Budget, Gauge, NeedKind, Quota, Reserve, SessionId, SessionKey};

/// A stretch of whole days up to now, whose spend is added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
pub enum CostPeriod {
    Today,
    #[default]
    Week,
    #[value(alias = "30days")]
    Month,
    All,
}

/// Whose spend is counted together, and who is stopped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    All,
    Session(SessionKey),
    /// By its config directory.
    Account(PathBuf),
    /// The sessions that the policy's rule at this index matches.
    Rule(usize),
    /// A brain, by its name, through all its restarts.
    Brain(String),
    /// The members of an OpenFleet fleet, or those under one of its swarms.
    Fleet {
        fleet: String,
        swarm: Option<String>,
    },
}

impl Scope {
    pub fn is_fleet(&self) -> bool {
        matches!(self, Scope::Fleet { .. })
    }

    pub fn has(&self, place: &Membership) -> bool {
        matches!(self, Scope::Fleet { fleet, swarm } if place.is_under(fleet, swarm.as_ref()))
    }
}

/// Differs for each day and each amount, so that each has a warning and a need of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CeilingId {
    /// One that `limit` gave at this time.
    Limit(Scope, Timestamp),
    /// One from the policy.
    Daily(Scope, Date, Budget),
    /// One from OpenFleet's ledgers, with its budget and its deadline.
    Fleet(Scope, Option<Amount>, Option<Timestamp>),
    /// On one window of the subscription in this config directory, in one of its periods.
    Reserve { account: PathBuf, window: String, period: Timestamp, keep: Reserve },
}

impl CeilingId {
    /// It is a reserve on a window that has not reset.
    pub fn is_open_reserve(&self, quotas: &[Quota]) -> bool {
        let CeilingId::Reserve { account, window, period, .. } = self else { return false };
        let own = quotas.iter().filter(|it| it.dir == *account);
        own.filter_map(|it| it.windows.get(window)).any(|it| it.period == *period)
    }

    pub fn is_reserve(&self) -> bool {
        matches!(self, CeilingId::Reserve { .. })
    }
}

/// Who has been told that a ceiling is near.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Warned {
    Person,
    /// Of its budget, or of its deadline.
    Session(SessionKey, NeedKind),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ceiling {
    pub id: CeilingId,
    pub scope: Scope,
    /// Spend counts from here.
    pub since: Timestamp,
    pub budget: Option<Budget>,
    pub deadline: Option<Timestamp>,
    pub ends: Timestamp,
    pub rebase: Option<Rebase>,
    /// Of each subscription that its sessions are on.
    pub keep: Option<Reserve>,
}

/// A ceiling, with how much of its budget is spent if that has been counted.
pub type Gauged = (Ceiling, Option<Gauge>);

impl Ceiling {
    pub fn is_daily(&self) -> bool {
        matches!(self.id, CeilingId::Daily(..))
    }
}

/// A ceiling that has been reached, and what has been spent under it in spite of the stops.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Breach {
    pub at: Timestamp,
    pub leak: Option<Leak>,
    /// The latest reply that has been looked at, for each conversation that has had one lately.
    pub counted: BTreeMap<SessionId, Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leak {
    pub kind: NeedKind,
    /// Which ceiling it is, in words.
    pub ceiling: String,
    pub amount: Amount,
    pub replies: u32,
    pub spenders: BTreeSet<String>,
    /// The amount at the last alert.
    pub told: Option<Amount>,
}

/// What a limit has to leave out after the clock was set back: replies from before the limit that
/// are now dated after its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rebase {
    /// Its start by the old clock, until the meter has counted from both.
    pub from: Option<Timestamp>,
    pub usd: Decimal,
    pub tokens: u64,
}

/// A command with its environment. Either may hold secrets, so it is never stored or shown.
#[derive(Clone, PartialEq)]
pub struct Launch {
    pub words: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub cwd: PathBuf,
}

impl std::fmt::Debug for Launch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Launch").field("program", &self.words.first()).finish_non_exhaustive()
    }
}
