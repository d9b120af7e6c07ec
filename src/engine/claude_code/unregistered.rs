//! Finds the transcript of a process that no registry file describes: a teammate, an older version,
//! or one whose file has been deleted. It ties the two only where no other process can be the writer.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::outline::Outline;
use super::registry::Registry;
use super::session::Session;
use super::{invocation, transcript};
use crate::engine::Reading;
use crate::engine::shared::files;
use crate::host::process;
use crate::model::{ProcessId, Span};

/// A folder's own time shows a new file, but not an old one that is written to again.
const LIST_EVERY: Span = Span::secs(5);
/// Within this time of a transcript's first message, its writer's registry file names it.
const REGISTERED_WITHIN: Span = Span::millis(300);
/// A process that starts is noticed within this time.
const NOTICED_WITHIN: Span = Span::secs(1);
/// File times are coarse, and a process writes a last line as it lets go of a transcript.
const SLACK: Span = Span::millis(100);

type Sessions = BTreeMap<ProcessId, Session>;

/// Each is followed for as long as a session there has no registry file.
#[derive(Default)]
pub struct Folders(HashMap<PathBuf, Folder>);

#[derive(Default)]
struct Folder {
    /// Since then we have known of every process that writes here.
    watched_since: Timestamp,
    /// A process that was never tied has gone, and all that was written until then may be its own.
    unsure_until: Option<Timestamp>,
    listed_at: Option<Timestamp>,
    /// When each conversation was last known to be some process's.
    held_at: HashMap<String, Timestamp>,
    /// Those that nobody holds, by their ids.
    files: BTreeMap<String, File>,
}

struct File {
    path: PathBuf,
    changed_at: Timestamp,
    outline: Option<Outline>,
}

pub struct Tie {
    pub process: ProcessId,
    pub id: String,
    pub path: PathBuf,
    /// It rests on there being no other process in that directory.
    pub is_by_elimination: bool,
}

/// One turn has one conversation, so a one-shot run never moves to another.
fn is_seeking(session: &Session) -> bool {
    session.own.live.registered.is_none()
        && !session.own.superseded
        && !session.unrecorded
        && (session.id.is_none() || (!session.one_shot && session.live.exit.is_none()))
}

impl Folders {
    pub fn ties(&mut self, sessions: &Sessions, now: Timestamp, reading: &mut Reading) -> Vec<Tie> {
        let mut places: HashMap<_, Vec<&Session>> = HashMap::new();
        for session in sessions.values().filter(|it| is_seeking(it)) {
            let folder = transcript::folder(&session.config, &session.cwd);
            places.entry(folder).or_default().push(session);
        }
        self.0.retain(|place, _| places.contains_key(place));
        let mut ties = Vec::new();
        for (path, seekers) in places {
            let writes_here = |it: &&Session| match &it.transcript {
                Some(transcript) => transcript.path.parent() == Some(&path),
                None => it.cwd == seekers[0].cwd,
            };
            let beside = sessions.values().filter(writes_here);
            let held = beside.filter_map(|it| Some((it.id.clone()?, now)));
            let folder =
                self.0.entry(path.clone()).or_insert_with(|| Folder::new(&seekers[0].config, now));
            folder.held_at.extend(held);
            folder.refresh(&path, &seekers, now);
            reading.expectant |= folder.files.values().any(|file| file.is_young(now));
            ties.extend(seekers.iter().filter_map(|it| folder.tie(it, &seekers, now)));
            if seekers.iter().any(|it| it.id.is_none() && it.live.exit.is_some()) {
                folder.unsure_until = Some(now);
            }
        }
        ties
    }
}

impl File {
    fn is_young(&self, now: Timestamp) -> bool {
        let began_at = self.outline.as_ref().map(|it| it.began_at);
        began_at.is_some_and(|at| (at - SLACK..at + REGISTERED_WITHIN).contains(&now))
    }

    /// Whether nothing rules out that this session is the one that last wrote it.
    fn may_be_of(&self, session: &Session) -> bool {
        let Some(outline) = &self.outline else { return false };
        self.changed_at > session.attached_at
            && Some(self.changed_at) > session.state.since
            && match (&session.own.teammate, &session.id) {
                (Some(mate), _) => outline.teammate == Some((mate.team.clone(), mate.name.clone())),
                (None, None) => !outline.is_closed,
                // Only `/clear` and `/resume` lead from one conversation to another.
                (None, Some(_)) => {
                    !outline.is_closed
                        && (outline.is_after_clear || outline.began_at < session.attached_at)
                }
            }
    }
}

impl Folder {
    /// A killed process has not closed its transcript, but has left a registry file that names it.
    fn new(config: &Path, now: Timestamp) -> Folder {
        let left = files::entries(&config.join("sessions")).filter_map(|path| {
            let pid = files::name(&path).strip_suffix(".json")?.parse().ok()?;
            let registry = (!process::exists(pid)).then(|| Registry::read(&path).ok())??;
            Some((registry.session_id?, now))
        });
        Folder { watched_since: now - NOTICED_WITHIN, held_at: left.collect(), ..Folder::default() }
    }

    fn refresh(&mut self, path: &Path, seekers: &[&Session], now: Timestamp) {
        let is_listed = self.listed_at.is_some_and(|at| {
            (at..at + LIST_EVERY).contains(&now)
                && files::changed_at(path).is_none_or(|changed_at| changed_at + SLACK < at)
        });
        let mut before = std::mem::take(&mut self.files);
        let paths: Vec<PathBuf> = match is_listed {
            true => before.values().map(|file| file.path.clone()).collect(),
            false => files::entries(path).collect(),
        };
        self.listed_at = self.listed_at.filter(|_| is_listed).or(Some(now));
        let earliest = seekers.iter().map(|it| it.attached_at).min();
        for path in paths {
            let id = files::name(&path).strip_suffix(".jsonl").filter(|id| invocation::is_id(id));
            let Some((id, changed_at)) = id.map(String::from).zip(files::changed_at(&path)) else {
                continue;
            };
            let is_held =
                self.held_at.get(&id).is_some_and(|at| *at == now || changed_at < *at + SLACK);
            if !is_held && Some(changed_at) > earliest {
                let known = before.remove(&id).filter(|file| file.changed_at == changed_at);
                let read = || File { outline: Outline::read(&path), path, changed_at };
                self.files.insert(id, known.unwrap_or_else(read));
            }
        }
    }

    fn tie(&self, session: &Session, seekers: &[&Session], now: Timestamp) -> Option<Tie> {
        let tie = |(id, file): (&String, &File), is_by_elimination| Tie {
            process: session.process,
            id: id.clone(),
            path: file.path.clone(),
            is_by_elimination,
        };
        let mut possible =
            Vec::from_iter(self.files.iter().filter(|(_, it)| it.may_be_of(session)));
        if session.own.teammate.is_some() {
            // The one that `/clear` has closed may have been written last.
            let is_open = |file: &File| file.outline.as_ref().is_some_and(|it| !it.is_closed);
            possible.retain(|(_, file)| is_open(file) || session.id.is_none());
            let latest =
                possible.into_iter().max_by_key(|(_, file)| (is_open(file), file.changed_at));
            return Some(tie(latest?, false));
        }
        let named = if possible.is_empty() { Vec::new() } else { named_by_tools(session) };
        if let Some(&file) =
            possible.iter().find(|(id, _)| named.contains(id) && session.id.is_none())
        {
            return Some(tie(file, false));
        }
        possible.retain(|(_, file)| Some(file.changed_at) > self.unsure_until);
        // A version that leaves a key also closes its transcripts. With any other, one that is not
        // seen to grow may be that of a process which has gone.
        let has_grown = |file: &File| file.changed_at > self.watched_since;
        if session.token.is_none() || possible.iter().any(|(_, file)| has_grown(file)) {
            possible.retain(|(_, file)| has_grown(file));
        }
        let [(id, file)] = possible[..] else { return None };
        let is_after_clear = file.outline.as_ref().is_some_and(|it| it.is_after_clear);
        let has_stayed = |it: &Session| {
            is_after_clear && it.token.is_some() && it.path().is_some() && !it.state.is_closed
        };
        let mut others = seekers.iter().filter(|it| it.process != session.process);
        let has_rival = others.any(|it| file.may_be_of(it) && !has_stayed(it));
        let is_early = file.is_young(now) && session.live.exit.is_none();
        (!has_rival && !is_early).then(|| tie((id, file), true))
    }
}

/// A command that it runs is told its pid and its conversation.
fn named_by_tools(session: &Session) -> Vec<String> {
    let pid = session.process.pid;
    let environments = process::recent_children(pid).into_iter().map(process::environment);
    let own = environments.filter(|it| it.get("CLAUDE_PID") == Some(&pid.to_string()));
    own.filter_map(|mut it| it.remove("CLAUDE_CODE_SESSION_ID")).collect()
}
