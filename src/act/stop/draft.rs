//! Keeps a stop from losing what a person has typed. A CLI forgets its draft when it is signalled.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::act::route::{self, Draft};
use crate::host::process;
use crate::model::{Ability, Recipient, SessionKey};
use crate::policy::Policy;

/// A hung route must not hold up a stop for the sake of a draft.
const PATIENCE: Duration = Duration::from_secs(1);

pub async fn read(to: &Recipient, policy: &Policy) -> Draft {
    let read = async { route::open(to, Ability::ReadDraft, policy).ok()?.draft().await };
    tokio::time::timeout(PATIENCE, read).await.ok().flatten().unwrap_or_else(|| {
        let input_at = process::input_at(to.process.pid).filter(|_| to.touched_at.is_some());
        let is_partial = input_at.is_some_and(|at| !route::is_explained(to, at));
        Draft { rows: Vec::new(), is_partial }
    })
}

/// A failure does not hold up the stop.
pub fn save(draft: &Draft, key: SessionKey, drafts: &Path) -> Option<PathBuf> {
    (!draft.rows.is_empty()).then(|| std::fs::create_dir_all(drafts))?.ok()?;
    let prefix = format!("{key}-");
    let mut file =
        tempfile::Builder::new().prefix(&prefix).suffix(".txt").tempfile_in(drafts).ok()?;
    draft.rows.iter().try_for_each(|row| writeln!(file, "{row}")).ok()?;
    file.keep().ok().map(|(_, path)| path)
}
