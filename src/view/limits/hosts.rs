//! Another host's part in the limit on all sessions.

use crate::decide;
use crate::model::{Amount, Budget, Ceiling, Gauge, HostName, Hub, KnownHost, Spend};

#[derive(serde::Serialize)]
pub struct HostPart {
    name: HostName,
    online: bool,
    /// It has this limit, or is about to.
    covered: bool,
    spent: Spend,
    /// What it may have spent besides, since it is out of reach.
    set_aside: Option<Amount>,
}

impl HostPart {
    pub fn all(hub: &Hub, ceiling: &Ceiling) -> Vec<HostPart> {
        let aside = Vec::from_iter(ceiling.budget.iter().flat_map(|&budget| {
            decide::set_aside(hub, budget)
                .map(move |(name, it)| (name, Amount::from(budget).with(it)))
        }));
        let part = |(&name, host): (&HostName, &KnownHost)| HostPart {
            name,
            online: host.silent_since.is_none(),
            covered: host.silent_since.is_none() || host.state.limit.changed == hub.limit.changed,
            spent: hub.shares.get(&name).map(|it| it.spent).unwrap_or_default(),
            set_aside: aside.iter().find(|it| it.0 == name).map(|it| it.1.clone()),
        };
        hub.hosts.iter().filter(|_| hub.shares_ceiling(&ceiling.id)).map(part).collect()
    }

    pub fn line(&self, budget: Option<Budget>) -> (&'static str, Option<String>) {
        let spent = budget.map(|it| format!(", {} spent", Gauge::new(it, self.spent).used()));
        let aside = self.set_aside.as_ref().map(|it| format!(", and {} set aside", it.rounded()));
        let standing = match (self.online, self.covered) {
            (true, _) => "all its sessions",
            (false, true) => "out of reach",
            (false, false) => "out of reach, and will learn of this only when it is back",
        };
        let words = format!(
            "{}: {standing}{}{}",
            self.name,
            spent.unwrap_or_default(),
            aside.unwrap_or_default()
        );
        (if self.covered { "Host" } else { "Not" }, Some(words))
    }
}
