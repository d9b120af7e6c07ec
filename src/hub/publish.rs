//! Keeps this host's state and pages on the hub as the loop wants them.

use std::convert::Infallible;

use super::connect::{Connection, unreachable};
use super::keys::{Key, Kind, LARGEST, Versioned};
use super::shared::Shared;
use crate::model::HubTrouble;

pub async fn state(shared: &Shared, connection: &Connection) -> Result<(), HubTrouble> {
    let state = shared.wanted.borrow().state.clone();
    let value = serde_json::to_vec(&Versioned::of(state)).map_err(unreachable)?;
    shared.put(connection, Key { host: shared.name, kind: Kind::State }, value.into()).await
}

pub async fn keep(shared: &Shared, connection: &Connection) -> Result<Infallible, HubTrouble> {
    let (mut wanted, mut stirred) = (shared.wanted.subscribe(), shared.stirred.subscribe());
    loop {
        let pages = wanted.borrow_and_update().pages.clone();
        state(shared, connection).await?;
        for (&number, page) in &*pages {
            // Spend must not wait behind a long list.
            if wanted.has_changed().unwrap_or_default() {
                state(shared, connection).await?;
            }
            if page.len() > LARGEST.min(connection.client.max_payload()) {
                shared.complain("would be too large for some of this host's rows".into());
                continue;
            }
            shared
                .put(connection, Key { host: shared.name, kind: Kind::Page(number) }, page.clone())
                .await?;
        }
        shared
            .sweep(
                connection,
                |key| matches!(key.kind, Kind::Page(number) if !pages.contains_key(&number)),
            )
            .await?;
        tokio::select! {
            _ = wanted.changed() => {}
            _ = stirred.changed() => {}
        }
    }
}
