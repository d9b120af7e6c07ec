//! Takes up the limit on all sessions from whichever host has heard of the latest change to it.

use crate::decide::ceiling::limit;
use crate::decide::ceiling::shared::{self, Edit};
use crate::decide::command::remedy;
use crate::decide::pass::Pass;
use crate::model::{
    Caller, Ceiling, CeilingId, HubSighting, KnownHost, LimitTerms, Memory, Reach, Scope,
};

pub fn update(pass: &mut Pass, memory: &mut Memory, seen: &HubSighting) {
    if !matches!(seen.reach, Reach::Connected(_)) {
        return;
    }
    let hosts =
        memory.hub.hosts.values().filter(|it| it.state.limit.changed > memory.hub.limit.changed);
    let latest = hosts.max_by_key(|it| (it.state.limit.changed, it.state.terms.is_some())).cloned();
    let terms = latest.as_ref().and_then(running).filter(|it| pass.now < it.ends);
    // A limit from before this host joined is not lifted by the others' having none.
    let is_own = memory.hub.limit.changed.is_none() && shared::limit(memory).is_some();
    if is_own && terms.is_none() {
        memory.hub.limit = latest.map(|it| it.state.limit).unwrap_or_default();
        return shared::note(pass, &mut memory.hub, &Scope::All, Edit::Afresh);
    }
    let Some(stamp) = latest.map(|it| it.state.limit) else { return };
    let origin = stamp.changed.map(|(_, host)| format!(", as set on {host}")).unwrap_or_default();
    let is_same_count = stamp.counted == memory.hub.limit.counted;
    shared::stamp(&mut memory.hub, stamp);
    let Some(terms) = terms else { return drop(limit::remove(pass, memory, &Scope::All, &origin)) };

    let lapsed = memory.ceilings.lapsed.iter().rfind(|it| it.scope == Scope::All);
    let before = shared::limit(memory).or(lapsed).filter(|_| is_same_count).cloned();
    if let Some(before) = before.as_ref().filter(|_| stamp.is_raised) {
        remedy::carry_on(pass, memory, Caller::Person, &before.id, None);
        limit::lift(pass, memory, |it| it.hold().is_some_and(|hold| hold.ceiling == before.id));
        memory.ceilings.lapsed.retain(|it| it.id != before.id);
    }
    if terms.keep != before.as_ref().and_then(|it| it.keep) {
        limit::stop_awaiting_resets(pass, memory, &Scope::All);
    }
    let is_amended = |it: &&Ceiling| !stamp.is_raised && it.budget == terms.budget;
    let id = before.as_ref().filter(is_amended).map(|it| it.id.clone());
    let ceiling = Ceiling {
        id: id.unwrap_or(CeilingId::Limit(Scope::All, pass.now)),
        scope: Scope::All,
        since: before.as_ref().map_or(terms.since.min(pass.now), |it| it.since),
        rebase: before.and_then(|it| it.rebase),
        budget: terms.budget,
        deadline: terms.deadline,
        ends: terms.ends,
        keep: terms.keep,
    };
    limit::put(pass, memory, ceiling, &origin);
}

/// By our clock.
fn running(host: &KnownHost) -> Option<LimitTerms> {
    let terms = host.state.terms.clone()?;
    Some(LimitTerms {
        since: host.our_time(terms.since),
        deadline: terms.deadline.map(|at| host.our_time(at)),
        ends: host.our_time(terms.ends),
        ..terms
    })
}
