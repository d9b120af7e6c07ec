//! The policy and the state that a verb may act on. An error from here means that they are not known,
//! so the verb may show things, and must change nothing.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Context, state};
use crate::control::{self, Reply, Request, Snapshot};
use crate::host::lock::Lock;
use crate::policy::{Policy, Source};

/// `None` only if there is no daemon. One that is starting has the lock before it has the socket.
pub async fn snapshot(context: &Context, patience: Duration) -> Result<Option<Snapshot>> {
    let (dirs, began) = (&context.dirs, Instant::now());
    loop {
        match control::ask(&dirs.state, &Request::Snapshot, patience).await? {
            Some(Reply::Snapshot(snapshot)) => return Ok(Some(*snapshot)),
            Some(other) => return Err(state::unexpected(other)),
            None => {}
        }
        if !dirs.lock().exists() || Lock::take(dirs, Duration::from_millis(100)).await?.is_some() {
            return Ok(None);
        }
        ensure!(
            began.elapsed() < patience,
            "another fleet-atc holds the lock in {} and does not answer",
            dirs.state.display()
        );
    }
}

/// The daemon's, which the file may no longer hold, or with no daemon the file's.
pub fn policy(context: &Context, daemon: Option<&Snapshot>) -> Result<Policy> {
    let Some(Snapshot { health, policy, .. }) = daemon else { return Ok(context.source.load()?) };
    Ok(Source { path: health.policy_path.clone(), ..context.source.clone() }.with_text(policy)?)
}
