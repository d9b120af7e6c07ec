//! Ties each process to its log: by what its hook has written, or else only where one process and
//! one log leave no other choice.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;

use super::runs::{self, Run};
use super::{HOME, ID_START, id_of, line, logs, root_of};
use crate::engine::common::arguments::{Arguments, Table, Takes};
use crate::engine::common::roster::{Finder, Roster};
use crate::engine::common::session::{Cli, Mode, Session};
use crate::engine::common::story::Log;
use crate::engine::common::{base, files, is_runtime};
use crate::engine::{Reading, World};
use crate::host::{file, process};
use crate::model::{EngineName, ProcessId, Sighting, Span};

/// It writes its log within this time of its start.
const STARTS_WITHIN: Span = Span::secs(30);
const UNTIED: (&str, &str) = (
    "several sessions have run in its folder at once, so which log is its own is not known",
    r#"add to ~/.gemini/settings.json, and restart it: "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "mkdir -p ~/.gemini/panes && cat > ~/.gemini/panes/$PPID.json"}]}]}"#,
);
/// These run the program without a conversation.
const TOOLS: &str = "extension extensions gemma hook hooks mcp models skill skills";
const TOOL_FLAGS: &str =
    "-h --help -v --version -l --list-extensions --list-models --list-sessions --delete-session";
const FLAGS: &Table = &[
    (
        Takes::One,
        "--approval-mode -i --prompt-interactive -m --model -o --output-format -p --prompt --session-file --session-id",
    ),
    (Takes::Maybe, "-r --resume -w --worktree"),
    (
        Takes::Many,
        "--admin-policy --allowed-mcp-server-names --allowed-tools -e --extensions --include-directories --policy",
    ),
];
/// How many logs of sessions that have gone are remembered.
const LEFT: usize = 256;

#[derive(Default)]
pub struct Chats {
    runs: HashMap<ProcessId, Run>,
    /// Each log that a session has left, with its last change. Until the next it is nobody's.
    left: VecDeque<(Timestamp, PathBuf)>,
}

/// `None` if this is not the CLI, or only a program that is about to run it.
fn arguments(command: &[String]) -> Option<Arguments<'_>> {
    let words = match command.split_first()? {
        (runtime, rest) if is_runtime(runtime) => {
            &rest[rest.iter().position(|word| !word.starts_with("--"))?..]
        }
        _ => command,
    };
    let (program, rest) = words.split_first()?;
    matches!(base(program), "gemini" | "gemini.js").then(|| Arguments::parse(rest, &[FLAGS]))
}

fn mode(pid: i32, command: &[String]) -> Mode {
    let arguments = arguments(command).unwrap_or_default();
    let is_headless = || {
        let environment = process::environment(pid);
        let is_on = |name: &str| environment.get(name).is_some_and(|value| value == "true");
        is_on("CI") || is_on("GITHUB_ACTIONS") || (0..=1).any(|it| process::is_redirected(pid, it))
    };
    match arguments.has("-i --prompt-interactive --acp --experimental-acp") {
        false if arguments.has("-p --prompt") || is_headless() => Mode::OneShot,
        _ => Mode::Open,
    }
}

/// The log that its hook has named, and when.
fn announced(session: &Session, started_at: Timestamp) -> Option<(Timestamp, PathBuf)> {
    let note = session.config.join(format!("panes/{}.json", session.process.pid));
    let at = files::changed_at(&note).filter(|at| *at > started_at)?;
    let said: Value = serde_json::from_slice(&file::read(note).ok()?).ok()?;
    Some((at, Path::new(said["transcript_path"].as_str()?).canonicalize().ok()?))
}

fn chats(session: &Session) -> Option<PathBuf> {
    let known = session.log.as_ref().and_then(|log| log.path.parent()).map(PathBuf::from);
    known.or_else(|| {
        let mut projects = files::entries(&session.config.join("tmp"));
        Some(projects.find(|it| root_of(it).as_ref() == Some(&session.cwd))?.join("chats"))
    })
}

impl Chats {
    /// The logs in its folder that have changed since then, and are no other session's.
    fn fresh(&self, session: &Session, after: Timestamp, others: &[&Session]) -> Vec<PathBuf> {
        let is_free = |path: &PathBuf| {
            others.iter().filter_map(|it| it.log.as_ref()).all(|log| log.path != *path)
        };
        let is_fresh = |path: &PathBuf| {
            files::changed_at(path)
                .is_some_and(|at| at > after && !self.left.contains(&(at, path.clone())))
        };
        chats(session).iter().flat_map(|it| logs(it)).filter(is_free).filter(is_fresh).collect()
    }

    /// The one log that can be its own, given what the other processes in its folder have and lack.
    fn deduce(
        &self,
        session: &Session,
        started_at: Timestamp,
        others: &[&Session],
        world: &World,
    ) -> Option<PathBuf> {
        let own = session.log.as_ref().map(|log| &log.path);
        // `/clear` and `/resume` move it to another log, and then its title alone shows it working.
        let after = match own {
            Some(own) => {
                let title = &session.live.glance.as_ref()?.title;
                let is_busy =
                    world.policy.dialect(EngineName::Gemini).matches(|it| &it.busy_title, title);
                files::changed_at(own).filter(|_| is_busy && others.is_empty())?
            }
            None => started_at,
        };
        let mut fresh = self.fresh(session, after, others);
        let rivals: Vec<Timestamp> =
            others.iter().filter(|it| it.log.is_none()).map(|it| it.attached_at).collect();
        if own.is_none() && (fresh.len() > 1 || !rivals.is_empty()) {
            let began_with =
                |born: Timestamp, start: Timestamp| (start..start + STARTS_WITHIN).contains(&born);
            fresh.retain(|log| {
                let born = log
                    .metadata()
                    .and_then(|it| it.created())
                    .ok()
                    .and_then(|it| it.try_into().ok());
                born.is_some_and(|born| {
                    began_with(born, started_at) && !rivals.iter().any(|&it| began_with(born, it))
                })
            });
        }
        fresh.pop().filter(|_| fresh.is_empty())
    }

    /// Runs that start together are told apart by their prompts. Those that differ in nothing that
    /// we can see take the logs in the order of their starts.
    fn deduce_run(&self, session: &Session, others: &[&Session], world: &World) -> Option<PathBuf> {
        let run = self.runs.get(&session.process).filter(|_| session.log.is_none())?;
        let mut fresh = self.fresh(session, session.attached_at, others).into_iter();
        if session.id.is_some() {
            return fresh.find(|log| id_of(log) == session.id);
        }
        let prompted = fresh.filter_map(|log| Some((runs::last_prompt(&log, world)?, log)));
        let mut prompted =
            Vec::from_iter(prompted.filter(|((at, _), _)| *at > session.attached_at));
        let rivals = Vec::from_iter(others.iter().filter(|it| it.log.is_none()));
        if prompted.len() > 1 || !rivals.is_empty() {
            let runs = || rivals.iter().filter_map(|it| Some((it, self.runs.get(&it.process)?)));
            // One prompt can be the end of another.
            let is_anothers = |logged: &str| {
                let length = |run: &Run| run.prompt.as_ref().map(String::len);
                runs().any(|(_, it)| it.has_sent(logged) && length(it) > length(run))
            };
            let may_be_its = |logged: &str| match run.prompt {
                Some(_) => run.has_sent(logged),
                None => rivals.iter().all(|it| it.one_shot),
            };
            prompted.retain(|((_, logged), _)| may_be_its(logged) && !is_anothers(logged));
            let is_ahead = |it: &Session| {
                (it.process.start, it.process.pid) < (session.process.start, session.process.pid)
                    && it.live.facts.as_ref().is_some_and(|facts| !facts.stopped)
            };
            if runs().any(|(it, its)| its.prompt == run.prompt && is_ahead(it)) {
                return None;
            }
        }
        prompted.into_iter().min().map(|(_, log)| log)
    }
}

impl Finder for Chats {
    const CLI: Cli = Cli {
        name: EngineName::Gemini,
        variable: HOME,
        below_variable: ".gemini",
        below_home: ".gemini",
        fold: line::fold,
        resume: "gemini --resume ",
        provider: "Google",
        gateway: "GOOGLE_GEMINI_BASE_URL",
        mode,
    };

    /// It starts itself again with more memory, and marks the copy that does the work.
    fn is_session(pid: i32, command: &[String]) -> bool {
        arguments(command).is_some_and(|it| !it.runs(TOOLS) && !it.has(TOOL_FLAGS))
            && process::environment(pid).contains_key("GEMINI_CLI_NO_RELAUNCH")
    }

    /// It locks its list of projects there.
    fn signs(config: &Path) -> Vec<PathBuf> {
        vec![config.to_owned()]
    }

    /// No file names a process of any kind.
    fn is_sought(_: Mode) -> bool {
        true
    }

    fn find(&mut self, roster: &mut Roster, world: &World, reading: &mut Reading) {
        self.runs.retain(|process, _| roster.sessions.contains_key(process));
        for &process in roster.sessions.iter().filter(|(_, it)| it.one_shot).map(|(id, _)| id) {
            self.runs.entry(process).or_insert_with(|| {
                Run::new(
                    process.pid,
                    &arguments(&process::command(process.pid)).unwrap_or_default(),
                )
            });
        }
        for process in Vec::from_iter(roster.sessions.keys().copied()) {
            let session = &roster.sessions[&process];
            let started_at = match &session.live.facts {
                Some(facts) => facts.started_at,
                // It may have made its log and exited since the last pass.
                None if session.one_shot => session.attached_at,
                None => continue,
            };
            let is_beside = |it: &&Session| {
                it.process != process && (&it.config, &it.cwd) == (&session.config, &session.cwd)
            };
            let others: Vec<&Session> = roster.sessions.values().filter(is_beside).collect();
            let deduced = || match session.one_shot {
                true => self.deduce_run(session, &others, world),
                false => self.deduce(session, started_at, &others, world),
            };
            let found = announced(session, started_at).or_else(|| Some((world.now, deduced()?)));
            let folder = chats(session);
            // Some log has been written since its own, which may be its own doing.
            let moved_at = folder.as_deref().and_then(files::changed_at);
            let Some(session) = roster.sessions.get_mut(&process) else { continue };
            if let Some((id, (at, log))) = found.and_then(|found| Some((id_of(&found.1)?, found))) {
                session.attach(&id, at - Span::secs(10));
                if session.log.as_ref().is_none_or(|known| known.path != log) {
                    session.log = Some(Log::new(&log));
                }
            }
            let is_unsure = session.log.is_none()
                || moved_at > session.story.progress_at.max(Some(started_at + STARTS_WITHIN));
            let is_old =
                session.live.glance.as_ref().is_some_and(|it| world.now > it.at + Span::secs(5));
            if let Some(pane) = session.pane(world).filter(|_| is_unsure && is_old) {
                reading.screens.push((process, pane.clone()));
            }
            session.live.lack =
                (session.log.is_none() && !session.one_shot && moved_at > Some(started_at))
                    .then_some(UNTIED);
            reading.watch(folder);
        }
    }

    fn follow(&mut self, roster: &mut Roster, world: &World, _: &mut Reading) {
        for session in roster.sessions.values_mut().filter(|it| it.live.fate.is_some()) {
            if let Some(run) = self.runs.get(&session.process) {
                run.take_report(session, world);
            }
            let log = session.log.as_ref().map(|log| log.path.clone());
            self.left.extend(log.and_then(|log| Some((files::changed_at(&log)?, log))));
        }
        self.left.drain(..self.left.len().saturating_sub(LEFT));
    }

    fn amend(&self, _: &Session, mut seen: Sighting, _: &World) -> Option<Sighting> {
        seen.tags.queues = true;
        seen.resume_line.take_if(|_| seen.id.as_ref().is_some_and(|id| id.0.len() == ID_START));
        Some(seen)
    }
}
