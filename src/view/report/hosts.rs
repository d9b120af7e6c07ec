//! Makes one report of those of several hosts.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Report;
use super::history::{History, Who};
use crate::model::{Denial, HostName, Spend};
use crate::view::need;

/// One host's report on its way to another, with the curve that a script's JSON leaves out.
#[derive(Debug, Serialize, Deserialize)]
pub struct Part(Report, Vec<Spend>);

impl Report {
    pub fn into_part(mut self, host: HostName) -> Part {
        let History { goals, finished, recovered, stopped, gaps, timelines, .. } =
            &mut self.history;
        let all = (goals.iter_mut().map(|it| &mut it.who))
            .chain(finished.iter_mut().map(|it| &mut it.who))
            .chain(recovered.iter_mut().map(|it| &mut it.who))
            .chain(stopped.iter_mut().map(|it| &mut it.who))
            .chain(timelines.iter_mut().map(|it| &mut it.who))
            .chain(self.ongoing.iter_mut().map(|it| &mut it.who));
        for Who { key, name, .. } in all {
            (key.host, *name) = (Some(host), format!("{name}@{host}"));
        }
        for stop in stopped {
            stop.resume = stop.resume.take().map(|_| format!("fleet-atc revive {}", stop.who.key));
        }
        for row in &mut self.cost.rows {
            row.key.iter_mut().for_each(|it| it.host = Some(host));
            row.name = format!("{}@{host}", row.name);
            row.dir.iter_mut().for_each(|it| *it = format!("{host}:{it}"));
        }
        gaps.iter_mut().for_each(|it| it.host = Some(host));
        self.places.iter_mut().for_each(|it| it.host = Some(host));
        self.needs.iter_mut().for_each(|it| it.host = Some(host));
        self.problems.iter_mut().for_each(|it| *it = format!("on {host}, {it}"));
        let curve = std::mem::take(&mut self.cost.curve);
        Part(self, curve)
    }

    /// With none of this host's own.
    pub fn emptied(mut self) -> Report {
        (self.needs, self.ongoing, self.history, self.problems, self.places) = Default::default();
        (self.cost.total, self.cost.by_billing, self.cost.rows) = Default::default();
        self.cost.curve.fill(Spend::default());
        self.cost.is_within_quota = true;
        self
    }

    /// With what other hosts have said, or why one has not.
    pub fn with(mut self, others: Vec<(HostName, Result<Part, Denial>)>) -> Report {
        for (host, part) in others {
            let Ok(Part(other, curve)) = part.inspect_err(|why| {
                self.problems.push(format!("{host} is missing from this report: {why}"))
            }) else {
                continue;
            };
            let (history, cost) = (&mut self.history, &mut self.cost);
            self.needs.extend(other.needs);
            self.ongoing.extend(other.ongoing);
            self.problems.extend(other.problems);
            self.places.extend(other.places);
            history.goals.extend(other.history.goals);
            history.finished.extend(other.history.finished);
            history.recovered.extend(other.history.recovered);
            history.stopped.extend(other.history.stopped);
            history.gaps.extend(other.history.gaps);
            history.timelines.extend(other.history.timelines);
            history.sends += other.history.sends;
            cost.total += other.cost.total;
            cost.is_within_quota &= other.cost.is_within_quota;
            cost.rows.extend(other.cost.rows);
            cost.curve.iter_mut().zip(curve).for_each(|(all, more)| *all += more);
            for (billing, spend) in other.cost.by_billing {
                *cost.by_billing.entry(billing).or_default() += spend;
            }
        }
        self.needs.sort_by_key(|it| it.since);
        self.history.sort();
        self.cost.sort();
        self
    }

    pub fn json(&self, own: HostName) -> Value {
        let mut value = json!(self);
        value["needs"] = self.needs.iter().map(|it| need::json(it, own)).collect();
        value
    }
}
