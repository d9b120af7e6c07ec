//! Finds the sessions that work on after their member has ended. Only our own hooks would make a new
//! member of one, and without that it would spend under no ceiling.

use std::collections::HashMap;

use jiff::Timestamp;

use super::check::{Check, cli_of};
use super::fleets::Fleets;
use crate::host::process;
use crate::model::{Activity, Member, SessionId, Sighting, Span, Successor, is_ahead};
use crate::openfleet::{Home, herd};

/// A turn shows as begun before its hooks have run, and they may refuse it.
const PROMPT_LANDS: Span = Span::secs(3);

/// A member that has ended, and the first moment that was not its own.
struct Ended<'a> {
    fleet: &'a str,
    member: &'a str,
    until: Timestamp,
}

#[derive(Default)]
pub struct Found {
    pub successors: Vec<Successor>,
    /// One has just begun a turn, and its transcript is about to say whether a prompt got through.
    pub is_imminent: bool,
}

/// `strays` are no running member.
pub fn successors(strays: &[&Sighting], all: &[Check], fleets: &Fleets, now: Timestamp) -> Found {
    let mut ended = Vec::from_iter(all.iter().filter(|it| !it.is_running && !strays.is_empty()));
    ended.sort_by_key(|check| check.member.period.until);
    let (mut by_conversation, mut by_cli) = (HashMap::new(), HashMap::new());
    for check in ended {
        by_conversation.extend(check.member.period.conversations.iter().map(|id| (id, check)));
        by_cli.extend(check.clis().map(|cli| (cli, check)));
    }
    let predecessor = |seen: &Sighting, id: &SessionId| {
        if fleets.is_spoken_for(id) {
            return None;
        }
        let linked = fleets.links.of_conversation(id).and_then(|it| {
            Some(Ended { fleet: &it.fleet, member: &it.member, until: fleets.until(it)? })
        });
        // Its check has the true time of an end that is dated ahead.
        let linked = linked.filter(|it| !is_ahead(it.until, now));
        let checks = [by_conversation.get(id), cli_of(seen).and_then(|cli| by_cli.get(&cli))];
        let followed = checks.into_iter().flatten().filter_map(|&check| {
            let Member { place, period, .. } = &*check.member;
            Some(Ended { fleet: &place.fleet, member: &place.member, until: period.until? })
        });
        followed.chain(linked).max_by_key(|it| it.until)
    };
    let mut found = Found::default();
    for (seen, id) in strays.iter().filter_map(|seen| Some((seen, seen.id.as_ref()?))) {
        match predecessor(seen, id) {
            Some(before) if is_changing_hands(seen, before.until, now) => found.is_imminent = true,
            Some(before) if has_worked(seen, before.until, now) => {
                found.successors.push(describe(seen, id, before, &fleets.home));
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
    matches!(seen.activity, Activity::Working(_))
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
    let origin = |pid| (process::environment(pid), process::command(pid));
    let (mut environment, command) = cli.map(|cli| origin(cli.id.pid)).unwrap_or_default();
    let mut variable = |name| environment.remove(name).filter(|value| !value.trim().is_empty());
    let (fleet, beside) = match variable("OPENFLEET_FLEET") {
        _ if !is_resumed => (before.fleet.into(), Some(before.member.into())),
        Some(wanted) => (home.meant(wanted.trim()), variable("OPENFLEET_MEMBER")),
        None => (home.current(), None),
    };
    Successor {
        fleet,
        continues: before.member.into(),
        beside,
        conversation: id.clone(),
        engine: seen.engine,
        one_shot: seen.is_one_shot(),
        cwd: seen.cwd.clone(),
        bypasses: herd::bypasses(&command),
        from: before.until.max(seen.attached_at),
    }
}
