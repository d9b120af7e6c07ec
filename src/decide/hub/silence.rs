//! Tells a person, once and from one host, that another has gone silent at work, or that the hub has.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::decide::pass::{Pass, notice};
use crate::decide::want::{Wanted, Wants};
use crate::model::{
    Cause, Event, HubLoss, HubSighting, HubTrouble, Load, Memory, NeedKind, Reach, Span,
};

/// After the hub comes back, the others have found it again by then.
const REJOINED_WITHIN: Span = Span::secs(15);

pub fn wants(pass: &mut Pass, memory: &Memory, open: &BTreeSet<&Cause>, wants: &mut Wants) {
    let (hub, after) = (&memory.hub, pass.policy.settings.hub.offline_after);
    let reach = pass.observation.hub.as_ref().map(|it| &it.reach);
    let is_first = hub.heard().all(|(name, _)| name > hub.name);
    for (&name, host) in &hub.hosts {
        let is_missed = host.state.load == Load::AtWork && !host.state.is_stopped;
        let Some(since) = host.silent_since.filter(|_| is_missed) else { continue };
        let mut causes = open.iter().copied().chain(memory.dismissed.iter().map(|it| &it.cause));
        let standing = causes.find(|it| matches!(it, Cause::Silence(its, _) if *its == name));
        let mut reporters = hub.heard().filter(|(_, it)| it.state.reports.contains(&name));
        let is_wanted = match (standing, reach) {
            (Some(_), _) => reporters.all(|(other, _)| other > hub.name),
            (None, Some(&Reach::Connected(at))) => {
                let due = (since + after).max(at + after.max(REJOINED_WITHIN));
                is_first && reporters.next().is_none() && pass.reached(due)
            }
            (None, _) => false,
        };
        if is_wanted {
            let text = format!(
                "{name} had work under way, and has not been heard from since {}. If only its network is down, it goes on by itself within its share of any budget. If it is asleep or its daemon is dead, nothing watches its agents.",
                pass.clock(since)
            );
            let cause = standing.cloned().unwrap_or(Cause::Silence(name, since));
            wants.insert(cause, Wanted::named(name, NeedKind::Daemon, text));
        }
    }
}

/// No host can ask another whether the hub is gone, so they have agreed beforehand who would tell.
/// That is not the hub's own host, which may have gone with it.
pub fn of_hub(pass: &mut Pass, memory: &mut Memory, seen: &HubSighting) {
    let hub = &mut memory.hub;
    let trouble = match &seen.reach {
        Reach::Untried => return,
        Reach::Failed(trouble) => trouble.clone(),
        Reach::Connected(_) => {
            let own = (seen.own.runs_hub, hub.name);
            let is_speaker = hub.heard().all(|(name, it)| (it.state.runs_hub, name) > own);
            (hub.is_speaker, hub.loss) = (is_speaker, None);
            return;
        }
    };
    if hub
        .loss
        .as_ref()
        .is_none_or(|it| std::mem::discriminant(&it.trouble) != std::mem::discriminant(&trouble))
    {
        pass.log(None, Event::Problem(&trouble.to_string()));
    }
    let (since, is_told) =
        hub.loss.take().map_or((pass.now, false), |it| (it.since.min(pass.now), it.is_told));
    // While this host slept the others chose another, and it may have woken on some other network.
    hub.is_speaker &= memory.clock.woke_at.is_none_or(|at| at + Span::mins(1) < since);
    let is_ours = hub.is_speaker || matches!(trouble, HubTrouble::Refused(_));
    let is_due =
        is_ours && !is_told && pass.reached(since + pass.policy.settings.hub.offline_after);
    let at_work =
        hub.hosts.iter().filter(|(_, it)| it.state.load == Load::AtWork && !it.state.is_stopped);
    let at_work = at_work
        .map(|(name, it)| {
            format!("{name}{}", if it.state.runs_hub { " (which runs the hub)" } else { "" })
        })
        .join(", ");
    let text = format!(
        "Since {}, {trouble}. Each host that is running carries on alone, within its share of any budget.{}",
        pass.clock(since),
        if at_work.is_empty() {
            String::new()
        } else {
            format!(" Work was under way on {at_work}.")
        }
    );
    hub.loss = Some(HubLoss { trouble, since, is_told: is_told || is_due });
    if is_due {
        notice(pass, memory, text);
    }
}
