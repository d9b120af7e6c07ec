//! Gets at the state through the daemon, or directly when there is none.

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Context, output};
use crate::control::{self, Reply, Request};
use crate::decide::{self, Pass};
use crate::host::lock::Lock;
use crate::model::{Command, Effect, Exit, Memory, Observation, Span};
use crate::observe::Observer;
use crate::policy::Policy;
use crate::store::Store;
use crate::{daemon, host};

pub const PATIENCE: Duration = Duration::from_secs(5);

pub struct View {
    pub memory: Memory,
    pub running: bool,
    pub last_scan: Option<Timestamp>,
    pub now: Timestamp,
}

impl View {
    pub fn daemon_json(&self) -> Value {
        json!({"running": self.running, "last_scan": self.last_scan.map(output::stamp)})
    }
}

/// With no daemon, this makes one pass over a copy of the state, and says so.
pub async fn look(context: &Context) -> Result<View> {
    let trouble = match control::ask(&context.dirs.state, &Request::Snapshot, PATIENCE).await {
        Ok(Some(Reply::Snapshot(snapshot))) => {
            return Ok(View {
                memory: snapshot.memory,
                running: true,
                last_scan: snapshot.last_scan,
                now: host::now(),
            });
        }
        Ok(Some(other)) => return Err(unexpected(other)),
        Ok(None) => "No daemon is running (start one with `fleet-atc run`)".to_owned(),
        Err(error) => format!("No daemon is at work ({error:#})"),
    };
    let policy = context.source.load()?;
    let store = Store::copy_of(&context.dirs.database())?;
    let (mut memory, last_scan) = (store.saved().memory.clone(), store.saved().last_scan);
    let observation = observe(context, &store, &policy).await;
    let now = host::now();
    let mut pass = Pass::new(&policy, now);
    last_scan.inspect(|&at| decide::after_downtime(&mut pass, &mut memory, at));
    decide::scan(&mut pass, &mut memory, &observation);
    let last = last_scan.map_or(String::new(), |at| {
        format!(" Its last scan was {} ago.", Span::between(at, now).rough())
    });
    context.out.note(&format!("{trouble}, so nothing is continued or pushed.{last}"));
    Ok(View { memory, running: false, last_scan, now })
}

async fn observe(context: &Context, store: &Store, policy: &Policy) -> Observation {
    Observer::new(&context.dirs, &store.saved().bookmarks, Default::default()).once(policy).await
}

/// Carries out a command that needs no typing, and prints its outcome.
pub async fn change(context: &Context, command: Command) -> Result<()> {
    // A daemon that is starting has the lock before it has the socket.
    for _ in 0..20 {
        match control::ask(&context.dirs.state, &Request::Command(command.clone()), PATIENCE)
            .await?
        {
            Some(Reply::Done(message)) => return context.out.done(&message),
            Some(other) => return Err(unexpected(other)),
            None => {}
        }
        if let Some(_lock) = Lock::take(&context.dirs, Duration::from_millis(500)).await? {
            let message = change_directly(context, command).await?;
            context.out.note("No daemon is running; the next one will know of this.");
            return context.out.done(&message);
        }
    }
    bail!(
        "another fleet-atc holds the lock in {} and does not answer",
        context.dirs.state.display()
    )
}

/// Only the sessions' keys are brought up to date. Errors and bookmarks are left for the daemon to
/// find, since what it does about an error depends on when it first saw it.
async fn change_directly(context: &Context, command: Command) -> Result<String> {
    let policy = context.source.load()?;
    let mut store = Store::open(&context.dirs.database())?;
    let (mut memory, bookmarks) = (store.saved().memory.clone(), store.saved().bookmarks.clone());
    let observation = observe(context, &store, &policy).await;
    let mut pass = Pass::new(&policy, host::now());
    decide::track(&mut pass, &mut memory, &observation);
    let caller = daemon::identify(nix::unistd::getpid().as_raw(), &memory);
    let Effect::Done(message) = decide::command(&mut pass, &mut memory, caller, command)? else {
        return Err(Exit::Missing.because("only a running daemon can do that").into());
    };
    store.save(&memory, bookmarks, &pass.finish().log, None)?;
    Ok(message)
}

pub fn unexpected(reply: Reply) -> anyhow::Error {
    match reply {
        Reply::Denied(denial) => denial.into(),
        _ => anyhow::anyhow!(
            "the daemon's answer does not fit the request; restart it if it has been upgraded"
        ),
    }
}
