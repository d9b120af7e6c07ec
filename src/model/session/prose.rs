//! Reads the reply that ended a turn for signs that the agent waits for a person.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LastWords {
    /// A line that starts with `WAITING:`.
    Waiting(String),
    /// A closing paragraph that asks something, with any list of choices after it.
    Question(String),
    Statement(String),
}

impl LastWords {
    /// `excerpt` makes the part that is kept fit to store and to show.
    pub fn of(reply: &str, excerpt: impl Fn(&str) -> String) -> LastWords {
        let lines = outside_code(reply);
        let unmarked = lines.iter().map(|line| line.trim_start_matches(['*', '_', '#', '-', ' ']));
        if let Some(line) = unmarked.rev().find(|line| line.starts_with("WAITING:")) {
            return LastWords::Waiting(excerpt(&line.replace("**", "")));
        }
        let end = lines.iter().rposition(|line| !line.is_empty() && !is_list_item(line));
        let end = end.map_or(lines.len(), |last| last + 1);
        let start = lines[..end].iter().rposition(|line| line.is_empty()).map_or(0, |gap| gap + 1);
        let closing = &lines[start..];
        if closing.iter().any(|line| asks(line)) {
            LastWords::Question(excerpt(&closing.join("\n")))
        } else {
            LastWords::Statement(excerpt(reply))
        }
    }
}

/// What follows `NEED:` in each line that starts with it.
pub fn flagged(reply: &str) -> Vec<&str> {
    let lines = if reply.contains("NEED") { outside_code(reply) } else { Vec::new() };
    let rests = lines.into_iter().filter_map(|line| {
        let rest = line.trim_start_matches(['*', '_', '#', '-', ' ']).strip_prefix("NEED")?;
        Some(rest.trim_start_matches('*').strip_prefix(':')?.trim_matches(['*', ' ']))
    });
    rests.filter(|rest| !rest.is_empty()).collect()
}

fn outside_code(reply: &str) -> Vec<&str> {
    let mut fenced = false;
    let prose = reply.lines().map(str::trim).filter(|line| {
        let fence = line.starts_with("```");
        fenced ^= fence;
        !fence && !fenced
    });
    prose.collect()
}

fn is_list_item(line: &str) -> bool {
    let marker = line.split(' ').next().unwrap_or_default();
    let label = marker.trim_start_matches('*').strip_suffix(['.', ')']);
    matches!(marker, "-" | "*" | "•") || label.is_some_and(|label| (1..=2).contains(&label.len()))
}

/// A question mark that ends a sentence, as opposed to one in a URL or in `code?`.
fn asks(line: &str) -> bool {
    let prose = line.split('`').step_by(2).collect::<Vec<_>>().join("code");
    let ends_question = |word: &str| word.trim_end_matches(['*', '_', ')']).ends_with('?');
    prose.contains('？') || prose.split_whitespace().any(ends_question)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(reply: &str) -> LastWords {
        LastWords::of(reply, |text| text.trim().to_owned())
    }

    #[test]
    fn finds_a_closing_question() {
        let choices = "Which one?\n\n1. Postgres\n2. SQLite";
        assert_eq!(read(&format!("Done.\n\n{choices}")), LastWords::Question(choices.into()));
        for reply in ["**Shall I push?**", "Push it? I can wait.", "Use `main`?", "続けますか？"]
        {
            assert_eq!(read(reply), LastWords::Question(reply.into()));
        }
    }

    #[test]
    fn other_question_marks_ask_nothing() {
        for reply in [
            "Why did it fail? A typo.\n\nIt is fixed.",
            "See https://example.org/?q=1",
            "I used `parse()?` there.",
            "Done:\n```\nWAITING: x\nok?\n```",
            "It prints WAITING: when it blocks.",
            "",
        ] {
            assert_eq!(read(reply), LastWords::Statement(reply.into()));
        }
    }

    #[test]
    fn finds_the_lines_that_ask_for_a_person() {
        let reply = "NEED: a\n- **NEED:** b\n```\nNEED: c\n```\nNo NEED: d\nNEEDS: e\nNEED:";
        assert_eq!(flagged(reply), ["a", "b"]);
    }

    #[test]
    fn finds_a_waiting_line() {
        let reply = "Built.\n**WAITING:** the staging password\nMore later?";
        assert_eq!(read(reply), LastWords::Waiting("WAITING: the staging password".into()));
    }
}
