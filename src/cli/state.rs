//! Gets at the state through the daemon, or directly when there is none.

use std::borrow::Borrow;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Context, output};
use crate::control::{self, Health, Reply, Request, Snapshot};
use crate::decide::{self, Pass};
use crate::host::lock::Lock;
use crate::model::{
    Action, Bookmarks, Caller, Command, Denial, Done, Effect, Exit, Memory, Span, Stopped,
};
use crate::observe::Observer;
use crate::policy::{Policy, Source};
use crate::store::{self, Store};
use crate::{act, daemon, host};

pub const PATIENCE: Duration = Duration::from_secs(5);

pub struct View {
    pub memory: Memory,
    /// Set if a daemon answered.
    pub health: Option<Health>,
    /// What is wrong, if none did.
    pub absence: Option<String>,
    /// One is there, and has not answered.
    pub is_slow: bool,
    /// The text of the policy that the daemon has in force.
    policy: String,
    /// Those that the daemon enforces.
    pub ceilings: Vec<control::Standing>,
    pub last_scan: Option<Timestamp>,
    pub now: Timestamp,
}

impl View {
    /// The one that the daemon has in force, or else the one that a daemon would load.
    pub fn policy(&self, context: &Context) -> Result<Policy> {
        match self.source(context) {
            Some(source) => Ok(source.with_text(&self.policy)?),
            None => Ok(Source { named: false, ..context.source.clone() }.load()?),
        }
    }

    /// The file that the daemon reads, which need not be the one that this shell would.
    fn source(&self, context: &Context) -> Option<Source> {
        let path = self.health.as_ref()?.policy_path.clone();
        Some(Source { path, named: false, ..context.source.clone() })
    }

    /// Set if the policy file is not what the daemon has in force.
    pub fn policy_drift(&self, context: &Context) -> Option<String> {
        let (source, pid) = (self.source(context)?, self.health.as_ref()?.pid);
        (source.read().ok().as_ref() != Some(&self.policy)).then(|| {
            format!(
                "{} differs from the policy that is in force; the change takes effect after `kill -HUP {pid}` or `fleet-atc service install`.",
                source.path.display()
            )
        })
    }

    pub fn daemon_json(&self) -> Value {
        json!({"running": self.health.is_some(), "last_scan": self.last_scan.map(output::stamp)})
    }
}

/// With no daemon, this makes one pass that it does not store, and says so.
pub async fn look(context: &Context) -> Result<View> {
    let view = look_with(context, || Ok(context.source.load()?)).await?;
    view.absence.iter().for_each(|absence| context.out.note(absence));
    Ok(view)
}

/// The policy is asked for only if no daemon answers.
pub async fn look_with<P: Borrow<Policy>>(
    context: &Context,
    policy: impl FnOnce() -> Result<P>,
) -> Result<View> {
    let (trouble, is_slow) =
        match control::ask(&context.dirs.state, &Request::Snapshot, PATIENCE).await {
            Ok(Some(Reply::Snapshot(snapshot))) => {
                let Snapshot { memory, health, ceilings, policy } = *snapshot;
                return Ok(View {
                    policy,
                    memory,
                    last_scan: Some(health.last_scan),
                    health: Some(health),
                    absence: None,
                    is_slow: false,
                    ceilings,
                    now: host::now(),
                });
            }
            Ok(Some(other)) => return Err(unexpected(other)),
            Ok(None) => ("No daemon is running (start one with `fleet-atc run`)".to_owned(), false),
            Err(error) => (format!("No daemon is at work ({error:#})"), true),
        };
    let policy = policy()?;
    let saved = store::read(&context.dirs.database())?;
    let (mut memory, last_scan) = (saved.memory, saved.last_scan);
    let spare = || store::read_spare(&context.dirs.database());
    decide::after_bad_rows(
        &mut Pass::new(policy.borrow(), host::now()),
        &mut memory,
        &saved.bad_rows,
        spare,
    );
    let observation = observer(context, &saved.bookmarks).once(policy.borrow(), &memory).await;
    let now = host::now();
    let mut pass = Pass::new(policy.borrow(), now);
    last_scan.inspect(|&at| decide::after_downtime(&mut pass, &mut memory, at));
    decide::scan(&mut pass, &mut memory, &observation);
    let last = last_scan.map_or(String::new(), |at| {
        format!(" Its last scan was {} ago.", Span::between(at, now).rough())
    });
    let absence = Some(format!("{trouble}, so nothing is continued or pushed.{last}"));
    Ok(View {
        memory,
        policy: String::new(),
        health: None,
        absence,
        is_slow,
        ceilings: Vec::new(),
        last_scan,
        now,
    })
}

/// The daemon's memory after a fresh scan, if one answers.
pub async fn snapshot(context: &Context) -> Option<Memory> {
    match control::ask(&context.dirs.state, &Request::Snapshot, PATIENCE).await.ok()?? {
        Reply::Snapshot(snapshot) => Some(snapshot.memory),
        _ => None,
    }
}

/// The error says what is wrong with the daemon.
pub async fn health(context: &Context) -> Result<Health> {
    match control::ask(&context.dirs.state, &Request::Health, PATIENCE).await? {
        Some(Reply::Health(health)) => Ok(health),
        Some(other) => Err(unexpected(other)),
        None => bail!("the daemon is not running"),
    }
}

/// For a verb that needs nothing of the daemon, and only says what its absence means.
pub async fn note_absence(context: &Context, meaning: &str) {
    if let Ok(None) =
        control::ask(&context.dirs.state, &Request::Health, Duration::from_secs(1)).await
    {
        context.out.note(&format!("No daemon is running, so {meaning}."));
    }
}

/// For a verb that changes something without going through the daemon. A state that cannot be
/// read names no agent, and must not stand in the way of a repair.
pub async fn refuse_agents(context: &Context) -> Result<()> {
    let view = look_with(context, || {
        Ok(context.source.load().unwrap_or_else(|_| context.source.defaults()))
    })
    .await;
    let Ok(View { memory, .. }) = view else { return Ok(()) };
    match daemon::identify(nix::unistd::getpid().as_raw(), &memory) {
        Caller::Person | Caller::Phone => Ok(()),
        Caller::Agent(key) => Err(decide::refusal(&memory.sessions[&key]).into()),
    }
}

/// For what only a running daemon can do.
pub async fn ask(context: &Context, command: Command, patience: Duration) -> Result<Reply> {
    match control::ask(&context.dirs.state, &Request::Command(command), patience).await? {
        Some(Reply::Denied(denial)) => Err(denial.into()),
        Some(reply) => Ok(reply),
        None => Err(no_daemon().into()),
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

/// For a verb, which looks once and so has no loop to wake.
pub fn observer(context: &Context, bookmarks: &Bookmarks) -> Observer {
    Observer::new(&context.dirs, bookmarks, Default::default())
}

/// Carries out a command that needs no typing, and prints its outcome.
pub async fn change(context: &Context, command: Command) -> Result<()> {
    let (done, directly) = submit(context, command).await?;
    if directly {
        context.out.note("No daemon is running; the next one will know of this.");
    }
    context.out.done(&done.message)
}

pub async fn carry_out(context: &Context, command: Command) -> Result<Done> {
    Ok(submit(context, command).await?.0)
}

/// With whether it was done here, for want of a daemon.
async fn submit(context: &Context, command: Command) -> Result<(Done, bool)> {
    // A daemon that is starting has the lock before it has the socket.
    for _ in 0..20 {
        match control::ask(&context.dirs.state, &Request::Command(command.clone()), PATIENCE)
            .await?
        {
            Some(Reply::Done(done)) => return Ok((done, false)),
            Some(other) => return Err(unexpected(other)),
            None => {}
        }
        if let Some(_lock) = Lock::take(&context.dirs, Duration::from_millis(500)).await? {
            return Ok((change_directly(context, command).await?, true));
        }
    }
    bail!(
        "another fleet-atc holds the lock in {} and does not answer",
        context.dirs.state.display()
    )
}

/// Only the sessions' keys are brought up to date. Errors and bookmarks are left for the daemon to
/// find, since what it does about an error depends on when it first saw it.
async fn change_directly(context: &Context, command: Command) -> Result<Done> {
    let policy = context.source.load()?;
    let mut store = Store::open(&context.dirs.database())?;
    let (mut memory, bookmarks) = (store.latest().clone(), store.saved().bookmarks.clone());
    let observation = observer(context, &bookmarks).once(&policy, &memory).await;
    let mut pass = Pass::new(&policy, host::now());
    let spare = || store::read_spare(&context.dirs.database());
    decide::after_bad_rows(&mut pass, &mut memory, &store.saved().bad_rows, spare);
    decide::track(&mut pass, &mut memory, &observation);
    let caller = daemon::identify(nix::unistd::getpid().as_raw(), &memory);
    let Effect::Done(done) = decide::command(&mut pass, &mut memory, caller, command)? else {
        return Err(Exit::Missing.because("only a running daemon can do that").into());
    };
    let decision = pass.finish();
    store.save(&memory, bookmarks.clone(), &decision.log, None)?;
    for action in decision.actions {
        let order = match action {
            Action::Stop(order) => order,
            Action::Release(run) => {
                act::stop::release(run);
                continue;
            }
            _ => continue,
        };
        let result = act::stop::carry_out(&order, &policy, &context.dirs.drafts()).await;
        let mut pass = Pass::new(&policy, host::now());
        decide::ceiling::stop::carried_out(
            &mut pass,
            &mut memory,
            &Stopped::Session(order.key),
            result,
        );
        store.save(&memory, bookmarks.clone(), &pass.finish().log, None)?;
    }
    Ok(done)
}

pub fn unexpected(reply: Reply) -> anyhow::Error {
    match reply {
        Reply::Denied(denial) => denial.into(),
        _ => anyhow::anyhow!(
            "the daemon's answer does not fit the request; restart it if it has been upgraded"
        ),
    }
}
