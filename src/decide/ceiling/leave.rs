//! Whether a session that asks before each request to its model may make the next.

use jiff::Timestamp;

use super::scope::covers;
use crate::model::{Budget, Gauged, Memory, Purpose, Session, Spend, StopStage};
use crate::policy::Policy;

/// Why not. A person's own prompt is exempt for as long as it would not be interrupted.
pub fn refusal(memory: &Memory, session: &Session, now: Timestamp) -> Option<String> {
    let hold = session.hold()?;
    let is_spared = matches!(session.stop_stage(), Some(StopStage::Held { spared_until: Some(until), .. }) if now < *until);
    // Its turn can begin before we have heard that it has arrived.
    let is_sent =
        memory.mail_for(session.key).any(|it| it.purpose == Purpose::Person && it.has_begun());
    (!is_spared && !is_sent).then(|| format!("{} {}", hold.reason, hold.remedy))
}

/// Whether this much more spend, were all of it this session's, would use up one of its budgets.
pub fn could_cross(
    ceilings: &[Gauged],
    memory: &Memory,
    policy: &Policy,
    session: &Session,
    more: Spend,
) -> bool {
    let is_crossed = |left| match left {
        Budget::Usd(usd) => more.usd >= usd,
        Budget::Tokens(tokens) => more.tokens >= tokens,
    };
    !session.ignored
        && ceilings.iter().any(|(ceiling, gauge)| {
            let is_its = || match ceiling.scope.is_fleet() {
                true => session.membership.is_some(),
                false => covers(&ceiling.scope, session, memory, policy),
            };
            let open = gauge.as_ref().filter(|gauge| !gauge.is_reached(100));
            open.and_then(|gauge| gauge.short_of(100)).is_some_and(is_crossed) && is_its()
        })
}
