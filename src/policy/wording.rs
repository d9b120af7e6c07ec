//! Classes an error by its words and its codes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use itertools::Itertools;
use memchr::memmem;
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
    /// It is tried only after all that name a cause.
    #[serde(default)]
    last_resort: bool,
    #[serde(skip)]
    is_shared: bool,
}

/// Adds the wordings that hold for every engine to those of one, and puts them all in order.
pub(super) fn complete(wordings: &mut Vec<Wording>) {
    static SHARED: LazyLock<BTreeMap<String, Vec<Wording>>> = LazyLock::new(|| {
        let data = include_str!("../../policy/wordings/gateways.toml");
        toml::from_str(data).expect("the built-in wordings are valid")
    });
    wordings.extend(SHARED.values().flatten().map(|it| Wording { is_shared: true, ..it.clone() }));
    wordings.sort_by_key(|wording| wording.last_resort);
}

/// A class of error, and what decided it.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub fault: Fault,
    pub because: String,
    /// The words would show an error by themselves. Others, like "try again", only class one.
    pub is_telling: bool,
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
        let mut parts = self.0.as_bytes().split(|&byte| byte == b'*');
        let end = |from, part: &[u8]| {
            Some(from + memmem::find(&text.as_bytes()[from..], part)? + part.len())
        };
        parts.try_fold(0, end).is_some()
    }
}

fn normalise(text: &str) -> String {
    let line = text.split_whitespace().join(" ").to_lowercase();
    line.replace(['’', '‘'], "'").replace(['—', '–'], "-").replace('∙', "·")
}

/// `5xx` covers every status from 500 to 599.
fn covers(pattern: &str, code: &str) -> bool {
    let is_status = code.len() == 3 && code.bytes().all(|it| it.is_ascii_digit());
    let fits = |(wanted, digit)| wanted == digit || wanted == b'x';
    pattern == code
        || (is_status && pattern.len() == 3 && pattern.bytes().zip(code.bytes()).all(fits))
}

impl Wording {
    /// What matched, if anything did.
    fn matches(&self, text: &str, codes: &[String]) -> Option<String> {
        let find = |listed: &[String]| {
            codes.iter().find(|code| listed.iter().any(|pattern| covers(pattern, code)))
        };
        if find(&self.unless_codes).is_some() {
            return None;
        }
        let phrase = self.text.iter().find(|phrase| phrase.is_in(text));
        let code = || find(&self.codes).map(|it| format!("the code {it}"));
        phrase.map(|phrase| format!("the wording {:?}", phrase.0)).or_else(code)
    }
}

impl Dialect {
    /// The class of something that the engine itself has flagged as an error.
    pub fn classify(&self, text: &str, codes: &[String]) -> Verdict {
        let text = normalise(text);
        let known = self.wordings.iter().find_map(|wording| {
            let is_telling = !(wording.is_shared && wording.last_resort);
            Some(Verdict {
                fault: wording.fault?,
                because: wording.matches(&text, codes)?,
                is_telling,
            })
        });
        let because = || "no known wording".into();
        known.unwrap_or_else(|| Verdict {
            fault: Fault::Unknown,
            because: because(),
            is_telling: false,
        })
    }

    /// The class of a banner on the screen; `None` if it is known to be no error.
    pub fn classify_banner(&self, text: &str) -> Option<Verdict> {
        let plain = normalise(text);
        let first = self.wordings.iter().find(|wording| wording.matches(&plain, &[]).is_some());
        first.is_none_or(|wording| wording.fault.is_some()).then(|| self.classify(text, &[]))
    }
}
