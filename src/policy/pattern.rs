//! A regular expression that is checked when the policy is read.

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_with::{DisplayFromStr, serde_as};

#[serde_as]
#[derive(Clone, Debug, derive_more::Deref, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(#[serde_as(as = "DisplayFromStr")] Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(source: String) -> Result<Pattern, String> {
        let regex = Regex::new(&source).map_err(|error| {
            let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
            format!("this is not a regular expression: {cause}")
        })?;
        if regex.is_match("") {
            return Err("this pattern matches empty text, and so everything; narrow it".into());
        }
        Ok(Pattern(regex))
    }
}
