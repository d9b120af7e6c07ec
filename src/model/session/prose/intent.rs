//! Says what one sentence wants of the person.

use super::phrases::*;
use super::sentence::Sentence;

#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Tells,
    /// It offers more help, and waits for nothing.
    Courtesy,
    /// A question that names nobody, and so may be rhetorical.
    Wonders,
    Asks,
    /// It asks for leave to carry on.
    Leave,
}

/// `opens_list` is whether a list comes straight after it.
pub fn of(sentence: &Sentence, opens_list: bool) -> Intent {
    let Sentence { words, is_question, is_open } = sentence;
    let leads_on = opens_list && *is_open;
    if asks_leave(sentence, leads_on) {
        // "Continue, or stop here?" is a choice.
        if OR.are_in(words) { Intent::Asks } else { Intent::Leave }
    } else if COURTESIES.are_in(words) && !(*is_question && is_more_than_courtesy(words)) {
        Intent::Courtesy
    } else if REQUESTS.are_in(words)
        || ORDERS.begin(words)
        || (*is_question && ADDRESSED.are_in(words))
        || (leads_on && ADDRESSED.are_in(words) && !INSTRUCTS.begin(words))
    {
        Intent::Asks
    } else if *is_question {
        Intent::Wonders
    } else if INVITES.are_in(words) {
        // "Let me know if you'd prefer a different name" waits for nothing.
        let is_choice = PICKS.are_in(words) && OR.are_in(words) && !AMENDS.are_in(words);
        if is_choice { Intent::Asks } else { Intent::Courtesy }
    } else {
        Intent::Tells
    }
}

/// Such as "Does anything else use this table?" and "Shall I commit before anything else?".
fn is_more_than_courtesy(words: &str) -> bool {
    let before = COURTESIES.find(words).map_or("", |(start, _)| &words[..start]);
    let is_mine = ["shall i", "should i", "me to"].iter().any(|it| before.contains(it));
    (is_mine && before.split(' ').count() > 7) || before == "does " || before.ends_with("before ")
}

/// The words before and after "continue", if the sentence has such a verb.
pub fn errand(words: &str) -> Option<(&str, &str)> {
    let (start, end) = CARRY_ON.find(words)?;
    let after = words[end..].trim_start();
    // "Awaiting your go-ahead to continue" has two.
    let again = after.strip_prefix("to ").filter(|rest| CARRY_ON.begin(rest));
    let rest = again.and_then(|it| Some(it[CARRY_ON.find(it)?.1..].trim_start()));
    Some((&words[..start], rest.unwrap_or(after)))
}

fn asks_leave(Sentence { words, is_question, .. }: &Sentence, leads_on: bool) -> bool {
    let (mut from, asks) = (0, *is_question || leads_on);
    while let Some((start, end)) = CARRY_ON.find(&words[from..]) {
        let before = &words[..from + start];
        let frame = ["now ", "just ", "then "].iter().fold(before, |it, x| it.trim_end_matches(x));
        let is_asked = (frame.is_empty() && *is_question) || (asks && MAY_I.end(frame));
        if is_asked || ((MAY_I.end(frame) || I_WILL.end(frame)) && CONDITIONS.are_in(words)) {
            return !OPEN_ENDED.are_in(before);
        }
        from += end;
    }
    (*is_question && CARRY_ON_ABROAD.are_in(words) && !OPEN_ENDED.are_in(words))
        || (PAUSES.are_in(words) && UNTIL_TOLD.are_in(words))
}
