//! The keys of `policy.toml`. Their defaults and meanings are in `policy/default.toml`.

use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::DeserializeFromStr;

use super::prices::Price;
use super::rule::Rule;
use super::{Channel, Layout, Pattern, Secret, Wording};
use crate::model::{Budget, Cadence, Hours, NeedKind, Reserve, Span, is_plain_name, text};

#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub scan: Scan,
    pub recover: Recover,
    pub outage: Outage,
    pub usage_limit: UsageLimit,
    pub stall: Stall,
    #[serde(rename = "loop")]
    pub loops: Loops,
    pub mailbox: Mailbox,
    pub notify: Notify,
    pub sleep: Sleep,
    pub watchdog: Watchdog,
    pub budget: Budgets,
    pub quota: Quota,
    pub ceiling: Ceiling,
    pub brain: Brain,
    pub report: Report,
    pub hub: Hub,
    #[serde(rename = "channel")]
    pub channels: Vec<Channel>,
    #[serde(rename = "queue")]
    pub queues: Vec<super::Queue>,
    #[serde(rename = "rule")]
    pub rules: Vec<Rule>,
    #[serde(rename = "wording")]
    pub wordings: Vec<Wording>,
    #[serde(rename = "layout")]
    pub layouts: Vec<Layout>,
    #[serde(rename = "price")]
    pub prices: Vec<Price>,
    /// The file itself gives `recover.max_retries` or `outage.sessions`.
    #[serde(skip)]
    pub has_own_caps: bool,
    /// The file itself gives `usage_limit.stagger`, which is then never shortened.
    #[serde(skip)]
    pub has_own_stagger: bool,
}

/// Each has the words for it in a message, and refuses a key that it does not know.
macro_rules! sections {
    ($($name:ident = $words:literal { $($(#[$how:meta])* $key:ident: $kind:ty,)+ })+) => {$(
        #[derive(Debug, Serialize, Deserialize)]
        #[serde(deny_unknown_fields, expecting = $words)]
        pub struct $name { $($(#[$how])* pub $key: $kind,)+ }
    )+};
}

sections! {
    Scan = "a [scan] section" {
        interval: Interval,
        config_dirs: Vec<FullPath>,
        tmux_sockets: Vec<FullPath>,
    }

    Recover = "a [recover] section" {
        message: Message,
        max_retries: u32,
        backoff: Backoff,
        max_per_day: u32,
        max_age: Span,
        human_grace: Span,
        revive: bool,
        max_revivals: u32,
        compact: bool,
        go_on: u32,
    }

    Outage = "an [outage] section" {
        sessions: std::num::NonZeroU32,
        probe_every: Span,
        probe_for: Span,
    }

    UsageLimit = "a [usage_limit] section" {
        grace: Span,
        stagger: Span,
        probe_every: Span,
        max_resumes: u32,
    }

    Stall = "a [stall] section" {
        after: Span,
        tool: Span,
        restart: bool,
    }
    Loops = "a [loop] section" {
        repeats: Repeats,
        action: LoopAction,
    }

    Mailbox = "a [mailbox] section" {
        expire: Span,
    }

    Notify = "a [notify] section" {
        hold: Span,
        present_for: Span,
        push: Vec<NeedKind>,
        urgent: Vec<NeedKind>,
        quiet_hours: Option<Hours>,
        remind: Vec<Span>,
        redact: Vec<Pattern>,
        desktop: bool,
    }

    Sleep = "a [sleep] section" {
        inhibit: bool,
    }

    Watchdog = "a [watchdog] section" {
        #[serde(default, deserialize_with = "super::secret::address")]
        ping_url: Option<Secret>,
    }

    Budgets = "a [budget] section" {
        session: Option<Budget>,
        day: Option<Budget>,
    }

    Quota = "a [quota] section" {
        keep: Option<Reserve>,
        overage: OverageAction,
    }
    Ceiling = "a [ceiling] section" {
        warn_at: u32,
        wrap_up: Span,
        kill_after: Span,
    }

    Brain = "a [brain] section" {
        patience: Span,
        budget: Budget,
        max_restarts: u32,
    }

    Report = "a [report] section" {
        schedule: Option<Cadence>,
        covers: Span,
    }
    Hub = "a [hub] section" {
        url: Option<super::HubUrl>,
        name: Option<crate::model::HostName>,
        user: Option<String>,
        #[serde(default, deserialize_with = "super::secret::any")]
        token: Option<Secret>,
        #[serde(default, deserialize_with = "super::secret::any")]
        credentials: Option<Secret>,
        ca: Option<FullPath>,
        offline_after: Span,
    }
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

/// How often a session may do the same thing before it is told.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "u32")]
pub struct Repeats(pub u32);

impl TryFrom<u32> for Repeats {
    type Error = &'static str;

    fn try_from(count: u32) -> Result<Repeats, Self::Error> {
        let advice = r#"a loop is 2 repeats or more; action = "off" turns the rule off"#;
        (count >= 2).then_some(Repeats(count)).ok_or(advice)
    }
}

crate::model::words! {
    /// What is done about a session that loops on after it has been told.
    LoopAction {
        Interrupt = "interrupt",
        Alert = "alert",
        Off = "off",
    }
}

crate::model::words! {
    /// What is done about a subscription that would be billed past its quota.
    OverageAction {
        Alert = "alert",
        Stop = "stop",
    }
}

/// What the daemon types to continue a session, exactly as written.
#[derive(Clone, Debug, Serialize, DeserializeFromStr)]
pub struct Message(pub String);

impl FromStr for Message {
    type Err = &'static str;

    fn from_str(written: &str) -> Result<Message, Self::Err> {
        match text::typeable(written).trim() {
            "" => Err(r#"the message is empty; write the text to send, like "continue""#),
            message => Ok(Message(message.to_owned())),
        }
    }
}

/// A worker's name in a queue.
#[derive(Clone, Debug, Serialize, DeserializeFromStr)]
pub struct Worker(pub String);

impl FromStr for Worker {
    type Err = &'static str;

    fn from_str(written: &str) -> Result<Worker, Self::Err> {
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
pub struct FullPath(pub PathBuf);

impl TryFrom<String> for FullPath {
    type Error = String;

    fn try_from(written: String) -> Result<FullPath, String> {
        let path = PathBuf::from(written.trim());
        if written.contains('*') {
            return Err(format!("{written:?} has a wildcard; name the directory itself"));
        }
        if !path.is_absolute() && !path.starts_with("~") {
            return Err(format!("{written:?} is a relative path; start it with / or ~/"));
        }
        Ok(FullPath(path))
    }
}
