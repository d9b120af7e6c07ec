//! What the watchdog keeps between runs: what it has sent, and the last policy that was valid.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::channel;
use crate::cli::{Context, client};
use crate::control::Health;
use crate::host::{self, dirs::Dirs};
use crate::model::{Alert, ChannelId};
use crate::policy::{Policy, Source};
use crate::service;

/// The record is padded to this and written in place, which still works once the disk is full.
const SIZE: usize = 4096;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub checked_at: Option<Timestamp>,
    /// What the last run could not reach or fetch.
    pub failures: Vec<String>,
    pub lacks_secret: bool,
    /// How often the daemon had started when it last answered.
    pub starts: Option<u64>,
    /// The daemon and the policy with which every secret could last be fetched.
    pub secrets_checked: Option<(u64, [u8; 32])>,
    /// When a daemon that hung was last killed.
    pub replaced_at: Option<Timestamp>,
    /// The page for a daemon that is down now.
    pub down: Option<Page>,
    /// The news of its return, until every channel has it.
    pub back: Option<Page>,
    #[serde(skip)]
    file: Option<File>,
}

#[derive(Serialize, Deserialize)]
pub struct Page {
    pub id: String,
    pub at: Timestamp,
    pub alert: Alert,
    pub taken: BTreeSet<ChannelId>,
}

impl Page {
    pub fn new(alert: Alert) -> Page {
        Page { id: channel::fresh_id(), at: host::now(), alert, taken: BTreeSet::new() }
    }
}

fn paths(dirs: &Dirs) -> [PathBuf; 2] {
    ["watchdog.json", "watchdog-policy.toml"].map(|name| dirs.state.join(name))
}

pub fn read(dirs: &Dirs) -> Record {
    let [path, _] = paths(dirs);
    serde_json::from_slice(&host::file::read(path).unwrap_or_default()).unwrap_or_default()
}

impl Record {
    /// `None` if another watchdog has it.
    pub fn open(dirs: &Dirs) -> Result<Option<Record>> {
        let [path, _] = paths(dirs);
        dirs.create_state()?;
        let file =
            host::file::open_with(File::options().create(true).write(true).truncate(false), &path);
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return Ok(None);
        }
        Ok(Some(Record { checked_at: Some(host::now()), file: Some(file), ..read(dirs) }))
    }

    /// A page that is sent twice is better than one that a failed write has held back.
    pub fn save(&self) {
        if let (Some(file), Ok(mut bytes)) = (&self.file, serde_json::to_vec(self)) {
            let size = file.metadata().map_or(SIZE, |file| file.len() as usize);
            bytes.resize(bytes.len().max(size).max(SIZE), b' ');
            let _ = file.write_all_at(&bytes, 0);
        }
    }
}

/// The daemon's policy, else the file's, else the last valid one with the reason why. A typo that
/// keeps the daemon from starting must not also keep the watchdog from saying so, and nor must a
/// file that has gone missing, unless a daemon has been seen to run without it.
pub async fn policy(
    context: &Context,
    daemon: Option<&Health>,
) -> Result<(Policy, Option<String>)> {
    let [_, copy] = paths(&context.dirs);
    let last = || Source { path: copy.clone(), named: true, ..context.source.clone() }.load();
    let is_in_force =
        |policy: &Policy| daemon.is_some_and(|it| it.policy_digest == policy.digest());
    let mut found = context.source.load();
    if daemon.is_some() && !found.as_ref().is_ok_and(is_in_force) {
        let asked = async || {
            let daemon = client::in_force(context, client::PATIENCE).await.ok()??;
            client::policy(context, Some(&daemon)).ok()
        };
        found = match last().ok().filter(is_in_force) {
            Some(policy) => Ok(policy),
            None => asked().await.map_or(found, Ok),
        };
    }
    match found {
        Ok(policy) if context.source.path.exists() || is_in_force(&policy) => {
            // On a full disk the older copy has to do.
            let _ = service::write(&copy, &policy.text);
            Ok((policy, None))
        }
        Ok(defaults) => Ok((last().unwrap_or(defaults), None)),
        Err(fault) => Ok((last().map_err(|_| fault.clone())?, Some(fault.message))),
    }
}

/// So that a later install does not report the end of an old incident.
pub fn forget(dirs: &Dirs) -> Result<()> {
    paths(dirs).iter().try_for_each(|path| service::remove(path))
}
