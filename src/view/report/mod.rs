//! What happened in a stretch of time, from the log, the meter and the needs that are open.

mod cost;
mod history;
mod hosts;
mod html;
mod places;
mod plain;
mod sections;

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

pub use hosts::Part;

use super::source::Source;
use crate::model::{NeedFields, Plan, State};
use crate::observe::meter::Meter;
use crate::store;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub since: Timestamp,
    pub until: Timestamp,
    pub needs: Vec<NeedFields>,
    /// The sessions that are not through yet, and need nobody.
    pub ongoing: Vec<Ongoing>,
    #[serde(flatten)]
    pub history: history::History,
    pub places: Vec<places::Place>,
    pub cost: cost::Cost,
    /// Those that have any figure.
    pub quotas: Vec<super::QuotaView>,
    /// What the daemon cannot see or reach now.
    pub problems: Vec<String>,
    /// In which its times are worded.
    #[serde(skip, default = "TimeZone::system")]
    zone: TimeZone,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ongoing {
    #[serde(flatten)]
    pub who: history::Who,
    pub state: State,
    pub since: Timestamp,
    pub next: Option<Plan>,
}

impl Source<'_> {
    /// Where a report begins unless a person says otherwise: with one host, never before its first daemon.
    pub fn usual_report_start(self) -> Timestamp {
        let first = self
            .memory
            .install
            .first_started_at
            .filter(|&at| at < self.now && self.memory.hub.hosts.is_empty());
        first.unwrap_or_default().max(self.now - self.policy.settings.report.covers)
    }
}

impl Report {
    /// It goes back no further than the log does. `down_since` is set while no daemon runs.
    pub fn of(
        since: Timestamp,
        down_since: Option<Timestamp>,
        database: &Path,
        meter: &mut Meter,
        source: Source,
    ) -> Result<Report> {
        let Source { memory, now, .. } = source;
        let since = since.clamp(now - store::LOG_KEPT_FOR, now);
        let (cost, caveat) = source.cost(since, meter)?;
        let waiting = memory.pressing_by_session();
        let ongoing = memory.sessions.values().filter(|it| {
            it.is_supervised() && it.state != State::Idle && !waiting.contains_key(&it.key)
        });
        let ongoing = ongoing.map(|it| Ongoing {
            who: history::Who::of(it),
            state: it.state,
            since: it.since,
            next: it.plan.clone(),
        });

        let (ongoing, needs) =
            (Vec::from_iter(ongoing), Vec::from_iter(memory.pressing().cloned()));
        let history = source.history(since, &store::read_history(database, since)?, down_since);
        let named = (history.finished.iter().rev().map(|it| &it.who))
            .chain(history.goals.iter().map(|it| &it.who))
            .chain(history.stopped.iter().map(|it| &it.who))
            .chain(ongoing.iter().map(|it| &it.who));
        let dirs = needs.iter().map(|it| &it.cwd).chain(named.map(|it| &it.cwd));
        Ok(Report {
            places: places::of(dirs.filter_map(Option::as_deref), since, &cost, source.policy),
            ongoing,
            since,
            until: now,
            needs,
            history,
            zone: source.policy.zone.clone(),
            cost,
            quotas: source
                .quotas_everywhere()
                .into_iter()
                .filter(|it| it.unknown.is_none())
                .collect(),
            problems: memory.problems().chain(caveat).collect(),
        })
    }
}
