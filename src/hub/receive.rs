//! Follows every key on the hub. What cannot be read is a problem to report, and changes nothing.

use std::convert::Infallible;
use std::sync::Arc;

use async_nats::jetstream::kv::{Entry, Operation};
use futures_util::StreamExt;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use tokio::sync::oneshot;

use super::PROTOCOL;
use super::connect::{Connection, unreachable};
use super::keys::{Key, Kind, LARGEST, Versioned};
use super::ledgers::Copies;
use super::shared::{News, Shared, digest};
use crate::model::{HostState, HubTrouble, text};

/// `caught_up` is told once all that was there at the start has been read.
pub async fn follow(
    shared: &Shared,
    connection: &Connection,
    caught_up: oneshot::Sender<()>,
) -> Result<Infallible, HubTrouble> {
    let mut entries = connection.store.watch_with_history(">").await.map_err(unreachable)?;
    let (mut caught_up, mut copies) = (Some(caught_up), Copies::default());
    while let Some(entry) = entries.next().await {
        let entry = entry.map_err(unreachable)?;
        if let Err(fault) = take(shared, &entry, &mut copies) {
            shared.complain(format!("under {} {fault}", text::clip(&entry.key, 60)));
        }
        if let Some(waiting) = caught_up.take_if(|_| entry.seen_current) {
            let _ = waiting.send(());
        }
    }
    Err(unreachable("it has hung up"))
}

fn take(shared: &Shared, entry: &Entry, copies: &mut Copies) -> Result<(), String> {
    let value = (entry.operation == Operation::Put).then_some(&entry.value);
    let Some(key) = Key::parse(&entry.key) else {
        return value.map_or(Ok(()), |_| Err("is nothing that this version knows".into()));
    };
    if key.host == shared.name {
        take_own(shared, key, value.map(|it| &it[..]));
        return Ok(());
    }
    if value.is_some_and(|it| it.len() > LARGEST) {
        return Err("is over 1 MiB".into());
    }
    match (key.kind, value) {
        (Kind::State, value) => {
            let state = value.map(|it| read_state(it)).transpose()?;
            let mut seen = shared.seen();
            let other = seen.hosts.entry(key.host).or_default();
            other.has_left = state.is_none();
            other.version = state.as_ref().and_then(|it| it.as_ref().err().cloned());
            other.state = state.and_then(Result::ok).map(Arc::new).or(other.state.take());
            let (written_at, now) =
                (Timestamp::from_second(entry.created.unix_timestamp()), Timestamp::now());
            let pulse = &mut other.pulse;
            pulse.at = if pulse.is_fresh(now) {
                now
            } else {
                pulse.at.max(written_at.unwrap_or(now).min(now))
            };
            drop(seen);
            shared.changed();
        }
        (Kind::Page(number), value) => {
            let page = value.map(|it| {
                serde_json::from_slice::<Box<RawValue>>(it)
                    .ok()
                    .filter(|it| !it.get().contains('\n'))
            });
            let page = page.map(|it| it.ok_or("is not one line of JSON")).transpose()?;
            let mut seen = shared.seen();
            let pages = &mut seen.hosts.entry(key.host).or_default().pages;
            match page {
                Some(page) => pages.insert(number, page.into()),
                None => pages.remove(&number),
            };
            (shared.tell)(News::Pages);
        }
        (Kind::Ledger { fleet, piece }, Some(value)) => {
            let written = copies.add(&shared.fleets.join(fleet), key.host, piece, value.clone());
            written.map_err(|error| format!("cannot be copied to its ledger: {error}"))?;
        }
        (Kind::Ledger { .. }, None) => {}
    }
    Ok(())
}

/// The inner error is the version of a host that we cannot work with.
fn read_state(value: &[u8]) -> Result<Result<HostState, String>, String> {
    let malformed = |_| "is not a host's state".to_owned();
    let head: Versioned<Option<IgnoredAny>> = serde_json::from_slice(value).map_err(malformed)?;
    if head.protocol != PROTOCOL {
        return Ok(Err(text::clip(&text::one_line(&head.version), 20)));
    }
    let whole: Versioned<HostState> = serde_json::from_slice(value).map_err(malformed)?;
    whole
        .state
        .is_sane()
        .then_some(Ok(whole.state))
        .ok_or("has a figure that cannot be right".into())
}

/// What is not as we wrote it is written again.
fn take_own(shared: &Shared, key: Key, value: Option<&[u8]>) {
    let mut seen = shared.seen();
    if let (Kind::State, Some(Ok(Ok(state)))) = (&key.kind, value.map(read_state)) {
        seen.own = state.into();
    }
    let before = match value {
        Some(value) => seen.written.insert(key, digest(value)),
        None => seen.written.remove(&key),
    };
    if before != value.map(digest) {
        shared.stirred.send_replace(());
    }
}
