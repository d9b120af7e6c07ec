//! What happened in a stretch of time, from the log, the meter and the needs that are open.

mod cost;
mod html;
mod sections;
mod story;

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::model::{Memory, NeedFields};
use crate::observe::meter::Meter;
use crate::policy::Policy;
use crate::store;

#[derive(Serialize)]
pub struct Report {
    pub since: Timestamp,
    pub until: Timestamp,
    pub needs: Vec<NeedFields>,
    #[serde(flatten)]
    pub story: story::Story,
    pub cost: cost::Cost,
    /// What the daemon cannot see or reach now.
    pub problems: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub memory: &'a Memory,
    pub policy: &'a Policy,
    pub now: Timestamp,
    /// Set while no daemon runs.
    pub down_since: Option<Timestamp>,
}

impl Report {
    /// It goes back no further than the log does.
    pub fn of(
        since: Timestamp,
        database: &Path,
        meter: &mut Meter,
        sources: Sources,
    ) -> Result<Report> {
        let Sources { memory, now, .. } = sources;
        let since = since.clamp(now - store::LOG_KEPT_FOR, now);
        let (cost, caveat) = cost::Cost::of(since, meter, sources)?;
        Ok(Report {
            since,
            until: now,
            needs: memory.pressing().cloned().collect(),
            story: story::Story::of(since, &store::read_history(database, since)?, sources),
            cost,
            problems: memory.problems().chain(caveat).collect(),
        })
    }
}
