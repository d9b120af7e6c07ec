//! What other tools know about the sessions. They add to a session that an engine has found, and
//! never make a second row for it.

mod ainb;
mod peers;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use crate::host::dirs::{self, Dirs};
use crate::model::{Observation, Stamp};
use crate::observe::servers::Pane;
use crate::policy::Policy;

pub struct Sources {
    ainb: File<ainb::Row>,
    peers: File<peers::Peer>,
}

/// A file that is read again only when it has changed. What it last said stands while it cannot be.
struct File<T> {
    name: &'static str,
    path: PathBuf,
    /// A variable names it, so it is expected to be there.
    is_named: bool,
    /// As they were at the last look.
    stamps: [Option<Stamp>; 2],
    /// `content` is what it held then.
    is_read: bool,
    content: Vec<T>,
}

impl Sources {
    pub fn new(dirs: &Dirs) -> Sources {
        let (ainb, peers) = (dirs::from_env("AINB_HOME"), dirs::from_env("CLAUDE_PEERS_DB"));
        let registry = ainb.as_ref().unwrap_or(&dirs.home).join(".agents-in-a-box/sessions.json");
        let database = peers.clone().unwrap_or(dirs.home.join(".claude-peers.db"));
        let peers = File::new("claude-peers", database, peers.is_some());
        Sources { ainb: File::new("ainb", registry, false), peers }
    }

    pub fn add_to(&mut self, observation: &mut Observation, panes: &[Pane], policy: &Policy) {
        self.ainb.refresh(ainb::read, observation);
        ainb::merge(&self.ainb.content, panes, &mut observation.sightings);
        self.peers.refresh(peers::read, observation);
        peers::merge(&self.peers.content, &mut observation.sightings, policy);
    }

    pub fn have_changed(&self) -> bool {
        stamps(&self.ainb.path) != self.ainb.stamps || stamps(&self.peers.path) != self.peers.stamps
    }
}

/// Those of the file and of its log, to which SQLite writes first.
fn stamps(path: &Path) -> [Option<Stamp>; 2] {
    let log = format!("{}-wal", path.display());
    [path, Path::new(&log)].map(|it| it.metadata().ok().as_ref().map(Stamp::of))
}

impl<T> File<T> {
    fn new(name: &'static str, path: PathBuf, is_named: bool) -> Self {
        File { name, path, is_named, stamps: [None; 2], is_read: false, content: Vec::new() }
    }

    fn refresh(&mut self, read: fn(&Path) -> Result<Vec<T>>, observation: &mut Observation) {
        let (path, now) = (self.path.display(), stamps(&self.path));
        self.is_read &= std::mem::replace(&mut self.stamps, now) == now;
        let outcome = match self.path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound && !self.is_named => {
                self.content.clear();
                let standing = format!("not in use: there is no {path}");
                observation.sources.insert(self.name.into(), standing);
                return;
            }
            Err(error) => Err(error.into()),
            Ok(file) if !file.is_file() => Err(anyhow!("it is not a file")),
            Ok(_) if self.is_read => Ok(()),
            Ok(_) => read(&self.path).map(|it| (self.content, self.is_read) = (it, true)),
        };
        let standing = match outcome {
            Ok(()) => format!("{} listed in {path}", self.content.len()),
            Err(error) => {
                let problem = format!("{}'s {path} cannot be read: {error}", self.name);
                observation.problems.push(problem.clone());
                problem
            }
        };
        observation.sources.insert(self.name.into(), standing);
    }
}
