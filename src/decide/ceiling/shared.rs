//! The limit on all sessions is one for all hosts. Each host counts the others' spend with its own,
//! and sets aside a share of what was left for each that it cannot hear.
//!
//! Both sides of a cut work the shares out from what the hub last confirmed, and so agree on them
//! without a word. A host that has lost the hub hears nobody, which leaves it just its own.

use rust_decimal::Decimal;

use crate::decide::pass::Pass;
use crate::model::{
    Amount, Budget, Ceiling, CeilingId, Gauge, HostName, Hub, LimitStamp, Load, Memory, Scope,
    Share, Spend,
};

/// A laptop that is shut with nothing to do should not keep half of the night's budget.
fn weight(load: Load) -> Decimal {
    match load {
        Load::Empty => 1.into(),
        Load::Resting => 4.into(),
        Load::AtWork => 20.into(),
    }
}

pub fn limit(memory: &Memory) -> Option<&Ceiling> {
    memory.ceilings.limits.iter().find(|it| it.scope == Scope::All)
}

/// How a limit has changed.
#[derive(Clone, Copy, PartialEq)]
pub enum Edit {
    /// Its budget counts from now, or it is gone.
    Afresh,
    Amended,
    Raised,
}

/// Dates a change that was made on this host, so that the others take it up.
pub fn note(pass: &Pass, hub: &mut Hub, scope: &Scope, edit: Edit) {
    if *scope != Scope::All || !hub.is_joined() {
        return;
    }
    let after = hub.limit.changed.map_or(0, |(at, _)| at.saturating_add(1));
    let changed = Some((pass.now.as_millisecond().max(after), hub.name));
    let counted = hub.limit.counted.filter(|_| edit != Edit::Afresh).or(changed);
    stamp(hub, LimitStamp { changed, counted, is_raised: edit == Edit::Raised });
}

pub fn stamp(hub: &mut Hub, stamp: LimitStamp) {
    if std::mem::replace(&mut hub.limit, stamp).counted != stamp.counted {
        (hub.spent, hub.shares) = Default::default();
    }
}

fn in_unit(budget: Budget, spend: Spend) -> Decimal {
    Gauge::new(budget, spend).spent
}

/// `own` is what this host has spent under the limit, if that has been counted.
pub fn update(pass: &Pass, memory: &mut Memory, own: Option<Spend>) {
    let budget = limit(memory).and_then(|it| it.budget);
    let (Some(seen), Some(budget), hub) = (&pass.observation.hub, budget, &mut memory.hub) else {
        return;
    };
    hub.spent = own.unwrap_or(hub.spent);
    for (&name, host) in &hub.hosts {
        // One that is heard is about to take the limit up.
        let is_counted = host.state.limit.counted == hub.limit.counted;
        if is_counted || host.silent_since.is_none() {
            let share = hub.shares.entry(name).or_default();
            share.install.clone_from(&host.state.install);
            if is_counted && in_unit(budget, host.state.spent) > in_unit(budget, share.spent) {
                share.spent = host.state.spent;
            }
        }
    }
    // While this host was away, one that is silent now may have been given more than we know of.
    let witnesses = hub
        .hosts
        .values()
        .filter(|it| it.silent_since.is_none() && it.state.limit.counted == hub.limit.counted);
    for (name, &most) in witnesses.flat_map(|it| &it.state.allowances) {
        if hub.hosts.get(name).is_some_and(|it| it.silent_since.is_some()) {
            let share = hub.shares.entry(*name).or_default();
            share.most = share.most.max(Some(most));
        }
    }
    // Under a new name, a host reports all of its spend again.
    let is_renamed = |it: &Share| {
        it.install == memory.install.nonce
            || hub.hosts.values().any(|host| host.state.install == it.install)
    };
    hub.shares.retain(|name, share| hub.hosts.contains_key(name) || !is_renamed(share));

    let confirmed = Some(seen.own.spent).filter(|_| seen.own.limit.counted == hub.limit.counted);
    let spent = in_unit(budget, confirmed.unwrap_or_default() + elsewhere(hub));
    let aside: Decimal = set_aside(hub, budget).map(|(_, amount)| amount).sum();
    let left = (Amount::from(budget).value.saturating_sub(spent + aside)).max(Decimal::ZERO);
    let weights =
        hub.heard().map(|(_, it)| weight(it.state.load)).sum::<Decimal>() + weight(seen.own.load);
    // Until the others have said what they allow each silent host, nobody's share comes to us.
    let is_witnessed = |name: HostName| {
        !hub.shares.contains_key(&name)
            || hub.heard().all(|(_, it)| it.state.allowances.contains_key(&name))
    };
    let is_agreed = hub.unheard().all(is_witnessed);
    for (name, share) in &mut hub.shares {
        let Some(host) = hub.hosts.get(name) else { continue };
        let heard_at = seen.peers.get(name).map(|peer| peer.heard_at);
        let is_news = host.silent_since.is_none() && heard_at != share.heard_at;
        if is_news || share.most.is_none() {
            let own = weight(host.state.load);
            let all = if host.silent_since.is_none() { weights } else { weights + own };
            let most = in_unit(budget, share.spent).saturating_add(left / all * own);
            let most = Some(most.round_dp(6)).max(share.most.filter(|_| !is_agreed));
            (share.most, share.heard_at) = (most, heard_at);
        }
    }
}

/// A host that leaves can no longer count the others' spend, so its budget becomes what it has spent
/// and an equal part of what is left.
pub fn keep_own_part(memory: &mut Memory) {
    let hub = &memory.hub;
    let limit = memory.ceilings.limits.iter_mut().find(|it| it.scope == Scope::All);
    if let Some(budget) = limit.and_then(|it| it.budget.as_mut()).filter(|_| hub.is_joined()) {
        let hosts = hub.hosts.len() as u64 + 1;
        *budget = match budget.less(hub.spent + elsewhere(hub)) {
            Budget::Usd(left) => {
                Budget::Usd((hub.spent.usd + left / Decimal::from(hosts)).round_dp(4))
            }
            Budget::Tokens(left) => Budget::Tokens(hub.spent.tokens + left / hosts),
        };
    }
}

/// What the other hosts are known to have spent.
pub fn elsewhere(hub: &Hub) -> Spend {
    hub.shares.values().map(|it| it.spent).sum()
}

/// What each host that is out of reach may have spent beyond that.
pub fn set_aside(hub: &Hub, budget: Budget) -> impl Iterator<Item = (HostName, Decimal)> {
    let amounts = hub.unheard().filter_map(move |name| {
        let share = hub.shares.get(&name)?;
        Some((name, share.most? - in_unit(budget, share.spent)))
    });
    amounts.filter(|(_, amount)| *amount > Decimal::ZERO)
}

pub fn gauge(hub: &Hub, ceiling: &Ceiling, spend: Spend) -> Option<Gauge> {
    let budget = ceiling.budget?;
    let aside = set_aside(hub, budget).filter(|_| hub.shares_ceiling(&ceiling.id));
    Some(Gauge { set_aside: aside.map(|it| it.1).sum(), ..Gauge::new(budget, spend) })
}

/// The same on every host that has this to tell of the ceiling.
pub fn topic(memory: &Memory, id: &CeilingId, news: &str) -> Option<String> {
    if let CeilingId::Reserve { account, window, period, keep } = id {
        let quota = memory
            .quotas
            .iter()
            .find(|it| it.dir == *account && it.windows.contains_key(window))?;
        let hour = (period.as_second() + 900) / 3600;
        return Some(format!("{news} {} {window} {hour} {keep}", quota.fingerprint()?));
    }
    let (at, host) = memory.hub.limit.changed.filter(|_| memory.hub.shares_ceiling(id))?;
    let is_split = limit(memory).and_then(|it| set_aside(&memory.hub, it.budget?).next()).is_some();
    Some(format!("{news} {at} {host} {is_split}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn a_host_that_leaves_keeps_its_spend_and_an_equal_part_of_the_rest() {
        let (policy, mut memory) = (policy("budget.day = '100 tokens'"), memory([]));
        memory.ceilings.limits = super::super::scope::in_force(&memory, &policy, at(0));
        keep_own_part(&mut memory);
        assert_eq!(limit(&memory).unwrap().budget, Some(Budget::Tokens(100)));
        let spend = |tokens| Spend { tokens, ..Spend::default() };
        (memory.hub.url, memory.hub.spent) = (Some("nats://hub".into()), spend(10));
        for name in ["dev", "srv"].map(|it| it.parse().unwrap()) {
            memory.hub.hosts.insert(name, KnownHost::default());
            memory.hub.shares.insert(name, Share { spent: spend(30), ..Share::default() });
        }
        keep_own_part(&mut memory);
        assert_eq!(limit(&memory).unwrap().budget, Some(Budget::Tokens(20)));
    }
}
