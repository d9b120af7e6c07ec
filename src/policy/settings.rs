//! The keys of `policy.toml`. Their defaults and meanings are in `policy/default.toml`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::prices::Price;
use super::rule::Rule;
use super::{Channel, Layout, Pattern, Secret, Wording};
use crate::model::{Budget, Cadence, Hours, NeedKind, Span, is_plain_name, text};

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub scan: Scan,
    pub recover: Recover,
    pub outage: Outage,
    pub usage_limit: UsageLimit,
    pub stall: Stall,
    pub mailbox: Mailbox,
    pub notify: Notify,
    pub sleep: Sleep,
    pub watchdog: Watchdog,
    pub budget: Budgets,
    pub ceiling: Ceiling,
    pub brain: Brain,
    pub report: Report,
    #[serde(default, rename = "channel", skip_serializing_if = "Vec::is_empty")]
    pub channels: Vec<Channel>,
    #[serde(default, rename = "queue", skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<super::Queue>,
    #[serde(default, rename = "rule", skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    #[serde(default, rename = "wording", skip_serializing_if = "Vec::is_empty")]
    pub wordings: Vec<Wording>,
    #[serde(default, rename = "layout", skip_serializing_if = "Vec::is_empty")]
    pub layouts: Vec<Layout>,
    #[serde(default, rename = "price", skip_serializing_if = "Vec::is_empty")]
    pub prices: Vec<Price>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [scan] section")]
pub struct Scan {
    pub interval: Interval,
    pub config_dirs: Vec<Place>,
    pub tmux_sockets: Vec<Place>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [recover] section")]
pub struct Recover {
    pub message: Message,
    pub max_retries: u32,
    pub backoff: Backoff,
    pub max_per_day: u32,
    pub max_age: Span,
    pub human_grace: Span,
    pub revive: bool,
    pub max_revivals: u32,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [outage] section")]
pub struct Outage {
    pub sessions: std::num::NonZeroU32,
    pub probe_every: Span,
    pub probe_for: Span,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [usage_limit] section")]
pub struct UsageLimit {
    pub grace: Span,
    pub stagger: Span,
    pub probe_every: Span,
    pub max_resumes: u32,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [stall] section")]
pub struct Stall {
    pub after: Span,
    pub tool: Span,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [mailbox] section")]
pub struct Mailbox {
    pub expire: Span,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [notify] section")]
pub struct Notify {
    pub hold: Span,
    pub present_for: Span,
    pub push: Vec<NeedKind>,
    pub urgent: Vec<NeedKind>,
    pub quiet_hours: Option<Hours>,
    pub remind: Vec<Span>,
    pub redact: Vec<Pattern>,
    pub desktop: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [sleep] section")]
pub struct Sleep {
    pub inhibit: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [watchdog] section")]
pub struct Watchdog {
    #[serde(default, deserialize_with = "super::secret::address")]
    pub ping_url: Option<Secret>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [budget] section")]
pub struct Budgets {
    pub session: Option<Budget>,
    pub day: Option<Budget>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [ceiling] section")]
pub struct Ceiling {
    pub warn_at: u32,
    pub wrap_up: Span,
    pub kill_after: Span,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [brain] section")]
pub struct Brain {
    pub patience: Span,
    pub budget: Budget,
    pub max_restarts: u32,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [report] section")]
pub struct Report {
    pub schedule: Option<Cadence>,
    pub covers: Span,
}

/// The time between scans. Anything under a tenth of a second is taken as that.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "Span")]
pub struct Interval(pub Span);

impl TryFrom<Span> for Interval {
    type Error = &'static str;

    fn try_from(span: Span) -> Result<Interval, Self::Error> {
        if span > Span::hours(1) {
            return Err(r#"scans must come at least once an hour; write "1h" or less"#);
        }
        Ok(Interval(span.max(Span::millis(100))))
    }
}

/// What the daemon types to continue a session, exactly as written.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Message(pub String);

impl TryFrom<String> for Message {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Message, Self::Error> {
        match text::typeable(&written).trim() {
            "" => Err(r#"the message is empty; write the text to send, like "continue""#),
            message => Ok(Message(message.to_owned())),
        }
    }
}

/// A worker's name in a queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Worker(pub String);

impl TryFrom<String> for Worker {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Worker, Self::Error> {
        let name = Some(written.trim().to_owned()).filter(|name| is_plain_name(name));
        name.map(Worker).ok_or("a worker's name has letters, digits and . _ : / - only")
    }
}

/// The waits before successive retries; there is at least one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Vec<Span>")]
pub struct Backoff(Vec<Span>);

impl TryFrom<Vec<Span>> for Backoff {
    type Error = &'static str;

    fn try_from(waits: Vec<Span>) -> Result<Backoff, Self::Error> {
        if waits.is_empty() {
            return Err(r#"the list is empty; write ["0s"] for no wait"#);
        }
        Ok(Backoff(waits))
    }
}

impl Backoff {
    pub fn after(&self, retries: u32) -> Span {
        self.0[(retries as usize).min(self.0.len() - 1)]
    }
}

/// A path that means the same wherever the daemon was started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Place(pub PathBuf);

impl TryFrom<String> for Place {
    type Error = String;

    fn try_from(written: String) -> Result<Place, String> {
        let path = PathBuf::from(written.trim());
        if written.contains('*') {
            return Err(format!("{written:?} has a wildcard; name the directory itself"));
        }
        if !path.is_absolute() && !path.starts_with("~") {
            return Err(format!("{written:?} is a relative path; start it with / or ~/"));
        }
        Ok(Place(path))
    }
}
