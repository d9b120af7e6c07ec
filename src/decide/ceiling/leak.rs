//! Follows each reply under a reached ceiling to its session, and adds up those that no stop has
//! prevented.

use jiff::Timestamp;

use super::scope::covers_stray;
use super::{stop, subject};
use crate::decide::Pass;
use crate::model::{
    Amount, Hold, Leak, Memory, Observation, Reply, Session, Span, StopStage, Tally, text,
};

/// How far back the meter lists replies: longer than it can take to find one.
pub const WINDOW: Span = Span::mins(3);
/// A stop that works has ended the spending by then, even if it had to wait for a person's typing.
const STOPS_WITHIN: Span = Span::secs(15);
/// One reply may be a person's own run.
const FEWEST_REPLIES: u32 = 2;
const NAMED: usize = 10;

pub fn update(pass: &mut Pass, memory: &mut Memory, observation: &Observation, reached: &[Hold]) {
    if memory.fleet.breaches.is_empty() || observation.replies.is_empty() {
        return;
    }
    let holders = memory.holders();
    let mut found = Vec::new();
    // A clock that was set back leaves replies in the future.
    for reply in observation.replies.iter().filter(|reply| reply.at <= pass.now) {
        let conversation = &reply.tally.conversation;
        let holder = holders.get(&conversation.id).copied().filter(|it| it.has_held(conversation));
        let is_under = |hold: &&Hold| {
            hold.lasts_from.is_none() && covers_stray(&hold.scope, &reply.tally, pass.policy)
        };
        let hold = match holder {
            Some(session) if session.ignored => None,
            Some(session) if session.is_held() => session.hold(),
            // A session that has gone was not there to be held.
            Some(session) if session.is_live() => None,
            _ if pass.policy.ignores_dir(conversation.engine, &reply.tally.cwd) => None,
            _ => reached.iter().find(is_under),
        };
        let Some(hold) = hold else { continue };
        let counted = memory
            .fleet
            .breaches
            .get(&hold.ceiling)
            .and_then(|it| it.counted.get(&conversation.id));
        if counted < Some(&reply.at) {
            let grace_ends = holder.and_then(|session| stop::grace_ends(pass, memory, session));
            let leaked = (reply.at > grace_ends.unwrap_or(hold.at)).then(|| {
                let ceiling =
                    format!("the {} for {}", hold.kind, subject(&hold.scope, memory, pass.policy));
                (
                    hold.kind,
                    ceiling,
                    is_late(hold, holder, reply, grace_ends).then(|| spender(holder, &reply.tally)),
                )
            });
            found.push((reply, hold.ceiling.clone(), holder.map(|it| it.key), leaked));
        }
    }
    for (reply, ceiling, key, leaked) in found {
        if let Some(session) = key.and_then(|key| memory.sessions.get_mut(&key)) {
            session.replied_at = session.replied_at.max(Some(reply.at));
        }
        let Some(breach) = memory.fleet.breaches.get_mut(&ceiling) else { continue };
        breach.counted.retain(|_, at| pass.now < *at + WINDOW.times(2.0));
        breach.counted.insert(reply.tally.conversation.id.clone(), reply.at);
        let Some((kind, ceiling, spender)) = leaked else { continue };
        let leak = breach.leak.get_or_insert_with(|| {
            // A model can be free of charge under a budget in tokens.
            let amount = Amount::least_of(reply.tally.spend);
            Leak { kind, ceiling, amount, replies: 0, spenders: Default::default(), told: None }
        });
        leak.amount.value += Amount::of(reply.tally.spend, Some(&leak.amount)).value;
        let Some(spender) = spender else { continue };
        leak.replies += 1;
        leak.spenders.extend((leak.spenders.len() < NAMED).then_some(spender));
        let has_doubled =
            leak.told.as_ref().is_none_or(|told| leak.amount.value >= told.value + told.value);
        if leak.replies >= FEWEST_REPLIES && has_doubled {
            leak.told = Some(leak.amount.clone());
        }
    }
}

/// Whether a stop should have prevented it.
fn is_late(
    hold: &Hold,
    holder: Option<&Session>,
    reply: &Reply,
    grace_ends: Option<Timestamp>,
) -> bool {
    let stage =
        holder.filter(|it| it.is_live() && !it.seen.one_shot).and_then(|it| it.stop.as_ref());
    let stop_began = match stage.map(|stop| &stop.stage) {
        // This very reply will start its stop.
        Some(StopStage::Held { .. }) => return false,
        Some(StopStage::Interrupting { since, .. } | StopStage::Ending { since, .. }) => *since,
        Some(StopStage::Failed { .. }) => return reply.at > hold.at,
        Some(StopStage::Ended { .. }) | None => hold.at,
    };
    reply.at > grace_ends.unwrap_or(stop_began).max(stop_began) + STOPS_WITHIN
}

fn spender(holder: Option<&Session>, Tally { conversation, cwd, .. }: &Tally) -> String {
    match holder {
        Some(session)
            if let Some(launcher) = session.runs.as_ref().and_then(|it| it.launcher.as_ref()) =>
        {
            format!("the runs of {} (pid {})", launcher.label, launcher.process.pid)
        }
        Some(session) if session.is_live() => {
            format!("{} (pid {})", session.seen.name, session.seen.process.pid)
        }
        Some(session) => session.seen.name.clone(),
        None => format!(
            "{} in {}, whose process is not known",
            conversation.engine,
            text::clip(&cwd.to_string_lossy(), 100)
        ),
    }
}
