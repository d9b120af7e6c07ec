//! Reaches a session through its engine's server or queue, with no key pressed.

use super::gate::Recorder;
use super::inspect;
use crate::engine::{self, Request};
use crate::model::{Job, Obstacle, Report};

pub async fn request(job: &Job, request: Request) -> Result<(), String> {
    let Job { engine, process, route, .. } = job.clone();
    let call = move || engine::named(engine).request(process, &route, request);
    tokio::task::spawn_blocking(call).await.map_err(|error| error.to_string())?
}

pub async fn check(job: &Job) -> Result<(), Obstacle> {
    inspect::process(job)?;
    request(job, Request::Check).await.map_err(Obstacle::Blocked)
}

pub async fn send(job: &Job, recorder: &impl Recorder) -> Option<Report> {
    if let Err(obstacle) = check(job).await {
        return Some(Report::Refused(obstacle));
    }
    recorder.ask(Report::Ready).await.then_some(())?;
    let sent = request(job, Request::Send(job.text.clone())).await;
    Some(sent.map_or_else(Report::Stuck, |()| Report::Submitted))
}
