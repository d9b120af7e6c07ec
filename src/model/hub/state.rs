//! What each host tells the others for their rules to go by. Every figure is absolute, so that a
//! host can say it again at any time.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::model::{Budget, HostName, Quota, Reserve, Spend};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostState {
    /// Its state directory's nonce, which outlasts a change of name.
    pub install: String,
    pub runs_hub: bool,
    /// Its daemon has been told to exit.
    pub is_stopped: bool,
    pub load: Load,
    pub limit: LimitStamp,
    /// Unset if that change cleared the limit, or the limit has ended.
    pub terms: Option<LimitTerms>,
    /// By its own sessions, under that limit.
    pub spent: Spend,
    /// What it takes the spend of each host that it cannot hear to come to, at most.
    pub allowances: BTreeMap<HostName, Decimal>,
    /// The silent hosts for which it has a need open.
    pub reports: BTreeSet<HostName>,
    pub providers: BTreeMap<String, ProviderState>,
    pub quotas: Vec<Quota>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Load {
    #[default]
    Empty,
    Resting,
    /// A session works or asks, or waits for something that its daemon will do.
    AtWork,
}

/// Orders the changes to the limit on all sessions. It is a time in milliseconds, or more if a
/// change is known that a faster clock has dated later.
pub type Change = (i64, HostName);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LimitStamp {
    /// The last change. Unset while a host has neither made nor heard of one.
    pub changed: Option<Change>,
    /// The change from which its budget counts.
    pub counted: Option<Change>,
    /// The last change was a quarter more or another hour, which also sets the work going again.
    pub is_raised: bool,
}

/// By the clock of the host that says so.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LimitTerms {
    pub since: Timestamp,
    pub budget: Option<Budget>,
    pub deadline: Option<Timestamp>,
    pub ends: Timestamp,
    pub keep: Option<Reserve>,
}

/// How a provider fares on one host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProviderState {
    /// The sessions whose retry has just failed.
    pub failing: usize,
    pub outage_since: Option<Timestamp>,
    pub can_probe: bool,
    /// When a reply last ended an outage.
    pub recovered_at: Option<Timestamp>,
}

impl HostState {
    /// Whether its sums can be added up. A negative one would lift a budget.
    pub fn is_sane(&self) -> bool {
        let Spend { usd, tokens, unpriced_tokens } = self.spent;
        let is_sum = |it: &Decimal| (0.into()..(1u64 << 50).into()).contains(it);
        [usd, tokens.into(), unpriced_tokens.into()]
            .iter()
            .chain(self.allowances.values())
            .all(is_sum)
    }
}
