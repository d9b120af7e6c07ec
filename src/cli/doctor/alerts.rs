//! Whether an alert would get through.

use std::time::Duration;

use anyhow::Result;

use super::Findings;
use crate::channel::{self, Message};
use crate::cli::state::{self, View};
use crate::cli::{Context, output};
use crate::host;
use crate::model::{Alert, Command, Notice, Posted};
use crate::policy::{Channel, Policy, Secret};

const FIX: &str = "check its address and secret in the policy, then try `fleet-atc doctor --test`";

/// Has the daemon send the test, since its environment is the one that counts, and waits until each
/// channel has been tried.
pub async fn test_through_daemon(context: &Context) -> Result<()> {
    state::carry_out(context, Command::Test).await?;
    for _ in 0..200 {
        let outbox = state::look(context).await?.memory.outbox;
        if !outbox.values().any(|delivery| {
            delivery.attempts == 0 && delivery.alert == Alert::Notice(Notice::TEST.into())
        }) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}

/// With `test`, each channel is tried from here.
pub async fn channels(findings: &mut Findings, view: Option<&View>, policy: &Policy, test: bool) {
    if !policy.reaches_beyond_the_desktop() {
        findings.warn("channel", "no alert leaves this machine", "add a [[channel]] to the policy");
    }
    for secret in policy.secrets() {
        match (channel::reveal(secret, policy).await, secret) {
            (Ok(_), _) => {}
            // The daemon may have a variable that this shell lacks.
            (Err(why), Secret::Env(_)) => findings.warn(
                "secret",
                format!("{why} in this shell"),
                "keep the secret in a file, and name that with { file = … }",
            ),
            (Err(why), _) => findings.fail("secret", why, "correct its source in the policy"),
        }
    }
    for channel in policy.channels() {
        let name = channel.label();
        let health = view.and_then(|view| view.memory.fleet.channels.get(&channel.id()));
        match health.map(|health| (&health.failing, health.delivered_at)) {
            _ if test => send_test(findings, channel, policy).await,
            Some((Some(why), _)) => {
                findings.fail("channel", format!("{name} failed its last delivery: {why}"), FIX)
            }
            Some((None, Some(at))) => {
                findings.ok("channel", format!("{name} last delivered at {}", output::local(at)))
            }
            _ if channel.is_optional() => {}
            _ => findings.warn(
                "channel",
                format!("{name} has delivered nothing yet"),
                "try it with `fleet-atc doctor --test`",
            ),
        }
    }
}

async fn send_test(findings: &mut Findings, channel: &Channel, policy: &Policy) {
    let (id, host, name) = (channel::fresh_id(), host::name(), channel.label());
    let alert = Alert::Notice(Notice::TEST.into());
    match channel::post(
        channel,
        &Message { id: &id, host: &host, at: host::now(), alert: &alert },
        policy,
    )
    .await
    {
        Posted::Delivered => findings.ok("channel", format!("{name} took a test notice")),
        Posted::Skipped => {}
        Posted::Failed { reason, .. } | Posted::Rejected(reason) => {
            findings.fail("channel", format!("{name} failed the test: {reason}"), FIX)
        }
    }
}
