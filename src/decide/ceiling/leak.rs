//! Follows each reply under a reached ceiling to its session, and adds up those that no stop has
//! prevented.

use jiff::Timestamp;

use super::scope::{covers_stray, subject};
use super::stop;
use crate::decide::pass::Pass;
use crate::model::{Amount, Hold, Leak, Memory, Session, Span, StopStage, Tally, text};

/// How far back the meter lists replies: longer than it can take to find one.
pub const WINDOW: Span = Span::mins(3);
/// A stop that works has ended the spending by then, even if it had to wait for a person's typing.
const STOPS_WITHIN: Span = Span::secs(15);
/// One reply may be a person's own run.
const FEWEST_REPLIES: u32 = 2;
const NAMED: usize = 10;

pub fn update(pass: &mut Pass, memory: &mut Memory, reached: &[Hold]) {
    if memory.ceilings.breaches.is_empty() || pass.observation.replies.is_empty() {
        return;
    }
    let holders = memory.holders();
    let mut found = Vec::new();
    // A clock that was set back leaves replies in the future.
    for reply in pass.observation.replies.iter().filter(|reply| reply.at <= pass.now) {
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
        let breach = memory.ceilings.breaches.get(&hold.ceiling);
        let counted = breach.and_then(|it| it.counted.get(&conversation.id));
        if counted < Some(&reply.at) {
            let grace_ends = holder.and_then(|session| stop::grace_ends(pass, memory, session));
            let leaked = (reply.at > grace_ends.unwrap_or(hold.at)).then(|| {
                let subject = subject(&hold.scope, memory, pass.policy);
                let is_late = is_late(hold, holder, reply.at, grace_ends);
                let spender = is_late.then(|| spender(holder, &reply.tally));
                (hold.kind, format!("the {} for {subject}", hold.kind), spender)
            });
            found.push((reply, hold.ceiling.clone(), holder.map(|it| it.key), leaked));
        }
    }
    for (reply, ceiling, key, leaked) in found {
        if let Some(session) = memory.session_mut(key) {
            session.replied_at = session.replied_at.max(Some(reply.at));
        }
        let Some(breach) = memory.ceilings.breaches.get_mut(&ceiling) else { continue };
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

/// Whether a stop should have prevented a reply at this time. `grace` is the end of any grace.
fn is_late(hold: &Hold, holder: Option<&Session>, at: Timestamp, grace: Option<Timestamp>) -> bool {
    let stoppable = holder.filter(|it| it.is_live() && !it.seen.is_one_shot());
    let stop_began = match stoppable.and_then(Session::stop_stage) {
        // This very reply will start its stop.
        Some(StopStage::Held { .. }) => return false,
        Some(StopStage::Interrupting { since, .. } | StopStage::Ending { since, .. }) => *since,
        Some(StopStage::Failed { .. }) => return at > hold.at,
        Some(StopStage::Ended { .. }) | None => hold.at,
    };
    at > grace.unwrap_or(stop_began).max(stop_began) + STOPS_WITHIN
}

fn spender(holder: Option<&Session>, Tally { conversation, cwd, .. }: &Tally) -> String {
    let Some(session @ Session { seen, runs, .. }) = holder else {
        let cwd = text::clip(&cwd.to_string_lossy(), 100);
        return format!("{} in {cwd}, whose process is not known", conversation.engine);
    };
    match runs.as_ref().and_then(|it| it.launcher.as_ref()) {
        Some(launcher) => format!("the runs of {} (pid {})", launcher.label, launcher.process.pid),
        None if session.is_live() => format!("{} (pid {})", seen.name, seen.process.pid),
        None => seen.name.clone(),
    }
}
