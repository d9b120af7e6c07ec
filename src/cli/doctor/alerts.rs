//! Whether an alert would get through.

use anyhow::Result;
use futures_util::future::join_all;

use super::Findings;
use crate::channel::{self, ntfy};
use crate::cli::phone::Sender;
use crate::cli::state::View;
use crate::cli::{Context, output};
use crate::host;
use crate::model::{ChannelHealth, Posted};
use crate::policy::{Channel, Ntfy, Policy, Secret, Way};

/// Each reason names its own cause, which may be the service's and no fault of the policy.
const FIX: &str =
    "deal with that cause unless it passes by itself, then try `fleet-atc doctor --test`";
const REPLIES_FIX: &str = "deal with that cause unless it passes by itself; the daemon keeps trying, and a reload makes it try at once";

/// With `test`, each channel is tried now.
pub async fn channels(
    findings: &mut Findings,
    context: &Context,
    view: Option<&View>,
    policy: &Policy,
    test: bool,
) {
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
    let daemon = view.and_then(|view| view.health.as_ref());
    let sender = Sender::given(context, daemon);
    let tests = policy.channels().filter(|_| test).map(|it| sender.test(context, it, policy));
    let mut results = join_all(tests).await.into_iter();
    for channel in policy.channels() {
        let name = channel.label();
        let health = view.and_then(|view| view.memory.fleet.channels.get(&channel.id()));
        match health.map(|health| (&health.failing, health.delivered_at)) {
            _ if let Some(result) = results.next() => tested(findings, channel, sender, result),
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
        replies(findings, channel, health, policy).await;
    }
}

fn tested(findings: &mut Findings, channel: &Channel, sender: Sender, result: Result<Posted>) {
    let name = channel.label();
    let result = result.unwrap_or_else(|error| Posted::failed(format!("{error:#}")));
    match result.failure() {
        Some(why) => {
            findings.fail("channel", format!("{name} failed the test from {sender}: {why}"), FIX)
        }
        None if result == Posted::Skipped => {}
        None => {
            let now = output::local(host::now());
            findings.ok(
                "channel",
                format!("{name} took a test notice from {sender}; last delivered at {now}"),
            )
        }
    }
}

async fn replies(
    findings: &mut Findings,
    channel: &Channel,
    health: Option<&ChannelHealth>,
    policy: &Policy,
) {
    let name = channel.label();
    if let Some(why) = health.and_then(|health| health.deaf.as_ref()) {
        return findings.fail("replies", format!("{name} gets no replies: {why}"), REPLIES_FIX);
    }
    // The questions below would use up what a waiting alert needs.
    if health.is_some_and(|health| health.failing.is_some()) {
        return;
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
