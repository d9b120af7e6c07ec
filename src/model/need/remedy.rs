//! What a person can do about a need with one tap.

use crate::model::EventKind;

#[derive(Clone, Copy)]
pub enum RemedyEvent<'a> {
    Taken(&'a str),
}

impl RemedyEvent<'_> {
    pub fn render(self) -> (EventKind, String) {
        match self {
            RemedyEvent::Taken(words) => (EventKind::Remedy, words.into()),
        }
    }
}
