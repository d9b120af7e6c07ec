//! The needs that tell a person what a ceiling has stopped, why, and how to carry on.

use std::collections::{BTreeMap, BTreeSet};

use super::escalate::{Wanted, Wants};
use super::{Pass, enforce};
use crate::model::{Memory, Need, NeedId, NeedKind, Restraint, Session, Span};

/// A need waits this long for the stops to take effect, so that it can say how each went.
pub const SETTLE: Span = Span::secs(15);

pub fn cause(held: &Restraint) -> String {
    format!("ceiling {} {}", held.kind, held.ceiling)
}

/// Whether the need for its ceiling has gone out, so that what happens now takes a notice.
pub fn is_told(needs: &BTreeMap<NeedId, Need>, held: &Restraint) -> bool {
    let cause = cause(held);
    needs.values().any(|need| need.cause == cause)
}

/// One for each ceiling, however many sessions it holds.
pub fn wants(pass: &mut Pass, memory: &Memory, open: &BTreeSet<&str>, wants: &mut Wants) {
    let mut groups: BTreeMap<String, Vec<(&Session, &Restraint)>> = BTreeMap::new();
    for session in memory.sessions.values().filter(|session| session.is_listed(pass.now)) {
        if let Some(held) = session.restraint.as_ref().filter(|held| {
            !held.scope.is_fleet() && (held.affected || held.kind == NeedKind::Budget)
        }) {
            groups.entry(cause(held)).or_default().push((session, held));
        }
        if let Some(failure) = session
            .ending
            .as_ref()
            .and_then(|ending| ending.failure.as_ref())
            .filter(|_| session.is_live())
        {
            let kind = session.restraint.as_ref().map_or(NeedKind::Err, |held| held.kind);
            let text = format!(
                "It could NOT be stopped, and may still be spending (pid {}): {failure}",
                session.seen.process.pid
            );
            wants.insert(
                format!("unstoppable {}", session.key),
                Wanted::about(session, kind, text, false),
            );
        }
    }
    for (cause, mut members) in groups {
        let (_, held) = members[0];
        let is_stopping = |&(session, _): &(&Session, _)| {
            enforce::is_spending(session)
                || session.ending.as_ref().is_some_and(|ending| ending.busy)
        };
        if !open.contains(cause.as_str())
            && members.iter().any(is_stopping)
            && !pass.reached(held.at + SETTLE)
        {
            continue;
        }
        if members.iter().any(|(_, held)| held.affected) {
            members.retain(|(_, held)| held.affected);
        }
        // The remedy comes before the list, which a long fleet may have cut short.
        let lines = members
            .iter()
            .map(|(session, _)| format!("\n{} {}.", session.seen.name, fate(session)));
        let text = format!("{} {}{}", held.reason, held.remedy, lines.collect::<String>());
        wants.insert(cause, Wanted::about_all(members[0].0, members.len(), held.kind, text));
    }
}

/// What follows a session's name in an account of a stop.
pub fn fate(session: &Session) -> String {
    let tried = session.restraint.as_ref().is_some_and(|held| held.tried_at.is_some());
    match &session.ending {
        Some(ending) if ending.done || !session.is_live() => {
            let draft = ending
                .draft
                .as_ref()
                .map_or(String::new(), |path| format!("; its draft is in {}", path.display()));
            let resume = session
                .seen
                .resume_line
                .as_ref()
                .map_or(String::new(), |line| format!("; to resume it, run `{line}`"));
            format!("was ended, since {}{draft}{resume}", ending.reason)
        }
        _ if !session.is_live() => "has exited".into(),
        None if session.is_halted() => enforce::HALTED.into(),
        _ if enforce::is_spending(session) => {
            "is still working, and will be stopped once nobody is typing in it".into()
        }
        _ if tried => "was interrupted, and is held".into(),
        _ => "is held".into(),
    }
}
