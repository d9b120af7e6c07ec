//! The hosts that share a hub, and whether each can be reached.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::source::{Source, stamp};
use crate::model::{Denial, HostName, Span};

/// A host in `status --json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostView {
    pub name: HostName,
    pub online: bool,
    pub last_seen: String,
    /// Why it cannot be reached.
    pub reason: Option<String>,
    pub runs_hub: bool,
}

impl Source<'_> {
    /// This one first.
    pub fn hosts(self) -> Vec<HostView> {
        let (hub, now) = (&self.memory.hub, self.now);
        let others = hub.hosts.iter().map(|(&name, it)| HostView {
            name,
            online: it.silent_since.is_none(),
            last_seen: stamp(it.silent_since.unwrap_or(now)),
            reason: hub.obstacle(name, now).map(|it| it.message),
            runs_hub: it.state.runs_hub,
        });
        let own = HostView {
            name: self.policy.host,
            online: true,
            last_seen: stamp(now),
            reason: None,
            runs_hub: false,
        };
        [own].into_iter().chain(others).collect()
    }
}

impl HostView {
    /// How old its rows are, if it is out of reach.
    pub fn age(&self, now: Timestamp) -> Option<String> {
        Some(Span::between(self.last_seen.parse().ok().filter(|_| !self.online)?, now).rough())
    }
}

pub fn check(hosts: &[HostView], host: HostName) -> Result<(), Denial> {
    let names = Vec::from_iter(hosts.iter().map(|it| it.name.to_string())).join(", ");
    let unknown = || {
        crate::model::Exit::Missing
            .because(format!("there is no host {host}; the hosts are: {names}"))
    };
    hosts.iter().find(|it| it.name == host).map(drop).ok_or_else(unknown)
}
