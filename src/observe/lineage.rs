//! Finds out who started each new one-shot run, and what could start another.

use std::collections::HashSet;

use crate::engine;
use crate::host::process;
use crate::model::{AncestorKind, Memory, Observation, Origin, ProcessId, Sighting};

pub fn add_to(observation: &mut Observation, memory: &Memory) {
    let all = memory.sessions.values().filter_map(|it| Some((it, it.runs.as_ref()?)));
    let runs = || all.clone().filter(|(_, runs)| !runs.is_over);
    let known: HashSet<ProcessId> = runs().map(|(session, _)| session.seen.process).collect();
    let live = observation.sightings.iter().filter(|it| it.activity.is_live() && it.is_one_shot());
    let running: HashSet<ProcessId> = live.map(|seen| seen.process).collect();
    let new = running.difference(&known).map(|&run| (run, origin(run, &observation.sightings)));
    observation.origins = new.collect();
    let between = runs().filter(|(session, _)| !running.contains(&session.seen.process));
    let launchers = between.map(|(it, runs)| (it.key, process::launcher(&runs.origin).cloned()));
    observation.launchers = launchers.collect();
}

fn origin(run: ProcessId, sightings: &[Sighting]) -> Origin {
    let mut origin = process::origin(run.pid);
    let others = || sightings.iter().filter(|seen| seen.activity.is_live() && seen.process != run);
    let environment = process::environment(run.pid);
    let is_named = |seen: &&Sighting| engine::named(seen.engine).is_named_by(&environment, seen);
    let is_agent = |process| others().any(|seen| seen.process.whole() == process);
    let owner = match origin.ancestors.iter().position(|it| is_agent(it.process)) {
        Some(index) => {
            origin.ancestors.truncate(index + 1);
            origin.ancestors[index].kind = AncestorKind::Manager;
            // Of the sessions in one server, only the environment tells which it was.
            let agent = origin.ancestors[index].process;
            let served = || others().filter(is_named).find(|seen| seen.process.whole() == agent);
            others().find(|seen| seen.process == agent).or_else(served)
        }
        // A shell in a tmux server that an agent once started has that agent's variables for ever.
        None if origin.ancestors.iter().any(|it| it.kind == AncestorKind::Shell) => None,
        None => others().filter(is_named).max_by_key(|seen| seen.attached_at),
    };
    Origin { owner: owner.map(|seen| seen.process), ..origin }
}
