//! Turns a panic beside the loop into a failure, since the loop waits for each task's result.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;

/// A panic's own words may quote an agent, and so stay on standard error.
pub const PANICKED: &str = "fleet-atc hit a bug, which its standard error shows";
/// A bug that strikes on every attempt must not make the loop spin.
const PAUSE: Duration = Duration::from_secs(1);

pub async fn guarded<T>(work: impl Future<Output = T>) -> Result<T, String> {
    if let Ok(value) = AssertUnwindSafe(work).catch_unwind().await {
        return Ok(value);
    }
    tokio::time::sleep(PAUSE).await;
    Err(PANICKED.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_after_an_await_is_a_failure_without_its_words() {
        let work = async |words: Option<&str>| {
            tokio::task::yield_now().await;
            words.inspect(|words| panic!("{words}")).is_none()
        };
        assert_eq!(guarded(work(None)).await, Ok(true));
        assert_eq!(guarded(work(Some("hunter2"))).await, Err(PANICKED.into()));
    }
}
