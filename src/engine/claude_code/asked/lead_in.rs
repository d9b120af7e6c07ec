//! Finds the words with which the agent led up to the call that waits for permission.

use super::super::menu::{Menu, unquoted};
use super::super::session::Session;
use crate::engine::shared::{Call, TranscriptState, Turn};
use crate::host::screen::Screen;
use crate::model::prose::LastWords;
use crate::model::{Question, text};

const BULLETS: [&str; 2] = ["● ", "⏺ "];
/// So many words tell one reply from another.
const COMPARED: usize = 12;

/// The words above the call that the dialog is about. They may be an earlier reply's.
pub fn on_screen(screen: &Screen, menu: &Menu) -> Option<String> {
    // The title names the subagent that asks, whose words are not shown.
    if menu.cut || menu.head.first()?.contains(" · from ") {
        return None;
    }
    let above = Vec::from_iter(screen.lines().take(menu.rows.start - 1).map(str::trim_end));
    let asked = text::squeezed(&unquoted(&menu.head));
    let is_asked = |row: &&str| subject(row).is_some_and(|it| asked.contains(&it));
    let (mut end, mut calls_end, mut nearest) = (above.len(), above.len(), None);
    for start in (0..end).rev() {
        let (row, below) = (above[start], &above[start + 1..end]);
        let bulleted = BULLETS.iter().find_map(|bullet| row.strip_prefix(bullet));
        let is_first = bulleted.is_some() || (start > 0 && above[start - 1].is_empty());
        // The bullet of a call that waits blinks, so a call is known without it.
        let first = bulleted.unwrap_or(row.trim_start());
        if is_first && is_call(first, below) {
            end = start;
        } else if bulleted.is_some() && end < calls_end {
            // One reply can have words before each of several calls.
            if above[end..calls_end].iter().any(is_asked) {
                return Some(words(first, below));
            }
            nearest = nearest.or_else(|| Some(words(first, below)));
            (end, calls_end) = (start, start);
        } else if !row.is_empty() && !row.starts_with(' ') {
            break;
        }
    }
    nearest
}

fn words(first: &str, below: &[&str]) -> String {
    let rows = Vec::from_iter([&first].into_iter().chain(below).map(|row| row.trim())).join("\n");
    let tally = rows.trim_end().rsplit_once("\n\n").filter(|(_, last)| is_tally(last));
    tally.map_or(rows.trim_end(), |(words, _)| words).to_owned()
}

/// The command or the file in a row of a call, as far as that is shown.
fn subject(row: &str) -> Option<String> {
    let hanging =
        row.trim_start().strip_prefix('⎿').map(|it| it.trim_start().trim_start_matches('$'));
    let shown = hanging.or_else(|| row.split_once('(')?.1.strip_suffix(')'))?;
    Some(text::squeezed(shown.trim_end_matches('…'))).filter(|it| !it.is_empty())
}

/// Such as `Write(x.txt)`, or anything with a command or a result hanging from it.
fn is_call(first: &str, below: &[&str]) -> bool {
    let is_tool =
        |it: &str| it.starts_with(char::is_uppercase) && it.chars().all(char::is_alphabetic);
    let mut paragraph = below.iter().take_while(|row| !row.is_empty());
    first.split_once('(').is_some_and(|(name, _)| is_tool(name) || name == "Web Search")
        || first.contains("(MCP)")
        || first.ends_with('…')
        || paragraph.any(|row| row.trim_start().starts_with('⎿'))
}

/// Such as "Read 2 files", into which the CLI folds the calls that are over.
fn is_tally(row: &str) -> bool {
    let is_count = |word: &str| word.parse::<u32>().is_ok();
    row.starts_with(char::is_uppercase)
        && !row.ends_with(['.', ':', '!', '?'])
        && row.split(' ').take(3).any(is_count)
}

/// Gives a question the lead-in that its transcript has, or else keeps the screen's if that is new.
pub fn settle(mut question: Question, session: &Session) -> Question {
    let Some(dialog) = &question.dialog else { return question };
    let is_its = |call: &Call| call.id == dialog.call;
    let state = &session.state;
    question.lead_in = match session.states().find(|state| state.calls.iter().any(is_its)) {
        // Only a reply's last words are kept, and those may have led to a later call.
        Some(state) if !state.calls.last().is_some_and(is_its) => {
            question.lead_in.take().filter(|_| state.words.is_some())
        }
        Some(state) => state.words.as_ref().map(LastWords::text).map(String::from),
        None if session.unrecorded || state.since.is_none() => None,
        None => question.lead_in.take().filter(|shown| !is_spent(shown, state)),
    };
    question
}

/// Whether these are the words of a reply whose calls are all over.
fn is_spent(shown: &str, state: &TranscriptState) -> bool {
    let is_current = !state.calls.is_empty() || (state.turn == Turn::Replied && !state.is_final);
    let Some(recorded) = state.last_words.as_deref().filter(|_| !is_current) else { return false };
    // The screen has the same words in the same order, less the Markdown.
    let mut rest = recorded;
    let opening = shown.split("\n\n").next().unwrap_or_default();
    let words = opening.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.take(COMPARED).all(|word| rest.split_once(word).map(|(_, after)| rest = after).is_some())
}
