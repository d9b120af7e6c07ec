//! Classes an error by its words and its codes.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Dialect;
use crate::model::{EngineName, Fault};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[wording]] section")]
pub struct Wording {
    /// Unset, it is for every engine.
    pub(super) engine: Option<EngineName>,
    /// Unset, the text is no error.
    fault: Option<Fault>,
    #[serde(default)]
    text: Vec<Phrase>,
    #[serde(default)]
    codes: Vec<String>,
    #[serde(default)]
    unless_codes: Vec<String>,
}

/// A class of error, and what decided it.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub fault: Fault,
    pub because: String,
}

/// Normalised text in which `*` stands for anything.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
struct Phrase(String);

impl TryFrom<String> for Phrase {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Phrase, Self::Error> {
        if !written.contains(char::is_alphanumeric) {
            return Err("this phrase would match every error; quote some of the error's words");
        }
        Ok(Phrase(normalise(&written)))
    }
}

impl Phrase {
    fn is_in(&self, text: &str) -> bool {
        let mut parts = self.0.split('*');
        parts.try_fold(text, |rest, part| rest.split_once(part).map(|halves| halves.1)).is_some()
    }
}

fn normalise(text: &str) -> String {
    let line = text.split_whitespace().join(" ").to_lowercase();
    line.replace(['’', '‘'], "'").replace(['—', '–'], "-").replace('∙', "·")
}

impl Wording {
    /// What matched, if anything did.
    fn matches(&self, text: &str, codes: &[String]) -> Option<String> {
        if self.unless_codes.iter().any(|code| codes.contains(code)) {
            return None;
        }
        let phrase = self.text.iter().find(|phrase| phrase.is_in(text));
        let code =
            || self.codes.iter().find(|it| codes.contains(it)).map(|it| format!("the code {it}"));
        phrase.map(|phrase| format!("the wording {:?}", phrase.0)).or_else(code)
    }
}

impl Dialect {
    /// The class of something that the engine itself has flagged as an error.
    pub fn classify(&self, text: &str, codes: &[String]) -> Verdict {
        let text = normalise(text);
        let known = self.wordings.iter().find_map(|wording| {
            Some(Verdict { fault: wording.fault?, because: wording.matches(&text, codes)? })
        });
        known.unwrap_or(Verdict { fault: Fault::Unknown, because: "no known wording".into() })
    }

    /// The class of a banner on the screen; `None` if it is known to be no error.
    pub fn classify_banner(&self, text: &str) -> Option<Verdict> {
        let plain = normalise(text);
        let first = self.wordings.iter().find(|wording| wording.matches(&plain, &[]).is_some());
        first.is_none_or(|wording| wording.fault.is_some()).then(|| self.classify(text, &[]))
    }
}
