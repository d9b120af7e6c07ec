//! Blanks secrets in an agent's text before any of it is stored, logged or sent.

use std::sync::LazyLock;

use regex::Captures;
use serde::Deserialize;

use super::Pattern;
use crate::model::text;

/// Characters in an excerpt.
const EXCERPT: usize = 1500;
const BLANK: &str = "[redacted]";

static BUILT_IN: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        patterns: Vec<Pattern>,
    }
    let file: File = toml::from_str(include_str!("../../policy/secrets.toml"))
        .expect("the built-in secret patterns are valid");
    file.patterns
});

#[derive(Debug)]
pub struct Redactor {
    added: Vec<Pattern>,
}

impl Redactor {
    pub fn new(added: &[Pattern]) -> Redactor {
        Redactor { added: added.to_vec() }
    }

    /// The start of `text`. Secrets go before the cut, since half of one would match no pattern.
    pub fn excerpt(&self, text: &str) -> String {
        text::clip(&self.redact(text.trim()), EXCERPT)
    }

    pub fn redact(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for pattern in BUILT_IN.iter().chain(&self.added) {
            text = pattern.replace_all(&text, blank).into_owned();
        }
        text
    }
}

/// Whether the excerpt could have been made from this text. Spacing and wrapping do not count.
pub fn is_excerpt_of(excerpt: &str, text: &str) -> bool {
    let (excerpt, text) = (text::squeezed(excerpt), text::squeezed(text));
    let open = excerpt.strip_suffix('…').map_or(excerpt.clone(), |kept| format!("{kept}{BLANK}"));
    let Some((first, after)) = open.split_once(BLANK) else { return excerpt == text };
    let (between, last) = after.rsplit_once(BLANK).unwrap_or(("", after));
    let inside = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let mut pieces = between.split(BLANK);
    inside
        .and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}

fn blank(found: &Captures<'_>) -> String {
    let whole = found.get_match();
    let secret = found.get(1).unwrap_or(whole);
    // An excerpt may be excerpted again, and must then keep the punctuation after a blank.
    if secret.as_str().strip_prefix(BLANK).is_some_and(|rest| !rest.contains(char::is_alphanumeric))
    {
        return whole.as_str().to_owned();
    }
    let before = &whole.as_str()[..secret.start() - whole.start()];
    let after = &whole.as_str()[secret.end() - whole.start()..];
    format!("{before}{BLANK}{after}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blanks_secrets_in_their_usual_places() {
        let secret = "Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7";
        for shape in [
            "key sk-ant-api03-# here",
            "git push https://ghp_#@example.org",
            "curl -H 'Authorization: Bearer #' x",
            "curl -H 'x-api-key: #'",
            "curl -s -u admin:# x",
            "export AWS_SECRET_ACCESS_KEY=#",
            "DB_PASSWORD='two #' make",
            "{\"token\": \"#\"}",
            "psql postgres://app:#@db/app",
            "https://example.org/a?access_token=#&b=1",
            "https://hooks.slack.com/services/T0/B0/#",
            "https://api.telegram.org/bot1234567:#/send",
            "login --password #",
            "-----BEGIN RSA PRIVATE KEY-----\n#",
        ] {
            let excerpt = Redactor::new(&[]).excerpt(&shape.replace('#', secret));
            assert!(!excerpt.contains("Zq7") && excerpt.contains("[redacted]"), "{excerpt}");
            assert_eq!(Redactor::new(&[]).excerpt(&excerpt), excerpt);
        }
    }

    #[test]
    fn leaves_ordinary_text_alone() {
        for text in [
            "Invalid API key · Fix external API key",
            "prompt is too long: 1012345 tokens > 1000000 maximum",
            "git checkout task-list-for-the-new-parser && mkdir -p a/b",
            "http://127.0.0.1:8080/a@b",
        ] {
            assert_eq!(Redactor::new(&[]).excerpt(text), text);
        }
    }

    #[test]
    fn an_excerpt_is_known_by_what_it_kept() {
        for (excerpt, text, same) in [
            ("rm a", "rm\n a", true),
            ("rm a", "rm a b", false),
            ("K=[redacted] make [redacted] x", "K=12 make 34 x", true),
            ("K=[redacted] make", "K=12 make clean", false),
            ("rm a…", "rm a b", true),
            ("rm a…", "rm b", false),
        ] {
            assert_eq!(is_excerpt_of(excerpt, text), same, "{excerpt} {text}");
        }
    }

    #[test]
    fn the_cut_leaves_no_half_of_a_secret() {
        let text = format!("{} sk-ant-0123456789abcdef0123", "x".repeat(EXCERPT - 15));
        assert!(!Redactor::new(&[]).excerpt(&text).contains("sk-ant"));
    }
}
