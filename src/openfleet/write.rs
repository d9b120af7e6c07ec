//! The lines that we append, each at most once where the format says so.

use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::home::checked;
use super::json::{present, stamp};
use super::ledger::Place;
use super::marks::{Mark, Turn};
use super::{Fleet, SYSOP, Terms, ledger};
use crate::host;
use crate::model::{Amount, EndState, Farewell};

impl Fleet {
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
        let mut line = present(
            json!({"at": stamp(at), "event": event, "fleet": fleet, "host": host, "by": by}),
        );
        line.extend(present(rest));
        ledger::append(&self.dir(), &line)
            .with_context(|| format!("cannot write the ledger in {}", self.dir().display()))?;
        self.refresh()
    }

    pub(super) fn marks_dir(&self) -> PathBuf {
        self.dir().join("marks")
    }

    /// The ledger is asked first, since a line counts without its marker, and again afterwards,
    /// since the marker may have been another writer's until a moment ago.
    pub(super) fn turn(
        &mut self,
        marker: &str,
        is_written: impl Fn(&Fleet) -> bool,
    ) -> Result<Turn> {
        self.refresh()?;
        if is_written(self) {
            return Ok(Turn::Written);
        }
        let turn = Mark::take(&self.marks_dir(), marker)
            .with_context(|| format!("cannot write in {}", self.marks_dir().display()))?;
        self.refresh()?;
        if !is_written(self) {
            return Ok(turn);
        }
        if let Turn::Ours(mark) = turn {
            mark.keep();
        }
        Ok(Turn::Written)
    }

    /// The time for a line that has to replace this one. Every reader takes the last by time, so
    /// after a line that is dated ahead, one with the true time would count for nothing.
    fn superseding(&self, last: Option<Place>) -> Result<Timestamp> {
        let Some(last) = last else { return Ok(host::now()) };
        let earliest = self.ledgers.time_after(last).with_context(|| {
            format!(
                "no line can follow the one dated {} in {}; correct its date",
                last.at,
                self.dir().display()
            )
        })?;
        Ok(earliest.max(host::now()))
    }

    /// Returns the line's time.
    pub fn cap(&mut self, target: &str, terms: &Terms) -> Result<Timestamp> {
        let at = self.superseding(self.fold.caps.get(target).map(|cap| cap.place))?;
        self.append_at(at, "fleet.cap", SYSOP, json!({"target": target, "ceiling": terms}))?;
        Ok(at)
    }

    /// Writes nothing unless the total has grown, or is in another unit. Returns whether it wrote.
    pub fn report_spend(&mut self, member: &str, total: &Amount, by: &str) -> Result<bool> {
        self.refresh()?;
        let amount = total.beyond(self.spend(member));
        if amount.value.is_zero() {
            return Ok(false);
        }
        let (amount, total) = (amount.to_string(), total.to_string());
        let last = self.fold.members.get(member).and_then(|entry| entry.spend.as_ref());
        let at = self.superseding(last.map(|line| line.place))?;
        let line = json!({"member": member, "amount": amount, "total": total});
        self.append_at(at, "member.spend", by, line)?;
        self.spend_written.insert(member.to_owned(), host::now());
        Ok(true)
    }

    /// The right to write a member's end line. A stop takes it before any signal, so that the
    /// member's own hook cannot record the stop as `done`.
    pub fn end_turn(&mut self, member: &str, state: EndState) -> Result<Turn> {
        let marker = format!("member.end.{}", checked(member)?);
        let real = self.turn(&marker, |fleet| fleet.is_over(member))?;
        match real {
            // The plain marker is given back, for a real end that may still come.
            Turn::Ours(_plain) if state == EndState::Lost => {
                self.turn(&format!("{marker}.lost"), |fleet| fleet.end(member).is_some())
            }
            real => Ok(real),
        }
    }

    /// Writes the end line, and that of a swarm which was made for this member alone.
    pub fn end_member(
        &mut self,
        mark: Mark,
        farewell: &Farewell,
        by: &str,
        links: Value,
    ) -> Result<()> {
        let Farewell { place, state, total, summary } = farewell;
        let member = &place.member;
        if let Some(total) = total {
            self.report_spend(member, total, by)?;
        }
        let total = self.spend(member).map(Amount::to_string);
        let line = json!({"member": member, "state": state, "summary": summary, "total": total, "links": links});
        self.append("member.end", by, line)?;
        mark.keep();
        // The swarm of one above may have been waiting for this one.
        for swarm in place.swarms.iter().rev() {
            let Some(state) = self.sole_member(swarm).and_then(|sole| self.end_state(sole)) else {
                break;
            };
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
        self.refresh()?;
        let mut due: Vec<_> = (self.groups().1.into_iter())
            .filter(|(id, group)| !group.is_running && self.swarm_state(id).is_none())
            .map(|(id, group)| (self.path(Some(&id)), id, group.state()))
            .filter(|(path, ..)| path.iter().any(|above| above == swarm))
            .collect();
        due.sort_by_key(|(path, ..)| std::cmp::Reverse(path.len()));
        let mut ended = Vec::new();
        for (_, id, own) in due {
            let marker = format!("swarm.end.{}", checked(&id)?);
            match self.turn(&marker, |fleet| fleet.swarm_state(&id).is_some())? {
                Turn::Ours(mark) => {
                    let state = state.filter(|_| id == swarm).unwrap_or(own);
                    let line =
                        json!({"swarm": id, "state": state, "summary": self.sole_summary(&id)});
                    self.append("swarm.end", by, line)?;
                    mark.keep();
                    ended.push(id);
                }
                Turn::Written => {}
                Turn::Contested | Turn::Reserved => break,
            }
        }
        Ok(ended)
    }
}
