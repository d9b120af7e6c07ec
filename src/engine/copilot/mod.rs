//! The GitHub Copilot CLI. A lock file names each session's native process, which is the one to
//! signal: its `node` wrapper passes nothing on.

mod finder;
mod line;
mod usage;

use std::path::{Path, PathBuf};

use super::shared::{Cli, Fold, counter, files, holds_id, watcher};
use super::{Engine, Metered, Sieve};
use crate::host::process::Environment;
use crate::model::{EngineName, Sighting};

const SESSIONS: &str = "session-state";
const LOG: &str = "events.jsonl";

pub const CLI: Cli = Cli {
    name: EngineName::listed("copilot"),
    variable: "COPILOT_HOME",
    below_variable: "",
    below_home: ".copilot",
    watcher: watcher::new::<finder::Locks>,
    counter: counter::<usage::Runs>,
    fold: Fold::Json(line::fold),
    resume: "copilot --resume=",
    provider: "GitHub Copilot",
    gateway: "COPILOT_PROVIDER_BASE_URL",
    is_session: finder::is_session,
    signs: finder::signs,
    mode: finder::mode,
};

pub struct Copilot;

impl Engine for Copilot {
    fn cli(&self) -> &'static Cli {
        &CLI
    }

    fn metered(&self, account: &Path, transcript: Option<&Path>, is_wanted: Sieve) -> Vec<Metered> {
        let folders: Vec<_> = match transcript.and_then(Path::parent) {
            Some(folder) => vec![folder.to_owned()],
            None => files::entries(&account.join(SESSIONS)).collect(),
        };
        let file = |it: PathBuf| CLI.metered(account, files::name(&it).into(), it.join(LOG));
        folders.into_iter().filter(|it| is_wanted(&it.join(LOG))).map(file).collect()
    }

    fn has_on_file(&self, account: &Path, id: &str) -> bool {
        !id.contains('/') && account.join(SESSIONS).join(id).join(LOG).exists()
    }

    fn is_named_by(&self, environment: &Environment, session: &Sighting) -> bool {
        holds_id(environment.get("COPILOT_AGENT_SESSION_ID"), session)
    }
}
