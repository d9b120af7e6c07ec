//! Lets one host tell of what several have found. When in doubt it is told twice, and never not at all.

use std::time::{Duration, Instant};

use async_nats::jetstream::kv::{CreateErrorKind, Operation};
use sha2::{Digest, Sha256};

use super::connect::Connection;
use crate::model::{HostName, Posted};

/// How long another host's attempt is waited for.
const PATIENCE: Duration = Duration::from_secs(20);

pub async fn tell(
    connection: &Connection,
    host: HostName,
    topic: &str,
    post: impl Future<Output = Posted>,
) -> Posted {
    let (told, key) = (&connection.told, hex::encode(&Sha256::digest(topic)[..12]));
    let (trying, done, began) = (format!("{host} tries"), format!("{host}"), Instant::now());
    while let Err(error) = told.create(&key, trying.clone().into()).await {
        let entry = match error.kind() {
            CreateErrorKind::AlreadyExists if began.elapsed() < PATIENCE => told.entry(&key).await,
            _ => break,
        };
        match entry.map(|it| it.filter(|it| it.operation == Operation::Put).map(|it| it.value)) {
            Ok(Some(value)) if value == trying || value == done => break,
            Ok(Some(value)) if !value.contains(&b' ') => return Posted::Elsewhere,
            Ok(_) => tokio::time::sleep(Duration::from_millis(250)).await,
            Err(_) => break,
        }
    }
    let result = post.await;
    // If this is lost, another host tells it too.
    let _ = match result {
        Posted::Delivered | Posted::Placed(_) => told.put(&key, done.into()).await.is_ok(),
        _ => told.delete(&key).await.is_ok(),
    };
    result
}
