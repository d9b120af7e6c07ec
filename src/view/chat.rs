//! What the verbs that read say, fitted to one message of a chat.

use anyhow::{Context, Result};

use super::cost::{self, Costs};
use super::explain::Page;
use super::overview::Select;
use super::report::Report;
use super::source::Source;
use crate::host::dirs::Dirs;
use crate::model::{HostName, PaneRef, SessionKey, text};
use crate::observe::meter::Meter;
use crate::policy::{Channel, Policy};
use crate::store::{self, Query};

const LOG_ENTRIES: u32 = 5;
const DEAREST: usize = 15;

#[derive(Clone, Copy)]
pub struct Chat {
    room: usize,
    has_excerpts: bool,
}

fn size(words: &str) -> usize {
    words.chars().map(text::in_json).sum()
}

impl Chat {
    pub fn of(channel: &Channel) -> Chat {
        Chat { room: channel.room().unwrap_or_default(), has_excerpts: channel.excerpts }
    }

    /// The pane that may be shown for a session, or why there is none.
    pub fn pane(self, source: Source, key: SessionKey) -> Result<PaneRef, &'static str> {
        match source.memory.session(key) {
            _ if !self.has_excerpts => Err("this channel has `excerpts = false`"),
            Some(session) if session.ignored => Err("a rule ignores the session"),
            Some(it) if it.is_live() => it.seen.pane.clone().ok_or("it is in no tmux pane"),
            // Its pane shows something else by now.
            _ => Err("it has exited"),
        }
    }

    /// The last rows that fit. Secrets go before the cut, which could part one from its name.
    pub fn screen(self, rows: &str, policy: &Policy) -> String {
        let rows = text::printable(&policy.redactor.redact_rows(rows));
        let is_rule = |row: &str| row.chars().all(|c| c == ' ' || ('─'..='╿').contains(&c));
        let mut left = self.room;
        let fits = |row: &&str| left.checked_sub(size(row) + 2).inspect(|&it| left = it).is_some();
        let mut kept =
            Vec::from_iter(rows.lines().rev().filter(|row| !is_rule(row)).take_while(fits));
        kept.reverse();
        if kept.is_empty() { "Its screen is blank.".into() } else { kept.join("\n") }
    }

    pub fn explain(
        self,
        source: Source,
        dirs: &Dirs,
        meter: &Meter,
        key: SessionKey,
    ) -> Result<String> {
        let mut view = source.overview(&Select::One(key.to_string()), None)?;
        cost::total(meter, source.policy, &mut view.sessions)?;
        let found = view.sessions.first().and_then(|it| it.detail.as_deref().map(|its| (it, its)));
        let (session, detail) = found.context("its session is no longer known")?;
        let query = Query { session: Some(key), limit: Some(LOG_ENTRIES), ..Query::default() };
        let log =
            Vec::from_iter(store::read_log(&dirs.database(), &query)?.into_iter().map(|it| it.1));
        let needs = Vec::from_iter(view.pressing().filter(|need| need.key == Some(key)));
        let page = Page { session, detail, needs: &needs, log: &log, now: source.now };
        let clock = &|at| source.policy.clock(at, source.now);
        Ok(if self.has_excerpts { page.text(clock) } else { page.without_excerpts(clock) })
    }

    /// The total, and then the dearest sessions.
    pub fn cost(self, costs: &Costs) -> String {
        let (header, mut rows) = costs.table().unwrap_or_default();
        let total = rows.pop();
        let more = rows.len().checked_sub(DEAREST + 1).map(|it| format!("and {} more", it + 1));
        let line = |(label, figures): cost::Line| {
            let named = figures.iter().zip(&header[1..]).filter(|(figure, _)| *figure != "-");
            let named = named.map(|(figure, name)| format!("{figure} {}", name.to_lowercase()));
            format!(
                "{}: {}",
                text::clip(&text::one_line(&label), 40),
                Vec::from_iter(named).join(", ")
            )
        };
        let lines = total.into_iter().chain(rows.into_iter().take(DEAREST)).map(line);
        Vec::from_iter(lines.chain(more).chain(costs.notes()).chain(costs.caveat.clone()))
            .join("\n")
    }

    /// Whole if that fits and may be shown, and otherwise in its short form.
    pub fn report(self, report: &Report) -> String {
        let whole =
            Some(report.text(None, false)).filter(|it| self.has_excerpts && size(it) <= self.room);
        whole.unwrap_or_else(|| report.short())
    }

    /// Each host's list under its name. The long ones share the room that the short ones leave.
    pub fn lists(self, lists: &[(HostName, String)]) -> String {
        let mut sizes = Vec::from_iter(lists.iter().map(|it| size(&it.1)));
        sizes.sort_unstable();
        let names: usize = lists.iter().map(|it| it.0.to_string().len() + 10).sum();
        let (mut left, mut each) = (self.room.saturating_sub(names), usize::MAX);
        for (index, size) in sizes.iter().enumerate() {
            each = left / (sizes.len() - index);
            left -= each.min(*size);
        }
        let list = |(host, list): &(_, String)| {
            format!("On {host}:\n{}", text::fit(list, each, text::in_json))
        };
        Vec::from_iter(lists.iter().map(list)).join("\n\n")
    }
}
