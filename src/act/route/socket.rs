//! Sends text through a socket that the engine offers.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;

use super::driver::{Driver, Permit, Unsent, running};
use crate::engine;
use crate::model::{Obstacle, ProcessId, Recipient, SendStep};

const TIMEOUT: Duration = Duration::from_secs(5);
/// The CLI remembers a message for about half of this.
const REPEAT_WITHIN: Duration = Duration::from_secs(60);

pub struct Socket<'a> {
    pub to: &'a Recipient,
    pub path: &'a Path,
}

#[async_trait]
impl Driver for Socket<'_> {
    async fn check(&self) -> Result<(), Obstacle> {
        running(self.to).map(drop)
    }

    async fn send(&self, text: &str, permit: &Permit) -> Result<SendStep, Unsent> {
        let Socket { to, path } = *self;
        let mut stream = connect(to, path).await?;
        permit.ask(SendStep::Ready).await?;
        let frame = engine::named(to.engine).frame(&unlike_the_last(to.process, text));
        Ok(match tokio::time::timeout(TIMEOUT, stream.write_all(&frame)).await {
            Ok(Ok(())) => SendStep::Submitted,
            Ok(Err(error)) => SendStep::Stuck(format!("its socket broke ({error})")),
            Err(_) => SendStep::Stuck("its socket takes no input".into()),
        })
    }
}

/// The CLI drops a message that is the same as the one just before it, as a second retry is. So
/// that gets a space at its end.
fn unlike_the_last(process: ProcessId, text: &str) -> String {
    static LAST: Mutex<BTreeMap<ProcessId, (Instant, String)>> = Mutex::new(BTreeMap::new());
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    last.retain(|_, (at, _)| at.elapsed() < REPEAT_WITHIN);
    let is_repeat = last.get(&process).is_some_and(|(_, before)| before == text);
    let text = format!("{text}{}", if is_repeat { " " } else { "" });
    last.insert(process, (Instant::now(), text.clone()));
    text
}

async fn connect(to: &Recipient, path: &Path) -> Result<UnixStream, Obstacle> {
    running(to)?;
    let unreachable = |error| Obstacle::Blocked(format!("its socket cannot be reached ({error})"));
    let stream = UnixStream::connect(path).await.map_err(unreachable)?;
    if stream.peer_cred().map_err(unreachable)?.pid() != Some(to.process.pid) {
        return Err(Obstacle::Blocked("its socket belongs to another process".into()));
    }
    Ok(stream)
}
