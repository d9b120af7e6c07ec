//! Words a report, once for every form that it takes.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::Path;

use itertools::Itertools;
use jiff::Timestamp;

use super::cost::Row;
use super::history::{Absence, Finish, Gap, GoalEnd, How, Recovery, Stop, Who};
use super::places::Place;
use super::{Ongoing, Report};
use crate::model::{Billing, HostName, NeedFields, OnHost, Span, State, text};
use crate::view::quota::no_bill;

/// Sessions that a cost names.
const DEAREST: usize = 10;
/// Those that the headline names.
const NAMED: usize = 3;
pub const QUOTA: &str = "Quota";
/// A longer list is folded after this many.
const UNFOLDED: usize = 5;

pub struct Section {
    pub title: &'static str,
    pub items: Vec<Item>,
    /// What deals with all of them.
    pub command: Option<&'static str>,
}

#[derive(Default)]
pub struct Item {
    pub name: String,
    pub title: Option<String>,
    pub what: String,
    /// Its directory, its branch and what has changed there.
    pub place: Option<String>,
    pub commits: Vec<String>,
    /// An agent's words, or the log's.
    pub quote: Option<String>,
    /// For a person to run.
    pub command: Option<String>,
}

/// Those that are shown, and those that are folded away. One alone is not worth a fold.
pub fn fold<T>(items: &[T], shown: usize) -> (&[T], &[T]) {
    items.split_at(if items.len() > shown + 1 { shown } else { items.len() })
}

impl Section {
    pub fn folded(&self) -> (&[Item], &[Item]) {
        fold(&self.items, UNFOLDED)
    }
}

impl Item {
    fn new(name: &str, what: String) -> Item {
        Item { name: text::one_line(name), what, ..Item::default() }
    }

    fn quoting(self, words: &str) -> Item {
        Item { quote: Some(text::printable(words.trim())).filter(|it| !it.is_empty()), ..self }
    }

    fn at(self, place: Option<&Place>) -> Item {
        let commits = place.and_then(|it| Some(it.git.as_ref()?.commits.clone()));
        Item { place: place.map(Place::to_string), commits: commits.unwrap_or_default(), ..self }
    }
}

type Places<'a> = HashMap<(Option<HostName>, &'a Path), &'a Place>;

fn about(who: &Who, what: String, places: &Places) -> Item {
    let place = who.cwd.as_deref().and_then(|cwd| places.get(&(who.key.host, cwd)));
    Item { title: who.title.as_deref().map(text::one_line), ..Item::new(&who.name, what) }
        .at(place.copied())
}

impl Report {
    pub(super) fn clock(&self, at: Timestamp) -> String {
        let is_today = self.zone.to_datetime(at).date() == self.zone.to_datetime(self.until).date();
        let format = match Span::between(self.since, self.until) {
            length if length < Span::mins(10) => "%H:%M:%S",
            _ if is_today => "%H:%M",
            length if length < Span::hours(6 * 24) => "%a %H:%M",
            _ => "%-d %b %H:%M",
        };
        self.zone.to_datetime(at).strftime(format).to_string()
    }

    pub(super) fn period(&self) -> String {
        let [from, to] = [self.since, self.until].map(|at| at.to_zoned_datetime(self.zone.clone()));
        let length = Span::between(self.since, self.until).rough();
        let (from, to) = (from.strftime("%a %-d %b %H:%M"), to.strftime("%a %-d %b %H:%M %Z"));
        format!("{from} to {to} ({length})")
    }

    /// Those that have anything in them, beginning with what a person opens the report for.
    pub(super) fn sections(&self) -> Vec<Section> {
        let history = &self.history;
        let places: &Places = &self.places.iter().map(|it| ((it.host, &*it.cwd), it)).collect();
        let quotas = self.quotas.iter().flat_map(|quota| {
            quota.windows.iter().map(|it| Item::new(&quota.title(), it.text.clone()))
        });
        let problems = self.problems.iter().map(|it| Item::new("", text::one_line(it)));
        let recovered = history.recovered.iter().rev().into_group_map_by(|it| it.who.key);
        let recovered = recovered.values().sorted_by_key(|all| Reverse(all[0].at));
        let sections = [
            ("Needs you", self.needs.iter().map(|it| self.need(it, places)).collect::<Vec<_>>()),
            ("Finished", self.finishes().iter().map(|it| self.finish(it, places)).collect()),
            (
                "Goals and sequences",
                history.goals.iter().rev().map(|it| self.goal(it, places)).collect(),
            ),
            (
                "Stopped or lost",
                history.stopped.iter().rev().map(|it| self.stop(it, places)).collect(),
            ),
            ("Not through yet", self.ongoing.iter().map(|it| self.ongoing(it, places)).collect()),
            ("Problems", problems.collect()),
            ("Not watched", history.gaps.iter().map(|it| Item::new("", self.gap(it))).collect()),
            ("Recovered", recovered.map(|it| self.recovery(it)).collect()),
            (QUOTA, quotas.collect()),
        ];
        let commands =
            [Some("fleet-atc needs --answer")].into_iter().chain(std::iter::repeat(None));
        let sections = sections
            .into_iter()
            .zip(commands)
            .map(|((title, items), command)| Section { title, items, command });
        sections.filter(|section| !section.items.is_empty()).collect()
    }

    fn need(&self, need: &NeedFields, places: &Places) -> Item {
        let waited = Span::between(need.since, self.until).rough();
        let options = need.unlisted_options().iter().zip(1..);
        let options: String =
            options.map(|(label, number)| format!("\n{number}. {label}")).collect();
        let name = OnHost { host: need.host, id: &need.name }.to_string();
        let place = need.cwd.as_deref().and_then(|cwd| places.get(&(need.host, cwd)));
        let item =
            Item::new(&name, format!("{} ({}, {waited} ago)", need.headline(), need.full_id()));
        item.at(place.copied()).quoting(&format!("{}{options}", need.text))
    }

    /// The latest first, with all the one-shot runs of a directory together.
    fn finishes(&self) -> Vec<Vec<&Finish>> {
        let groups = self.history.finished.iter().rev().into_group_map_by(
            |Finish { who, is_one_shot, .. }| {
                (who.key.host, who.cwd.as_ref().filter(|_| *is_one_shot).ok_or(who.key))
            },
        );
        groups.into_values().sorted_by_key(|all| Reverse(all[0].at)).collect()
    }

    fn finish(&self, all: &[&Finish], places: &Places) -> Item {
        let (last, turns) = (all[0], all.iter().map(|it| it.turns).sum::<usize>());
        let place = last.who.cwd.as_deref().and_then(|cwd| places.get(&(last.who.key.host, cwd)));
        let turns = place.filter(|_| last.is_one_shot).map_or(turns, |it| turns.max(it.runs));
        let mut what = match (turns, self.clock(last.at)) {
            (2.., at) if last.is_one_shot => {
                format!("finished {}, the last at {at}", text::counted(turns, "run", "runs"))
            }
            (_, at) => format!("finished at {at}"),
        };
        if let Some(used) = &last.near_limit {
            what += &format!(", near the limit ({used}), so it may have stopped short");
        }
        let item = about(&last.who, what, places).quoting(&last.last_words);
        Item { title: item.title.filter(|_| !last.is_one_shot || turns == 1), ..item }
    }

    fn ongoing(&self, session: &Ongoing, places: &Places) -> Item {
        let next = session.next.as_ref().map(|plan| match plan.at {
            Some(at) => format!("; at {}: {}", self.clock(at), plan.text),
            None => format!("; {}", plan.text),
        });
        let (state, age) = (session.state, Span::between(session.since, self.until).rough());
        let is = if state == State::Error { "has an" } else { "is" };
        about(&session.who, format!("{is} {state}, for {age}{}", next.unwrap_or_default()), places)
    }

    fn stop(&self, stop: &Stop, places: &Places) -> Item {
        let later = match stop.state {
            Some(State::Lost | State::Ended) | None => String::new(),
            Some(State::Idle) if stop.how == How::Interrupted => String::new(),
            Some(state) => format!(", and is {state} now"),
        };
        let what = format!("was {} at {}{later}", stop.how, self.clock(stop.at));
        let command = stop.resume.as_deref().map(text::printable);
        Item { command, ..about(&stop.who, what, places) }.quoting(&text::sentence(&stop.reason))
    }

    fn goal(&self, end: &GoalEnd, places: &Places) -> Item {
        let what = match (end.is_sequence, end.is_met) {
            (false, true) => "met its goal",
            (false, false) => "missed its goal",
            (true, true) => "finished its sequence",
            (true, false) => "did not finish its sequence",
        };
        let item = about(&end.who, format!("{what} at {}", self.clock(end.at)), places);
        item.quoting(&text::sentence(&end.text))
    }

    /// All of one session's, the latest first.
    fn recovery(&self, all: &[&Recovery]) -> Item {
        let last = all[0];
        let from = match last.from {
            State::Limited => "a usage limit",
            State::Stalled => "a turn that hung",
            _ if last.compacted => "a full context, by a compaction,",
            _ => "an error",
        };
        let stuck = Span::secs(last.stuck_seconds as i64).rough();
        let how = match last.sends {
            0 => ", with no help from fleet-atc".into(),
            count => format!(" and {}", text::counted(count, "try", "tries")),
        };
        let times =
            if all.len() > 1 { format!("{} times, the last ", all.len()) } else { String::new() };
        Item::new(
            &last.who.name,
            format!("recovered {times}from {from} at {}, after {stuck}{how}", self.clock(last.at)),
        )
    }

    pub(super) fn gap(&self, gap: &Gap) -> String {
        let what = match gap.why {
            Absence::Down => "The daemon was not running",
            Absence::Asleep => "The machine was asleep",
        };
        let to = if gap.to == self.until { "now".into() } else { self.clock(gap.to) };
        let length = Span::between(gap.from, gap.to).rough();
        let host = gap.host.map(|it| format!(" on {it}")).unwrap_or_default();
        format!("{what}{host} from {} to {to} ({length}).", self.clock(gap.from))
    }

    /// The dearest sessions, and the rest as one.
    pub(super) fn dearest(&self) -> Vec<(String, String)> {
        let label =
            |row: &Row| row.dir.as_ref().map_or(row.name.clone(), |dir| format!("runs in {dir}"));
        let rows = self
            .cost
            .rows
            .iter()
            .map(|row| ((row.key.filter(|_| row.dir.is_none()), label(row)), row.spend))
            .into_grouping_map()
            .sum();
        let rows = Vec::from_iter(
            rows.into_iter()
                .map(|((_, name), spend)| (name, spend))
                .sorted_by(|a, b| (b.1.usd, &a.0).cmp(&(a.1.usd, &b.0))),
        );
        let (named, rest) = fold(&rows, DEAREST);
        let others = rest
            .first()
            .map(|_| (format!("{} more", rest.len()), rest.iter().map(|row| row.1).sum()));
        let rows = named.iter().cloned().chain(others);
        rows.map(|(name, spend)| (text::one_line(&name), spend.to_string())).collect()
    }

    pub(super) fn bill(&self) -> String {
        let mut words = format!("{} at API list prices.", self.cost.total);
        if let Some(part) = self.cost.by_billing.get(&Billing::Subscription) {
            let no_bill = no_bill(self.cost.is_within_quota);
            words += &format!(" Of that, {part} on a subscription {no_bill}.");
        }
        if let Some(part) = self.cost.by_billing.get(&Billing::Overage) {
            words += &format!(" {part} was overage, past a subscription's quota, and is billed.");
        }
        if self.cost.total.unpriced_tokens > 0 {
            words += " A star marks a model with no price, counted at the dearest usual rates.";
        }
        words
    }

    pub(super) fn headline(&self) -> String {
        let needs = match self.needs.len() {
            0 => "Nothing needs".into(),
            count => text::counted(count, "thing needs", "things need"),
        };
        let finishes = self.finishes();
        let names = finishes.iter().map(|all| text::clip(&text::one_line(&all[0].who.name), 24));
        let finished = match finishes.len() {
            0 => "Nothing finished".into(),
            1..=NAMED => format!("Finished: {}", names.format(", ")),
            count => format!("{} finished", text::counted(count, "session", "sessions")),
        };
        let checkouts = self.places.iter().unique_by(|it| (it.host, &it.checkout));
        let made =
            match checkouts.filter_map(|it| Some(it.git.as_ref()?.commits.len())).sum::<usize>() {
                0 => String::new(),
                commits => format!("{} made, ", text::counted(commits, "commit", "commits")),
            };
        format!("{needs} you. {finished}. {made}{} spent.", self.cost.total)
    }
}
