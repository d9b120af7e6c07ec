//! `[[rule]]` entries, and the terms that they leave one session with.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Policy;
use super::settings::{Backoff, Message, Place, Worker};
use crate::model::{Budget, EngineName, Sighting, Span};

/// Overrides for the sessions that meet all of its conditions.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[rule]] section")]
pub struct Rule {
    /// This directory or any below it.
    cwd: Option<Place>,
    name: Option<String>,
    engine: Option<EngineName>,

    ignore: Option<bool>,
    message: Option<Message>,
    max_retries: Option<u32>,
    backoff: Option<Backoff>,
    max_per_day: Option<u32>,
    human_grace: Option<Span>,
    stall_after: Option<Span>,
    stall_tool: Option<Span>,
    revive: Option<bool>,
    worker: Option<Worker>,
    queue: Option<String>,
    session_budget: Option<Budget>,
    /// For all that it matches together, each day.
    budget: Option<Budget>,
}

/// The settings in force for one session.
#[derive(Debug)]
pub struct Terms<'a> {
    pub ignore: bool,
    pub message: &'a str,
    pub max_retries: u32,
    pub backoff: &'a Backoff,
    pub max_per_day: u32,
    pub human_grace: Span,
    pub stall_after: Span,
    pub stall_tool: Span,
    pub revive: bool,
    pub worker: Option<&'a str>,
    pub queue: Option<&'a str>,
    pub session_budget: Option<Budget>,
}

impl Rule {
    pub(super) fn ignores_everything(&self) -> bool {
        self.ignore == Some(true)
            && self.cwd.is_none()
            && self.name.is_none()
            && self.engine.is_none()
    }

    fn matches(&self, engine: EngineName, cwd: &Path, name: Option<&str>, policy: &Policy) -> bool {
        let named =
            |wanted: &String| Some(wanted.trim().to_lowercase()) == name.map(str::to_lowercase);
        self.cwd.as_ref().is_none_or(|dir| cwd.starts_with(policy.path(&dir.0)))
            && self.name.as_ref().is_none_or(named)
            && self.engine.is_none_or(|wanted| wanted == engine)
    }
}

impl Policy {
    /// The rules that name a worker or a queue, and so far make nobody a worker.
    pub(super) fn idle_worker_rules(&self) -> impl Iterator<Item = String> {
        let has_worker = self.settings.rules.iter().any(|rule| rule.worker.is_some());
        // Another rule may choose the queue for a worker.
        let has_queue =
            self.settings.rules.iter().any(|it| it.queue.is_some() && it.worker.is_none());
        self.settings.rules.iter().enumerate().filter_map(move |(index, rule)| {
            let fault = match (&rule.worker, &rule.queue) {
                (None, None) => return None,
                (Some(_), None) if has_queue => return None,
                (_, queue) if self.queue_of_rule(queue.as_deref()).is_none() => {
                    "no kraken or Barkpark [[queue]] matches it, or several do and `queue` has to choose"
                }
                _ if !has_worker => "no rule gives a worker",
                _ => return None,
            };
            Some(format!("{} makes no session a worker, since {fault}", self.rule_label(index)))
        })
    }

    /// The name is unknown for a conversation that no session has been seen to hold.
    pub fn rule_matches(
        &self,
        index: usize,
        engine: EngineName,
        cwd: &Path,
        name: Option<&str>,
    ) -> bool {
        self.settings.rules.get(index).is_some_and(|rule| rule.matches(engine, cwd, name, self))
    }

    pub fn ignores_any(&self) -> bool {
        self.settings.rules.iter().any(|rule| rule.ignore == Some(true))
    }

    /// For a conversation that no session has been seen to hold.
    pub fn ignores_dir(&self, engine: EngineName, cwd: &Path) -> bool {
        let rules = self.settings.rules.iter().filter(|rule| rule.matches(engine, cwd, None, self));
        rules.filter_map(|rule| rule.ignore).next_back() == Some(true)
    }

    pub fn rule_label(&self, index: usize) -> String {
        let rule = self.settings.rules.get(index);
        let place = rule.and_then(|rule| rule.cwd.as_ref()).map(|dir| dir.0.display().to_string());
        let condition = place.or_else(|| rule?.name.clone());
        condition
            .map_or(format!("rule {}", index + 1), |condition| format!("the rule for {condition}"))
    }

    /// Each with the index of its rule.
    pub fn group_budgets(&self) -> impl Iterator<Item = (usize, Budget)> {
        self.settings
            .rules
            .iter()
            .enumerate()
            .filter_map(|(index, rule)| Some((index, rule.budget?)))
    }

    /// Where several rules match, the later one wins, key by key.
    pub fn terms(&self, seen: &Sighting) -> Terms<'_> {
        let recover = &self.settings.recover;
        let general = Terms {
            ignore: false,
            message: &recover.message.0,
            max_retries: recover.max_retries,
            backoff: &recover.backoff,
            max_per_day: recover.max_per_day,
            human_grace: recover.human_grace,
            stall_after: self.settings.stall.after,
            stall_tool: self.settings.stall.tool,
            revive: recover.revive,
            worker: None,
            queue: None,
            session_budget: self.settings.budget.session,
        };
        let rules = self.settings.rules.iter().filter(|rule| {
            seen.names().any(|name| rule.matches(seen.engine, &seen.cwd, Some(name), self))
        });
        rules.fold(general, |terms, rule| Terms {
            ignore: rule.ignore.unwrap_or(terms.ignore),
            message: rule.message.as_ref().map_or(terms.message, |message| &message.0),
            max_retries: rule.max_retries.unwrap_or(terms.max_retries),
            backoff: rule.backoff.as_ref().unwrap_or(terms.backoff),
            max_per_day: rule.max_per_day.unwrap_or(terms.max_per_day),
            human_grace: rule.human_grace.unwrap_or(terms.human_grace),
            stall_after: rule.stall_after.unwrap_or(terms.stall_after),
            stall_tool: rule.stall_tool.unwrap_or(terms.stall_tool),
            revive: rule.revive.unwrap_or(terms.revive),
            worker: rule.worker.as_ref().map(|name| name.0.as_str()).or(terms.worker),
            queue: rule.queue.as_deref().or(terms.queue),
            session_budget: rule.session_budget.or(terms.session_budget),
        })
    }

    /// Follows the symbolic links in the rules' directories, as an agent's own cwd has.
    pub(super) fn resolve_rule_dirs(&mut self) {
        let mut rules = std::mem::take(&mut self.settings.rules);
        for dir in rules.iter_mut().filter_map(|rule| rule.cwd.as_mut()) {
            if let Ok(real) = self.path(&dir.0).canonicalize() {
                dir.0 = real;
            }
        }
        self.settings.rules = rules;
    }
}
