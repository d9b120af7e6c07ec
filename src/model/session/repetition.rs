//! A session that does the same thing again and again.

use serde::{Deserialize, Serialize};

use crate::model::EventKind;

/// What its engine sees it repeat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repetition {}

/// What has been done about that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Looping {}

#[derive(Clone, Copy)]
pub enum LoopEvent<'a> {
    Told(&'a str),
}

impl LoopEvent<'_> {
    pub fn render(self) -> (EventKind, String) {
        match self {
            LoopEvent::Told(words) => (EventKind::Send(crate::model::Purpose::Loop), words.into()),
        }
    }
}
