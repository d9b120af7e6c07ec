//! What this host tells the others.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::decide::ceiling::shared;
use crate::model::{
    Cause, HostState, LimitTerms, Load, Memory, Quota, QuotaWindow, Session, State, WindowUse,
};

/// The daemon adds what it knows of itself and its machine.
pub fn of(memory: &Memory) -> HostState {
    let causes = memory.needs.values().map(|it| &it.cause);
    let silences = causes.chain(memory.dismissed.iter().map(|it| &it.cause));
    let reports =
        silences.filter_map(|it| if let Cause::Silence(host, _) = it { Some(*host) } else { None });
    HostState {
        install: memory.install.nonce.clone(),
        load: load(memory),
        limit: memory.hub.limit,
        terms: shared::limit(memory).map(LimitTerms::of),
        spent: memory.hub.spent,
        allowances: memory
            .hub
            .unheard()
            .filter_map(|it| Some((it, memory.hub.shares.get(&it)?.most?)))
            .collect(),
        reports: reports.collect(),
        providers: memory.hub.providers.clone(),
        quotas: memory.quotas.iter().filter(|it| !it.windows.is_empty()).map(readings).collect(),
        ..HostState::default()
    }
}

fn load(memory: &Memory) -> Load {
    let is_at_work = |it: &Session| {
        let is_in_turn =
            (it.is_working() || it.state == State::Asking) && !it.seen.activity.waits_for_work();
        let has_plan =
            it.plan.as_ref().is_some_and(|plan| plan.at.is_some()) || it.awaits_reset.is_some();
        let is_in_outage = it.incident.is_some() && memory.outages.contains_key(&it.seen.provider);
        is_in_turn
            || has_plan
            || is_in_outage
            || it.work.as_deref().is_some_and(|work| work.is_checking())
    };
    let is_looping = |it: &Session| !it.ignored && it.is_loop() && it.may_go_on() && !it.is_held();
    match memory.sessions.values().find(|it| it.is_supervised()) {
        _ if memory.supervised().any(is_at_work) || memory.sessions.awake().any(is_looping) => {
            Load::AtWork
        }
        Some(_) => Load::Resting,
        None => Load::Empty,
    }
}

/// Dated by the minute, since each change of the state costs every other host a turn.
fn readings(quota: &Quota) -> Quota {
    let window = |(name, it): (&String, &WindowUse)| {
        let seen_at =
            Timestamp::from_second(it.latest.seen_at.as_second() / 60 * 60).unwrap_or_default();
        let latest = QuotaWindow { seen_at, ..it.latest.clone() };
        (name.clone(), WindowUse { latest, period: it.period, samples: Vec::new() })
    };
    Quota {
        engine: quota.engine,
        dir: quota.dir.clone(),
        provider: quota.provider.clone(),
        windows: BTreeMap::from_iter(quota.windows.iter().map(window)),
        overages: Vec::from_iter(quota.overages.last().copied()),
        within: Vec::new(),
    }
}
