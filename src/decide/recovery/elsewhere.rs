//! What the other hosts know of a provider's outage, and what this one tells them. A reply on a host
//! that was not in the outage shows nothing, since the fault may be this host's own network.

use jiff::Timestamp;

use crate::model::{HostName, Hub, KnownHost, Outage, ProviderState, Span, is_loopback};

/// By then every host has heard that an outage is over.
const REMEMBERED: Span = Span::mins(10);

fn states<'a>(
    hub: &'a Hub,
    provider: &'a str,
) -> impl Iterator<Item = (HostName, &'a KnownHost, &'a ProviderState)> {
    hub.heard()
        .filter_map(move |(name, host)| Some((name, host, host.state.providers.get(provider)?)))
}

pub fn recovered_at(hub: &Hub, provider: &str) -> Option<Timestamp> {
    states(hub, provider).filter_map(|(_, host, it)| Some(host.our_time(it.recovered_at?))).max()
}

/// How many sessions fail there. A host that has found an outage stands for any number.
pub fn failing(hub: &Hub, provider: &str, enough: usize) -> usize {
    let count =
        |it: &ProviderState| it.failing.min(enough).max(it.outage_since.map_or(0, |_| enough));
    states(hub, provider).map(|(.., it)| count(it)).sum()
}

/// The host that met the outage first probes for all.
pub fn prober(hub: &Hub, provider: &str, outage: &Outage) -> Option<HostName> {
    let able = states(hub, provider).filter(|(.., it)| it.can_probe);
    let first = able.filter_map(|(name, _, it)| Some((it.outage_since?, name))).min()?;
    (first < (outage.since, hub.name) && !outage.is_presumed).then_some(first.1)
}

/// When the first host met it, by that host's clock.
pub fn began(hub: &Hub, provider: &str, own: Timestamp) -> Option<Timestamp> {
    let others = states(hub, provider).filter_map(|(.., it)| it.outage_since);
    (!is_loopback(provider)).then(|| others.fold(own, Timestamp::min))
}

/// A gateway on loopback is another one on each host.
pub fn tell(hub: &mut Hub, provider: &str, mut state: ProviderState, now: Timestamp) {
    let before = hub.providers.remove(provider).and_then(|it| it.recovered_at);
    state.recovered_at = state.recovered_at.or(before).filter(|&at| now < at + REMEMBERED);
    if hub.is_joined() && !is_loopback(provider) && state != ProviderState::default() {
        hub.providers.insert(provider.into(), state);
    }
}
