//! `[[rule]]` entries, and the terms that they leave one session with.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Policy;
use super::settings::{Backoff, FullPath, Message, OverageAction, Settings, Worker};
use crate::model::{Budget, EngineName, Reserve, Sighting, Span};

/// Overrides for the sessions that meet all of its conditions.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[rule]] section")]
pub struct Rule {
    /// This directory or any below it.
    cwd: Option<FullPath>,
    name: Option<String>,
    /// An ainb workspace.
    group: Option<String>,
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
    keep: Option<Reserve>,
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
    /// The user has said how often it is retried, so no probe follows its last retry.
    pub has_own_caps: bool,
    pub backoff: &'a Backoff,
    pub max_per_day: u32,
    pub human_grace: Span,
    pub stall_after: Span,
    pub stall_tool: Span,
    pub revive: bool,
    pub worker: Option<&'a str>,
    pub queue: Option<&'a str>,
    pub session_budget: Option<Budget>,
    pub keep: Option<Reserve>,
}

impl Rule {
    pub(super) fn ignores_everything(&self) -> bool {
        matches!(
            self,
            Rule { ignore: Some(true), cwd: None, name: None, group: None, engine: None, .. }
        )
    }

    fn matches(
        &self,
        engine: EngineName,
        cwd: &Path,
        seen: Option<&Sighting>,
        policy: &Policy,
    ) -> bool {
        let is_same =
            |wanted: &str, name: &str| wanted.trim().to_lowercase() == name.to_lowercase();
        let is_named =
            |wanted: &String| seen.is_some_and(|it| it.names().any(|name| is_same(wanted, name)));
        let group = seen.and_then(|it| it.details.group.as_ref());
        self.cwd.as_ref().is_none_or(|dir| cwd.starts_with(policy.path(&dir.0)))
            && self.name.as_ref().is_none_or(is_named)
            && self.group.as_ref().is_none_or(|wanted| group.is_some_and(|it| is_same(wanted, it)))
            && self.engine.is_none_or(|wanted| wanted == engine)
    }
}

impl Policy {
    /// The rules that name a worker or a queue, and so far make nobody a worker.
    pub(super) fn idle_worker_rules(&self) -> impl Iterator<Item = String> {
        let rules = &self.settings.rules;
        let has_worker = rules.iter().any(|rule| rule.worker.is_some());
        // Another rule may choose the queue for a worker.
        let has_queue = rules.iter().any(|it| it.queue.is_some() && it.worker.is_none());
        rules.iter().enumerate().filter_map(move |(index, rule)| {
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

    /// There is no sighting for a conversation that no session has been seen to hold.
    pub fn rule_matches(
        &self,
        index: usize,
        engine: EngineName,
        cwd: &Path,
        seen: Option<&Sighting>,
    ) -> bool {
        self.settings.rules.get(index).is_some_and(|rule| rule.matches(engine, cwd, seen, self))
    }

    /// The soonest that any session counts as stalled while it waits for the model.
    pub fn shortest_stall(&self) -> Span {
        let of_rules = self.settings.rules.iter().filter_map(|rule| rule.stall_after);
        of_rules.fold(self.settings.stall.after, Span::min)
    }

    pub fn stops_overage(&self) -> bool {
        self.settings.quota.overage == OverageAction::Stop
    }

    fn least_reserve(&self) -> Option<Reserve> {
        self.stops_overage().then_some(Reserve::LEAST)
    }

    pub fn has_reserve(&self) -> bool {
        let of_rules = self.settings.rules.iter().filter_map(|rule| rule.keep);
        of_rules.chain(self.settings.quota.keep).chain(self.least_reserve()).next().is_some()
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
        let group = || Some(format!("the group {}", rule?.group.as_ref()?));
        let named = place.or_else(|| rule?.name.clone()).or_else(group);
        named.map_or(format!("rule {}", index + 1), |named| format!("the rule for {named}"))
    }

    /// Each with the index of its rule.
    pub fn group_budgets(&self) -> impl Iterator<Item = (usize, Budget)> {
        (0..).zip(&self.settings.rules).filter_map(|(index, rule)| Some((index, rule.budget?)))
    }

    /// Where several rules match, the later one wins, key by key.
    pub fn terms(&self, seen: &Sighting) -> Terms<'_> {
        let Settings { rules, recover, stall, budget, quota, .. } = &self.settings;
        let applies = |rule: &&Rule| rule.matches(seen.engine, &seen.cwd, Some(seen), self);
        let matching = Vec::from_iter(rules.iter().filter(applies));
        let latest = || matching.iter().copied().rev();
        Terms {
            ignore: latest().find_map(|it| it.ignore).unwrap_or(false),
            message: &latest().find_map(|it| it.message.as_ref()).unwrap_or(&recover.message).0,
            max_retries: latest().find_map(|it| it.max_retries).unwrap_or(recover.max_retries),
            has_own_caps: self.settings.has_own_caps || latest().any(|it| it.max_retries.is_some()),
            backoff: latest().find_map(|it| it.backoff.as_ref()).unwrap_or(&recover.backoff),
            max_per_day: latest().find_map(|it| it.max_per_day).unwrap_or(recover.max_per_day),
            human_grace: latest().find_map(|it| it.human_grace).unwrap_or(recover.human_grace),
            stall_after: latest().find_map(|it| it.stall_after).unwrap_or(stall.after),
            stall_tool: latest().find_map(|it| it.stall_tool).unwrap_or(stall.tool),
            revive: latest().find_map(|it| it.revive).unwrap_or(recover.revive),
            worker: latest().find_map(|it| it.worker.as_ref()).map(|name| name.0.as_str()),
            queue: latest().find_map(|it| it.queue.as_deref()),
            keep: latest().find_map(|it| it.keep).or(quota.keep).max(self.least_reserve()),
            session_budget: latest().find_map(|it| it.session_budget).or(budget.session),
        }
    }

    pub fn has_session_budget(&self) -> bool {
        let Settings { rules, budget, .. } = &self.settings;
        budget.session.is_some() || rules.iter().any(|it| it.session_budget.is_some())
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
