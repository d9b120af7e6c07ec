//! `[[rule]]` entries, and the terms that they leave one session with.

use serde::{Deserialize, Serialize};

use super::Policy;
use super::settings::{Backoff, Message, Place};
use crate::model::{EngineName, Sighting, Span};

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
}

impl Rule {
    pub(super) fn ignores_everything(&self) -> bool {
        self.ignore == Some(true)
            && self.cwd.is_none()
            && self.name.is_none()
            && self.engine.is_none()
    }

    fn matches(&self, seen: &Sighting, policy: &Policy) -> bool {
        let named = |name: &String| name.trim().to_lowercase() == seen.name.to_lowercase();
        self.cwd.as_ref().is_none_or(|dir| seen.cwd.starts_with(policy.path(&dir.0)))
            && self.name.as_ref().is_none_or(named)
            && self.engine.is_none_or(|engine| engine == seen.engine)
    }
}

impl Policy {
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
        };
        let rules = self.settings.rules.iter().filter(|rule| rule.matches(seen, self));
        rules.fold(general, |terms, rule| Terms {
            ignore: rule.ignore.unwrap_or(terms.ignore),
            message: rule.message.as_ref().map_or(terms.message, |message| &message.0),
            max_retries: rule.max_retries.unwrap_or(terms.max_retries),
            backoff: rule.backoff.as_ref().unwrap_or(terms.backoff),
            max_per_day: rule.max_per_day.unwrap_or(terms.max_per_day),
            human_grace: rule.human_grace.unwrap_or(terms.human_grace),
            stall_after: rule.stall_after.unwrap_or(terms.stall_after),
            stall_tool: rule.stall_tool.unwrap_or(terms.stall_tool),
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
