//! Ties each process to its conversation by `session-state/ID/inuse.PID.lock`.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{HOME, LOG, SESSIONS, line};
use crate::engine::common::roster::{Finder, Roster};
use crate::engine::common::session::Cli;
use crate::engine::common::story::Log;
use crate::engine::common::{base, files};
use crate::engine::{Reading, World};
use crate::host::process::{self, Facts};
use crate::model::{EngineName, ProcessId, Route, Span};

/// A lock follows the change that announces it within this time.
const LOCKS_WITHIN: Span = Span::secs(10);
const SEVERAL: &str = "its process holds several conversations, and which is in view is not known";

#[derive(Default)]
pub struct Locks {
    /// When each directory was last searched, and what was found. It has a folder for every
    /// conversation that there has been.
    found: HashMap<PathBuf, (Timestamp, Vec<PathBuf>)>,
}

fn holder(lock: &Path) -> Option<i32> {
    files::name(lock).strip_prefix("inuse.")?.strip_suffix(".lock")?.parse().ok()
}

impl Locks {
    fn list(&mut self, config: &Path, now: Timestamp) -> &[PathBuf] {
        let signs = [config.join(SESSIONS), config.join("open-sessions-state.json")];
        let changed_at = signs.iter().filter_map(|path| files::changed_at(path)).max();
        let (at, locks) =
            self.found.entry(config.to_owned()).or_insert((Timestamp::MIN, Vec::new()));
        let is_due = changed_at.is_some_and(|changed_at| {
            *at <= changed_at || (*at < changed_at + LOCKS_WITHIN && now > *at + Span::secs(1))
        });
        if is_due || locks.iter().any(|lock| !lock.exists()) {
            let all = files::entries(&signs[0]).flat_map(|folder| files::entries(&folder));
            (*at, *locks) = (now, all.filter(|path| holder(path).is_some()).collect());
        }
        locks
    }
}

impl Finder for Locks {
    const CLI: Cli = Cli {
        name: EngineName::Copilot,
        variable: HOME,
        below_variable: "",
        below_home: ".copilot",
        fold: line::fold,
        resume: "copilot --resume=",
        provider: "GitHub Copilot",
        gateway: "COPILOT_PROVIDER_BASE_URL",
        one_shot: &["-p", "--prompt"],
    };

    fn is_session(_: i32, command: &[String]) -> bool {
        let is_tool = |word: &String| {
            ["login", "help", "update", "version", "mcp", "plugin", "--help", "--version"]
                .contains(&word.as_str())
        };
        command.first().is_some_and(|word| base(word) == "copilot")
            && !command.get(1).is_some_and(is_tool)
    }

    fn find(&mut self, roster: &mut Roster, world: &World, reading: &mut Reading) {
        for config in roster.configs.clone() {
            reading.watch([config.join(SESSIONS)]);
            let mut held: BTreeMap<ProcessId, (Facts, Vec<_>)> = BTreeMap::new();
            for lock in self.list(&config, world.now) {
                let facts = holder(lock).and_then(|pid| process::facts(pid).ok()?);
                let Some((facts, locked_at)) = facts.zip(files::changed_at(lock)) else { continue };
                // A lock outlives SIGKILL, and its pid may be another program's by now.
                let is_its = roster.sessions.contains_key(&facts.id)
                    || Self::is_session(facts.id.pid, &process::command(facts.id.pid));
                if is_its && facts.started_at < locked_at + Span::secs(1) {
                    let used_at = files::changed_at(&lock.with_file_name(LOG)).unwrap_or(locked_at);
                    let entry = held.entry(facts.id).or_insert((facts, Vec::new()));
                    entry.1.push((used_at.max(locked_at), locked_at, lock));
                }
            }
            for (facts, locks) in held.values() {
                let Some(&(_, locked_at, lock)) = locks.iter().max() else { continue };
                let (session, log) = (roster.enrol(facts, &config), lock.with_file_name(LOG));
                session.attach(lock.parent().map_or("", files::name), locked_at);
                session.token = Some(lock.clone());
                session.live.route = (locks.len() > 1).then(|| Route::None(SEVERAL.into()));
                session.log = session.log.take().or_else(|| log.exists().then(|| Log::new(&log)));
                reading.watch(lock.parent());
            }
        }
        // One that has been resumed takes its lock only with its next prompt.
        for session in roster.sessions.values_mut().filter(|it| it.id.is_none()) {
            let command = process::command(session.process.pid).join("=");
            let id = command.split_once("=--resume=").and_then(|(_, rest)| rest.split('=').next());
            let Some(id) = id.filter(|id| !id.contains('/')) else { continue };
            let log = session.config.join(SESSIONS).join(id).join(LOG);
            if log.is_file() {
                session.attach(id, world.now);
                session.log = Some(Log::new(&log));
            }
        }
    }
}
