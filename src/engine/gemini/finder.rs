//! Ties each process to its log: by what its hook has written, or else only where one process and
//! one log leave no other choice.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;

use super::{HOME, ID_START, id_of, line, logs, root_of};
use crate::engine::common::roster::{Finder, Roster};
use crate::engine::common::session::{Cli, Session};
use crate::engine::common::story::Log;
use crate::engine::common::{base, files};
use crate::engine::{Reading, World};
use crate::host::process;
use crate::model::{EngineName, Sighting, Span};

/// It writes its log within this time of its start.
const STARTS_WITHIN: Span = Span::secs(30);
const UNTIED: (&str, &str) = (
    "several sessions have run in its folder at once, so which log is its own is not known",
    r#"add to ~/.gemini/settings.json, and restart it: "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "mkdir -p ~/.gemini/panes && cat > ~/.gemini/panes/$PPID.json"}]}]}"#,
);

#[derive(Default)]
pub struct Chats;

/// The log that its hook has named, and when.
fn announced(session: &Session, started_at: Timestamp) -> Option<(Timestamp, PathBuf)> {
    let note = session.config.join(format!("panes/{}.json", session.process.pid));
    let at = files::changed_at(&note).filter(|at| *at > started_at)?;
    let said: Value = serde_json::from_slice(&std::fs::read(note).ok()?).ok()?;
    Some((at, Path::new(said["transcript_path"].as_str()?).canonicalize().ok()?))
}

fn chats(session: &Session) -> Option<PathBuf> {
    let known = session.log.as_ref().and_then(|log| log.path.parent()).map(PathBuf::from);
    known.or_else(|| {
        let mut projects = files::entries(&session.config.join("tmp"));
        Some(projects.find(|it| root_of(it).as_ref() == Some(&session.cwd))?.join("chats"))
    })
}

/// The one log that can be its own, given what the other processes in its folder have and lack.
fn deduce(
    session: &Session,
    started_at: Timestamp,
    others: &[&Session],
    world: &World,
) -> Option<(Timestamp, PathBuf)> {
    let own = session.log.as_ref().map(|log| &log.path);
    let is_free = |path: &PathBuf| {
        others.iter().filter_map(|it| it.log.as_ref()).all(|log| log.path != *path)
    };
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
    let dated =
        logs(&chats(session)?).filter(is_free).filter_map(|it| Some((files::changed_at(&it)?, it)));
    let mut fresh: Vec<_> = dated.filter(|(at, _)| *at > after).collect();
    let rivals: Vec<Timestamp> =
        others.iter().filter(|it| it.log.is_none()).map(|it| it.attached_at).collect();
    if own.is_none() && (fresh.len() > 1 || !rivals.is_empty()) {
        let began_with =
            |born: Timestamp, start: Timestamp| (start..start + STARTS_WITHIN).contains(&born);
        fresh.retain(|(_, log)| {
            let born =
                log.metadata().and_then(|it| it.created()).ok().and_then(|it| it.try_into().ok());
            born.is_some_and(|born| {
                began_with(born, started_at) && !rivals.iter().any(|&it| began_with(born, it))
            })
        });
    }
    fresh.pop().filter(|_| fresh.is_empty()).map(|(_, log)| (world.now, log))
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
        one_shot: &["-p", "--prompt"],
    };

    /// It starts itself again with more memory, and marks the copy that does the work.
    fn is_session(pid: i32, command: &[String]) -> bool {
        let mut words = command.iter().filter(|word| !word.starts_with("--"));
        let is_cli = |word: &String| matches!(base(word), "gemini" | "gemini.js");
        let is_tool =
            |word: &String| ["mcp", "extensions", "skills", "hooks"].contains(&word.as_str());
        words.by_ref().take(2).any(is_cli)
            && !words.next().is_some_and(is_tool)
            && process::environment(pid).contains_key("GEMINI_CLI_NO_RELAUNCH")
    }

    fn find(&mut self, roster: &mut Roster, world: &World, reading: &mut Reading) {
        for process in Vec::from_iter(roster.sessions.keys().copied()) {
            let session = &roster.sessions[&process];
            let Some(started_at) = session.live.facts.as_ref().map(|it| it.started_at) else {
                continue;
            };
            let is_beside = |it: &&Session| {
                it.process != process && (&it.config, &it.cwd) == (&session.config, &session.cwd)
            };
            let others: Vec<&Session> = roster.sessions.values().filter(is_beside).collect();
            let found = announced(session, started_at)
                .or_else(|| deduce(session, started_at, &others, world));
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
                (session.log.is_none() && moved_at > Some(started_at)).then_some(UNTIED);
            reading.watch(folder);
        }
    }

    fn amend(&self, _: &Session, mut seen: Sighting, _: &World) -> Option<Sighting> {
        seen.tags.queues = true;
        seen.resume_line.take_if(|_| seen.id.as_ref().is_some_and(|id| id.0.len() == ID_START));
        Some(seen)
    }
}
