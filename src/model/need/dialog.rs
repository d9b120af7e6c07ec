//! What a session asks, and what an answer to it is made of.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::words;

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
    /// Unset if it is not understood.
    pub dialog: Option<Dialog>,
    /// What the agent wrote before the call, in the same reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lead_in: Option<String>,
}

/// A dialog that is known well enough to be told from any other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dialog {
    /// The engine's id for the call that waits, or else one made from what the screen shows.
    pub call: String,
    /// It is known only from the screen, so its result will be under another id.
    #[serde(default)]
    pub unrecorded: bool,
    /// It is one page of several, of which only the one in view is known.
    #[serde(default)]
    pub paged: bool,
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
    /// All that it showed before, by its digest.
    Page(String),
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
    #[serde(default)]
    pub at: Timestamp,
    pub form: Option<Form>,
    pub refused: bool,
    /// The answers that the model was given, or the reason for a refusal.
    pub said: String,
}

impl Question {
    pub const APPROVAL: [&str; 2] = ["Yes", "No"];

    pub fn on_screen(text: String) -> Question {
        Question { text, options: Vec::new(), dialog: None, lead_in: None }
    }

    pub fn of_parts(dialog: Dialog) -> Option<Question> {
        let texts: Vec<&str> = dialog.parts.iter().map(|part| part.text.as_str()).collect();
        let (text, options) = (texts.join("\nThen: "), dialog.parts.first()?.options.clone());
        Some(Question { text, options, dialog: Some(dialog), lead_in: None })
    }

    pub fn approval(text: String, dialog: Dialog) -> Question {
        let options = Question::APPROVAL.map(String::from).into();
        Question { text, options, dialog: Some(dialog), lead_in: None }
    }
}

impl Dialog {
    pub fn of(call: String, form: Form, mark: Mark) -> Dialog {
        Dialog { call, unrecorded: false, paged: false, form, parts: Vec::new(), mark, whole: true }
    }

    /// What became of it, among results from `from` on. With no id to go by, a refusal outweighs
    /// the results of any calls that ran beside it.
    pub fn resolution<'a>(&self, all: &'a [Resolution], from: Timestamp) -> Option<&'a Resolution> {
        let is_its = |each: &&Resolution| match self.unrecorded {
            true => each.at >= from && each.form == Some(self.form),
            false => each.call == self.call,
        };
        all.iter().filter(is_its).min_by_key(|each| (!each.refused, each.at))
    }
}

impl Mark {
    pub fn words(&self) -> &str {
        let (Mark::Command(words) | Mark::Mention(words) | Mark::Page(words)) = self;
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
