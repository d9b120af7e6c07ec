//! Ties each process to its log: by what its hook has written, or else only where one process and
//! one log leave no other choice.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::moves::{self, CLEARS_WITHIN};
use super::runs::{self, Run};
use super::{CLI, ID_START, commands, id_of, logs, root_of};
use crate::engine::shared::arguments::{Arguments, Table, Takes};
use crate::engine::shared::by_transcript::{ByTranscript, Session, SessionTable};
use crate::engine::shared::{Finder, Mode, Place, base, files, is_runtime};
use crate::engine::{PassInput, Reading};
use crate::host::process::{self, Facts};
use crate::model::{Heard, ProcessId, Sighting, Span};

/// It writes its log within this time of its start.
const STARTS_WITHIN: Span = Span::secs(30);
/// It may have been in a log for this long when a hook or a turn gives that away.
const NOTICED_WITHIN: Span = Span::secs(10);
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
    /// When it was last found that each of these logs had not been left by a `/clear`.
    uncleared: HashMap<PathBuf, Timestamp>,
    /// For each session, when its project's list of commands had changed as it was last read.
    commands_at: HashMap<ProcessId, Timestamp>,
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

/// It starts itself again with more memory, and marks the copy that does the work.
pub fn is_session(pid: i32, command: &[String]) -> bool {
    arguments(command).is_some_and(|it| !it.is_tool(TOOLS, TOOL_FLAGS))
        && process::environment(pid).contains_key("GEMINI_CLI_NO_RELAUNCH")
}

pub fn mode(pid: i32, command: &[String]) -> Mode {
    let arguments = arguments(command).unwrap_or_default();
    let is_headless = || {
        let environment = process::environment(pid);
        let is_on = |name: &str| environment.get(name).is_some_and(|value| value == "true");
        is_on("CI") || is_on("GITHUB_ACTIONS") || (0..=1).any(|it| process::is_redirected(pid, it))
    };
    let is_open = arguments.has("-i --prompt-interactive --acp --experimental-acp");
    Mode::of(!is_open && (arguments.has("-p --prompt") || is_headless()))
}

/// The log that its hook has named, and when.
fn announced(session: &Session, started_at: Timestamp) -> Option<(Timestamp, PathBuf)> {
    let note = session.config.join(format!("panes/{}.json", session.process.pid));
    let at = files::changed_at(&note).filter(|at| *at > started_at)?;
    let said = files::document(&note);
    Some((at, Path::new(said["transcript_path"].as_str()?).canonicalize().ok()?))
}

fn chats(session: &Session) -> Option<PathBuf> {
    if let Some(folder) = session.path().and_then(Path::parent) {
        return Some(folder.into());
    }
    let mut projects = files::entries(&session.config.join("tmp"));
    Some(projects.find(|it| root_of(it).as_ref() == Some(&session.cwd))?.join("chats"))
}

impl Chats {
    /// The logs in its folder that have changed since then, and are no other session's.
    fn fresh(&self, session: &Session, after: Timestamp, others: &[&Session]) -> Vec<PathBuf> {
        let is_free = |path: &PathBuf| others.iter().all(|it| it.path() != Some(path));
        let is_new = |at, path: &Path| at > after && !self.left.contains(&(at, path.into()));
        let is_fresh = |path: &PathBuf| {
            files::changed_at(path).is_some_and(|at| is_new(at, path))
                && !moves::ends_in_summary(path)
        };
        chats(session).iter().flat_map(|it| logs(it)).filter(is_free).filter(is_fresh).collect()
    }

    /// Its commands, once there may be a new one. After a `/clear`, those of two in a folder look alike.
    fn hear_commands(
        &mut self,
        session: &Session,
        is_alone: bool,
        reading: &mut Reading,
    ) -> Option<()> {
        let (chats, process) = (session.path()?.parent()?, session.process);
        let changed_at = files::changed_at(&commands::file(chats))?;
        (self.commands_at.insert(process, changed_at) != Some(changed_at)).then_some(())?;
        let typed = commands::after(chats, session.live.facts.as_ref()?.started_at).into_iter();
        let own = typed.filter(|it| is_alone || session.holds(&it.first_id));
        reading.heard.extend(own.map(|it| Heard {
            process,
            at: it.at,
            text: it.text,
            framed: false,
        }));
        Some(())
    }

    /// The one log that can be its own, given what the other processes in its folder have and lack.
    fn infer_log(
        &self,
        session: &Session,
        started_at: Timestamp,
        others: &[&Session],
    ) -> Option<PathBuf> {
        let own = session.path();
        // `/resume` moves it to another log, and then its title alone shows it working.
        let after = match own {
            Some(own) => {
                let is_busy = session.live.snapshot.as_deref()?.has_busy_title;
                files::changed_at(own).filter(|_| is_busy && others.is_empty())?
            }
            None => started_at,
        };
        let mut fresh = self.fresh(session, after, others);
        let rivals = Vec::from_iter(others.iter().filter(|it| it.transcript.is_none()));
        if own.is_none() && (fresh.len() > 1 || !rivals.is_empty()) {
            let began_with = |at, start| (start..start + STARTS_WITHIN).contains(&at);
            let born = |log: &PathBuf| log.metadata().ok()?.created().ok()?.try_into().ok();
            let is_rivals = |at| rivals.iter().any(|it| began_with(at, it.attached_at));
            let is_its = |at: Timestamp| began_with(at, started_at) && !is_rivals(at);
            fresh.retain(|log| born(log).is_some_and(is_its));
        }
        fresh.pop().filter(|_| fresh.is_empty())
    }

    /// Runs that start together are told apart by their prompts. Those that differ in nothing that
    /// we can see take the logs in the order of their starts.
    fn infer_log_of_run(
        &self,
        session: &Session,
        others: &[&Session],
        pass: &PassInput,
    ) -> Option<PathBuf> {
        let run = self.runs.get(&session.process).filter(|_| session.transcript.is_none())?;
        let mut fresh = self.fresh(session, session.attached_at, others).into_iter();
        if session.id.is_some() {
            return fresh.find(|log| id_of(log) == session.id);
        }
        let prompted = fresh.filter_map(|log| Some((runs::last_prompt(&log, pass)?, log)));
        let mut prompted =
            Vec::from_iter(prompted.filter(|((at, _), _)| *at > session.attached_at));
        let rivals = Vec::from_iter(others.iter().filter(|it| it.transcript.is_none()));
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
            let order = |it: &Session| (it.process.start, it.process.pid);
            let is_ahead = |it: &Session| order(it) < order(session) && it.is_running();
            if runs().any(|(it, its)| its.prompt == run.prompt && is_ahead(it)) {
                return None;
            }
        }
        prompted.into_iter().min().map(|(_, log)| log)
    }
}

impl Finder for Chats {
    type Interpreter = ByTranscript;

    /// No file names a process of any kind.
    fn take_up(table: &mut SessionTable, facts: &Facts, config: &Path, _: Place, _: Timestamp) {
        table.enrol(facts, config);
    }

    fn find(&mut self, table: &mut SessionTable, pass: &PassInput, reading: &mut Reading) {
        self.runs.retain(|process, _| table.sessions.contains_key(process));
        self.commands_at.retain(|process, _| table.sessions.contains_key(process));
        let run = |pid| Run::new(pid, &arguments(&process::command(pid)).unwrap_or_default());
        for session in table.sessions.values().filter(|it| it.one_shot) {
            self.runs.entry(session.process).or_insert_with(|| run(session.process.pid));
        }
        let mut uncleared = std::mem::take(&mut self.uncleared);
        for process in Vec::from_iter(table.sessions.keys().copied()) {
            let session = &table.sessions[&process];
            let started_at = match &session.live.facts {
                Some(facts) => facts.started_at,
                // It may have made its log and exited since the last pass.
                None if session.one_shot => session.attached_at,
                None => continue,
            };
            let is_beside = |it: &&Session| it.config == session.config && it.cwd == session.cwd;
            let others = table.sessions.values().filter(|it| it.process != process);
            let others = Vec::from_iter(others.filter(is_beside));
            let inferred = || match session.one_shot {
                true => self.infer_log_of_run(session, &others, pass),
                false => self.infer_log(session, started_at, &others),
            };
            let mut found = announced(session, started_at)
                .or_else(|| Some((pass.now, inferred()?)))
                .map(|(at, log)| (at - NOTICED_WITHIN, log));
            self.hear_commands(session, others.is_empty(), reading);
            let folder = chats(session);
            // Some log has been written since its own, which may be its own doing.
            let moved_at = folder.as_deref().and_then(files::changed_at);
            let own = found
                .as_ref()
                .map(|it| &*it.1)
                .or(session.path())
                .filter(|_| !session.one_shot)
                .map(Path::to_owned);
            let mut has_rival = false;
            if let Some(own) = own {
                let checked_at =
                    uncleared.remove(&own).filter(|&at| Some(at - CLEARS_WITHIN) > moved_at);
                match checked_at.is_none().then(|| moves::after_clear(&own, started_at)).flatten() {
                    Some(next) => found = Some(next),
                    None => {
                        let written_at = files::changed_at(&own).filter(|_| others.is_empty());
                        has_rival =
                            written_at.is_some_and(|at| !self.fresh(session, at, &[]).is_empty());
                        self.uncleared.insert(own, checked_at.unwrap_or(pass.now));
                    }
                }
            }
            let Some(session) = table.sessions.get_mut(&process) else { continue };
            if let Some((id, (at, log))) = found.and_then(|found| Some((id_of(&found.1)?, found))) {
                session.attach(&id, at);
                session.write_to(&log);
            }
            let is_unsure = session.transcript.is_none()
                || moved_at > session.state.progress_at.max(Some(started_at + STARTS_WITHIN));
            if is_unsure || has_rival {
                session.look_again(Span::secs(if has_rival { 1 } else { 5 }), pass, reading);
            }
            let is_untied = session.transcript.is_none() && !session.one_shot;
            session.live.lack = (is_untied && moved_at > Some(started_at)).then_some(UNTIED);
            folder.inspect(|it| reading.watch_for(it, &session.config));
        }
    }

    fn follow(&mut self, table: &mut SessionTable, pass: &PassInput, _: &mut Reading) {
        for session in table.sessions.values_mut().filter(|it| it.live.exit.is_some()) {
            if let Some(run) = self.runs.get(&session.process) {
                run.take_report(session, pass);
            }
            self.left
                .extend(session.path().and_then(|it| Some((files::changed_at(it)?, it.into()))));
        }
        self.left.drain(..self.left.len().saturating_sub(LEFT));
    }

    /// A subagent runs within a call of its parent's.
    fn subagent_logs(&self, session: &Session) -> Vec<PathBuf> {
        let own = session.path().zip(session.id.as_deref());
        let own = own.filter(|_| !session.state.calls.is_empty());
        let folders = own.into_iter().flat_map(|(log, id)| super::subagents_of(log, id));
        let is_recent = |log: &PathBuf| files::changed_at(log) >= session.state.output_at;
        folders.flat_map(|it| files::entries(&it)).filter(is_recent).collect()
    }

    fn amend(&self, session: &Session, seen: Sighting, _: &PassInput) -> Option<Sighting> {
        let mut seen = session.describe(&CLI, seen);
        seen.details.queues_text = true;
        seen.resume_line.take_if(|_| seen.id.as_ref().is_some_and(|id| id.0.len() == ID_START));
        Some(seen)
    }
}
