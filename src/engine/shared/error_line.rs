//! An error as a transcript records it, with the reset time that its words give.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::state::Context;
use crate::engine::reset::{self, Reset};
use crate::model::Unzoned;

/// The code, for the wordings, of an error that asks for a longer wait than a throttle would.
const DISTANT_RESET: &str = "distant_reset";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ErrorLine {
    /// Tells it from a later one with the same words. With none, its time does.
    pub id: Option<String>,
    pub text: String,
    pub codes: Vec<String>,
    pub resets_at: Option<Timestamp>,
    pub unzoned_reset: Option<Unzoned>,
    pub limit: Option<String>,
}

/// Who worded an error, and so whose clock a time in it is read from.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    Cli,
    Server,
}

impl Author {
    pub fn of(is_cli: bool) -> Author {
        if is_cli { Author::Cli } else { Author::Server }
    }
}

impl ErrorLine {
    pub fn new(text: &str, author: Author, mut codes: Vec<String>, context: &Context) -> ErrorLine {
        let (text, at) = (unescaped(text), context.at);
        let zone = context.zone.as_ref().filter(|_| author == Author::Cli);
        let reset = reset::resolve(&text, at, zone);
        if reset.is_some_and(|reset| reset.is_distant(at)) {
            codes.push(DISTANT_RESET.into());
        }
        ErrorLine {
            id: Some(at.to_string()),
            text: context.redactor.excerpt(&text),
            codes,
            resets_at: reset.and_then(Reset::instant),
            unzoned_reset: reset.and_then(Reset::unzoned),
            limit: None,
        }
    }

    /// An instant that the CLI has recorded outranks any words.
    pub fn resetting_at(self, recorded: Option<Timestamp>) -> ErrorLine {
        match recorded {
            Some(_) => ErrorLine { resets_at: recorded, unzoned_reset: None, ..self },
            None => self,
        }
    }
}

/// A CLI may pass on a JSON body as it came, and some servers escape all that is not ASCII.
fn unescaped(text: &str) -> String {
    let mut pieces = text.split("\\u");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let letter =
            piece.get(..4).and_then(|hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?));
        match letter.filter(|it| !it.is_control()) {
            Some(letter) => {
                // A body inside a body is escaped twice.
                plain.truncate(plain.trim_end_matches('\\').len());
                plain.push(letter);
                plain.push_str(&piece[4..]);
            }
            None => plain.extend(["\\u", piece]),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::shared::harness;

    fn line(text: &str, author: Author) -> ErrorLine {
        let pass = harness::pass("2027-01-02T12:00:00Z".parse().unwrap());
        ErrorLine::new(text, author, Vec::new(), &Context::new(&pass, Some("Asia/Tokyo")))
    }

    #[test]
    fn only_the_clis_own_words_are_read_in_its_zone() {
        let own = line("Try again at 11:00 PM.", Author::Cli);
        assert_eq!((own.resets_at, own.unzoned_reset), ("2027-01-02T14:00:00Z".parse().ok(), None));
        let relayed = line("Try again at 11:00 PM.", Author::Server);
        assert!(relayed.resets_at.is_none() && relayed.unzoned_reset.is_some());
    }

    #[test]
    fn a_wait_of_hours_is_no_throttle() {
        assert_eq!(
            line("Please retry after 86400 seconds.", Author::Server).codes,
            [DISTANT_RESET]
        );
        assert!(line("Please retry after 60 seconds.", Author::Server).codes.is_empty());
    }

    #[test]
    fn escaped_letters_are_read_and_other_backslashes_are_left() {
        let text = r"\u4f59\u989d \\u4e0d\\u8db3 C:\users \u001b \ud83d \u12";
        assert_eq!(line(text, Author::Server).text, r"余额 不足 C:\users \u001b \ud83d \u12");
    }
}
