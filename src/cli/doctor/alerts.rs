//! Whether an alert would get through.

use std::time::Duration;

use anyhow::Result;

use super::Findings;
use crate::channel::{self, ntfy};
use crate::cli::state::{self, View};
use crate::cli::{Context, output};
use crate::model::{Alert, Command, Notice, Posted};
use crate::policy::{Channel, Ntfy, Policy, Secret, Way};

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
        findings.warn(
            "channel",
            "no alert leaves this machine",
            "run `fleet-atc phone setup ntfy`, or add a [[channel]] to the policy",
        );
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
                format!("the daemon has sent nothing through {name} yet"),
                "try it with `fleet-atc doctor --test`",
            ),
        }
        replies(findings, channel, health.and_then(|health| health.deaf.as_ref()), policy).await;
    }
}

async fn send_test(findings: &mut Findings, channel: &Channel, policy: &Policy) {
    let (name, result) = (channel.label(), channel::test(channel, policy).await);
    match result.failure() {
        Some(reason) => findings.fail("channel", format!("{name} failed the test: {reason}"), FIX),
        None if result == Posted::Skipped => {}
        None => findings.ok("channel", format!("{name} took a test notice")),
    }
}

async fn replies(
    findings: &mut Findings,
    channel: &Channel,
    deaf: Option<&String>,
    policy: &Policy,
) {
    let name = channel.label();
    if let Some(why) = deaf {
        return findings.fail("replies", format!("{name} gets no replies: {why}"), FIX);
    }
    let Way::Ntfy(ntfy @ Ntfy { reply_topic: Some(_), .. }) = &channel.way else { return };
    let Ok(server) = ntfy::Server::of(ntfy, policy).await else { return };
    let Ok(exposure) = server.exposure().await else { return };
    let fix = "give the channel a `reply_token` that can only write to the reply topic";
    match server.button_token(exposure) {
        None => findings.fail(
            "replies",
            format!("{name} has no buttons, since anyone could read its token in them"),
            fix,
        ),
        Some(Some(_)) if ntfy.reply_token.is_none() => findings.warn(
            "replies",
            format!(
                "the buttons of {name} hold its token, which every reader of the topic can see"
            ),
            fix,
        ),
        _ if exposure.is_private() => {
            findings.ok("replies", format!("{name} takes buttons, text and commands"))
        }
        _ => findings.ok(
            "replies",
            format!("{name} is open to whoever knows its topics, and so takes only buttons"),
        ),
    }
}
