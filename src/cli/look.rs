//! Gets a read model from the daemon, or from a scan of this verb's own when none answers.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::client::{self, PATIENCE};
use super::{Context, spend};
use crate::control::{self, Failure, Health, PROTOCOL, Reply, Request};
use crate::daemon::Local;
use crate::model::{Denial, LogEntry, Span, text};
use crate::policy::{Policy, Source};
use crate::store::Extent;
use crate::view::explain::LOG_ENTRIES;
use crate::view::{self, Limits, LimitsQuery, Overview, Select};
use crate::{host, store};

pub struct Look<T = Overview> {
    pub seen: T,
    /// The error is unset if there is no daemon at all.
    pub daemon: Result<Health, Option<Failure>>,
    pub last_scan: Option<Timestamp>,
    pub now: Timestamp,
}

impl<T> std::ops::Deref for Look<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.seen
    }
}

impl<T> Look<T> {
    fn of_daemon(seen: T, health: Health) -> Look<T> {
        Look { seen, last_scan: Some(health.last_scan), daemon: Ok(health), now: host::now() }
    }

    pub fn health(&self) -> Option<&Health> {
        self.daemon.as_ref().ok()
    }

    /// For a verb that can do nothing without the daemon.
    pub fn with_daemon(self, otherwise: Denial) -> Result<Look<T>> {
        match self.daemon {
            Ok(_) => Ok(self),
            Err(Some(failure @ Failure::OtherVersion)) => Err(failure.into()),
            Err(_) => Err(otherwise.into()),
        }
    }

    /// What is wrong, if no daemon has answered.
    pub fn absence(&self) -> Option<String> {
        let trouble = match self.daemon.as_ref().err()? {
            None => "No daemon is running (start one with `fleet-atc run`)".to_owned(),
            Some(it @ Failure::OtherVersion) => {
                return Some(format!("{}.", text::sentence(&it.to_string())));
            }
            Some(failure) => format!("No daemon is at work ({failure})"),
        };
        let age = self.last_scan.map(|at| Span::between(at, self.now).rough());
        let last = age.map(|age| format!(" Its last scan was {age} ago."));
        Some(format!("{trouble}, so nothing is continued or pushed.{}", last.unwrap_or_default()))
    }

    /// The one that the daemon has in force, or else the one that a daemon would load.
    pub fn policy(&self, context: &Context) -> Result<Policy> {
        client::policy(context, self.health())
    }

    /// Set if the daemon's policy file is not what it has in force.
    pub fn policy_drift(&self, context: &Context) -> Option<String> {
        let Health { policy_path, policy, pid, .. } = self.health()?;
        let source = Source { path: policy_path.clone(), named: false, ..context.source.clone() };
        let path = policy_path.display();
        let drift = format!(
            "{path} differs from the policy that is in force; the change takes effect after `kill -HUP {pid}` or `fleet-atc service install`."
        );
        (source.read().ok().as_ref() != Some(policy)).then_some(drift)
    }

    pub fn is_running(&self) -> bool {
        matches!(self.daemon, Ok(_) | Err(Some(Failure::OtherVersion)))
    }

    pub fn daemon_json(&self) -> Value {
        json!({"running": self.is_running(), "last_scan": self.last_scan.map(view::stamp)})
    }
}

/// It says so if no daemon answers.
pub async fn at(context: &Context, select: Select) -> Result<Look> {
    ask(context, select, || Ok(context.source.load()?.into())).await
}

pub async fn quietly(context: &Context, select: Select) -> Result<Look> {
    with_policy(context, select, || Ok(context.source.load()?.into())).await
}

/// Quietly too. The policy is asked for only if no daemon answers.
pub async fn with_policy(
    context: &Context,
    select: Select,
    policy: impl FnOnce() -> Result<Arc<Policy>>,
) -> Result<Look> {
    ask(&context.muted(), select, policy).await
}

async fn ask(
    context: &Context,
    select: Select,
    policy: impl FnOnce() -> Result<Arc<Policy>>,
) -> Result<Look> {
    let request = Request::Overview(select.clone());
    let failure = match control::ask(&context.dirs.state, &request, PATIENCE).await {
        Ok(Some(Reply::Overview(reply))) => return Ok(Look::of_daemon(reply.0, reply.1)),
        Ok(Some(other)) => return Err(client::unexpected(other)),
        other => other.err(),
    };
    let Look { seen, daemon, last_scan, now } = scanned(context, policy()?, failure).await?;
    Ok(Look { seen: seen.overview(&select)?, daemon, last_scan, now })
}

/// For a verb that reads the databases anyway. A daemon has stored each turn before it acts on it.
pub async fn here(context: &Context) -> Result<Look<Local>> {
    beside(context, client::find(context, PATIENCE).await).await
}

async fn beside(context: &Context, daemon: Result<Option<Health>, Failure>) -> Result<Look<Local>> {
    let failure = match daemon {
        Ok(Some(health)) if health.protocol == PROTOCOL => {
            let policy = client::policy(context, Some(&health))?;
            return Ok(Look::of_daemon(stored(context, policy, Extent::Needs)?, health));
        }
        Ok(Some(_)) => Some(Failure::OtherVersion),
        other => other.err(),
    };
    scanned(context, context.source.load()?.into(), failure).await
}

/// A daemon whose meter has a backlog is not asked, since only a verb can wait for that.
pub async fn limits(context: &Context, query: LimitsQuery) -> Result<Look<Limits>> {
    match client::find(context, PATIENCE).await {
        Ok(Some(health)) if health.protocol == PROTOCOL && health.is_metered => {
            match client::request(context, Request::Limits(query), 4 * PATIENCE).await? {
                Reply::Limits(limits) => Ok(Look::of_daemon(limits, health)),
                other => Err(client::unexpected(other)),
            }
        }
        daemon => {
            let Look { seen, daemon, last_scan, now } = beside(context, daemon).await?;
            let count =
                |starts: &_| spend::of_everything(context, &seen)?.tallies(starts, seen.policy());
            Ok(Look { seen: seen.view().limits(query, count)?, daemon, last_scan, now })
        }
    }
}

pub fn stored(context: &Context, policy: impl Into<Arc<Policy>>, extent: Extent) -> Result<Local> {
    Ok(Local::new(&context.dirs, policy.into(), store::read(&context.dirs.database(), extent)?))
}

async fn scanned(
    context: &Context,
    policy: Arc<Policy>,
    failure: Option<Failure>,
) -> Result<Look<Local>> {
    let mut local = stored(context, policy, Extent::Everything)?;
    local.scan().await;
    let look =
        Look { last_scan: local.last_scan(), seen: local, daemon: Err(failure), now: host::now() };
    look.absence().inspect(|absence| context.out.note(absence));
    Ok(look)
}

/// The last entries about the one session that was asked for, oldest first.
pub fn log_of_one(context: &Context, view: &Look) -> Result<Vec<LogEntry>> {
    let Some(own) = view.sessions.first().filter(|it| it.key.host.is_none()) else {
        return Ok(view.log.clone());
    };
    let query =
        store::Query { session: Some(own.key.id), limit: Some(LOG_ENTRIES), ..Default::default() };
    Ok(store::read_log(&context.dirs.database(), &query)?.into_iter().map(|row| row.1).collect())
}

/// For a verb that has to work with a policy that is broken.
pub fn any_policy(context: &Context) -> Arc<Policy> {
    context.source.load().unwrap_or_else(|_| context.source.defaults()).into()
}

/// For a verb that changes something without going through the daemon. A state that cannot be
/// read names no agent, and must not stand in the way of a repair.
pub async fn refuse_agents(context: &Context) -> Result<()> {
    let look = with_policy(context, Select::None, || Ok(any_policy(context))).await;
    look.ok().and_then(|look| look.seen.agent).map_or(Ok(()), |(_, refusal)| Err(refusal.into()))
}
