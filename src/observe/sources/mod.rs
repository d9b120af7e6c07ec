//! What other tools know about the sessions. They add to a session that an engine has found, and
//! never make a second row for it.

mod ainb;
mod peers;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::host::dirs::{self, Dirs};
use crate::host::tmux::Listed;
use crate::model::{Observation, Stamp};
use crate::policy::Policy;

pub struct Sources {
    ainb: File<Vec<ainb::Row>>,
    peers: File<Vec<peers::Peer>>,
}

/// A file that is read again only when it has changed. What it last said stands while it cannot be.
struct File<T> {
    name: &'static str,
    path: PathBuf,
    /// A variable names it, so it is expected to be there.
    is_named: bool,
    stamps: Option<[Option<Stamp>; 2]>,
    content: T,
}

impl Sources {
    pub fn new(dirs: &Dirs) -> Sources {
        let (ainb, peers) = (dirs::from_env("AINB_HOME"), dirs::from_env("CLAUDE_PEERS_DB"));
        let registry = ainb.as_ref().unwrap_or(&dirs.home).join(".agents-in-a-box/sessions.json");
        Sources {
            ainb: File::new("ainb", registry, false),
            peers: File::new(
                "claude-peers",
                peers.clone().unwrap_or(dirs.home.join(".claude-peers.db")),
                peers.is_some(),
            ),
        }
    }

    pub fn add_to(
        &mut self,
        observation: &mut Observation,
        panes: &[(&PathBuf, &Listed)],
        policy: &Policy,
    ) {
        self.ainb.refresh(ainb::read, observation);
        ainb::merge(&self.ainb.content, panes, &mut observation.sightings);
        self.peers.refresh(peers::read, observation);
        peers::merge(&self.peers.content, &mut observation.sightings, policy);
    }
}

impl<T> File<Vec<T>> {
    fn new(name: &'static str, path: PathBuf, is_named: bool) -> Self {
        File { name, path, is_named, stamps: None, content: Vec::new() }
    }

    fn refresh(
        &mut self,
        read: fn(&Path) -> anyhow::Result<Vec<T>>,
        observation: &mut Observation,
    ) {
        let path = self.path.display();
        let outcome = match self.path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound && !self.is_named => {
                (self.stamps, self.content) = (None, Vec::new());
                observation
                    .sources
                    .insert(self.name.into(), format!("not in use: there is no {path}"));
                return;
            }
            Err(error) => Err(error.into()),
            Ok(file) if !file.is_file() => Err(anyhow::anyhow!("it is not a file")),
            Ok(file) => {
                // SQLite writes to its log first.
                let log = std::fs::metadata(format!("{path}-wal")).ok();
                let stamps = Some([Some(Stamp::of(&file)), log.as_ref().map(Stamp::of)]);
                if stamps == self.stamps {
                    Ok(())
                } else {
                    read(&self.path).map(|content| (self.content, self.stamps) = (content, stamps))
                }
            }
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
