//! Sends text through a socket that the engine offers.

use std::path::Path;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;

use super::gate::Recorder;
use super::inspect;
use crate::engine;
use crate::model::{Job, Obstacle, Report};

const TIMEOUT: Duration = Duration::from_secs(5);

pub async fn send(job: &Job, path: &Path, recorder: &impl Recorder) -> Option<Report> {
    let mut stream = match connect(job, path).await {
        Ok(stream) => stream,
        Err(obstacle) => return Some(Report::Refused(obstacle)),
    };
    recorder.ask(Report::Ready).await.then_some(())?;
    let frame = engine::named(job.engine).frame(&job.text);
    Some(match tokio::time::timeout(TIMEOUT, stream.write_all(&frame)).await {
        Ok(Ok(())) => Report::Submitted,
        Ok(Err(error)) => Report::Stuck(format!("its socket broke ({error})")),
        Err(_) => Report::Stuck("its socket takes no input".into()),
    })
}

async fn connect(job: &Job, path: &Path) -> Result<UnixStream, Obstacle> {
    inspect::process(job)?;
    let unreachable = |error| Obstacle::Blocked(format!("its socket cannot be reached ({error})"));
    let stream = UnixStream::connect(path).await.map_err(unreachable)?;
    if stream.peer_cred().map_err(unreachable)?.pid() != Some(job.process.pid) {
        return Err(Obstacle::Blocked("its socket belongs to another process".into()));
    }
    Ok(stream)
}
