//! `fleet stop` and `fleet cap`: who may stop whom, who is stopped, and in what order.

use std::cmp::Reverse;

use super::{end, nesting};
use crate::decide::pass::Pass;
use crate::model::{
    Denial, EndState, Liveness, MemberEnd, MemberStopRequest, Membership, Memory, Selection,
    StopMethod, Wave, turn_down,
};

/// OpenFleet's rule 2. `agent` is the member that is asking.
pub fn person_only(agent: Option<&str>, what: &str) -> Result<(), Denial> {
    let Some(agent) = agent else { return Ok(()) };
    turn_down!(
        Refused,
        "refused: only a person may {what}, and this was run as the agent {agent} (by OPENFLEET_MEMBER, or from inside its session)"
    )
}

pub fn plan(
    pass: &Pass,
    memory: &Memory,
    request: &MemberStopRequest,
) -> Result<Vec<Wave>, Denial> {
    let MemberStopRequest { outline, selection, .. } = request;
    let here =
        pass.observation.members().filter(|it| it.place.fleet == outline.fleet && it.is_open());
    let running =
        std::collections::HashMap::<_, _>::from_iter(here.map(|it| (&it.place.member, it)));
    let is_within = |path: &[String]| match selection {
        Selection::Fleet => true,
        Selection::Swarm(swarm) => path.contains(swarm),
        Selection::Member(_) | Selection::BeyondCap(_) => false,
    };
    let chosen = outline.members.iter().filter(|(place, is_beyond)| match selection {
        Selection::Member(id) => place.member == *id,
        Selection::BeyondCap(swarm) => {
            *is_beyond
                && running.contains_key(&place.member)
                && place.is_under(&outline.fleet, swarm.as_ref())
        }
        _ => is_within(&place.swarms),
    });
    let mut members = Vec::from_iter(chosen.map(|(place, _)| place));
    authorise(request, &members)?;
    let mut swarms =
        Vec::from_iter(outline.swarms.iter().map(|it| &it.0).filter(|it| is_within(it)));
    members.sort_by_key(|place| Reverse(place.swarms.len()));
    swarms.sort_by_key(|path| Reverse(path.len()));

    let sessions = memory.by_member();
    let end = |place: &Membership| {
        let (found, session) = (running.get(&place.member), sessions.get(&place.id()).copied());
        let gone = found.filter(|it| matches!(it.liveness, Liveness::Gone { .. }));
        // A command can still find what we cannot see, so it is always tried.
        let tried =
            found.filter(|it| gone.is_none() || matches!(it.stop_method, StopMethod::Command(_)));
        MemberEnd {
            member: place.member.clone(),
            order: tried.map(|it| end::order(pass, memory, it, EndState::Stopped, session)),
            lost: gone.map(|it| end::line(pass, it, EndState::Lost, None)),
        }
    };
    let mut waves = Vec::new();
    while !members.is_empty() || !swarms.is_empty() {
        let mut pending = nesting::Pending::default();
        members.iter().for_each(|place| pending.add(place));
        let ends = members.extract_if(.., |it| !pending.is_below(it)).map(end).collect();
        let emptied =
            swarms.extract_if(.., |path| !members.iter().any(|it| it.swarms.starts_with(path)));
        let swarms = emptied.filter_map(|it| it.last().cloned()).collect();
        waves.push(Wave { members: ends, swarms });
    }
    Ok(waves)
}

/// An agent may stop what is under a swarm that it has spawned, but not itself.
fn authorise(request: &MemberStopRequest, chosen: &[&Membership]) -> Result<(), Denial> {
    let MemberStopRequest { agent, outline, selection } = request;
    let path = match selection {
        Selection::Fleet => return person_only(agent.as_deref(), "stop a whole fleet"),
        Selection::BeyondCap(_) => return person_only(agent.as_deref(), "set a ceiling"),
        Selection::Swarm(id) => {
            outline.swarms.iter().map(|it| &it.0).find(|it| it.last() == Some(id))
        }
        Selection::Member(_) => chosen.first().map(|place| &place.swarms),
    };
    let mut spawned = outline.swarms.iter().filter(|it| it.1).filter_map(|it| it.0.last());
    let is_own = spawned.any(|swarm| path.is_some_and(|path| path.contains(swarm)));
    let is_allowed = is_own && chosen.iter().all(|place| Some(&place.member) != agent.as_ref());
    let what = "stop what is outside the swarms that the caller spawned";
    person_only(agent.as_deref().filter(|_| !is_allowed), what)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    /// `top` is a root, `mid` is in the swarm `a`, and `deep` is in `a/b`, which the agent spawned.
    fn stop(agent: Option<&str>, selection: Selection) -> Result<Vec<String>, Denial> {
        let path = |depth| Vec::from_iter(["a", "b"].into_iter().take(depth).map(String::from));
        let place = |(member, depth): (&str, _)| {
            (Membership { fleet: "f".into(), member: member.into(), swarms: path(depth) }, false)
        };
        let (members, swarms) = (
            [("top", 0), ("mid", 1), ("deep", 2)].map(place).into(),
            vec![(path(1), false), (path(2), true)],
        );
        let outline = FleetOutline { fleet: "f".into(), members, swarms };
        let request = MemberStopRequest { agent: agent.map(String::from), outline, selection };
        let waves = plan(&Pass::new(&policy(""), at(0)), &memory([]), &request)?;
        let names = |wave: Wave| wave.members.into_iter().map(|it| it.member).chain(wave.swarms);
        Ok(waves.into_iter().flat_map(names).collect())
    }

    #[test]
    fn nested_swarms_go_first() {
        assert_eq!(stop(None, Selection::Fleet).unwrap(), ["deep", "b", "mid", "a", "top"]);
    }

    #[test]
    fn an_agent_stops_only_what_it_spawned_and_never_itself() {
        assert_eq!(stop(Some("mid"), Selection::Swarm("b".into())).unwrap(), ["deep", "b"]);
        assert!(stop(Some("mid"), Selection::Swarm("a".into())).is_err());
        assert!(stop(Some("deep"), Selection::Member("deep".into())).is_err());
    }
}
