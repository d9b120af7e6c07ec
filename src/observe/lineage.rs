//! Finds out who started each new one-shot run, and what could start another.

use std::collections::{HashMap, HashSet};

use crate::engine;
use crate::host::process;
use crate::model::{AncestorKind, Memory, Observation, Origin, ProcessId, Seen, Session};

pub fn add_to(observation: &mut Observation, memory: &Memory) {
    let all =
        memory.sessions.awake_or_between_runs().filter_map(|it| Some((it, it.runs.as_ref()?)));
    let runs = || all.clone().filter(|(_, runs)| !runs.is_over);
    let known: HashSet<ProcessId> = runs().map(|(session, _)| session.seen.process).collect();
    let live = observation.sightings.iter().filter(|it| it.activity.is_live() && it.is_one_shot());
    let running: HashSet<ProcessId> = live.clone().map(|seen| seen.process).collect();
    let between = || runs().filter(|(session, _)| !running.contains(&session.seen.process));
    let new = live.filter(|seen| !known.contains(&seen.process)).map(|seen| {
        let own = origin(seen.process, &observation.sightings);
        // It has exited since it was seen, and is taken for the run that was due in its place.
        let is_due = |it: &Session| own.ancestors.is_empty() && it.seen.shares_place_with(seen);
        let due = between().filter(|(it, _)| is_due(it)).max_by_key(|(it, _)| it.since);
        (seen.process, due.map_or(own, |(_, runs)| runs.origin.clone()))
    });
    observation.origins = new.collect();
    // One script may have started thousands.
    let mut kinds = HashMap::new();
    let launchers = between().map(|(it, runs)| {
        let look = || process::launcher(&runs.origin).map(|launcher| launcher.kind);
        (it.key, *kinds.entry(&runs.origin).or_insert_with(look))
    });
    observation.launchers = launchers.collect();
}

fn origin(run: ProcessId, sightings: &[Seen]) -> Origin {
    let mut origin = process::origin(run.pid);
    let others = || sightings.iter().filter(|seen| seen.activity.is_live() && seen.process != run);
    let environment = process::environment(run.pid);
    let is_named = |seen: &&Seen| engine::named(seen.engine).is_named_by(&environment, seen);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Ancestor, Runs, SessionKey, SessionKind, Sighting};

    #[test]
    fn a_run_that_exits_before_its_parent_is_read_stays_in_the_loop_of_its_directory() {
        let run = |pid, cwd: &str| Sighting {
            process: ProcessId::new(pid, 1),
            cwd: cwd.into(),
            kind: SessionKind::OneShot,
            ..Sighting::default()
        };
        let (process, kind) = (ProcessId::new(i32::MAX, 1), AncestorKind::Script);
        let ancestors = vec![Ancestor { process, kind, label: "bash loop.sh".into() }];
        let origin = Origin { ancestors, ..Origin::default() };
        let runs = Some(Runs { count: 2, origin: origin.clone(), ..Runs::default() }.into());
        let earlier = Session { runs, ..Session::new(SessionKey(1), run(i32::MAX - 1, "/api")) };
        let mut memory = Memory::default();
        memory.sessions.insert(earlier.key, earlier);

        let (gone, running) = (i32::MAX - 2, std::process::id() as i32);
        for (pid, cwd, is_next) in
            [(gone, "/api", true), (gone, "/web", false), (running, "/api", false)]
        {
            let seen = run(pid, cwd);
            let mut observation =
                Observation { sightings: vec![seen.clone().into()], ..Observation::default() };
            add_to(&mut observation, &memory);
            assert_eq!(observation.origins[&seen.process] == origin, is_next, "{pid} in {cwd}");
        }
    }
}
