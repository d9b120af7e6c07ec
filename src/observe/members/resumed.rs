//! Finds the sessions that work on after their member has ended. Only our own hooks would make a new
//! member of one, and without that it would spend under no ceiling.

use std::collections::HashMap;

use jiff::Timestamp;

use super::trace::{Case, cli_of};
use crate::host::process;
use crate::model::{Activity, SessionId, Sighting, Span, Successor, is_ahead};
use crate::openfleet::{Home, herd};

/// A turn shows as begun before its hooks have run, and they may refuse it.
const PROMPT_LANDS: Span = Span::secs(3);

/// A member that has ended, and the first moment that was not its own.
#[derive(Clone)]
pub struct Ended {
    pub fleet: String,
    pub member: String,
    pub until: Timestamp,
}

#[derive(Default)]
pub struct Found {
    pub successors: Vec<Successor>,
    /// One has just begun a turn, and its transcript is about to say whether a prompt got through.
    pub is_imminent: bool,
}

/// `strays` are no running member. `seat` gives the member that a hook has tied a conversation to,
/// if there is one, with its end, if it has one.
pub fn successors(
    strays: &[&Sighting],
    cases: &[Case],
    seat: impl Fn(&SessionId) -> Option<Option<Ended>>,
    home: &Home,
    now: Timestamp,
) -> Found {
    let mut ended = Vec::from_iter(cases.iter().filter(|it| !it.is_running && !strays.is_empty()));
    ended.sort_by_key(|case| case.member.stint.until);
    let (mut by_conversation, mut by_cli) = (HashMap::new(), HashMap::new());
    for case in ended {
        by_conversation.extend(case.member.stint.conversations.iter().map(|id| (id, case)));
        by_cli.extend(case.clis().map(|cli| (cli, case)));
    }
    let predecessor = |seen: &Sighting, id: &SessionId| {
        let seated = match seat(id) {
            Some(None) => return None,
            // Its case has the true time of an end that is dated ahead.
            seated => seated.flatten().filter(|it| !is_ahead(it.until, now)),
        };
        let cases = [by_conversation.get(id), cli_of(seen).and_then(|cli| by_cli.get(&cli))];
        let followed = cases.into_iter().flatten().filter_map(|Case { member, .. }| {
            let (fleet, until) = (member.place.fleet.clone(), member.stint.until?);
            Some(Ended { fleet, member: member.place.member.clone(), until })
        });
        followed.chain(seated).max_by_key(|it| it.until)
    };
    let mut found = Found::default();
    for (seen, id) in strays.iter().filter_map(|seen| Some((seen, seen.id.as_ref()?))) {
        match predecessor(seen, id) {
            Some(before) if is_changing_hands(seen, before.until, now) => found.is_imminent = true,
            Some(before) if has_worked(seen, before.until, now) => {
                found.successors.push(describe(seen, id, before, home));
            }
            Some(before) if is_working(seen) && seen.since > before.until => {
                found.is_imminent |= now < seen.since + PROMPT_LANDS;
            }
            _ => {}
        }
    }
    found
}

fn is_working(seen: &Sighting) -> bool {
    matches!(seen.activity, Activity::Working { .. })
}

/// A turn has just begun in a server, which has yet to name the CLI that took the thread over from
/// one that has gone. The new one says which fleet it joins, and has to be ended with it.
fn is_changing_hands(seen: &Sighting, until: Timestamp, now: Timestamp) -> bool {
    let began = seen.prompted_at.max(is_working(seen).then_some(seen.since));
    began.is_some_and(|at| at > until && now < at + PROMPT_LANDS && !is_ahead(at, now))
        && cli_of(seen).is_some_and(|cli| matches!(process::same(cli), Ok(None)))
}

/// Being resumed is not yet work, though the CLI may then close the last turn with a line of its own.
/// Nor is what was written before the clock was set back, which would follow every end.
fn has_worked(seen: &Sighting, until: Timestamp, now: Timestamp) -> bool {
    let is_since = |at: Option<Timestamp>| {
        at.is_some_and(|at| at > until.max(seen.attached_at) && !is_ahead(at, now))
    };
    let has_replied = seen.attached_at < until && is_since(seen.output_at);
    is_since(seen.prompted_at) || (is_since(seen.progress_at) && (is_working(seen) || has_replied))
}

fn describe(seen: &Sighting, id: &SessionId, before: Ended, home: &Home) -> Successor {
    let cli = cli_of(seen).and_then(|cli| process::same(cli).ok()?);
    let is_resumed = cli.as_ref().is_some_and(|cli| cli.started_at > before.until);
    let (mut environment, command) = cli
        .map(|cli| (process::environment(cli.id.pid), process::command(cli.id.pid)))
        .unwrap_or_default();
    let mut variable = |name| environment.remove(name).filter(|value| !value.trim().is_empty());
    let (fleet, beside) = match variable("OPENFLEET_FLEET") {
        _ if !is_resumed => (before.fleet, Some(before.member.clone())),
        Some(wanted) => (home.meant(wanted.trim()), variable("OPENFLEET_MEMBER")),
        None => (home.current(), None),
    };
    Successor {
        fleet,
        continues: before.member,
        beside,
        conversation: id.clone(),
        engine: seen.engine,
        one_shot: seen.one_shot,
        cwd: seen.cwd.clone(),
        bypasses: herd::bypasses(&command),
        from: before.until.max(seen.attached_at),
    }
}
