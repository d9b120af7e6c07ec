//! What the lines of a fleet's ledgers add up to. Each fact keeps the place of the line that gave
//! it, so lines can come in any order and more than once, and nothing is ever sorted.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;

use super::home::is_safe;
use super::json;
use super::ledger::{Line, Position};
use super::{Facts, Terms};
use crate::model::{Amount, EndState};

#[derive(Default)]
pub struct LedgerState {
    /// Its sysop and its ceiling.
    pub open: Option<Dated<(String, Terms)>>,
    /// By target.
    pub caps: BTreeMap<String, Dated<Terms>>,
    pub swarms: BTreeMap<String, Swarm>,
    pub members: BTreeMap<String, Entry>,
    pub newest: Timestamp,
    /// Lines of a known event that cannot be understood.
    pub senseless: BTreeSet<Position>,
}

pub struct Dated<T> {
    pub place: Position,
    pub fact: T,
}

#[derive(Default)]
pub struct Swarm {
    pub spawn: Option<Dated<Spawn>>,
    pub end: Option<Dated<End>>,
}

pub struct Spawn {
    pub by: String,
    pub parent: Option<String>,
    pub task: Option<String>,
    pub terms: Terms,
    pub pieces: Vec<String>,
}

#[derive(Default)]
pub struct Entry {
    pub piece: Option<Box<Dated<Facts>>>,
    pub start: Option<Box<Dated<Facts>>>,
    pub spend: Option<Dated<Amount>>,
    real_end: Option<Dated<End>>,
    lost: Option<Dated<End>>,
}

pub struct End {
    pub state: EndState,
    pub summary: Option<String>,
}

impl Entry {
    pub fn end(&self) -> Option<&Dated<End>> {
        self.real_end.as_ref().or(self.lost.as_ref())
    }
}

/// The slot may be boxed, where the fact is large.
fn first<T, S>(slot: &mut Option<S>, place: Position, fact: T)
where
    S: Borrow<Dated<T>> + From<Dated<T>>,
{
    if slot.as_ref().is_none_or(|held| place < held.borrow().place) {
        *slot = Some(Dated { place, fact }.into());
    }
}

fn last<T>(slot: &mut Option<Dated<T>>, place: Position, fact: T) {
    if slot.as_ref().is_none_or(|held| place > held.place) {
        *slot = Some(Dated { place, fact });
    }
}

impl LedgerState {
    pub fn take(&mut self, fleet: &str, line: &Line) {
        self.newest = self.newest.max(line.place.at);
        if self.apply(fleet, line).is_none() {
            self.senseless.insert(line.place);
        }
    }

    fn apply(&mut self, fleet: &str, line: &Line) -> Option<()> {
        let Line { place, fields } = line;
        let (place, text) = (*place, |key| json::text(fields, key));
        let id = |key| text(key).filter(|id| is_safe(id));
        let terms = || Terms::of(fields.get("ceiling").cloned().unwrap_or_default());
        let whole = || {
            let mut terms = terms();
            if let (None, Some(host)) = (terms.hosts(), text("host")) {
                terms.0.insert("hosts".into(), vec![host].into());
            }
            terms
        };
        // A state from a later version is still an end.
        let state = || text("state").and_then(|word| word.try_into().ok());
        let end = || End { state: state().unwrap_or(EndState::Failed), summary: text("summary") };
        match line.word("event") {
            "fleet.open" => {
                last(&mut self.open, place, (text("sysop").unwrap_or_default(), whole()))
            }
            "fleet.cap" => {
                let target = id("target")?;
                let mut held = self.caps.remove(&target);
                last(&mut held, place, if target == fleet { whole() } else { terms() });
                self.caps.extend(held.map(|held| (target, held)));
            }
            "swarm.spawn" => {
                let (swarm, mut pieces) = (id("swarm")?, Vec::new());
                let listed = fields.get("pieces").and_then(Value::as_array).into_iter().flatten();
                for piece in listed.filter_map(Value::as_object) {
                    let member = json::text(piece, "member").filter(|id| is_safe(id));
                    let Some(member) = member else { continue };
                    let (swarm, task) = (Some(swarm.clone()), text("task"));
                    let facts = Facts { swarm, task, ..Facts::of_piece(piece) };
                    first(&mut self.member(member.clone()).piece, place, facts);
                    pieces.push(member);
                }
                let (by, parent, task) = (line.word("by").into(), id("parent_swarm"), text("task"));
                let spawn = Spawn { by, parent, task, terms: terms(), pieces };
                first(&mut self.swarms.entry(swarm).or_default().spawn, place, spawn);
            }
            "swarm.end" => {
                first(&mut self.swarms.entry(id("swarm")?).or_default().end, place, end())
            }
            "member.start" => {
                let facts = Facts { started: Some(place.at), ..Facts::of(fields) };
                first(&mut self.member(id("member")?).start, place, facts);
            }
            "member.spend" => {
                let total = line.word("total").parse().ok()?;
                last(&mut self.member(id("member")?).spend, place, total);
            }
            "member.end" => {
                let (entry, end) = (self.member(id("member")?), end());
                let lost = end.state == EndState::Lost;
                first(if lost { &mut entry.lost } else { &mut entry.real_end }, place, end);
            }
            _ => {}
        }
        Some(())
    }

    fn member(&mut self, id: String) -> &mut Entry {
        self.members.entry(id).or_default()
    }
}
