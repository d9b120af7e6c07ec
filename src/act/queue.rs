//! Hands a lease back to its queue, or posts an answer there.

use std::sync::Arc;

use anyhow::Context;

use crate::model::{Handed, QueueJob, Site};
use crate::policy::Policy;
use crate::queue::At;

pub async fn run(site: Site, job: QueueJob, policy: Arc<Policy>) -> Result<Handed, String> {
    let work = move || {
        let at = At::of(&site, &policy).context("it is no longer in the policy")?;
        match &job {
            QueueJob::HandBack { holder, reason, release, .. } => {
                at.system().hand_back(at, holder, reason, *release)
            }
            QueueJob::Answer { matter, text, .. } => {
                at.system().answer(at, matter, text).map(|()| Handed::Nothing)
            }
        }
    };
    let done = tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?;
    done.map_err(|error| format!("{error:#}"))
}
