//! What a session asks, and what an answer to it is made of.

use serde::{Deserialize, Serialize};

use super::words;

words! {
    /// How a need is answered.
    Form {
        Permission = "permission",
        Plan = "plan",
        /// One or more questions, each with options.
        Questions = "questions",
        /// By a message, since no dialog is open.
        Text = "text",
    }
}

impl Form {
    pub fn is_approval(self) -> bool {
        matches!(self, Form::Permission | Form::Plan)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    /// Those of the first question, if there are several.
    pub options: Vec<String>,
    /// Unset if it is known only from the screen.
    pub dialog: Option<Dialog>,
}

/// A dialog that the engine's files describe, so that it can be told from any other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dialog {
    /// The engine's id for the call that waits.
    pub call: String,
    pub form: Form,
    /// Empty for an approval.
    pub parts: Vec<Part>,
    /// What the screen has to show, for an approval.
    pub mark: Mark,
    /// The question's text is all that would be approved, with nothing cut or blanked.
    pub whole: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    /// This command, and no more.
    Command(String),
    /// These words, somewhere in the dialog.
    Mention(String),
}

/// One question of a dialog.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub text: String,
    pub options: Vec<String>,
    /// One for each option; it may be empty.
    pub details: Vec<String>,
    /// Any number of its options may be chosen.
    pub multi: bool,
}

/// The answer to one part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    /// From zero.
    pub picks: Vec<usize>,
    /// To an approval, this is the reason for refusing it.
    pub text: Option<String>,
}

/// What a transcript says became of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resolution {
    pub call: String,
    pub refused: bool,
    /// The answers that the model was given, or the reason for a refusal.
    pub said: String,
}

impl Question {
    pub const APPROVAL: [&str; 2] = ["Yes", "No"];

    pub fn on_screen(text: String) -> Question {
        Question { text, options: Vec::new(), dialog: None }
    }

    pub fn approval(text: String, dialog: Dialog) -> Question {
        Question {
            text,
            options: Question::APPROVAL.map(String::from).into(),
            dialog: Some(dialog),
        }
    }
}

impl Mark {
    pub fn words(&self) -> &str {
        let (Mark::Command(words) | Mark::Mention(words)) = self;
        words
    }
}

impl Choice {
    pub fn of(pick: usize) -> Choice {
        Choice { picks: vec![pick], text: None }
    }

    /// For the answer to an approval.
    pub fn approves(&self) -> bool {
        *self == Choice::of(0)
    }

    /// Its labels, and then its text.
    pub fn words<'a>(&'a self, part: &'a Part) -> impl Iterator<Item = &'a str> {
        let labels = self.picks.iter().filter_map(|&pick| part.options.get(pick));
        labels.chain(&self.text).map(String::as_str)
    }
}
