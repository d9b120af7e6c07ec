//! The work that a person has lined up for a session: a goal, and sequences of steps.

use serde::{Deserialize, Serialize};

use crate::model::EventKind;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum WorkCommand {}

impl WorkCommand {
    pub fn is_for_agents(&self) -> bool {
        match *self {}
    }

    /// As the log has it, if a brain gives it.
    pub fn words(&self) -> String {
        match *self {}
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum WorkAction {}

#[derive(Clone, Debug, PartialEq)]
pub enum WorkResult {}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum WorkCause {}

#[derive(Clone, Copy)]
pub enum WorkEvent<'a> {
    Goal(&'a str),
}

impl WorkEvent<'_> {
    pub fn render(self) -> (EventKind, String) {
        match self {
            WorkEvent::Goal(words) => (EventKind::Goal, words.into()),
        }
    }
}
