//! Waits out a usage limit, and lets the engine's own resume go first.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use itertools::Itertools;
use jiff::Timestamp;

use super::case::{Case, Next};
use crate::decide::pass::Pass;
use crate::model::{
    Event, Failure, Fault, Handling, Incident, Memory, Notice, OwnResume, Purpose, Session, Span,
    State, text,
};

/// Resume times this close together share one notice.
const SAME_RESET: Span = Span::mins(15);
/// A server that works out its reset afresh for each error gives times this close together.
const DRIFT: Span = Span::secs(5);

pub fn next(pass: &Pass, standing: &Standing, case: Case) -> Next {
    let max = pass.policy.settings.usage_limit.max_resumes;
    if case.failure.own_resume == OwnResume::Cancelled {
        return Next::List("not resumed, since a person cancelled the automatic continue".into());
    }
    if case.incident.resumes >= max {
        let tries = text::counted(max, "resume", "resumes");
        return Next::Escalate(format!("still at its usage limit after {tries} (max_resumes)"));
    }
    let reason = match (reset(case), case.failure.own_resume) {
        (None, _) if case.failure.unzoned_reset.is_some() => {
            "try whether the usage limit has lifted, since its reset time names no zone"
        }
        (None, _) => "try whether the usage limit has lifted",
        (Some(_), OwnResume::Armed) => "resume after the reset, unless it does so by itself",
        (Some(_), _) => "resume after the reset",
    };
    Next::Send { purpose: Purpose::Resume, due: standing.due(pass, case), reason: reason.into() }
}

/// A reset that had passed when the error was written is one that did not happen.
fn reset(case: Case) -> Option<Timestamp> {
    case.failure.resets_at.filter(|&reset| reset > case.failure.at)
}

fn own_due(pass: &Pass, case: Case) -> Timestamp {
    let settings = &pass.policy.settings.usage_limit;
    let (failure, every) = (case.failure, settings.probe_every);
    let probe = || {
        // No cap counts these, so they must not follow each other without a pause.
        let every = every.max(Span::secs(1));
        // Zones differ by half hours, so steps from the first of them meet the reset in any other.
        let first = failure.unzoned_reset?.earliest() + settings.grace;
        let steps =
            Span::between(first, failure.at).steps(every) + usize::from(first <= failure.at);
        Some(first + every.times(steps as f64))
    };
    reset(case).map(|reset| reset + settings.grace).or_else(probe).unwrap_or(failure.at + every)
}

/// Takes back the count of a resume that only showed a reset to be in another zone. These end when
/// the time has passed everywhere, and one that meets a new time counts like any other.
pub fn discount_probe(incident: &mut Incident, sends: &mut Vec<Timestamp>, failure: &Failure) {
    let before = std::mem::replace(&mut incident.unzoned_reset, failure.unzoned_reset);
    let is_same = before.zip(failure.unzoned_reset).is_some_and(|(before, now)| {
        (before.latest() - DRIFT..before.latest() + DRIFT).contains(&now.latest())
    });
    let is_probe = |at: Timestamp| before.is_some_and(|reset| at < reset.latest());
    if is_same
        && matches!(incident.handling, Handling::Answered(Purpose::Resume, at) if is_probe(at))
    {
        incident.resumes = incident.resumes.saturating_sub(1);
        sends.pop();
    }
}

/// When the limit that it met was over, as far as its error says.
pub fn lifted_at(case: Case) -> Timestamp {
    reset(case).unwrap_or(case.failure.at)
}

/// An account at one provider: one config directory can serve several gateways, each with limits of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Payer(u64);

pub fn payer(Session { seen, .. }: &Session) -> Payer {
    let mut hasher = DefaultHasher::new();
    (seen.account.dir.as_os_str(), seen.account.billing, &seen.provider).hash(&mut hasher);
    Payer(hasher.finish())
}

pub fn last_replies(memory: &Memory) -> HashMap<Payer, Option<Timestamp>> {
    memory.sessions.values().map(|it| (payer(it), it.seen.output_at)).into_grouping_map().max()
}

fn limited(memory: &Memory) -> impl Iterator<Item = Case<'_>> {
    memory
        .sessions
        .awake()
        .filter_map(Case::of)
        .filter(|case| case.failure.fault == Fault::UsageLimit)
}

/// For each limit of each account, the errors since that account's last reply, the latest first. Each
/// has its time, and the latest time at which it or a later one is due.
pub struct Standing<'a>(HashMap<(Payer, &'a Option<String>), Vec<[Timestamp; 2]>>);

impl<'a> Standing<'a> {
    pub fn of(pass: &Pass, memory: &'a Memory) -> Standing<'a> {
        let mut errors: HashMap<_, Vec<_>> = HashMap::new();
        for case in limited(memory) {
            let key = (payer(case.session), &case.failure.limit);
            errors.entry(key).or_default().push([case.failure.at, own_due(pass, case)]);
        }
        if errors.is_empty() {
            return Standing(errors);
        }
        let output_at = last_replies(memory);
        for ((account, _), errors) in &mut errors {
            errors.retain(|[at, _]| output_at[account] <= Some(*at));
            errors.sort_by(|a, b| b.cmp(a));
            for index in 1..errors.len() {
                errors[index][1] = errors[index][1].max(errors[index - 1][1]);
            }
        }
        Standing(errors)
    }

    /// A session that hit the same limit after this one's reset has shown that it still stands.
    fn due(&self, pass: &Pass, case: Case) -> Timestamp {
        let errors =
            self.0.get(&(payer(case.session), &case.failure.limit)).map_or(&[][..], |it| it);
        let since = &errors[..errors.partition_point(|[at, _]| *at >= lifted_at(case))];
        since.last().map_or(Timestamp::MIN, |it| it[1]).max(own_due(pass, case))
    }
}

/// One notice for each account and reset, however many sessions hit the limit.
pub fn announce(pass: &mut Pass, memory: &mut Memory) {
    let announced =
        memory.sessions.awake().filter_map(|it| Some((it.incident.as_deref()?.announced?, it)));
    let mut announced = Vec::from_iter(announced.map(|(at, it)| (payer(it), at)));
    for key in memory.awake_where(|session| session.state == State::Limited) {
        let session = &memory.sessions[&key];
        let Some(case) = Case::of(session).filter(|&case| will_resume(memory, case)) else {
            continue;
        };
        let due = own_due(pass, case);
        let covers = |told: Timestamp| {
            reset(case).is_none() || (told - SAME_RESET..told + SAME_RESET).contains(&due)
        };
        if case.incident.announced.is_some_and(covers) {
            continue;
        }
        let own = payer(session);
        let told = announced.iter().any(|&(account, at)| account == own && covers(at));
        announced.push((own, due));
        let news = (!told).then(|| news(pass, memory, case, due));
        let account = news
            .as_ref()
            .and_then(|_| memory.quota_of(session))
            .and_then(|quota| quota.fingerprint());
        let topic = account
            .zip(reset(case))
            .map(|(it, at)| format!("limit {it} {}", (at.as_second() + 900) / 3600));
        if let Some(incident) =
            memory.sessions.get_mut(&key).and_then(|s| s.incident.as_deref_mut())
        {
            incident.announced = Some(due);
        }
        if let Some(text) = news {
            pass.log(memory.session(key), Event::Notice(&text));
            memory.notify.notices.push(Notice { text, waits_until: Some(due), topic });
        }
    }
}

fn will_resume(memory: &Memory, case: Case) -> bool {
    case.bygone().is_none()
        && case.failure.own_resume != OwnResume::Cancelled
        && !memory.is_paused(case.session)
        && !case.session.is_held()
}

fn news(pass: &Pass, memory: &Memory, case: Case, due: Timestamp) -> String {
    let names: Vec<&str> = limited(memory)
        .filter(|other| payer(other.session) == payer(case.session))
        .filter(|&other| will_resume(memory, other) && other.failure.limit == case.failure.limit)
        .map(|other| other.session.seen.name.as_str())
        .collect();
    let (names, due) = (text::clip(&names.join(", "), 200), pass.clock(due));
    match reset(case) {
        Some(reset) => format!(
            "Usage limit reached ({names}). It resets at {}, and the account's sessions will resume from {due}.",
            pass.clock(reset)
        ),
        None => format!(
            "Usage limit reached ({names}), with {}. One session will try to resume at {due}, and then every {}.",
            match case.failure.unzoned_reset {
                Some(_) => "a reset time that names no zone",
                None => "no reset time to go by",
            },
            pass.policy.settings.usage_limit.probe_every
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::recovery::{incident, plan};
    use crate::decide::testing::*;

    /// Plays a limit that lifts at `lifts`, and whose error at each time names the reset that
    /// `says` gives. Returns the times of the resumes, and the alarm.
    fn night(lifts: Timestamp, says: impl Fn(Timestamp) -> Timestamp) -> (Vec<Timestamp>, bool) {
        let (policy, mut memory) = (policy(""), memory([IDLE]));
        let mut resumes = Vec::new();
        let mut now = at(0);
        while now < lifts {
            let unzoned_reset = Some(Unzoned::from_utc(says(now))).filter(|it| it.latest() > now);
            let (id, fault) = (now.to_string(), Fault::UsageLimit);
            let failure = Failure { id, at: now, fault, unzoned_reset, ..Failure::default() };
            first(&mut memory).seen.activity = Activity::Failed(failure);
            let mut pass = Pass::new(&policy, now);
            incident::update(&mut pass, &mut memory);
            plan::update(&mut pass, &mut memory);
            let session = first(&mut memory);
            let Some(due) = session.plan.as_ref().unwrap().at else {
                return (resumes, session.incident.as_deref().unwrap().alarm.is_some());
            };
            let open = session.incident.as_deref_mut().unwrap();
            open.resumes += 1;
            open.handling = Handling::Answered(Purpose::Resume, due);
            session.sends.push(due);
            resumes.push(due);
            now = due + Span::secs(1);
        }
        (resumes, false)
    }

    #[test]
    fn a_reset_with_no_zone_is_met_in_every_zone_before_a_cap_runs_out() {
        for lifts in [at(1234), at(5 * 3600 - 7), at(6 * 86_400 + 99)] {
            for half_hours in -24..=28 {
                let reading = at(lifts.as_second() - at(0).as_second() + half_hours * 1800);
                let (resumes, is_alarmed) = night(lifts, |_| reading);
                let last = *resumes.last().unwrap();
                assert_eq!((last, is_alarmed), (lifts + Span::mins(2), false), "{half_hours}");
                assert!(resumes.len() <= 53, "{half_hours}: {}", resumes.len());
            }
        }
    }

    #[test]
    fn probing_ends_if_the_reset_never_comes_or_keeps_moving() {
        let never = at(100 * 86_400);
        let (resumes, is_alarmed) = night(never, |_| at(3600));
        let counted = resumes.iter().filter(|&&it| it > at(13 * 3600)).count();
        assert_eq!((counted, is_alarmed), (12, true));
        let (resumes, is_alarmed) = night(never, |now| now + Span::mins(70));
        assert_eq!((resumes.len(), is_alarmed), (12, true));
    }
}
