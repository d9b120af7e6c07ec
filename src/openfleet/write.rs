//! The lines that we append, each at most once where the format says so.

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::home::checked;
use super::json::{present, stamp};
use super::ledger::Position;
use super::marker::{Marker, MarkerState};
use super::{Blocking, Fleet, SYSOP, Terms, ledger};
use crate::host::{self, file, lock};
use crate::model::{Amount, EndLine, EndState};

/// How long another writer may hold the lock of the ledger, and of the directory, before it is ignored.
const LEDGER_PATIENCE: Duration = Duration::from_millis(200);
const DIR_PATIENCE: Duration = Duration::from_secs(3);

impl Fleet {
    fn patience(&self, at_most: Duration) -> Duration {
        if self.blocking == Blocking::Allowed { at_most } else { Duration::ZERO }
    }

    /// Sessions that start together take turns at counting siblings and numbering swarms. `None`
    /// tells the loop to try again in a later pass.
    pub(super) fn lock(&mut self) -> Result<Option<File>> {
        file::private_dir(&self.dir())?;
        let dir = file::open_dir(self.dir())?;
        let since = self.locked_out.take().unwrap_or_else(Instant::now);
        if !lock::within(&dir, self.patience(DIR_PATIENCE)) && since.elapsed() < DIR_PATIENCE {
            self.locked_out = Some(since);
            return Ok(None);
        }
        Ok(self.refresh()?.then_some(dir))
    }

    pub(super) fn append(&mut self, event: &str, by: &str, rest: Value) -> Result<()> {
        self.append_at(host::now(), event, by, rest)
    }

    pub(super) fn append_at(
        &mut self,
        at: Timestamp,
        event: &str,
        by: &str,
        rest: Value,
    ) -> Result<()> {
        let (fleet, host) = (&self.id, &self.home.host);
        let head = json!({"at": stamp(at), "event": event, "fleet": fleet, "host": host, "by": by});
        let mut line = present(head);
        line.extend(present(rest));
        let (dir, patience) = (self.dir(), self.patience(LEDGER_PATIENCE));
        ledger::append(&dir, &line, patience)
            .with_context(|| format!("cannot write the ledger in {}", dir.display()))?;
        self.refresh().map(drop)
    }

    pub(super) fn marks_dir(&self) -> PathBuf {
        self.dir().join("marks")
    }

    /// The ledger is asked first, since a line counts without its marker, and again afterwards,
    /// since the marker may have been another writer's until a moment ago.
    fn take_marker(
        &mut self,
        name: &str,
        is_written: impl Fn(&Fleet) -> bool,
    ) -> Result<MarkerState> {
        if !self.refresh()? {
            return Ok(MarkerState::Contested);
        } else if is_written(self) {
            return Ok(MarkerState::Written);
        }
        let dir = self.marks_dir();
        let unwritable = || format!("cannot write in {}", dir.display());
        let taken = Marker::take(&dir, name).with_context(unwritable)?;
        let is_whole = self.refresh()?;
        if !is_written(self) {
            return Ok(if is_whole { taken } else { MarkerState::Contested });
        }
        if let MarkerState::Ours(marker) = taken {
            marker.keep();
        }
        Ok(MarkerState::Written)
    }

    pub(super) fn start_marker(&mut self, member: &str) -> Result<MarkerState> {
        self.take_marker(&format!("member.start.{member}"), |fleet| fleet.has_started(member))
    }

    /// The time for a line that has to replace this one. Every reader takes the last by time, so
    /// after a line that is dated ahead, one with the true time would count for nothing.
    fn superseding(&self, last: Option<Position>) -> Result<Timestamp> {
        let Some(last) = last else { return Ok(host::now()) };
        let (at, dir) = (last.at, self.dir());
        let earliest = self.ledgers.time_after(last).with_context(|| {
            format!("no line can follow the one dated {at} in {}; correct its date", dir.display())
        })?;
        Ok(earliest.max(host::now()))
    }

    /// Returns the line's time.
    pub fn cap(&mut self, target: &str, terms: &Terms) -> Result<Timestamp> {
        let at = self.superseding(self.state.caps.get(target).map(|cap| cap.place))?;
        self.append_at(at, "fleet.cap", SYSOP, json!({"target": target, "ceiling": terms}))?;
        Ok(at)
    }

    /// Writes nothing unless the total has grown, or is in another unit. Returns whether it wrote.
    pub fn report_spend(&mut self, member: &str, total: &Amount, by: &str) -> Result<bool> {
        let (is_whole, amount) = (self.refresh()?, total.beyond(self.spend(member)));
        if !is_whole || amount.value.is_zero() {
            return Ok(false);
        }
        let (amount, total) = (amount.to_string(), total.to_string());
        let last = self.state.members.get(member).and_then(|entry| entry.spend.as_ref());
        let at = self.superseding(last.map(|line| line.place))?;
        let line = json!({"member": member, "amount": amount, "total": total});
        self.append_at(at, "member.spend", by, line)?;
        self.spend_written.insert(member.to_owned(), host::now());
        Ok(true)
    }

    /// The right to write a member's end line. A stop takes it before any signal, so that the
    /// member's own hook cannot record the stop as `done`.
    pub fn end_turn(&mut self, member: &str, state: EndState) -> Result<MarkerState> {
        let name = format!("member.end.{}", checked(member)?);
        let real = self.take_marker(&name, |fleet| fleet.is_over(member))?;
        match real {
            // The plain marker is given back, for a real end that may still come.
            MarkerState::Ours(_plain) if state == EndState::Lost => {
                self.take_marker(&format!("{name}.lost"), |fleet| fleet.end(member).is_some())
            }
            real => Ok(real),
        }
    }

    /// Writes the end line, and that of a swarm which was made for this member alone.
    pub fn end_member(
        &mut self,
        marker: Marker,
        end_line: &EndLine,
        by: &str,
        links: Value,
    ) -> Result<()> {
        let EndLine { place, state, total, summary } = end_line;
        let member = &place.member;
        if let Some(total) = total {
            self.report_spend(member, total, by)?;
        }
        let total = self.spend(member).map(Amount::to_string);
        let line = json!({"member": member, "state": state, "summary": summary, "total": total, "links": links});
        self.append("member.end", by, line)?;
        marker.keep();
        // The swarm of one above may have been waiting for this one.
        for swarm in place.swarms.iter().rev() {
            let state = self.sole_member(swarm).and_then(|sole| self.end_state(sole));
            let Some(state) = state else { break };
            self.close_as(swarm, by, Some(state))?;
        }
        Ok(())
    }

    /// Ends a swarm, and first those under it, if nobody in them is still running. Returns those
    /// that this call ended.
    pub fn close(&mut self, swarm: &str, by: &str) -> Result<Vec<String>> {
        self.close_as(swarm, by, None)
    }

    /// A swarm with one piece ends with that member's summary.
    fn sole_summary(&self, swarm: &str) -> Option<&String> {
        let [member] = &self.spawn(swarm)?.pieces[..] else { return None };
        self.end(member)?.fact.summary.as_ref()
    }

    fn close_as(&mut self, swarm: &str, by: &str, state: Option<EndState>) -> Result<Vec<String>> {
        let is_whole = self.refresh()?;
        let mut due: Vec<_> = (self.groups().1.into_iter())
            .filter(|(id, group)| is_whole && !group.is_running && self.swarm_state(id).is_none())
            .map(|(id, group)| (self.path(Some(&id)), id, group.state()))
            .filter(|(path, ..)| path.iter().any(|above| above == swarm))
            .collect();
        due.sort_by_key(|(path, ..)| std::cmp::Reverse(path.len()));
        let mut ended = Vec::new();
        for (_, id, own) in due {
            let name = format!("swarm.end.{}", checked(&id)?);
            let marker = match self.take_marker(&name, |fleet| fleet.swarm_state(&id).is_some())? {
                MarkerState::Ours(marker) => marker,
                MarkerState::Written => continue,
                MarkerState::Contested | MarkerState::Reserved => break,
            };
            let state = state.filter(|_| id == swarm).unwrap_or(own);
            let line = json!({"swarm": id, "state": state, "summary": self.sole_summary(&id)});
            self.append("swarm.end", by, line)?;
            marker.keep();
            ended.push(id);
        }
        Ok(ended)
    }
}
