//! Hands a lease back to its queue, or posts an answer there.

use std::sync::Arc;

use anyhow::Context;

use crate::model::{LeaseResult, QueueId, QueueJob};
use crate::policy::Policy;
use crate::queue::{Client, HandBack};

pub async fn run(
    queue_id: QueueId,
    job: QueueJob,
    policy: Arc<Policy>,
) -> Result<LeaseResult, String> {
    let work = move || {
        let at = Client::of(&queue_id, &policy).context("it is no longer in the policy")?;
        match &job {
            QueueJob::HandBack { holder, reason, release, .. } => {
                at.system().hand_back(at, HandBack { holder, reason, release: *release })
            }
            QueueJob::Answer { item, text, .. } => {
                at.system().answer(at, item, text).map(|()| LeaseResult::Nothing)
            }
        }
    };
    let done = tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?;
    done.map_err(|error| format!("{error:#}"))
}
