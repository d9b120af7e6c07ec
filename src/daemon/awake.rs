//! Holds an idle inhibitor, beside the loop, for as long as the loop wants one.

use std::time::Duration;

use tokio::sync::watch;

use super::message::{Message, Messages};
use crate::host::power::Inhibitor;

/// Between two turns of an agent there is no reason to let go.
const LINGER: Duration = Duration::from_secs(3);
const TRY_AGAIN: Duration = Duration::from_secs(300);

pub async fn hold(mut wanted: watch::Receiver<bool>, messages: Messages) -> Option<()> {
    let mut told = None;
    loop {
        wanted.wait_for(|wanted| *wanted).await.ok()?;
        let inhibitor = Inhibitor::take().await;
        let refusal = inhibitor.as_ref().err().map(|error| error.to_string());
        if refusal != told {
            messages.send(Message::SleepRefusal(refusal.clone())).ok()?;
            told = refusal;
        }
        if inhibitor.is_err() {
            tokio::time::sleep(TRY_AGAIN).await;
            continue;
        }
        loop {
            wanted.wait_for(|wanted| !wanted).await.ok()?;
            if tokio::time::timeout(LINGER, wanted.wait_for(|wanted| *wanted)).await.is_err() {
                break;
            }
        }
    }
}
