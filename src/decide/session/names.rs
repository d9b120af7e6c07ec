//! Gives a session that nobody has named a short name that stays: `api`, and then `api-2`.

use std::collections::{HashMap, HashSet};

use crate::model::{Memory, Seen, Session, SessionKey, SessionKind, Sighting, State};

/// The names that are in use. Most passes give none out, so they are collected only when needed.
#[derive(Default)]
pub struct Names {
    taken: Option<HashSet<String>>,
    /// For each directory's name, the last number that was tried in this pass.
    tried: HashMap<String, u32>,
}

/// One that is lost may be revived.
fn keeps_name(session: &Session) -> bool {
    session.may_go_on() || session.state == State::Lost
}

impl Names {
    /// For a sighting that is about to become that of this session. `None` if it has a name of its own.
    pub fn short(&mut self, memory: &Memory, key: SessionKey, seen: &Sighting) -> Option<String> {
        (!seen.details.is_named).then_some(())?;
        let session = memory.session(key);
        // ainb's name for a session changes as others join its workspace or leave it.
        let group = |it: &&Session| it.seen.details.group.is_some() && !it.seen.details.is_named;
        let is_in_group =
            |it: &&Session| seen.pane.is_none() || it.seen.details.group == seen.details.group;
        if let Some(known) = session.filter(|it| group(it) && is_in_group(it) && keeps_name(it)) {
            return Some(known.seen.name.clone());
        }
        // The next run of a loop tells its name only once it is under way, and may be held before that.
        let is_run = seen.kind == SessionKind::OneShot;
        if let Some(known) = session.filter(|it| is_run && it.seen.details.is_named) {
            return Some(known.seen.name.clone());
        }
        seen.cwd.file_name().filter(|it| **it == *seen.name)?;
        // Until its first reply, an engine may know only the directory of the server that it runs in.
        let settled = session.filter(|it| it.seen.cwd == seen.cwd || it.seen.output_at.is_some());
        let own = settled.and_then(|it| it.short_name.clone());
        if own.is_some() && session.is_some_and(keeps_name) {
            return own;
        }
        let taken = self.taken.get_or_insert_with(|| {
            // Those that are yet to be given a short name have only their directory's.
            let holders = memory.sessions.values().filter(|it| keeps_name(it));
            let named = |it: &Session| {
                let is_given = it.seen.details.is_named || !it.seen.cwd.ends_with(&it.seen.name);
                it.short_name.clone().or_else(|| is_given.then(|| it.seen.name.clone()))
            };
            holders.filter_map(named).map(|name| name.to_lowercase()).collect()
        });
        let number = self.tried.entry(seen.name.clone()).or_default();
        let numbered = std::iter::repeat_with(|| {
            *number += 1;
            if *number == 1 { seen.name.clone() } else { format!("{}-{number}", seen.name) }
        });
        own.into_iter().chain(numbered).find(|name| taken.insert(name.to_lowercase()))
    }
}

/// It goes on answering to its directory's name, for rules and filters.
pub fn apply(session: &Session, seen: &mut Seen) {
    if let Some(short) = session.short_name.as_ref().filter(|it| **it != seen.name)
        && !seen.details.is_named
    {
        let directory = std::mem::replace(&mut seen.name, short.clone());
        seen.details.aliases.push(directory);
    }
    // A pane that has gone no longer says which group it was in, and that group's budget still counts it.
    let has_lost_group = seen.details.group.is_none() && session.seen.details.group.is_some();
    if has_lost_group && (seen.pane.is_none() || !seen.activity.is_live()) {
        seen.details.group.clone_from(&session.seen.details.group);
    }
}

#[cfg(test)]
mod tests {
    use super::super::track::track;
    use crate::decide::pass::Pass;
    use crate::decide::testing::*;

    fn in_dir(pid: i32, dir: &str) -> Sighting {
        let (cwd, process) = (std::path::PathBuf::from(dir), ProcessId::new(pid, 1));
        let name = cwd.file_name().unwrap().to_str().unwrap().into();
        let id = Some(SessionId(pid.to_string()));
        Sighting {
            name,
            cwd,
            process,
            id,
            activity: IDLE,
            output_at: Some(at(0)),
            ..Sighting::default()
        }
    }

    fn names(memory: &mut Memory, sightings: &[Sighting]) -> Vec<String> {
        let sightings = Vec::from_iter(sightings.iter().map(|it| it.clone().into()));
        track(&mut Pass::new(&policy(""), at(5)), memory, &sightings);
        memory.live().map(|it| it.seen.name.clone()).collect()
    }

    #[test]
    fn a_name_stays_through_a_title_a_move_and_a_neighbour_s_exit() {
        let memory = &mut Memory::default();
        let (first, mut second) = (in_dir(1, "/a/api"), in_dir(2, "/b/api"));
        assert_eq!(names(memory, &[first.clone(), second.clone()]), ["api", "api-2"]);
        second.details.title = Some("Fix the login".into());
        assert_eq!(names(memory, &[first.clone(), second]), ["api", "api-2"]);
        let found = ["api", "API-2", "fix the login"].map(|it| memory.find(it).unwrap().key.0);
        assert_eq!(found, [1, 2, 2]);

        let moved = in_dir(2, "/b/api/worktrees/login");
        assert_eq!(names(memory, std::slice::from_ref(&moved)), ["api-2"]);
        let third = in_dir(3, "/a/api");
        assert_eq!(names(memory, &[moved.clone(), third.clone()]), ["api-2", "api"]);
        // The first is resumed, and finds its name taken.
        assert_eq!(names(memory, &[first, moved, third]), ["api-3", "api-2", "api"]);
    }

    #[test]
    fn a_name_that_a_person_gave_gets_no_number_and_is_given_to_no_other() {
        let (memory, mut named) = (&mut Memory::default(), in_dir(1, "/web"));
        (named.name, named.details.is_named) = ("api".into(), true);
        names(memory, std::slice::from_ref(&named));
        assert_eq!(names(memory, &[named, in_dir(2, "/api")]), ["api", "api-2"]);
    }
}
