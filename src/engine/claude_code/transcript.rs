//! Finds a conversation's files.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use walkdir::{DirEntry, WalkDir};

use super::line::Line;
use crate::engine::shared::{Source, TranscriptFile, files};
use crate::host::tail::{self, Progress};
use crate::model::EndState;

/// Of a conversation's subagents, only those that wrote last are followed.
const SUBAGENTS: usize = 16;
const LONGEST_SLUG: usize = 200;

pub fn is_jsonl(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "jsonl")
}

/// The files of the subagents in this folder that are worth following, newest first.
pub fn subagents(folder: &Path) -> Vec<PathBuf> {
    let all = WalkDir::new(folder).max_depth(3).into_iter().flatten();
    let dated = |it: DirEntry| Some((it.metadata().ok()?.modified().ok()?, it.into_path()));
    let files = BTreeSet::from_iter(all.filter(|it| is_jsonl(it.path())).filter_map(dated));
    files.into_iter().rev().take(SUBAGENTS).map(|(_, path)| path).collect()
}

/// The folder in which a session that started in `cwd` writes. A long name is cut, and given a hash.
pub fn folder(config: &Path, cwd: &Path) -> PathBuf {
    let slug = cwd.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let projects = config.join("projects");
    let cut = slug.get(..LONGEST_SLUG).filter(|_| slug.len() > LONGEST_SLUG).and_then(|start| {
        let mut alike = files::entries(&projects).filter(|it| files::name(it).starts_with(start));
        alike.next().filter(|_| alike.next().is_none())
    });
    cut.unwrap_or_else(|| projects.join(slug))
}

/// Only the id binds a file to a session. With `anywhere`, it is looked for in every project's
/// folder, since the name of a long path is shortened and a resumed conversation stays where it was.
pub fn locate(config: &Path, cwd: &Path, id: &str, anywhere: bool) -> Option<PathBuf> {
    if id.contains('/') {
        return None;
    }
    let name = format!("{id}.jsonl");
    let expected = Some(folder(config, cwd).join(&name)).filter(|path| path.is_file());
    expected.or_else(|| {
        let folders = anywhere.then(|| files::entries(&config.join("projects")))?;
        let copies = folders.map(|folder| folder.join(&name));
        let dated = copies.filter_map(|path| Some((files::changed_at(&path)?, path)));
        dated.max().map(|(_, path)| path)
    })
}

/// How its last message leaves it. This runs in a hook, so it folds nothing.
pub fn last_turn(path: &Path) -> io::Result<EndState> {
    let (mut state, mut replied_at) = (EndState::Done, None);
    let mut take = |line: tail::Line| {
        let Some(line) = Line::whole(line) else { return };
        let message = line.message();
        // The CLI records a slash command, such as the one that exits, in tags.
        let is_prompt = || !line.is_meta.is_true() && !message.content().1.starts_with('<');
        // The first prompt can be written after its answer.
        let at = line.timestamp.parse::<Timestamp>();
        let is_answered = at.is_some() && at < replied_at;
        if line.kind.word() == "assistant" {
            replied_at = at;
        }
        state = match line.kind.word() {
            "assistant" if line.is_api_error_message.is_true() => EndState::Failed,
            "assistant" if message.stop_reason.word() == "tool_use" => EndState::Stopped,
            "assistant" => EndState::Done,
            "user" if is_prompt() && !is_answered => EndState::Stopped,
            _ => state,
        };
    };
    let (mut file, mut budget) = (TranscriptFile::new(path), u64::MAX);
    while file.read(&mut budget, &mut take)? == Progress::Rewritten {}
    Ok(state)
}
