//! Ties each process to its conversation by `session-state/ID/inuse.PID.lock`.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{CLI, LOG, SESSIONS};
use crate::engine::shared::arguments::{Arguments, Table, Takes};
use crate::engine::shared::by_transcript::{ByTranscript, Session, SessionTable};
use crate::engine::shared::{Finder, Interpreter, Mode, base, files, finder};
use crate::engine::{PassInput, Reading};
use crate::host::process::{self, Facts};
use crate::model::{ProcessId, Sighting, Span};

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
pub fn mode(pid: i32, command: &[String]) -> Mode {
    let arguments = arguments(command);
    let is_piped = || !arguments.has("--acp --server --headless") && process::is_redirected(pid, 0);
    Mode::of(arguments.has("-p --prompt") || arguments.runs("init workflow") || is_piped())
}

pub fn is_session(_: i32, command: &[String]) -> bool {
    command.first().is_some_and(|word| base(word) == "copilot")
        && !arguments(command).is_tool(TOOLS, TOOL_FLAGS)
}

/// A run that resumes a conversation makes no folder, but each process has a log of its own.
pub fn signs(config: &Path) -> Vec<PathBuf> {
    finder::made_signs(config, [config.join(SESSIONS), config.join("logs")])
}

fn holder(lock: &Path) -> Option<i32> {
    files::name(lock).strip_prefix("inuse.")?.strip_suffix(".lock")?.parse().ok()
}

fn is_locking(session: &Session, now: Timestamp) -> bool {
    let is_far_on = |sign: &PathBuf| files::changed_at(sign) > Some(session.attached_at);
    session.token.is_none()
        && ByTranscript::is_about_to_change(session, now)
        && signs(&session.config).iter().any(is_far_on)
}

impl Locks {
    /// With `is_awaited`, a one-shot run is about to take its lock, and may not hold it for long.
    fn list(&mut self, config: &Path, is_awaited: bool, now: Timestamp) -> &[PathBuf] {
        let signs = [config.join(SESSIONS), config.join("open-sessions-state.json")];
        let changed_at = signs.iter().filter_map(|path| files::changed_at(path)).max();
        let (at, locks) = self.found.entry(config.to_owned()).or_default();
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
    type Interpreter = ByTranscript;

    fn find(&mut self, table: &mut SessionTable, pass: &PassInput, reading: &mut Reading) {
        for config in table.configs.clone() {
            reading.watch([config.join(SESSIONS)]);
            let mut held: BTreeMap<ProcessId, (Facts, Vec<_>)> = BTreeMap::new();
            let is_awaited =
                table.sessions.values().any(|it| it.config == config && is_locking(it, pass.now));
            let probed = table.sessions.values().filter_map(|it| it.live.facts.as_ref());
            let probed = HashMap::<_, _>::from_iter(probed.map(|facts| (facts.id.pid, facts)));
            let facts_of = |pid| {
                probed.get(&pid).map(|&it| it.clone()).or_else(|| process::facts(pid).ok()?)
            };
            for lock in self.list(&config, is_awaited, pass.now) {
                let facts = holder(lock).and_then(facts_of);
                let Some((facts, locked_at)) = facts.zip(files::changed_at(lock)) else { continue };
                // A lock outlives SIGKILL, and its pid may be another program's by now.
                let is_its = table.sessions.contains_key(&facts.id)
                    || is_session(facts.id.pid, &process::command(facts.id.pid));
                if is_its && facts.started_at < locked_at + Span::secs(1) {
                    let used_at = files::changed_at(&lock.with_file_name(LOG)).unwrap_or(locked_at);
                    let entry = held.entry(facts.id).or_insert((facts, Vec::new()));
                    entry.1.push((used_at.max(locked_at), locked_at, lock));
                }
            }
            for (facts, locks) in held.values() {
                let Some(&(_, locked_at, lock)) = locks.iter().max() else { continue };
                let session = table.enrol(facts, &config);
                session.attach(lock.parent().map_or("", files::name), locked_at);
                session.token = Some(lock.clone());
                session.live.unreachable = (locks.len() > 1).then_some(SEVERAL);
                reading.watch(lock.parent());
            }
        }
        for session in table.sessions.values_mut().filter(|it| it.transcript.is_none()) {
            // One that has been resumed takes its lock only with its next prompt.
            let resumed = || {
                let command = process::command(session.process.pid);
                let id = arguments(&command).value("-r --resume");
                id.filter(|id| !id.contains('/')).map(String::from)
            };
            let Some(id) = session.id.clone().or_else(resumed) else { continue };
            let log = session.config.join(SESSIONS).join(&id).join(LOG);
            if log.is_file() {
                session.attach(&id, pass.now);
                session.write_to(&log);
            }
        }
    }

    fn amend(&self, session: &Session, seen: Sighting, _: &PassInput) -> Option<Sighting> {
        Some(session.describe(&CLI, seen))
    }
}
