//! One host at a time polls each two-way channel: the one whose name is under its key, in a bucket
//! that forgets what is not renewed.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::kv::Operation;
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep, sleep_until};

use super::connect::{Connection, LEASE, unreachable};
use super::shared::Shared;
use crate::model::{ChannelId, HubTrouble, Span};
use crate::policy::{Channel, Policy, reveal};

const RENEW_EVERY: Duration = Duration::from_secs(5);
/// Short of the lease's life, so that the holder has let go before another can take it.
const SURE_FOR: Span = Span::secs(13);
const TRY_EVERY: Duration = Duration::from_secs(2);
/// A host that cannot reach the service has so long to mend that before another may try.
const DEAF_FOR: Duration = Duration::from_secs(30);

/// What a host does about a channel's replies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listening {
    /// It has the lease, and passes each message to the host that it is for.
    ForAll,
    /// It is cut off, or has just come back. It takes what is plainly its own, and uses nothing up.
    ForItself,
    Not,
}

/// What every host calls this channel, wherever it keeps the secret. It is too short to give that away.
pub async fn address(channel: &Channel, policy: &Policy) -> Option<String> {
    let secret = reveal(channel.recipient()?, policy).await.ok()?;
    Some(format!("{}-{}", channel.kind(), hex::encode(&Sha256::digest(secret)[..4])))
}

pub async fn keep(shared: &Shared, connection: &Connection) -> Result<Infallible, HubTrouble> {
    let mut wanted = shared.wanted.subscribe();
    loop {
        let policy = wanted.borrow_and_update().policy.clone();
        let (mut channels, mut is_whole) = (BTreeMap::new(), true);
        for channel in policy.channels().filter(|it| it.room().is_some()) {
            let address = address(channel, &policy).await;
            is_whole &= address.is_some();
            channels.extend(address.map(|address| (address, channel.id())));
        }
        shared.seen().channels.clone_from(&channels);
        shared.changed();
        let holds =
            try_join_all(channels.iter().map(|(key, id)| hold(shared, connection, key, id)));
        tokio::select! {
            Err(trouble) = holds => return Err(trouble),
            _ = wanted.wait_for(|it| !Arc::ptr_eq(&it.policy, &policy)) => {}
            () = sleep(DEAF_FOR), if !is_whole => {}
        }
    }
}

async fn hold(
    shared: &Shared,
    connection: &Connection,
    key: &str,
    channel: &ChannelId,
) -> Result<Infallible, HubTrouble> {
    let (leases, name) = (&connection.leases, shared.name.to_string());
    let mut entries = leases.watch_with_history(key).await.map_err(unreachable)?;
    // The revision, while it is ours.
    let (mut held, mut due, mut well_at) = (None, Instant::now(), Instant::now());
    loop {
        tokio::select! {
            entry = entries.next() => {
                let entry = entry.ok_or(unreachable("it has hung up"))?.map_err(unreachable)?;
                match entry.operation {
                    _ if Some(entry.revision) <= held => {}
                    // An earlier daemon of ours has left it.
                    Operation::Put if entry.value == name => (held, due) = (Some(entry.revision), Instant::now()),
                    Operation::Put => (held, due) = (None, Instant::now() + LEASE),
                    // A host that has just given it up leaves the first try to the others.
                    _ => (held, due) = (None, Instant::now().max(well_at + TRY_EVERY)),
                }
            }
            () = sleep_until(due) => {
                let asked_at = Timestamp::now();
                let has_heirs = shared.seen().hosts.values().any(|it| it.pulse.is_fresh(asked_at));
                if held.is_none() || !has_heirs || !shared.wanted.borrow().deaf.contains(channel) {
                    well_at = Instant::now();
                }
                held = match held {
                    Some(revision) if well_at.elapsed() > DEAF_FOR => {
                        well_at = Instant::now();
                        leases.delete_expect_revision(key, Some(revision)).await.ok().and(None)
                    }
                    Some(revision) => leases.update(key, name.clone().into(), revision).await.ok(),
                    None => leases.create(key, name.clone().into()).await.ok(),
                };
                due = Instant::now() + if held.is_some() { RENEW_EVERY } else { TRY_EVERY };
                let before = match held {
                    Some(_) => shared.seen().leases.insert(channel.clone(), asked_at + SURE_FOR),
                    None => shared.seen().leases.remove(channel),
                };
                (before.is_some_and(|until| asked_at < until) != held.is_some()).then(|| shared.changed());
            }
        }
        if held.is_none() && shared.seen().leases.remove(channel).is_some() {
            shared.changed();
        }
    }
}

/// So that another host need not wait for them to run out.
pub async fn release(shared: &Shared, connection: &Connection) {
    let held = {
        let seen = shared.seen();
        Vec::from_iter(
            seen.channels
                .iter()
                .filter(|(_, id)| seen.leases.contains_key(id))
                .map(|it| it.0.clone()),
        )
    };
    for key in held {
        let _ = connection.leases.delete(key).await;
    }
}
