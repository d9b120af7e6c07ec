//! Gives each session to one running member at most, and then says how each member stands.

use std::collections::HashMap;

use jiff::Timestamp;

use super::Scene;
use super::trace::{Case, cli_of};
use crate::host::process;
use crate::model::{Activity, ProcessId, SessionId, Sighting};

/// What ties a session to a member, the strongest first.
#[derive(PartialEq, Eq, Hash)]
enum Clue {
    /// A hook has said so.
    Seated(SessionId),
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

/// `cases` are in the order of their starts. `is_spoken_for` says that a hook has given a
/// conversation to a member which has not ended. Returns the live sessions that are no member.
pub fn assign<'a>(
    cases: &mut [Case<'a>],
    is_spoken_for: impl Fn(&SessionId) -> bool,
    leaders: &mut Leaders,
    scene: &Scene<'a>,
) -> Vec<&'a Sighting> {
    let clues = clues(cases);
    let has_terminals = clues.keys().any(|clue| matches!(clue, Clue::Terminal(_)));
    let (known, mut holders, mut strays) = (std::mem::take(leaders), HashMap::new(), Vec::new());
    for seen in scene.sightings.iter().filter(|seen| seen.activity.is_live()) {
        let (id, cli) = (seen.id.as_ref(), cli_of(seen));
        let find = |clue: Option<Clue>| clues.get(&clue?).copied();
        let free = || id.filter(|id| !is_spoken_for(id));
        let owner = find(id.cloned().map(Clue::Seated))
            .or_else(|| find(id.cloned().map(Clue::Named)))
            .or_else(|| find(Some(Clue::Job(free()?.0.get(..8)?.into()))))
            .or_else(|| {
                find(leaders.of(cli.filter(|_| has_terminals)?, &known).map(Clue::Terminal))
            })
            .or_else(|| find(cli.map(Clue::Cli)))
            .or_else(|| find(free().cloned().map(Clue::Taken)));
        match owner {
            Some(index) => {
                cases[index].sessions.push(seen);
                holders.extend(cli.map(|cli| (cli, index)));
            }
            None => strays.push(seen),
        }
    }

    let has_exited = |seen: &&Sighting| matches!(seen.activity, Activity::Ended(_));
    let exits = Vec::from_iter(scene.sightings.iter().filter(has_exited));
    let mut newest: HashMap<ProcessId, Timestamp> = HashMap::new();
    for case in cases.iter_mut() {
        let seatings = case.seatings;
        let is_own = |id: &SessionId| seatings.iter().any(|seat| seat.conversation == *id);
        case.remember(|id| is_own(id) || !is_spoken_for(id), &exits);
        newest.extend(case.clis().map(|cli| (cli, case.member.stint.from)));
    }
    for (index, case) in cases.iter_mut().enumerate().filter(|(_, case)| case.is_running) {
        // The reference tool's hooks make a new member at `/clear`, and never end the old one.
        let from = case.member.stint.from;
        let has_left = |cli| holders.get(&cli).map_or(newest[&cli] > from, |&it| it != index);
        case.conclude(has_left, scene);
    }
    strays
}

/// Where one clue fits several members, it leads to the one that started last.
fn clues(cases: &[Case]) -> HashMap<Clue, usize> {
    let mut clues = HashMap::new();
    for (index, case) in cases.iter().enumerate().filter(|(_, case)| case.is_running) {
        let its = (case.seatings.iter().map(|seat| Clue::Seated(seat.conversation.clone())))
            .chain(case.named.iter().cloned().map(Clue::Named))
            .chain(case.job.clone().map(Clue::Job))
            .chain(case.leader().map(Clue::Terminal))
            .chain(case.clis().map(Clue::Cli))
            .chain(case.trace.history.taken.iter().map(|(id, _)| Clue::Taken(id.clone())));
        clues.extend(its.map(|clue| (clue, index)));
    }
    clues
}
