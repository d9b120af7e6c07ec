//! Sends text through the claude-peers broker, to a session that has no pane.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::driver::{Driver, Permit, Unsent, running};
use crate::model::{Obstacle, Recipient, SendStep};

pub struct Broker<'a> {
    pub to: &'a Recipient,
    pub port: u16,
    pub peer: &'a str,
}

#[async_trait]
impl Driver for Broker<'_> {
    async fn check(&self) -> Result<(), Obstacle> {
        running(self.to).map(drop)
    }

    async fn send(&self, text: &str, permit: &Permit) -> Result<SendStep, Unsent> {
        let Broker { port, peer, .. } = *self;
        let client =
            reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let client = client.timeout(Duration::from_secs(5)).build();
        let client = client.map_err(|_| Obstacle::Blocked("no HTTP client can be made".into()))?;
        let answer = async |request: reqwest::RequestBuilder| {
            serde_json::from_slice::<Value>(&request.send().await.ok()?.bytes().await.ok()?).ok()
        };
        // Any program could have that port.
        let health = answer(client.get(format!("http://127.0.0.1:{port}/health"))).await;
        if health.is_none_or(|health| health["status"] != "ok") {
            let why = format!("the claude-peers broker does not answer on port {port}");
            return Err(Obstacle::Blocked(why).into());
        }
        self.check().await?;
        permit.ask(SendStep::Ready).await?;
        let body = json!({"from_id": "fleet-atc", "to_id": peer, "text": text});
        let request = client.post(format!("http://127.0.0.1:{port}/send-message"));
        let request = request.header("content-type", "application/json").body(body.to_string());
        let trouble = match answer(request).await {
            Some(reply) if reply["ok"] == true => return Ok(SendStep::Submitted),
            Some(reply) => format!("the claude-peers broker refused it ({})", reply["error"]),
            None => "the claude-peers broker broke off".into(),
        };
        Ok(SendStep::Stuck(trouble))
    }
}
