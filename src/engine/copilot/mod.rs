//! The GitHub Copilot CLI. A lock file names each session's native process, which is the one to
//! signal: its `node` wrapper passes nothing on.

mod finder;
mod line;
mod usage;

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

#[cfg(test)]
pub use finder::Locks;

use super::common::{files, roster};
use super::{Counter, Engine, Metered, Watcher};
use crate::host::dirs::Dirs;
use crate::host::process::Environment;
use crate::model::{Bookmarks, EngineName, Sighting};

const HOME: &str = "COPILOT_HOME";
const SESSIONS: &str = "session-state";
const LOG: &str = "events.jsonl";

pub struct Copilot;

impl Engine for Copilot {
    fn watcher(&self, dirs: &Dirs, bookmarks: &Bookmarks) -> Box<dyn Watcher> {
        roster::watcher::<finder::Locks>(dirs, bookmarks)
    }

    fn variables(&self) -> &'static [&'static str] {
        &[HOME]
    }

    fn is_session(&self, pid: i32, command: &[String]) -> bool {
        <finder::Locks as roster::Finder>::is_session(pid, command)
    }

    fn metered(&self, account: &Path, transcript: Option<&Path>) -> Vec<Metered> {
        let folders: Vec<_> = match transcript.and_then(Path::parent) {
            Some(folder) => vec![folder.to_owned()],
            None => files::entries(&account.join(SESSIONS)).collect(),
        };
        let file = |folder: &Path| {
            files::metered(
                EngineName::Copilot,
                account,
                files::name(folder).into(),
                folder.join(LOG),
            )
        };
        folders.iter().map(|folder| file(folder)).collect()
    }

    fn counter(&self, saved: &Value) -> Box<dyn Counter> {
        Box::new(usage::Runs::deserialize(saved).unwrap_or_default())
    }

    fn has_on_file(&self, account: &Path, id: &str) -> bool {
        !id.contains('/') && account.join(SESSIONS).join(id).join(LOG).exists()
    }

    fn is_named_by(&self, environment: &Environment, session: &Sighting) -> bool {
        let id = environment.get("COPILOT_AGENT_SESSION_ID");
        id.is_some() && id == session.id.as_ref().map(|id| &id.0)
    }
}
