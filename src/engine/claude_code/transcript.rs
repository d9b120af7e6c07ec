//! Finds a conversation's files, and keeps their digests up to date.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::digest::{Context, Digest};
use super::line::{Line, Message};
use crate::engine::common::files;
use crate::host::tail::{self, Cursor, Progress};
use crate::model::EndState;

/// A file that is new to us is read from this near its end, and from further back only if that
/// holds no message.
const FIRST_WINDOW: u64 = 512 << 10;
/// Of a longer line only the start is looked at.
const LONGEST_LINE: usize = 1 << 20;
/// Of a conversation's subagents, only those that wrote last are followed.
const SUBAGENTS: usize = 16;
const LONGEST_SLUG: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transcript {
    pub path: PathBuf,
    pub digest: Digest,
    pub cursor: Option<Cursor>,
    window: u64,
}

impl Transcript {
    pub fn new(path: PathBuf) -> Transcript {
        let path = super::discover::storable(path);
        Transcript { path, digest: Digest::default(), cursor: None, window: FIRST_WINDOW }
    }

    /// Whether the digest has reached the end of the file.
    pub fn read(&mut self, context: &mut Context, budget: &mut u64) -> io::Result<bool> {
        self.digest.pull_back(context.now);
        loop {
            let cursor = match &mut self.cursor {
                Some(cursor) => cursor,
                None => self.cursor.insert(Cursor::near_end(&self.path, self.window)?),
            };
            match cursor
                .read(&self.path, LONGEST_LINE, budget, |line| self.digest.take(line, context))?
            {
                Progress::Behind => return Ok(false),
                Progress::UpToDate if self.digest.last.is_some() || cursor.has_seen_all() => {
                    return Ok(true);
                }
                Progress::UpToDate => self.window = self.window.saturating_mul(16),
                Progress::Rewritten => self.window = FIRST_WINDOW,
            }
            (self.cursor, self.digest) = (None, Digest::default());
        }
    }

    /// The files of its subagents that are worth following, newest first.
    pub fn subagents(&self) -> Vec<PathBuf> {
        let walk =
            walkdir::WalkDir::new(self.path.with_extension("").join("subagents")).max_depth(3);
        let mut files: Vec<(SystemTime, PathBuf)> = (walk.into_iter().flatten())
            .filter(|entry| entry.path().extension().is_some_and(|extension| extension == "jsonl"))
            .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.into_path())))
            .collect();
        files.sort();
        files.into_iter().rev().take(SUBAGENTS).map(|(_, path)| path).collect()
    }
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
        let folders = anywhere.then(|| config.join("projects").read_dir().ok())??.flatten();
        let copies = folders.map(|folder| folder.path().join(&name));
        let dated = copies.filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path)));
        dated.max().map(|(_, path)| path)
    })
}

/// How its last message leaves it. This runs in a hook, so it makes no digest.
pub fn last_turn(path: &Path) -> io::Result<EndState> {
    let mut state = EndState::Done;
    Cursor::near_end(path, FIRST_WINDOW)?.read(
        path,
        LONGEST_LINE,
        &mut u64::MAX.clone(),
        |line| {
            let tail::Line::Whole(json) = line else { return };
            let Ok(line) = serde_json::from_slice::<Line>(json) else { return };
            let message: Message = line.message.parse().unwrap_or_default();
            // The CLI records a slash command, such as the one that exits, in tags.
            let is_prompt =
                || !line.is_meta.is_true() && !message.text(&message.blocks()).starts_with('<');
            state = match line.kind.word() {
                "assistant" if line.is_api_error_message.is_true() => EndState::Failed,
                "assistant" if message.stop_reason.word() == "tool_use" => EndState::Stopped,
                "assistant" => EndState::Done,
                "user" if is_prompt() => EndState::Stopped,
                _ => state,
            };
        },
    )?;
    Ok(state)
}
