//! Whether an alert would get through.

use anyhow::Result;
use futures_util::future::join_all;

use super::{Finding, Findings, Level, fail, ok, warn};
use crate::channel::{self, ntfy};
use crate::cli::look::Look;
use crate::cli::phone::Sender;
use crate::cli::{Context, output};
use crate::host;
use crate::model::{ChannelHealth, Posted};
use crate::policy::{Channel, ChannelKind, Endpoint, Ntfy, Policy, Secret};

/// Each reason names its own cause, which may be the service's and no fault of the policy.
const FIX: &str =
    "deal with that cause unless it passes by itself, then try `fleet-atc doctor --test`";
const REPLIES_FIX: &str = "deal with that cause unless it passes by itself; the daemon keeps trying, and a reload makes it try at once";

/// With `test`, each channel is tried now.
pub async fn channels(
    findings: &mut Findings,
    context: &Context,
    view: Option<&Look>,
    policy: &Policy,
    test: bool,
) {
    if !policy.reaches_beyond_the_desktop() {
        let fix = "run `fleet-atc phone setup ntfy`, or add a [[channel]] to the policy";
        findings.add("channel", [warn("no alert leaves this machine", fix)]);
    }
    for secret in policy.secrets() {
        let Err(why) = channel::reveal(secret, policy).await else { continue };
        let in_file = "keep the secret in a file, and name that with { file = … }";
        let finding = match secret {
            // The daemon may have a variable that this shell lacks.
            Secret::Env(_) => warn(format!("{why} in this shell"), in_file),
            _ => fail(why, "correct its source in the policy"),
        };
        findings.add("secret", [finding]);
    }
    let sender = Sender::given(context, view.and_then(|view| view.health()));
    let tests = policy.channels().filter(|_| test).map(|it| sender.test(context, it, policy));
    let mut results = join_all(tests).await.into_iter();
    for channel in policy.channels() {
        let health = view.and_then(|view| view.channels.get(&channel.id()));
        let finding = match results.next() {
            Some(result) => tested(channel, sender, result),
            None => last_delivery(context, channel, health, sender),
        };
        let is_osascript = cfg!(target_os = "macos") && channel.kind() == ChannelKind::Desktop;
        findings.add("channel", finding.map(|it| if is_osascript { unconfirmed(it) } else { it }));
        findings.add("replies", replies(channel, health, policy).await);
    }
}

/// `osascript` succeeds even when macOS shows nothing.
fn unconfirmed(finding: Finding) -> Finding {
    let fix = "if `fleet-atc doctor --test` shows no notification, run `display notification \"test\"` once in Script Editor, and allow that under System Settings > Notifications";
    match finding.status {
        Level::Ok => {
            warn(format!("{}, but macOS does not say whether it was shown", finding.detail), fix)
        }
        _ => finding,
    }
}

fn last_delivery(
    context: &Context,
    channel: &Channel,
    health: Option<&ChannelHealth>,
    would_send: Sender,
) -> Option<Finding> {
    let (name, try_it) = (channel.label(), "try it with `fleet-atc doctor --test`");
    Some(match health.map(|health| (&health.failing, health.delivered_at)) {
        Some((Some(why), _)) => fail(format!("{name} failed its last delivery: {why}"), FIX),
        Some((None, Some(at))) => ok(format!("{name} last delivered at {}", output::local(at))),
        _ if channel.is_optional() => return None,
        _ if let Some((sender, at)) = Sender::last_success(context, channel) => {
            let from = if sender == Sender::Daemon { "the daemon" } else { "a terminal" };
            let tested = format!("took a test from {from} at {}", output::local(at));
            match (sender, would_send) {
                // A terminal can reach what a service cannot.
                (Sender::Terminal, Sender::Daemon) => warn(
                    format!("the daemon has sent nothing through {name} yet, though it {tested}"),
                    try_it,
                ),
                _ => ok(format!("{name} {tested}")),
            }
        }
        _ => warn(format!("the daemon has sent nothing through {name} yet"), try_it),
    })
}

fn tested(channel: &Channel, sender: Sender, result: Result<Posted>) -> Option<Finding> {
    let (name, now) = (channel.label(), output::local(host::now()));
    let result = result.unwrap_or_else(|error| Posted::failed(format!("{error:#}")));
    Some(match result.failure() {
        Some(why) => fail(format!("{name} failed the test from {sender}: {why}"), FIX),
        None if result == Posted::Skipped => return None,
        None => ok(format!("{name} took a test notice from {sender}; last delivered at {now}")),
    })
}

async fn replies(
    channel: &Channel,
    health: Option<&ChannelHealth>,
    policy: &Policy,
) -> Option<Finding> {
    let name = channel.label();
    if let Some(why) = health.and_then(|health| health.deaf.as_ref()) {
        return Some(fail(format!("{name} gets no replies: {why}"), REPLIES_FIX));
    }
    // The questions below would use up what a waiting alert needs.
    if health.is_some_and(|health| health.failing.is_some()) {
        return None;
    }
    let Endpoint::Ntfy(ntfy @ Ntfy { reply_topic: Some(_), .. }) = &channel.endpoint else {
        return None;
    };
    let server = ntfy::Server::of(ntfy, policy).await.ok()?;
    let exposure = server.exposure().await.ok()?;
    let fix = "give the channel a `reply_token` that can only write to the reply topic";
    let shared =
        format!("the buttons of {name} hold its token, which every reader of the topic can see");
    let no_buttons = format!("{name} has no buttons, since anyone could read its token in them");
    Some(match server.button_token(exposure) {
        None => fail(no_buttons, fix),
        Some(Some(_)) if ntfy.reply_token.is_none() => warn(shared, fix),
        _ if exposure.is_private() => ok(format!("{name} takes buttons, text and commands")),
        _ => ok(format!("{name} is open to whoever knows its topics, and so takes only buttons")),
    })
}

/// The form of each webhook secret that a command gives. The policy's warnings cover the rest.
pub async fn webhook_keys(policy: &Policy) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for channel in policy.channels() {
        if let Endpoint::Webhook { secret: Some(key @ Secret::Command(_)), .. } = &channel.endpoint
            && let Ok(value) = channel::reveal(key, policy).await
        {
            warnings.extend(channel.key_warning(&value));
        }
    }
    warnings.iter().map(|it| warn(it, "change it here and at the receiver")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notification_that_macos_took_is_not_called_shown_and_a_failure_stays_one() {
        let taken = unconfirmed(ok("desktop took a test notice"));
        assert!(taken.status == Level::Warn && taken.fix.unwrap().contains("Script Editor"));
        assert!(unconfirmed(fail("osascript failed", FIX)).status == Level::Fail);
    }
}
