//! Whether the value after a name is a secret, or is code, prose or a stand-in.

use super::{Kind, Name, Tie};
use crate::policy::redact::lists::LISTS;
use crate::policy::redact::looks;
use crate::policy::redact::value::Value;

impl Name<'_> {
    pub(super) fn holds(&self, value: &Value, tie: Tie) -> bool {
        let text = value.text;
        let is_other = || looks::is_stand_in(text) || text.contains("://");
        if text.len() < 4 || is_other() || (value.quote.is_none() && is_code(value)) {
            return false;
        }
        let is_word = !text.contains(' ');
        match (self.kind, tie) {
            (Kind::Vague, _) => is_word && self.holds_key(text, tie),
            (Kind::Issued, _) => is_word && (is_made(text) || self.holds_token(value, tie)),
            (Kind::Chosen, Tie::Beside) => {
                is_word && (is_made(text) || self.holds_password(value, tie))
            }
            (Kind::Chosen, _) => is_made(text) || self.holds_password(value, tie),
        }
    }

    fn holds_key(&self, text: &str, tie: Tie) -> bool {
        let is_key = self.is_variable() && self.name.ends_with("_KEY");
        if tie == Tie::Beside {
            looks::randomness(text) >= 8 && !looks::is_path(text)
        } else if looks::has_uuid(text) {
            is_key
        } else {
            let is_sent = self.before.ends_with(['?', '&']) && text.len() >= 16;
            let is_set = is_key && text.len() >= 10 && !text.contains(['-', '_', ':']);
            is_made(text) || ((is_sent || is_set) && is_mixed(text, tie))
        }
    }

    fn holds_token(&self, value: &Value, tie: Tie) -> bool {
        let text = value.text;
        match tie {
            Tie::Beside => false,
            Tie::Loose => text.len() >= 10 && is_mixed(text, tie) && !is_identifier(text),
            Tie::Literal => {
                let is_set = self.is_setting() && !is_about_one(text) && !is_identifier(text);
                text.len() >= 8 && (is_set || is_mixed(text, tie))
            }
        }
    }

    fn holds_password(&self, value: &Value, tie: Tie) -> bool {
        let (text, rest) = (value.text, value.rest());
        // These are words of their own too: "second pass", "PASS: a test".
        let is_doubtful = self.is(&["pass", "pwd", "pw"]);
        match tie {
            Tie::Beside => {
                let is_named = text.contains(['-', '_']) && !self.is(&["password", "passphrase"]);
                text.len() >= 6 && is_mixed(text, tie) && !is_doubtful && !is_named
            }
            Tie::Loose if is_doubtful && self.is_variable() => false,
            Tie::Loose => {
                let is_last = rest.is_empty()
                    || rest.starts_with(" #")
                    || rest.starts_with(['\n', '\r', '`', '"', '\'']);
                let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
                    && !text.starts_with(char::is_uppercase);
                let is_prose =
                    is_doubtful && self.before.trim_end_matches(' ').ends_with(char::is_alphabetic);
                let is_alone =
                    is_last && is_plain && text.len() >= 6 && !is_about_one(text) && !is_prose;
                is_alone || (is_mixed(text, tie) && !is_identifier(text))
            }
            Tie::Literal => {
                let is_sentence =
                    text.split(' ').count() > 2 && text.starts_with(char::is_uppercase);
                let is_argument = value.quote.is_none()
                    && !self.is_setting()
                    && rest.starts_with([',', ')'])
                    && looks::is_wordy(text);
                // Build tools and stores of secrets take the name of one so.
                let is_name = self.is(&["--secret"])
                    && text.contains(['=', '-', '_'])
                    && !text.contains(char::is_uppercase);
                !(is_about_one(text) || is_sentence || is_argument || is_name)
            }
        }
    }
}

/// By a machine.
fn is_made(text: &str) -> bool {
    let is_path = || looks::is_path(text) && looks::randomness(text) < 12;
    (looks::is_opaque(text) && !is_path()) || looks::has_uuid(text)
}

/// One word, of letters with digits or signs.
fn is_mixed(text: &str, tie: Tie) -> bool {
    // Such as `oauth2-proxy` or `base64-encoded`.
    let is_term = || text.contains('-') && !text.contains(char::is_uppercase) && is_spelt(text);
    text.contains(char::is_alphabetic)
        && text.contains(|c: char| c.is_numeric() || "!@#%^&".contains(c))
        && !(text.contains(' ') || looks::is_path(text) || is_file_or_version(text))
        && (tie == Tie::Literal || !is_term())
}

/// "Password", "enter the token" and `db_password` only speak of a secret.
fn is_about_one(text: &str) -> bool {
    let lists = [&LISTS.names.chosen, &LISTS.names.issued, &LISTS.names.vague];
    looks::is_wordy(text) && looks::words(text).any(|word| lists.iter().any(|it| it.has(word)))
}

/// A call, an index, a field or a type.
fn is_code(value: &Value) -> bool {
    let text = value.text.trim_start_matches(['&', '*', '!', '(', '[', '{']);
    let end = text.find(['(', ')', '[', '<', '{']);
    let head = &text[..end.unwrap_or(text.len())];
    let is_borrowed = value.text.starts_with('&') && looks::is_wordy(head);
    let is_name = head.chars().all(|c| c.is_ascii_alphanumeric() || "_.:!?->".contains(c));
    let is_field = head.contains(['.', ':'])
        && head.split(['.', ':']).all(|it| !it.starts_with(char::is_numeric));
    let has_digits = head.contains(char::is_numeric) && !head.contains(['_', '.', ':']);
    let is_written = || looks::randomness(head) < 5 && !looks::is_opaque(head);
    is_name && is_written() && (is_field || is_borrowed || (end.is_some() && !has_digits))
}

/// Such as `token_v2`.
fn is_identifier(text: &str) -> bool {
    let is_name = text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    is_name && text.contains('_') && is_spelt(text)
}

/// Words, with at most a short number among them.
fn is_spelt(text: &str) -> bool {
    text.matches(char::is_numeric).count() <= 2 && looks::randomness(text) < 4
}

fn is_file_or_version(text: &str) -> bool {
    let is_end = |end: &str| (1..=4).contains(&end.len()) && !end.contains(char::is_uppercase);
    text.rsplit_once('.').is_some_and(|(_, end)| is_end(end)) && looks::randomness(text) < 5
}
