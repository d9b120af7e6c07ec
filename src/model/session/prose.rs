//! Reads the reply that ended a turn for signs that the agent waits for a person.

mod alternative;
mod closing;
mod intent;
mod layout;
mod phrases;
mod request;
mod routine;
mod sentence;

pub use alternative::Alternative;
pub use request::{Request, Wish};

use serde::{Deserialize, Serialize};

use crate::model::text;
use closing::{Closing, Found};

/// Bytes of a reply that go with a request for leave. Every channel shows as many.
const CONTEXT: usize = 450;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LastWords {
    /// A line that starts with `WAITING:`.
    Waiting(Request),
    /// The closing paragraphs of a reply that asks something.
    Question(Request),
    Statement(String),
}

impl LastWords {
    /// `keep` makes a part that is kept fit to store and to show.
    pub fn of(reply: &str, keep: impl Fn(&str) -> String) -> LastWords {
        if let Some(line) = starting_with("WAITING:", reply).last() {
            return LastWords::Waiting(keep(&line.replace("**", "")).into());
        }
        let blocks = layout::blocks(reply);
        let closing = Closing::of(reply, &blocks);
        let Some(found) = closing.find() else { return LastWords::Statement(keep(reply)) };
        let wish = match alternative::all(reply, closing.blocks, &found.options, &keep) {
            offers if !offers.is_empty() => Wish::Choice(offers),
            _ if found.asks_leave => {
                Wish::Leave { is_routine: routine::is_routine(reply, &blocks) }
            }
            _ => Wish::Words,
        };
        let text = match wish {
            Wish::Leave { .. } => with_step(reply, closing.blocks, &found, &keep),
            _ => passage(reply, closing.blocks, &found, &keep),
        };
        LastWords::Question(Request { text: text.replace('\r', ""), wish })
    }

    pub fn text(&self) -> &str {
        match self {
            LastWords::Waiting(request) | LastWords::Question(request) => request,
            LastWords::Statement(text) => text,
        }
    }
}

/// A request for leave, with what tells the person what "go on" would mean: the paragraphs before
/// it, and an earlier one about the step that it names.
fn with_step(
    reply: &str,
    blocks: &[layout::Block],
    found: &Found,
    keep: &dyn Fn(&str) -> String,
) -> String {
    let is_near = |block: &layout::Block| reply.len() - block.span.start <= CONTEXT;
    let first = blocks.iter().position(is_near).map_or(found.start, |it| it.min(found.start));
    let shown = keep(&reply[blocks[first].span.start..]);
    let step = found.step.as_deref().and_then(|step| {
        let (number, is_named) =
            (step.rsplit(' ').next()?, |text| sentence::words(text).contains(step));
        let is_about = |block: &&layout::Block| {
            block.item().is_some_and(|it| it.sign == number) || is_named(&reply[block.span.clone()])
        };
        blocks[..first].iter().rfind(is_about)
    });
    let earlier = step.map(|block| text::clip(&keep(&reply[block.span.clone()]), CONTEXT / 2));
    earlier.map_or(shown.clone(), |earlier| keep(&format!("{earlier}\n…\n{shown}")))
}

/// The question with its options. If that is too long, each option gives up as much as the others.
fn passage(
    reply: &str,
    blocks: &[layout::Block],
    found: &Found,
    keep: &dyn Fn(&str) -> String,
) -> String {
    let start = blocks[found.start].span.start;
    let is_short = reply[start..].chars().nth(text::EXCERPT).is_none();
    let Some(&last) = found.options.last().filter(|_| !is_short) else {
        return keep(&reply[start..]);
    };
    let end = Some(blocks.len() - 1).filter(|&end| end > last);
    let cuts = found.options.iter().chain(&end).map(|&index| blocks[index].span.start);
    let cuts = Vec::from_iter([start].into_iter().chain(cuts).chain([reply.len()]));
    let share = text::EXCERPT / (cuts.len() - 1) - 1;
    let pieces = cuts.windows(2).map(|it| text::clip(&keep(&reply[it[0]..it[1]]), share));
    Vec::from_iter(pieces.filter(|piece| !piece.is_empty())).join("\n")
}

/// What follows `NEED:` in each line that starts with it.
pub fn flagged(reply: &str) -> Vec<&str> {
    let rests = starting_with("NEED", reply).filter_map(|line| {
        Some(
            line["NEED".len()..]
                .trim_start_matches('*')
                .strip_prefix(':')?
                .trim_matches(['*', ' ']),
        )
    });
    rests.filter(|rest| !rest.is_empty()).collect()
}

/// The lines outside code that start with this word, less any Markdown before it.
fn starting_with<'a>(word: &'a str, reply: &'a str) -> impl Iterator<Item = &'a str> {
    let lines = layout::lines(if reply.contains(word) { reply } else { "" });
    let prose = lines.filter(|(.., is_code)| !is_code).map(|(_, line, _)| line.trim_start());
    let unmarked = prose.map(|line| line.trim_start_matches(['*', '_', '#', '-', ' ']));
    unmarked.filter(move |line| line.starts_with(word))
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
        let asked = |reply: &str| match read(reply) {
            LastWords::Question(request) => request.text,
            other => panic!("{other:?}"),
        };
        assert_eq!(asked(&format!("Done.\n\n{choices}")), choices);
        for reply in ["**Shall I push?**", "Push it? I can wait.", "Use `main`?", "続けますか？"]
        {
            assert_eq!(asked(reply), reply);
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
