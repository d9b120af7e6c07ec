//! Gives a command to the daemon, or takes its turn here when there is none.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::Context;
use crate::control::{self, Failure, Health, PROTOCOL, Reply, Request};
use crate::daemon::Local;
use crate::host::lock::Lock;
use crate::model::{Command, Denial, Done, Exit, HostName};
use crate::policy::{Policy, Source};

pub const PATIENCE: Duration = Duration::from_secs(5);

/// `None` if no daemon listens. It may be of another version.
pub async fn find(context: &Context, patience: Duration) -> Result<Option<Health>, Failure> {
    match control::ask(&context.dirs.state, &Request::Health, patience).await? {
        Some(Reply::Health(health)) => Ok(Some(health)),
        Some(_) => Err(Failure::OtherVersion),
        None => Ok(None),
    }
}

/// The error says what is wrong with the daemon.
pub async fn health(context: &Context) -> Result<Health> {
    find(context, PATIENCE).await?.ok_or_else(|| anyhow::anyhow!("the daemon is not running"))
}

/// For a verb that acts on the policy in force. `None` only if there is no daemon: one that is
/// starting has the lock before it has the socket.
pub async fn in_force(context: &Context, patience: Duration) -> Result<Option<Health>> {
    let (dirs, began) = (&context.dirs, Instant::now());
    loop {
        if let Some(health) = find(context, patience).await? {
            ensure!(health.protocol == PROTOCOL, Failure::OtherVersion);
            return Ok(Some(health));
        }
        if !dirs.lock().exists() || Lock::take(dirs, Duration::from_millis(100)).await?.is_some() {
            return Ok(None);
        }
        ensure!(began.elapsed() < patience, locked_out(context));
    }
}

/// The daemon's, which the file may no longer hold, or with no daemon the file's.
pub fn policy(context: &Context, daemon: Option<&Health>) -> Result<Policy> {
    let Some(health) = daemon else { return Ok(context.source.load()?) };
    let path = health.policy_path.clone();
    Ok(Source { path, ..context.source.clone() }.with_text(&health.policy)?)
}

/// For a verb that needs nothing of the daemon, and only says what its absence means.
pub async fn note_absence(context: &Context, meaning: &str) {
    if let Ok(None) = find(context, Duration::from_secs(1)).await {
        context.out.note(&format!("No daemon is running, so {meaning}."));
    }
}

/// For what only a running daemon can do.
pub async fn ask(context: &Context, command: Command, patience: Duration) -> Result<Reply> {
    request(context, Request::Command(command), patience).await
}

pub async fn request(context: &Context, request: Request, patience: Duration) -> Result<Reply> {
    match control::ask(&context.dirs.state, &request, patience).await?.ok_or_else(no_daemon)? {
        Reply::Denied(denial) => Err(denial.into()),
        reply => Ok(reply),
    }
}

pub fn no_daemon() -> Denial {
    Exit::Missing.because("not delivered: no daemon is running; start one with `fleet-atc run`")
}

/// The same, for a command whose outcome is one message.
pub async fn order(context: &Context, command: Command) -> Result<()> {
    match ask(context, command, PATIENCE).await? {
        Reply::Done(done) => context.out.done(&done.message),
        other => Err(unexpected(other)),
    }
}

/// Carries out a command that needs no typing, and prints its outcome.
pub async fn change(context: &Context, command: Command) -> Result<()> {
    change_on(context, None, command).await
}

/// The same on one host, if one is named.
pub async fn change_on(context: &Context, host: Option<HostName>, command: Command) -> Result<()> {
    let (done, directly) = submit(context, host, command).await?;
    if directly {
        context.out.note("No daemon is running; the next one will know of this.");
    }
    context.out.done(&done.message)
}

pub async fn carry_out(context: &Context, command: Command) -> Result<Done> {
    Ok(submit(context, None, command).await?.0)
}

/// With whether it was done here, for want of a daemon.
async fn submit(
    context: &Context,
    host: Option<HostName>,
    command: Command,
) -> Result<(Done, bool)> {
    let request = host
        .map_or(Request::Command(command.clone()), |it| Request::CommandOn(it, command.clone()));
    // A daemon that is starting has the lock before it has the socket.
    for _ in 0..20 {
        match control::ask(&context.dirs.state, &request, PATIENCE).await? {
            Some(Reply::Done(done)) => return Ok((done, false)),
            Some(other) => return Err(unexpected(other)),
            None => {}
        }
        if let Some(_lock) = Lock::take(&context.dirs, Duration::from_millis(500)).await? {
            let policy = context.source.load()?;
            ensure!(host.is_none_or(|it| it == policy.host), no_daemon());
            if policy.settings.hub.url.is_some() {
                context.out.note("With no daemon here, this reaches no other host.");
            }
            return Ok((Local::change(&context.dirs, policy.into(), command).await?, true));
        }
    }
    bail!(locked_out(context))
}

fn locked_out(context: &Context) -> String {
    let state = context.dirs.state.display();
    format!("another fleet-atc holds the lock in {state} and does not answer")
}

pub fn unexpected(reply: Reply) -> anyhow::Error {
    reply.into_denial().into()
}
