//! Ties each process to its conversation by `session-state/ID/inuse.PID.lock`.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{HOME, LOG, SESSIONS, line};
use crate::engine::common::arguments::{Arguments, Table, Takes};
use crate::engine::common::roster::{Finder, Roster};
use crate::engine::common::session::{Cli, Mode, Session};
use crate::engine::common::story::Log;
use crate::engine::common::{base, files};
use crate::engine::{Reading, World};
use crate::host::process::{self, Facts};
use crate::model::{EngineName, ProcessId, Route, Span};

/// A lock follows the change that announces it within this time.
const LOCKS_WITHIN: Span = Span::secs(10);
const SEVERAL: &str = "its process holds several conversations, and which is in view is not known";
/// These run the program without a conversation. It asks a copy of itself for its version.
const TOOLS: &str = "app completion config help instruction login lsp mcp memories plugin sandbox \
                     sessions skill update version";
const TOOL_FLAGS: &str = "-h --help -v --version --binary-version";
const FLAGS: &Table = &[
    (
        Takes::One,
        "--add-dir --add-github-mcp-tool --add-github-mcp-toolset --additional-mcp-config --agent \
         --attachment --auto-tier -C --context --disable-mcp-server --dynamic-retrieval \
         --enable-mcp-server --environment-compute-id --environment-host --extension-sdk-path -i \
         --interactive --log-dir --log-level --max-ai-credits --max-autopilot-continues \
         --mcp-github-auth --mode --model -n --name --output-format -p --prompt --plugin-dir \
         --reasoning-effort --session-id --stream --usage-output-file",
    ),
    (Takes::Maybe, "--bash-env --connect --mouse -r --resume --share"),
    (
        Takes::Many,
        "--allow-tool --allow-url --available-tools --deny-tool --deny-url --excluded-tools --secret-env-vars",
    ),
];

#[derive(Default)]
pub struct Locks {
    /// When each directory was last searched, and what was found. It has a folder for every
    /// conversation that there has been.
    found: HashMap<PathBuf, (Timestamp, Vec<PathBuf>)>,
}

fn arguments(command: &[String]) -> Arguments<'_> {
    Arguments::parse(command.get(1..).unwrap_or_default(), &[FLAGS])
}

/// With no terminal for its input it makes one turn even under `-i`, unless a program drives it.
fn mode(pid: i32, command: &[String]) -> Mode {
    let arguments = arguments(command);
    let is_piped = || !arguments.has("--acp --server --headless") && process::is_redirected(pid, 0);
    match arguments.has("-p --prompt") || arguments.runs("init workflow") || is_piped() {
        true => Mode::OneShot,
        false => Mode::Open,
    }
}

fn holder(lock: &Path) -> Option<i32> {
    files::name(lock).strip_prefix("inuse.")?.strip_suffix(".lock")?.parse().ok()
}

fn is_locking(session: &Session, now: Timestamp) -> bool {
    let is_far_on = |sign: &PathBuf| files::changed_at(sign) > Some(session.attached_at);
    session.token.is_none()
        && session.is_about_to_change(now)
        && Locks::signs(&session.config).iter().any(is_far_on)
}

impl Locks {
    /// With `is_awaited`, a one-shot run is about to take its lock, and may not hold it for long.
    fn list(&mut self, config: &Path, is_awaited: bool, now: Timestamp) -> &[PathBuf] {
        let signs = [config.join(SESSIONS), config.join("open-sessions-state.json")];
        let changed_at = signs.iter().filter_map(|path| files::changed_at(path)).max();
        let (at, locks) =
            self.found.entry(config.to_owned()).or_insert((Timestamp::MIN, Vec::new()));
        let is_due = changed_at.is_some_and(|changed_at| {
            *at <= changed_at || (*at < changed_at + LOCKS_WITHIN && now > *at + Span::secs(1))
        });
        if is_due || is_awaited || locks.iter().any(|lock| !lock.exists()) {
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
        mode,
    };

    fn is_session(_: i32, command: &[String]) -> bool {
        command.first().is_some_and(|word| base(word) == "copilot") && {
            let arguments = arguments(command);
            !arguments.runs(TOOLS) && !arguments.has(TOOL_FLAGS)
        }
    }

    /// A run that resumes a conversation makes no folder, but each process has a log of its own.
    fn signs(config: &Path) -> Vec<PathBuf> {
        vec![config.join(SESSIONS), config.join("logs")]
    }

    fn find(&mut self, roster: &mut Roster, world: &World, reading: &mut Reading) {
        for config in roster.configs.clone() {
            reading.watch([config.join(SESSIONS)]);
            let mut held: BTreeMap<ProcessId, (Facts, Vec<_>)> = BTreeMap::new();
            let is_awaited =
                roster.sessions.values().any(|it| it.config == config && is_locking(it, world.now));
            for lock in self.list(&config, is_awaited, world.now) {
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
                let session = roster.enrol(facts, &config);
                session.attach(lock.parent().map_or("", files::name), locked_at);
                session.token = Some(lock.clone());
                session.live.route = (locks.len() > 1).then(|| Route::None(SEVERAL.into()));
                reading.watch(lock.parent());
            }
        }
        for session in roster.sessions.values_mut().filter(|it| it.log.is_none()) {
            // One that has been resumed takes its lock only with its next prompt.
            let resumed = || {
                let command = process::command(session.process.pid);
                arguments(&command)
                    .value("-r --resume")
                    .filter(|id| !id.contains('/'))
                    .map(String::from)
            };
            let Some(id) = session.id.clone().or_else(resumed) else { continue };
            let log = session.config.join(SESSIONS).join(&id).join(LOG);
            if log.is_file() {
                session.attach(&id, world.now);
                session.log = Some(Log::new(&log));
            }
        }
    }
}
