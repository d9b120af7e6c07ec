//! Divides each conversation that several members have held, so that no reply counts for two.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;

use super::check::Check;
use crate::model::{SessionId, Span, Stretch};

struct Claim {
    check: usize,
    /// The life of its member.
    from: Timestamp,
    until: Timestamp,
    /// When the member took the conversation up, as far as that is known.
    taken: Vec<Timestamp>,
}

pub fn divide(checks: &mut [Check]) {
    let mut holders: HashMap<&SessionId, Vec<usize>> = HashMap::new();
    for (index, check) in checks.iter().enumerate() {
        for id in &check.member.period.conversations {
            holders.entry(id).or_default().push(index);
        }
    }
    let mut ceded = vec![BTreeSet::new(); checks.len()];
    for (id, indices) in holders.into_iter().filter(|(_, indices)| indices.len() > 1) {
        let claims = Vec::from_iter(indices.into_iter().map(|index| claim(checks, index, id)));
        for (loser, owner, from, until) in overlaps(&claims) {
            let stretch = Stretch { conversation: id.clone(), from, until };
            ceded[loser].insert((checks[owner].member.place.id(), stretch));
        }
    }
    // A member is no longer followed a day after its end, and what was its own stays so.
    let any_ceded = checks.iter().any(|check| !check.tracking.history.ceded.is_empty());
    let followed: HashSet<String> =
        checks.iter().filter(|_| any_ceded).map(|check| check.member.place.id()).collect();
    for (check, fresh) in checks.iter_mut().zip(ceded) {
        let ceded = &mut check.tracking.history.ceded;
        ceded.retain(|(owner, it)| !followed.contains(owner) && it.until < Timestamp::MAX);
        ceded.extend(fresh);
        check.member.period.ceded = ceded.iter().map(|(_, stretch)| stretch.clone()).collect();
    }
}

fn claim(checks: &[Check], index: usize, id: &SessionId) -> Claim {
    let Check { member, tracking, named, .. } = &checks[index];
    let (from, until) = (member.period.from, member.period.until.unwrap_or(Timestamp::MAX));
    let seen =
        tracking.history.taken.iter().filter(|(it, _)| it == id).map(|(_, at)| *at.max(&from));
    // A start line's time is cut to its second, in which another member may still have had it.
    let started = named.contains(id).then(|| from + Span::secs(1));
    Claim { check: index, from, until, taken: seen.chain(started).collect() }
}

/// Each time in which a member lived and another had the conversation: the two, and that time.
/// Of those alive, the one that took it up last has it, and before any did, the oldest.
fn overlaps(claims: &[Claim]) -> Vec<(usize, usize, Timestamp, Timestamp)> {
    let times = claims.iter().flat_map(|it| it.taken.iter().chain([&it.from, &it.until]));
    let times = Vec::from_iter(BTreeSet::from_iter(times.copied()));
    let mut overlaps = Vec::new();
    for (&from, &until) in times.iter().zip(&times[1..]) {
        let alive = claims.iter().filter(|it| (it.from..it.until).contains(&from));
        let rank = |it: &&Claim| {
            let taken = it.taken.iter().copied().filter(|&at| at <= from).max();
            (taken.map(|at| (at, it.check)), Reverse(it.check))
        };
        let Some(owner) = alive.clone().max_by_key(rank) else { continue };
        let others = alive.filter(|it| it.check != owner.check);
        overlaps.extend(others.map(|it| (it.check, owner.check, from, until)));
    }
    overlaps
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SpendPeriod;

    #[test]
    fn every_moment_of_a_shared_conversation_counts_for_exactly_one_living_member() {
        let (at, id) = (|second| Timestamp::from_second(second).unwrap(), SessionId("c".into()));
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let claim = |check| {
                let (from, length) = (random.i64(0..20), random.i64(1..20));
                let taken = (0..random.u8(0..3)).map(|_| at(random.i64(from..40))).collect();
                Claim { check, from: at(from), until: at(from + length), taken }
            };
            let claims = Vec::from_iter((0..4).map(claim));
            let period = |claim: &Claim| {
                let lost = overlaps(&claims).into_iter().filter(|it| it.0 == claim.check);
                let stretch =
                    |(_, _, from, until)| Stretch { conversation: id.clone(), from, until };
                let (from, until, ceded) =
                    (claim.from, Some(claim.until), lost.map(stretch).collect());
                SpendPeriod { conversations: [id.clone()].into(), from, until, ceded }
            };
            let counted = Vec::from_iter(claims.iter().flat_map(|it| period(it).times_of(&id)));
            for moment in (0..40).map(at) {
                let is_held = claims.iter().any(|it| (it.from..it.until).contains(&moment));
                let count = counted.iter().filter(|time| time.contains(&moment)).count();
                assert_eq!(count, usize::from(is_held), "seed {seed} at {moment}");
            }
        }
    }
}
