//! Widens what a verb shows to all hosts, or narrows it to one.

use std::time::Duration;

use anyhow::Result;

use super::look::Look;
use super::{Context, client};
use crate::control::{Query, Reply, Request};
use crate::model::{Denial, Exit, HostName};
use crate::view::hosts::{self, HostView};

/// Longer than the daemon waits for another host.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Hosts {
    /// Only this host, of those that share a hub
    #[arg(long, value_name = "NAME")]
    pub host: Option<HostName>,
}

impl Hosts {
    pub fn has(self, host: HostName) -> bool {
        self.host.is_none_or(|it| it == host)
    }

    /// Adds the rows and the needs that the daemon has of the others.
    pub async fn add_to(self, context: &Context, view: &mut Look) -> Result<()> {
        if view.hosts[1..].iter().any(|it| self.has(it.name)) && view.health().is_some() {
            let reply = client::request(context, Request::Pages, client::PATIENCE).await?;
            let Reply::Pages(each) = reply else { return Err(client::unexpected(reply)) };
            for (host, pages) in each.into_iter().filter(|it| self.has(it.0)) {
                let (read, unread): (Vec<_>, Vec<_>) =
                    pages.iter().map(|it| serde_json::from_str(it.get())).partition(Result::is_ok);
                read.into_iter().flatten().for_each(|page| view.seen.add(host, page));
                if !unread.is_empty() {
                    let problem =
                        format!("some of the rows that {host} has put on the hub cannot be read");
                    view.seen.hub.iter_mut().for_each(|hub| hub.problems.push(problem.clone()));
                    view.seen.problems.push(problem);
                }
            }
            view.seen.needs.sort_by_key(|it| it.since);
        }
        Ok(self.host.map_or(Ok(()), |host| view.seen.narrow_to(host))?)
    }

    /// Asks each of the others. `all` has this host first.
    pub async fn ask<T>(
        self,
        context: &Context,
        all: &[HostView],
        query: Query,
        read: fn(Reply) -> Result<T, Denial>,
    ) -> Result<Vec<(HostName, Result<T, Denial>)>> {
        self.host.map(|host| hosts::check(all, host)).transpose()?;
        let names = Vec::from_iter(all[1..].iter().map(|it| it.name).filter(|&it| self.has(it)));
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let answers = match client::request(context, Request::Ask(names.clone(), query), PATIENCE)
            .await
        {
            Ok(Reply::Each(replies)) => {
                Vec::from_iter(replies.into_iter().map(|(host, it)| (host, read(it))))
            }
            _ => names
                .into_iter()
                .map(|it| (it, Err(Exit::Missing.because("only a running daemon can reach it"))))
                .collect(),
        };
        // With nothing else to show, its absence is a failure.
        match &answers[..] {
            [(_, Err(denial))] if self.host.is_some() => Err(denial.clone().into()),
            _ => Ok(answers),
        }
    }
}

/// A line for each host whose rows are not up to date.
pub fn absent(view: &Look) -> impl Iterator<Item = String> {
    view.hosts.iter().filter_map(|host| {
        let has_rows = view.sessions.iter().any(|it| it.host == host.name);
        let rows = if has_rows {
            format!("; its rows are {} old", host.age(view.now)?)
        } else {
            String::new()
        };
        Some(format!("{}{rows}.", host.reason.as_ref()?))
    })
}
