//! Finds the words with which the agent led up to the call that waits for permission.

use super::super::menu::Menu;
use super::super::session::Session;
use crate::engine::shared::{TranscriptState, Turn};
use crate::host::screen::Screen;
use crate::model::Question;
use crate::model::prose::LastWords;

const BULLETS: [&str; 2] = ["● ", "⏺ "];
/// So many words tell one reply from another.
const COMPARED: usize = 12;

/// The last words above the dialog, if only calls come between. They may be an earlier reply's.
pub fn on_screen(screen: &Screen, menu: &Menu) -> Option<String> {
    // The title names the subagent that asks, whose words are not shown.
    if menu.cut || menu.head.first()?.contains(" · from ") {
        return None;
    }
    let above = Vec::from_iter(screen.lines().take(menu.rows.start - 1).map(str::trim_end));
    let mut end = above.len();
    for start in (0..end).rev() {
        let (row, below) = (above[start], &above[start + 1..end]);
        let bulleted = BULLETS.iter().find_map(|bullet| row.strip_prefix(bullet));
        let is_first = bulleted.is_some() || (start > 0 && above[start - 1].is_empty());
        // The bullet of a call that waits blinks, so a call is known without it.
        let words = bulleted.unwrap_or(row.trim_start());
        if is_first && is_call(words, below) {
            end = start;
        } else if bulleted.is_some() && end < above.len() {
            let rows = Vec::from_iter([&words].into_iter().chain(below).map(|row| row.trim()));
            let text = rows.join("\n").trim_end().to_owned();
            let tally = text.rsplit_once("\n\n").filter(|(_, last)| is_tally(last));
            return Some(tally.map_or(text.as_str(), |(words, _)| words).to_owned());
        } else if !row.is_empty() && !row.starts_with(' ') {
            break;
        }
    }
    None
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
    let holds = |state: &&TranscriptState| state.calls.iter().any(|call| call.id == dialog.call);
    let state = &session.state;
    question.lead_in = match session.states().find(holds) {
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
