//! Whether this host and the others are on their hub.

use super::{Finding, fail, ok, warn};
use crate::cli::Context;
use crate::cli::hosts::Hosts;
use crate::cli::look::{self, Look};
use crate::hub::Login;
use crate::model::text;
use crate::policy::Policy;
use crate::view::Select;

const FIX: &str = "if the hub is down, `fleet-atc hub setup` on its machine starts it again; for the rest, see \"When something is wrong\" in docs/hosts.md";

pub async fn check(context: &Context, policy: &Policy) -> Vec<Finding> {
    let Some(url) = &policy.settings.hub.url else { return Vec::new() };
    let mut findings = match look::quietly(context, Select::None).await {
        Ok(view) if view.health().is_some() && view.hub.is_some() => of_daemon(context, view).await,
        _ => match async { Login::of(policy).await?.connect().await }.await {
            Ok(_) => vec![ok(format!("{url} lets this host in"))],
            Err(trouble) => vec![fail(trouble, FIX)],
        },
    };
    if url.may_be_plain() && policy.settings.hub.ca.is_none() {
        let detail = "unless that server insists on TLS, the token and your agents' words cross the network in the clear";
        findings.push(warn(
            detail,
            "write tls:// or ssh:// in its address, unless the network is a private one",
        ));
    }
    findings
}

async fn of_daemon(context: &Context, mut view: Look) -> Vec<Finding> {
    let unread = Hosts::default().add_to(context, &mut view).await.err();
    let Some(hub) = &view.hub else { return Vec::new() };
    let online = text::counted(view.hosts.iter().filter(|it| it.online).count(), "host", "hosts");
    let connected = hub.connected.then(|| {
        ok(format!("connected to {} as {}, with {online} online", hub.url, view.own_host()))
    });
    let is_pending = !hub.connected && hub.problems.is_empty();
    let pending = is_pending.then(|| {
        warn(format!("the daemon is connecting to {}", hub.url), "look again in a moment")
    });
    let problems =
        hub.problems.iter().map(|it| fail(it, FIX)).chain(unread.map(|it| fail(it, FIX)));
    let absent = view.hosts.iter().filter(|_| hub.connected).filter_map(|host| {
        Some(warn(
            host.reason.as_ref()?,
            format!("if it is gone for good, run `fleet-atc hub leave --host {}`", host.name),
        ))
    });
    connected.into_iter().chain(pending).chain(problems).chain(absent).collect()
}
