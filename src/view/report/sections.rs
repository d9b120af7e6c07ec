//! Words a report, once for every form that it takes.

use itertools::Itertools;
use jiff::Timestamp;

use super::history::{Absence, Gap, GoalEnd, How, Recovery, Stop};
use super::{Ongoing, Report};
use crate::model::{Billing, NeedFields, OnHost, Span, State, text};
use crate::view::quota::no_bill;

/// Sessions that a cost names, and that a count in the short form names.
const DEAREST: usize = 10;
const NAMED: usize = 5;
const QUOTA: &str = "Quota";

pub struct Section {
    pub title: &'static str,
    pub items: Vec<Item>,
}

#[derive(Default)]
pub struct Item {
    pub name: String,
    pub what: String,
    /// An agent's words, or the log's.
    pub quote: Option<String>,
    /// For a person to run.
    pub command: Option<String>,
}

impl Item {
    fn new(name: &str, what: String) -> Item {
        Item { name: text::one_line(name), what, ..Item::default() }
    }

    fn quoting(self, words: &str) -> Item {
        Item { quote: Some(text::printable(words.trim())), ..self }
    }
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

    /// Those that have anything in them, the most pressing first.
    pub(super) fn sections(&self) -> Vec<Section> {
        let history = &self.history;
        let finished = history.finished.iter().map(|it| {
            let near = it
                .near_limit
                .as_ref()
                .map(|used| format!(", near the limit ({used}), so it may have stopped short"));
            let what = format!("at {}{}", self.clock(it.at), near.unwrap_or_default());
            Item::new(&it.who.name, what).quoting(&it.last_words)
        });
        let quotas = self.quotas.iter().flat_map(|quota| {
            quota.windows.iter().map(|it| Item::new(&quota.title(), it.text.clone()))
        });
        let problems = self.problems.iter().map(|it| Item::new("", text::one_line(it)));
        let sections = [
            ("Needs you", self.needs.iter().map(|it| self.need(it)).collect::<Vec<_>>()),
            ("Problems", problems.collect()),
            ("Stopped or lost", history.stopped.iter().map(|it| self.stop(it)).collect()),
            ("Not through yet", self.ongoing.iter().map(|it| self.ongoing(it)).collect()),
            ("Goals and sequences", history.goals.iter().map(|it| self.goal(it)).collect()),
            ("Finished", finished.collect()),
            ("Recovered", history.recovered.iter().map(|it| self.recovery(it)).collect()),
            (QUOTA, quotas.collect()),
            ("Not watched", history.gaps.iter().map(|it| Item::new("", self.gap(it))).collect()),
        ];
        let sections = sections.into_iter().map(|(title, items)| Section { title, items });
        sections.filter(|section| !section.items.is_empty()).collect()
    }

    fn need(&self, need: &NeedFields) -> Item {
        let waited = Span::between(need.since, self.until).rough();
        let options = need
            .unlisted_options()
            .iter()
            .zip(1..)
            .map(|(label, number)| format!("\n{number}. {label}"));
        let is_answered = need.form.is_some() && need.kind.is_question();
        let name = OnHost { host: need.host, id: &need.name }.to_string();
        let item = Item::new(&name, format!("{}, for {waited}", need.headline()));
        let command = is_answered.then(|| format!("fleet-atc answer {} ...", need.full_id()));
        Item { command, ..item }.quoting(&format!("{}{}", need.text, options.collect::<String>()))
    }

    fn ongoing(&self, session: &Ongoing) -> Item {
        let next = session.next.as_ref().map(|plan| match plan.at {
            Some(at) => format!("; at {}: {}", self.clock(at), plan.text),
            None => format!("; {}", plan.text),
        });
        let (state, age) = (session.state, Span::between(session.since, self.until).rough());
        let is = if state == State::Error { "has an" } else { "is" };
        Item::new(&session.who.name, format!("{is} {state}, for {age}{}", next.unwrap_or_default()))
    }

    fn stop(&self, stop: &Stop) -> Item {
        let later = match stop.state {
            Some(State::Lost | State::Ended) | None => String::new(),
            Some(State::Idle) if stop.how == How::Interrupted => String::new(),
            Some(state) => format!(", and is {state} now"),
        };
        let what = format!("was {} at {}{later}", stop.how, self.clock(stop.at));
        let command = stop.resume.as_deref().map(text::printable);
        Item { command, ..Item::new(&stop.who.name, what) }.quoting(&text::sentence(&stop.reason))
    }

    fn goal(&self, end: &GoalEnd) -> Item {
        let what = match (end.is_sequence, end.is_met) {
            (false, true) => "met its goal",
            (false, false) => "missed its goal",
            (true, true) => "finished its sequence",
            (true, false) => "did not finish its sequence",
        };
        let item = Item::new(&end.who.name, format!("{what} at {}", self.clock(end.at)));
        item.quoting(&text::sentence(&end.text))
    }

    fn recovery(&self, recovery: &Recovery) -> Item {
        let from = match recovery.from {
            State::Limited => "a usage limit",
            State::Stalled => "a turn that hung",
            _ if recovery.compacted => "a full context, by a compaction,",
            _ => "an error",
        };
        let stuck = Span::secs(recovery.stuck_seconds as i64).rough();
        let sends = match recovery.sends {
            0 => "nothing typed by fleet-atc".into(),
            count => text::counted(count, "send", "sends"),
        };
        let at = self.clock(recovery.at);
        Item::new(&recovery.who.name, format!("from {from} at {at}, after {stuck} and {sends}"))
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
        let (named, rest) = self.cost.rows.split_at(DEAREST.min(self.cost.rows.len()));
        let others = (!rest.is_empty())
            .then(|| (format!("{} more", rest.len()), rest.iter().map(|row| row.spend).sum()));
        let rows = named.iter().map(|row| (text::one_line(&row.name), row.spend)).chain(others);
        rows.map(|(name, spend)| (name, spend.to_string())).collect()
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
        let sessions = text::counted(self.history.timelines.len(), "session", "sessions");
        let sends = text::counted(self.history.sends, "text", "texts");
        let needs = match self.needs.len() {
            0 => "Nothing needs".into(),
            count => text::counted(count, "thing needs", "things need"),
        };
        format!("{needs} you. {sessions} watched, {sends} sent, {} spent.", self.cost.total)
    }

    /// An agent's lines are marked, so that they cannot pass for ours.
    pub fn text(&self, width: Option<usize>) -> String {
        let wrap = |line: &str, indent: &str| {
            let options = textwrap::Options::new(width.unwrap_or(usize::MAX / 2).max(20))
                .break_words(false)
                .word_splitter(textwrap::WordSplitter::NoHyphenation)
                .word_separator(textwrap::WordSeparator::AsciiSpace);
            textwrap::fill(line, options.initial_indent(indent).subsequent_indent(indent))
        };
        let mut lines = vec![self.period(), self.headline()];
        for Section { title, items } in self.sections() {
            lines.push(format!("\n{title}"));
            for Item { name, what, quote, command } in items {
                lines.push(wrap(format!("{name} {what}").trim_start(), "  "));
                lines.extend(quote.unwrap_or_default().lines().map(|line| wrap(line, "    | ")));
                lines.extend(command.map(|it| format!("    $ {}", it.replace('\n', "\n      "))));
            }
        }
        lines.push(format!("\nCost\n  {}", self.bill()));
        lines.extend(self.dearest().iter().map(|(name, amount)| format!("  {amount:>10}  {name}")));
        lines.join("\n")
    }

    /// For a phone: counts and names, and none of the agents' words.
    pub fn short(&self) -> String {
        let mut lines = vec![format!("Since {}: {}", self.clock(self.since), self.headline())];
        for Section { title, items } in self.sections() {
            let name = |it: &Item| match it.name.as_str() {
                "" => it.what.clone(),
                name if title == QUOTA => {
                    format!("{name} {}", it.what.split(',').next().unwrap_or_default())
                }
                name => text::clip(name, 24),
            };
            let mut names = Vec::from_iter(items.iter().map(name).unique().take(NAMED + 1));
            names.get_mut(NAMED).into_iter().for_each(|name| *name = "…".into());
            let names = text::clip(&names.join(", "), 200);
            lines.push(format!("{title} ({}): {names}", items.len()));
        }
        lines.join("\n")
    }
}
