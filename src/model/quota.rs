//! What is known of each subscription's limits.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Billing, Conversation, EngineName, Sighting, Span};

/// One reading of how much of one of a subscription's limits is used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuotaWindow {
    /// `5h`, `7d`, another length, or the provider's own word.
    pub window: String,
    /// In percent.
    pub used: f64,
    pub resets_at: Option<Timestamp>,
    pub seen_at: Timestamp,
}

/// One subscription. A config directory can also serve API keys, and other providers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    pub engine: EngineName,
    pub dir: PathBuf,
    pub provider: String,
    /// Those that have not reset, by their names.
    pub windows: BTreeMap<String, WindowUse>,
    /// The times in which it was billed past its quota, oldest first. The last may not have ended.
    pub overages: Vec<(Timestamp, Timestamp)>,
    /// The times in which it is known to have been within its quota.
    pub within: Vec<(Timestamp, Timestamp)>,
}

/// One window, from one reset to the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WindowUse {
    pub latest: QuotaWindow,
    /// Its end as that was first read, which tells it from the next.
    pub period: Timestamp,
    /// A few earlier readings, oldest first.
    pub samples: Vec<(Timestamp, f64)>,
}

/// A turn that a reserve has cut short, and that is to be continued.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AwaitedReset {
    pub at: Timestamp,
    /// When the rest began that it was brought to.
    pub rest: Timestamp,
    pub is_queued: bool,
}

impl QuotaWindow {
    /// What stands for a window that is only known to be used up.
    pub const UNNAMED: &str = "limit";

    pub fn length(&self) -> Option<Span> {
        self.window.parse().ok()
    }

    /// When it says no more. With no length to go by, that is the shortest usual one.
    pub fn ends(&self) -> Timestamp {
        let latest = self.seen_at + self.length().unwrap_or(Span::hours(31 * 24)) + Span::hours(1);
        let presumed = self.seen_at + self.length().unwrap_or(Span::hours(5));
        self.resets_at.map_or(presumed, |at| at.min(latest))
    }

    pub fn is_full(&self) -> bool {
        self.used >= 100.0
    }

    /// To follow "the".
    pub fn noun(&self) -> String {
        match self.window.as_str() {
            "7d" => "week".into(),
            "5h" => "5-hour window".into(),
            QuotaWindow::UNNAMED => "usage limit".into(),
            other => format!("{} window", other.replace('_', " ")),
        }
    }
}

impl WindowUse {
    /// When it will be used up, if that is before its reset. Until there are readings far enough
    /// apart, the rate is that since the window began.
    pub fn used_up_at(&self) -> Option<Timestamp> {
        let QuotaWindow { used, seen_at, resets_at, .. } = self.latest;
        let length = self.latest.length()?;
        let is_telling = |it: &&(Timestamp, f64)| it.0 + length.times(1.0 / 30.0) <= seen_at;
        let sample = self.samples.first().filter(is_telling).copied();
        let (from, before) = sample.or(resets_at.map(|at| (at - length, 0.0)))?;
        let rise = Some(used - before).filter(|&it| it >= 0.1 && from < seen_at)?;
        let at = seen_at + Span::between(from, seen_at).times((100.0 - used).max(0.0) / rise);
        (at < self.latest.ends() && !self.latest.is_full()).then_some(at)
    }
}

impl Quota {
    pub fn of(seen: &Sighting) -> Quota {
        let (windows, overages, within) = Default::default();
        let (dir, provider) = (seen.account.dir.clone(), seen.provider.clone());
        Quota { engine: seen.engine, dir, provider, windows, overages, within }
    }

    /// Whether that session is on this subscription, or has yet to show that it is not.
    pub fn may_pay_for(&self, seen: &Sighting) -> bool {
        seen.account.billing != Billing::ApiKey && self.shares_place_with(seen)
    }

    pub fn shares_place_with(&self, seen: &Sighting) -> bool {
        (self.engine, &self.dir, &self.provider) == (seen.engine, &seen.account.dir, &seen.provider)
    }

    /// No token is read, so a subscription is known on another host by when its longest window
    /// resets. Unset if it has only a short one, which two accounts could well begin together.
    pub fn fingerprint(&self) -> Option<String> {
        let longest = self.windows.values().max_by_key(|it| it.latest.length())?;
        let resets_at =
            longest.latest.resets_at.filter(|_| longest.latest.length() > Some(Span::hours(24)))?;
        Some(format!("{} {} {}", self.engine, self.provider, (resets_at.as_second() + 150) / 300))
    }

    /// Whether another host's readings are of this subscription. Within one period a window only fills.
    pub fn is_same_as(&self, other: &Quota) -> bool {
        let agree = |a: &QuotaWindow, b: &QuotaWindow| {
            let (early, late) = if a.seen_at <= b.seen_at { (a, b) } else { (b, a) };
            let has_fallen =
                late.seen_at > early.seen_at + Span::mins(3) && late.used < early.used - 1.0;
            let apart = a.ends().duration_since(b.ends()).unsigned_abs();
            early.ends() <= late.seen_at || (apart < Span::mins(10).std() && !has_fallen)
        };
        let is_borne_out = |it: &QuotaWindow| {
            other.windows.get(&it.window).is_none_or(|theirs| agree(it, &theirs.latest))
        };
        self.fingerprint().is_some_and(|it| other.fingerprint() == Some(it))
            && self.readings().all(is_borne_out)
    }

    pub fn has(&self, conversation: &Conversation) -> bool {
        (self.engine, &self.dir) == (conversation.engine, &conversation.account)
    }

    pub fn readings(&self) -> impl Iterator<Item = &QuotaWindow> {
        self.windows.values().map(|it| &it.latest)
    }

    pub fn fullest(&self) -> Option<&QuotaWindow> {
        self.readings().max_by(|a, b| a.used.total_cmp(&b.used))
    }

    /// The start and the end of the one that is going on.
    pub fn overage(&self, now: Timestamp) -> Option<(Timestamp, Timestamp)> {
        self.overages.last().copied().filter(|(_, until)| now < *until)
    }
}
