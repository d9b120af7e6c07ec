//! Gives each session to one running member at most, and then says how each member stands.

use std::collections::HashMap;

use jiff::Timestamp;

use super::Machine;
use super::check::{Check, cli_of};
use super::fleets::Fleets;
use crate::host::process;
use crate::model::{Activity, ProcessId, SessionId, Sighting};

/// What ties a session to a member, the strongest first.
#[derive(PartialEq, Eq, Hash)]
enum Clue {
    /// A hook has said so.
    Linked(SessionId),
    Named(SessionId),
    Job(String),
    /// By the pid of its first process.
    Terminal(i32),
    Cli(ProcessId),
    /// It was seen to hold that conversation before.
    Taken(SessionId),
}

/// Which terminal each CLI is in. That never changes, so it is asked once.
#[derive(Default)]
pub struct Leaders(HashMap<ProcessId, Option<i32>>);

impl Leaders {
    fn of(&mut self, cli: ProcessId, known: &Leaders) -> Option<i32> {
        let look = || Some(process::same(cli).ok()??.leader);
        *self.0.entry(cli).or_insert_with(|| known.0.get(&cli).copied().flatten().or_else(look))
    }
}

/// `checks` are in the order of their starts. Returns the live sessions that are no member.
pub fn assign<'a>(
    checks: &mut [Check<'a>],
    fleets: &Fleets,
    leaders: &mut Leaders,
    machine: &Machine<'a>,
) -> Vec<&'a Sighting> {
    let clues = clues(checks);
    let has_terminals = clues.keys().any(|clue| matches!(clue, Clue::Terminal(_)));
    let (known, mut holders, mut strays) = (std::mem::take(leaders), HashMap::new(), Vec::new());
    for seen in machine.sightings.iter().map(|it| &**it).filter(|seen| seen.activity.is_live()) {
        let (id, cli) = (seen.id.as_ref(), cli_of(seen));
        let find = |clue: Option<Clue>| clues.get(&clue?).copied();
        let free = || id.filter(|id| !fleets.is_spoken_for(id));
        let mut leader = || leaders.of(cli.filter(|_| has_terminals)?, &known);
        let owner = find(id.cloned().map(Clue::Linked))
            .or_else(|| find(id.cloned().map(Clue::Named)))
            .or_else(|| find(Some(Clue::Job(free()?.0.get(..8)?.into()))))
            .or_else(|| find(leader().map(Clue::Terminal)))
            .or_else(|| find(cli.map(Clue::Cli)))
            .or_else(|| find(free().cloned().map(Clue::Taken)));
        match owner {
            Some(index) => {
                checks[index].sessions.push(seen);
                holders.extend(cli.map(|cli| (cli, index)));
            }
            None => strays.push(seen),
        }
    }

    let has_exited = |seen: &&Sighting| matches!(seen.activity, Activity::Ended(_));
    let exits = Vec::from_iter(machine.sightings.iter().map(|it| &**it).filter(has_exited));
    let mut newest: HashMap<ProcessId, Timestamp> = HashMap::new();
    for check in checks.iter_mut() {
        let links = check.links;
        let is_own = |id: &SessionId| links.iter().any(|link| link.conversation == *id);
        check.remember(|id| is_own(id) || !fleets.is_spoken_for(id), &exits);
        newest.extend(check.clis().map(|cli| (cli, check.member.period.from)));
    }
    for (index, check) in checks.iter_mut().enumerate().filter(|(_, check)| check.is_running) {
        // The reference tool's hooks make a new member at `/clear`, and never end the old one.
        let from = check.member.period.from;
        let has_left = |cli| holders.get(&cli).map_or(newest[&cli] > from, |&it| it != index);
        check.conclude(has_left);
    }
    strays
}

/// Where one clue fits several members, it leads to the one that started last.
fn clues(checks: &[Check]) -> HashMap<Clue, usize> {
    let mut clues = HashMap::new();
    for (index, check) in checks.iter().enumerate().filter(|(_, check)| check.is_running) {
        let its = (check.links.iter().map(|link| Clue::Linked(link.conversation.clone())))
            .chain(check.named.iter().cloned().map(Clue::Named))
            .chain(check.job.clone().map(Clue::Job))
            .chain(check.leader().map(Clue::Terminal))
            .chain(check.clis().map(Clue::Cli))
            .chain(check.tracking.history.taken.iter().map(|(id, _)| Clue::Taken(id.clone())));
        clues.extend(its.map(|clue| (clue, index)));
    }
    clues
}
