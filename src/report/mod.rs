//! What happened in a stretch of time, from the log, the meter and the needs that are open.

mod cost;
mod html;
mod sections;
mod story;

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::model::{Memory, NeedFields, Plan, SessionKey, State};
use crate::observe::meter::Meter;
use crate::policy::Policy;
use crate::store;

#[derive(Serialize)]
pub struct Report {
    pub since: Timestamp,
    pub until: Timestamp,
    pub needs: Vec<NeedFields>,
    /// The sessions that are not through yet, and need nobody.
    pub ongoing: Vec<Ongoing>,
    #[serde(flatten)]
    pub story: story::Story,
    pub cost: cost::Cost,
    /// What the daemon cannot see or reach now.
    pub problems: Vec<String>,
}

#[derive(Serialize)]
pub struct Ongoing {
    pub key: SessionKey,
    pub name: String,
    pub state: State,
    pub since: Timestamp,
    pub next: Option<Plan>,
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
        let waiting = memory.pressing_by_session();
        let ongoing = memory.sessions.values().filter(|it| {
            it.is_supervised() && it.state != State::Idle && !waiting.contains_key(&it.key)
        });
        let ongoing = ongoing.map(|it| Ongoing {
            key: it.key,
            name: it.seen.name.clone(),
            state: it.state,
            since: it.since,
            next: it.plan.clone(),
        });
        Ok(Report {
            ongoing: ongoing.collect(),
            since,
            until: now,
            needs: memory.pressing().cloned().collect(),
            story: story::Story::of(since, &store::read_history(database, since)?, sources),
            cost,
            problems: memory.problems().chain(caveat).collect(),
        })
    }
}
