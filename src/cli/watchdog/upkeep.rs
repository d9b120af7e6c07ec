//! What systemd does for a service and launchd does not: it bounds the log, and replaces a daemon
//! that hangs.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::record::Record;
use crate::cli::{Context, client, service::first_scan};
use crate::control::{Failure, Health};
use crate::host;
use crate::model::Span;
use crate::service::launchd::Launchd;

/// With the two looks that come first, this is a little over the 30 s that systemd allows.
const HUNG_AFTER: Duration = Duration::from_secs(15);
/// A second hang within this time is worth waking someone for.
const AGAIN: Span = Span::hours(1);

pub fn bound_log(context: &Context, launchd: &Launchd) {
    if let Err(error) = launchd.bound_log() {
        context.out.note(&format!("The log goes on growing: {error:#}"));
    }
}

/// For a daemon that has not answered. Returns how things stand now, if that has changed.
pub async fn replace_hung(
    context: &Context,
    launchd: &Launchd,
    record: &mut Record,
) -> Option<Result<Health>> {
    let is_hung =
        async || matches!(client::find(context, client::PATIENCE).await, Err(Failure::Slow(_)));
    let Some(pid) = launchd.kill_if_hung(HUNG_AFTER, is_hung).await else {
        // It may have come back meanwhile.
        return client::health(context).await.ok().map(Ok);
    };
    context.out.note(&format!("The daemon (pid {pid}) hung, and was killed so that it restarts."));
    let is_again =
        record.replaced_at.replace(host::now()).is_some_and(|at| host::now() < at + AGAIN);
    Some(first_scan(context).await.and_then(|health| {
        ensure!(!is_again, "the daemon keeps hanging (it was replaced twice within {AGAIN})");
        Ok(health)
    }))
}
