//! Sends text through a socket that the engine offers.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;

use super::driver::{Driver, Permit, Unsent, running};
use crate::engine;
use crate::model::{Obstacle, Recipient, SendStep};

const TIMEOUT: Duration = Duration::from_secs(5);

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
        let frame = engine::named(to.engine).frame(text);
        Ok(match tokio::time::timeout(TIMEOUT, stream.write_all(&frame)).await {
            Ok(Ok(())) => SendStep::Submitted,
            Ok(Err(error)) => SendStep::Stuck(format!("its socket broke ({error})")),
            Err(_) => SendStep::Stuck("its socket takes no input".into()),
        })
    }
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
