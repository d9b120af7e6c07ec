//! Sends text through the claude-peers broker, to a session that has no pane.

use std::time::Duration;

use serde_json::{Value, json};

use super::gate::Recorder;
use super::inspect;
use crate::model::{Job, Obstacle, Report};

pub async fn send(job: &Job, port: u16, peer: &str, recorder: &impl Recorder) -> Option<Report> {
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let Ok(client) = client.timeout(Duration::from_secs(5)).build() else {
        return Some(Report::Refused(Obstacle::Blocked("no HTTP client can be made".into())));
    };
    let answer = async |request: reqwest::RequestBuilder| {
        serde_json::from_slice::<Value>(&request.send().await.ok()?.bytes().await.ok()?).ok()
    };
    // Any program could have that port.
    let health = answer(client.get(format!("http://127.0.0.1:{port}/health"))).await;
    if health.is_none_or(|health| health["status"] != "ok") {
        let why = format!("the claude-peers broker does not answer on port {port}");
        return Some(Report::Refused(Obstacle::Blocked(why)));
    }
    if let Err(obstacle) = inspect::process(job) {
        return Some(Report::Refused(obstacle));
    }
    recorder.ask(Report::Ready).await.then_some(())?;
    let body = json!({"from_id": "fleet-atc", "to_id": peer, "text": job.text});
    let request = client.post(format!("http://127.0.0.1:{port}/send-message"));
    Some(
        match answer(request.header("content-type", "application/json").body(body.to_string()))
            .await
        {
            Some(reply) if reply["ok"] == true => Report::Submitted,
            Some(reply) => {
                Report::Stuck(format!("the claude-peers broker refused it ({})", reply["error"]))
            }
            None => Report::Stuck("the claude-peers broker broke off".into()),
        },
    )
}
