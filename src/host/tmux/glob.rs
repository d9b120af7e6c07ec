//! Turns a regular expression into globs, for the rows that tmux cannot test it on.

use itertools::Itertools;
use regex_syntax::hir::{Class, Hir, HirKind};

/// A choice that would make more globs than this becomes a wildcard.
const MOST_GLOBS: usize = 6;
/// So does a class of more characters than this.
const MOST_LISTED: usize = 16;

/// Whatever holds a match of the pattern holds a match of one of these. They may match more.
pub fn covering(pattern: &str) -> Vec<String> {
    let globs = regex_syntax::parse(pattern).map_or_else(|_| anything(), |it| of(&it));
    globs.iter().map(|it| it.trim_matches('*').to_owned()).unique().collect()
}

fn anything() -> Vec<String> {
    vec!["*".into()]
}

fn of(part: &Hir) -> Vec<String> {
    match part.kind() {
        HirKind::Empty | HirKind::Look(_) => vec![String::new()],
        HirKind::Literal(text) => {
            vec![String::from_utf8_lossy(&text.0).replace(['*', '?', '[', '\\'], "?")]
        }
        HirKind::Class(Class::Unicode(class)) => {
            let all = class.iter().flat_map(|range| range.start()..=range.end());
            let listed = String::from_iter(all.take(MOST_LISTED + 1));
            let is_plain = listed.chars().all(|c| c.is_ascii_alphanumeric() || c == ' ');
            match listed.chars().count() {
                1..=MOST_LISTED if is_plain => vec![format!("[{listed}]")],
                1..=MOST_GLOBS if !listed.contains(|c: char| c.is_ascii()) => {
                    listed.chars().map(String::from).collect()
                }
                _ => anything(),
            }
        }
        HirKind::Repetition(it) if it.min > 0 => {
            of(&it.sub).iter().map(|last| format!("*{last}")).collect()
        }
        HirKind::Class(Class::Bytes(_)) | HirKind::Repetition(_) => anything(),
        HirKind::Capture(group) => of(&group.sub),
        HirKind::Alternation(choices) => {
            let globs = Vec::from_iter(choices.iter().flat_map(of));
            if globs.len() > MOST_GLOBS { anything() } else { globs }
        }
        HirKind::Concat(parts) => parts.iter().map(of).fold(vec![String::new()], |heads, tails| {
            let tails = if heads.len() * tails.len() > MOST_GLOBS { anything() } else { tails };
            heads
                .iter()
                .cartesian_product(&tails)
                .map(|(head, tail)| format!("{head}{tail}"))
                .collect()
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_all_that_a_match_must_hold_and_nothing_that_it_may_lack() {
        for (pattern, globs) in [
            (r"^ +❯ [0-9]+\. ", &[" ❯ *[0123456789]. "][..]),
            (r"^ *Wait(ing)? for (you|me)$", &["Wait* for you", "Wait* for me"]),
            (r"\[y/n\] \*[⚠✅]", &["?y/n] ?⚠", "?y/n] ?✅"]),
            ("(?i)no.way", &["[Nn][Oo]*[Ww][Aa][Yy]"]),
            ("(aa|bb|cc)-(dd|ee|ff)!", &["aa-*!", "bb-*!", "cc-*!"]),
            (r"\S+", &[""]),
            ("(", &[""]),
        ] {
            assert_eq!(covering(pattern), globs, "{pattern}");
        }
    }
}
