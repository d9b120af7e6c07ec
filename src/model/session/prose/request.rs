//! What an agent has asked in prose, and the answers that it takes.

use serde::{Deserialize, Serialize};

use super::Alternative;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, derive_more::Deref)]
#[serde(from = "Stored", into = "Stored")]
pub struct Request {
    #[deref(forward)]
    pub text: String,
    pub wish: Wish,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wish {
    /// An answer in the person's own words.
    Words,
    Choice(Vec<Alternative>),
    /// Leave to carry on. It is routine if the reply names no risk, and leaves no doubt of that.
    Leave {
        is_routine: bool,
    },
}

/// One that offers nothing is stored as its text alone.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Text(String),
    Whole { text: String, wish: Wish },
}

impl Request {
    pub const GO_ON: &str = "Go on";
    pub const YES: &str = "Yes, go on.";

    pub fn labels(&self) -> Vec<String> {
        match &self.wish {
            Wish::Words => Vec::new(),
            Wish::Choice(offers) => offers.iter().map(|it| it.label.clone()).collect(),
            Wish::Leave { .. } => vec![Request::GO_ON.into()],
        }
    }

    pub fn alternatives(&self) -> &[Alternative] {
        if let Wish::Choice(offers) = &self.wish { offers } else { &[] }
    }

    /// What the agent is told when the label at this place is chosen.
    pub fn reply(&self, pick: usize) -> String {
        let worded = |Alternative { sign, label }: &Alternative| format!("Option {sign}: {label}");
        self.alternatives().get(pick).map_or(Request::YES.into(), worded)
    }
}

impl From<String> for Request {
    fn from(text: String) -> Request {
        Request { text, wish: Wish::Words }
    }
}

impl From<&str> for Request {
    fn from(text: &str) -> Request {
        text.to_owned().into()
    }
}

impl From<Stored> for Request {
    fn from(stored: Stored) -> Request {
        match stored {
            Stored::Text(text) => text.into(),
            Stored::Whole { text, wish } => Request { text, wish },
        }
    }
}

impl From<Request> for Stored {
    fn from(Request { text, wish }: Request) -> Stored {
        if wish == Wish::Words { Stored::Text(text) } else { Stored::Whole { text, wish } }
    }
}
