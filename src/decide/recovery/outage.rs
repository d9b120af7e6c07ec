//! When several sessions of one provider fail together, retrying each would use up every cap while
//! nothing can work. So one session probes, and the rest wait until anyone gets through.
//!
//! Too few sessions to show that use up their retries first. An outage is then presumed, and is
//! probed less and less often.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::case::{Case, Next};
use super::{elsewhere, retry};
use crate::decide::pass::Pass;
use crate::model::{
    Ability, Event, Fault, Handling, Mail, Memory, Outage, ProviderState, Purpose, Session,
    SessionKey, Span, State,
};

/// Retries that fail within this time of each other have failed together.
const TOGETHER: Span = Span::mins(5);
/// Then another session probes, in case the first has a fault of its own.
const PROBER_TURN: Span = Span::hours(1);
/// A host that another probes for still tries this often, in case that one has a fault of its own.
const FOLLOWER_WAIT: Span = Span::mins(20);
/// Between two probes of an outage that is presumed.
const LONGEST_WAIT: Span = Span::mins(40);

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let is_untroubled = memory.sessions.awake().all(|it| it.incident.is_none());
    if is_untroubled && memory.outages.is_empty() && !memory.hub.is_joined() {
        return;
    }
    let mut output: BTreeMap<String, Option<Timestamp>> = BTreeMap::new();
    for Session { seen, .. } in memory.sessions.values() {
        match output.get_mut(&seen.provider) {
            Some(latest) => *latest = seen.output_at.max(*latest),
            None => drop(output.insert(seen.provider.clone(), seen.output_at)),
        }
    }
    memory.outages.retain(|provider, _| output.contains_key(provider));
    memory.hub.providers.retain(|provider, _| output.contains_key(provider));
    for (provider, &own) in &output {
        let output_at = own.max(elsewhere::recovered_at(&memory.hub, provider));
        let mut recovered_at = None;
        match memory.outages.remove(provider) {
            Some(outage) if output_at > Some(outage.since) => {
                recovered_at = own.filter(|&at| at > outage.since);
                release(pass, memory, provider, &outage)
            }
            Some(outage) if !outage.is_presumed => carry_on(pass, memory, provider.clone(), outage),
            presumed => {
                let outage = detect(pass, memory, provider, output_at).or(presumed);
                if let Some(outage) = outage.or_else(|| presume(pass, memory, provider, output_at))
                {
                    carry_on(pass, memory, provider.clone(), outage);
                }
            }
        }
        if memory.hub.is_joined() {
            let outage = memory.outages.get(provider).filter(|it| !it.is_presumed);
            let state = ProviderState {
                failing: failing(pass, memory, provider, output_at),
                outage_since: outage.map(|it| it.since),
                can_probe: outage
                    .is_some_and(|it| it.prober.is_some() && pass.now < probing_ends(pass, it)),
                recovered_at,
            };
            elsewhere::tell(&mut memory.hub, provider, state, pass.now);
        }
    }
    for session in memory.sessions.awake_mut().filter(|it| it.incident.is_some()) {
        retry::hasten(pass, session, output[&session.seen.provider]);
    }
}

fn of_provider<'a>(memory: &'a Memory, provider: &'a str) -> impl Iterator<Item = &'a Session> {
    memory.supervised().filter(move |it| it.seen.provider == provider)
}

/// A failure from before someone's reply shows nothing about the provider now.
fn failing(pass: &Pass, memory: &Memory, provider: &str, output_at: Option<Timestamp>) -> usize {
    let floor = output_at.max(Some(pass.now - TOGETHER));
    of_provider(memory, provider)
        .filter(|session| is_in_trouble(session))
        .filter_map(|session| session.incident.as_deref()?.retry_failed_at)
        .filter(|&at| Some(at) > floor)
        .count()
}

/// It dates from the first error since the provider's last reply.
fn new(pass: &Pass, memory: &Memory, provider: &str, output_at: Option<Timestamp>) -> Outage {
    let troubled = of_provider(memory, provider).filter(|it| is_in_trouble(it));
    let errors = troubled.flat_map(|it| &it.incident).flat_map(|it| [it.opened_at, it.error_at]);
    let first_error_at = errors.filter(|&at| Some(at) > output_at).min();
    Outage {
        since: pass.now,
        first_error_at,
        prober: None,
        probed_at: pass.now,
        is_presumed: false,
    }
}

fn detect(
    pass: &mut Pass,
    memory: &Memory,
    provider: &str,
    output_at: Option<Timestamp>,
) -> Option<Outage> {
    let enough = pass.policy.settings.outage.sessions.get() as usize;
    let own = failing(pass, memory, provider, output_at);
    let failing = own + elsewhere::failing(&memory.hub, provider, enough);
    (own > 0 && failing >= enough).then(|| {
        pass.log(None, Event::Outage { provider, sessions: failing, within: TOGETHER });
        new(pass, memory, provider, output_at)
    })
}

/// No session of the provider is left that would find out by itself whether it works again.
fn presume(
    pass: &mut Pass,
    memory: &Memory,
    provider: &str,
    output_at: Option<Timestamp>,
) -> Option<Outage> {
    let outage = Outage { is_presumed: true, ..new(pass, memory, provider, output_at) };
    let cases = || of_provider(memory, provider).filter_map(Case::of);
    let is_recent = |it: &Case| pass.now < it.failure.at + pass.policy.settings.recover.max_age;
    cases().filter(is_recent).find(|&case| holds(pass, &outage, case))?;
    let will_try = |Case { session, incident, failure }: Case| {
        let is_owed = match incident.handling {
            Handling::Released => !incident.followed,
            handling => matches!(handling, Handling::Answered(..)),
        };
        failure.fault == Fault::Transient
            && (incident.alarm.is_none() || is_owed)
            && !session.plan.as_ref().is_some_and(|plan| plan.listed)
    };
    let works = |it: &Session| it.is_working() && !it.seen.activity.waits_for_work();
    if cases().any(will_try) || of_provider(memory, provider).any(works) {
        return None;
    }
    pass.log(None, Event::OutagePresumed { provider });
    Some(outage)
}

/// It has a transient error, or is in the middle of finding out whether it still does.
fn is_in_trouble(session: &Session) -> bool {
    let open = session.incident.as_deref().is_some_and(|open| open.fault == Fault::Transient);
    let is_bygone = Case::of(session).is_some_and(|case| case.bygone().is_some());
    open && session.state != State::Idle && !is_bygone
}

fn carry_on(pass: &mut Pass, memory: &mut Memory, provider: String, mut outage: Outage) {
    if !of_provider(memory, &provider).any(is_in_trouble) {
        return pass.log(None, Event::OutageMoot { provider: &provider });
    }
    outage.prober = choose_prober(pass, memory, &provider, &outage);
    memory.outages.insert(provider, outage);
}

fn choose_prober(
    pass: &Pass,
    memory: &Memory,
    provider: &str,
    outage: &Outage,
) -> Option<(SessionKey, Timestamp)> {
    let is_able = |it: &Session| {
        let is_capped = outage.is_presumed && it.sends.len() >= pass.terms(it).max_per_day as usize;
        !memory.is_paused(it) && !it.is_held() && !is_capped && it.seen.routes.can(Ability::Send)
    };
    let cases = of_provider(memory, provider).filter(|it| is_able(it)).filter_map(Case::of);
    let able = Vec::from_iter(cases.filter(|&it| holds(pass, outage, it)).map(|it| it.session.key));
    if let Some((key, since)) = outage.prober {
        let every = pass.policy.settings.outage.probe_every;
        let probing = memory.session(key).is_some_and(|s| s.state == State::Working);
        // A probe that the gate keeps refusing passes the turn on.
        let blocked = pass.now >= since + every && memory.mail_for(key).any(Mail::is_blocked);
        if probing || (able.contains(&key) && !blocked && pass.now < since + PROBER_TURN) {
            return outage.prober;
        }
    }
    let after = outage.prober.map(|(key, _)| key);
    let next = able.iter().find(|&&key| Some(key) > after).or(able.first());
    next.map(|&key| (key, pass.now))
}

fn release(pass: &mut Pass, memory: &mut Memory, provider: &str, outage: &Outage) {
    pass.log(None, Event::OutageOver { provider, lasted: Span::between(outage.began(), pass.now) });
    for session in memory.sessions.awake_mut().filter(|s| s.seen.provider == provider) {
        let held = Case::of(session).is_some_and(|case| holds(pass, outage, case));
        if let Some(incident) =
            session.incident.as_deref_mut().filter(|it| held && it.handling == Handling::Open)
        {
            incident.handling = Handling::Released;
        }
    }
}

pub fn probing_ends(pass: &Pass, outage: &Outage) -> Timestamp {
    outage.since + pass.policy.settings.outage.probe_for
}

/// A session that had used up its retries before the outage began is not revived by it, and one
/// that fails after probing has ended gets its ordinary retries.
fn holds(pass: &Pass, outage: &Outage, case: Case) -> bool {
    let Case { session, incident, failure } = case;
    let terms = pass.terms(session);
    let has_retries = incident.retries < terms.max_retries;
    let is_meant = match outage.is_presumed {
        true => !has_retries && !terms.has_own_caps && incident.alarm.is_some(),
        false => has_retries || incident.late_probes > 0 || failure.at >= outage.since - TOGETHER,
    };
    failure.fault == Fault::Transient
        && is_meant
        && case.bygone().is_none()
        && incident.handling != Handling::Halted
        && terms.max_retries > 0
        && incident.opened_at < probing_ends(pass, outage)
}

/// What the outage has in store for this session, if one holds it.
pub fn next(pass: &mut Pass, memory: &Memory, case: Case) -> Option<Next> {
    let provider = &case.session.seen.provider;
    let outage = memory.outages.get(provider).filter(|outage| holds(pass, outage, case))?;
    let is_prober = outage.prober.is_some_and(|(key, _)| key == case.session.key);
    let every = pass.policy.settings.outage.probe_every;
    if !is_prober || pass.reached(probing_ends(pass, outage)) {
        let wait = Next::Wait(format!("keeps its retries until {provider} answers again"));
        return (!outage.is_presumed).then_some(wait);
    }
    let (wait, reason) = if let Some(host) = elsewhere::prober(&memory.hub, provider, outage) {
        (
            every.max(FOLLOWER_WAIT),
            format!("try {provider}, unless {host}, which probes it, gets through"),
        )
    } else if outage.is_presumed {
        let incidents = of_provider(memory, provider).filter_map(|it| it.incident.as_deref());
        let doublings = incidents.map(|it| it.late_probes).sum::<u32>().min(20);
        let wait = every.times(f64::from(1 << doublings)).min(LONGEST_WAIT.max(every));
        (wait, format!("try whether {provider} answers again"))
    } else {
        (every, format!("probe {provider} for the others"))
    };
    Some(Next::Send { purpose: Purpose::Probe, due: outage.probed_at + wait, reason })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn retries_that_fail_together_leave_one_session_to_probe() {
        let (policy, mut memory) =
            (policy(""), memory(vec![failed("e", Fault::Transient, at(0)); 3]));
        let mut pass = Pass::new(&policy, at(10));
        super::super::incident::update(&mut pass, &mut memory);
        update(&mut pass, &mut memory);
        assert!(memory.outages.is_empty());
        let incidents = memory.sessions.values_mut().flat_map(|it| &mut it.incident);
        incidents.for_each(|it| it.retry_failed_at = Some(at(5)));
        update(&mut pass, &mut memory);
        assert_eq!(memory.outages["api"].prober, Some((S1, at(10))));
        assert_eq!(memory.outages["api"].began(), at(0));
    }

    #[test]
    fn hosts_find_an_outage_together_and_one_probes_for_all() {
        let policy = policy("outage.sessions = 2");
        let host = |name: &str| {
            let mut memory = memory([failed("e", Fault::Transient, at(0))]);
            (memory.hub.name, memory.hub.url) = (name.parse().unwrap(), Some("nats://hub".into()));
            super::super::incident::update(&mut Pass::new(&policy, at(10)), &mut memory);
            first(&mut memory).incident.as_mut().unwrap().retry_failed_at = Some(at(5));
            memory
        };
        let hear = |memory: &mut Memory, other: &Memory, second| {
            let state =
                HostState { providers: other.hub.providers.clone(), ..HostState::default() };
            memory
                .hub
                .hosts
                .insert(other.hub.name, KnownHost { state: state.into(), ..KnownHost::default() });
            let pass = &mut Pass::new(&policy, at(second));
            update(pass, memory);
            match next(pass, memory, Case::of(&memory.sessions[&S1]).unwrap()) {
                Some(Next::Send { due, .. }) => Some(Span::between(at(second), due)),
                _ => None,
            }
        };
        let (mut dev, mut lap) = (host("dev"), host("lap"));
        assert_eq!(hear(&mut dev, &lap, 10), None);
        assert_eq!(hear(&mut lap, &dev, 11), Some(policy.settings.outage.probe_every));
        assert_eq!(hear(&mut dev, &lap, 12), Some(FOLLOWER_WAIT));
        let began = |it: &Memory| elsewhere::began(&it.hub, "api", it.outages["api"].since);
        assert_eq!((began(&dev), began(&lap)), (Some(at(11)), Some(at(11))));

        first(&mut lap).seen.output_at = Some(at(20));
        hear(&mut lap, &dev, 21);
        hear(&mut dev, &lap, 22);
        assert!(
            dev.outages.is_empty()
                && first(&mut dev).incident.as_ref().unwrap().handling == Handling::Released
        );
    }
}
