//! Lays an alert out for a person: who and where, the agent's words, and what to do.

use itertools::Itertools;

use super::Message;
use crate::model::{Alert, Label, NeedFields, NeedKind, Part, PushKind, text};

/// Of these, only `advice` is sure to hold nothing that an agent wrote.
pub struct Notification {
    pub title: String,
    pub body: String,
    pub advice: String,
    pub is_silent: bool,
}

/// What a person can do on the channel itself.
#[derive(Clone, Copy, Default)]
pub struct Abilities<'a> {
    /// The bytes of an approval that it shows, if it takes answers.
    pub room: Option<usize>,
    /// Those that the message shows.
    pub buttons: &'a [Label],
    /// The words that tell how to type an answer to a need.
    pub typing: Option<fn(&NeedFields) -> String>,
}

impl Notification {
    pub fn of(message: &Message, can: Abilities) -> Notification {
        let (host, presentation) = (message.host, message.presentation);
        let (need, part) = (message.alert.need(), presentation.part);
        let title = match message.alert {
            Alert::Opened(need) | Alert::Closed(need) => {
                format!("{} {}", need.name, need.headline())
            }
            Alert::Reply { title, .. } if !title.is_empty() => title.clone(),
            _ => "fleet-atc".into(),
        };
        let (body, advice) = match message.alert {
            Alert::Opened(need) => (body(need, part, can), advice(need, part, can)),
            Alert::Closed(need) => (need.text.clone(), format!("✓ {} is closed.", need.full_id())),
            Alert::Notice(text) | Alert::Reply { text, .. } => (text.clone(), String::new()),
        };
        let mut title = text::clip(&text::one_line(&format!("{host}: {title}")), 160);
        // A note can hold a session's name, and so goes with the title.
        if let Some(note) = presentation.note.clone().or_else(|| note(need?)) {
            title += &format!("\n{}", text::clip(&text::one_line(&note), 200));
        }
        let offers = need.into_iter().flat_map(|need| &need.actions);
        for offer in
            offers.filter(|it| can.buttons.iter().any(|shown| shown.remedy == Some(it.action)))
        {
            title += &format!("\n\"{}\" {}.", offer.label, offer.effect);
        }
        let is_silent = presentation.kind == PushKind::Quiet;
        Notification { title, body: text::printable(&body), advice, is_silent }
    }

    /// The title's first line, and below it the rest as plain text, with the body cut to `room`.
    pub fn plain(&self, room: usize, weight: impl Fn(char) -> usize) -> (&str, String) {
        let (title, note) = self.title.split_once('\n').unwrap_or((&self.title, ""));
        let body = text::fit(&self.body, room, weight);
        let text = [note, &body, &self.advice].iter().filter(|it| !it.is_empty()).join("\n\n");
        (title, if text.is_empty() { title.into() } else { text })
    }
}

fn note(need: &NeedFields) -> Option<String> {
    let dir = need.cwd.as_ref().filter(|_| need.is_approval());
    need.note.clone().or(dir.map(|dir| format!("In {}", dir.display())))
}

/// A channel that takes answers puts several questions one at a time.
fn body(need: &NeedFields, next: usize, can: Abilities) -> String {
    let count = need.questions.len();
    let option = |((label, detail), number): ((&String, &String), usize)| {
        let says_more = !detail.is_empty() && detail != label;
        let words = if says_more { &format!("{label}: {detail}") } else { label };
        format!("\n{number}. {}", text::one_line(words))
    };
    let describe = |(index, part): (usize, &Part)| {
        let place = if count > 1 { format!("({} of {count}) ", index + 1) } else { String::new() };
        let any = if part.multi { " (any of these)" } else { "" };
        let options: String = part.options.iter().zip(&part.details).zip(1..).map(option).collect();
        format!("{place}{}{any}{options}", part.text)
    };
    let is_stepwise = can.room.is_some() && need.form.is_some();
    let shown =
        need.questions.iter().enumerate().filter(|(index, _)| !is_stepwise || *index == next);
    let shown: Vec<String> = shown.map(describe).collect();
    if shown.is_empty() { need.text.clone() } else { shown.join("\n\n") }
}

fn advice(need: &NeedFields, part: usize, can: Abilities) -> String {
    let is_multi = need.questions.get(part).is_some_and(|part| part.multi);
    let tap = if is_multi { "Press each that you want and then Done" } else { "Press a button" };
    let (id, is_question) = (need.full_id(), need.kind.takes_reply());
    let typing = can.typing.map(|words| words(need));
    match (need.form, need.full_key()) {
        _ if need.kind == NeedKind::Daemon => String::new(),
        (None, _) if is_question => {
            let place =
                need.pane.map_or("where it runs".into(), |pane| format!("in its pane, {pane}"));
            format!("This one can be answered only {place}.")
        }
        (_, Some(key)) if !is_question => format!("At the terminal: fleet-atc explain {key}"),
        (_, None) | (None, _) => "At the terminal: fleet-atc needs".into(),
        _ if need.is_approval() && can.room.is_some_and(|room| !need.fits(room)) => format!(
            "{id} is too long to show whole, or has a secret blanked, so it cannot be approved here. At the terminal: fleet-atc needs --answer"
        ),
        (Some(form), _) => match (!can.buttons.is_empty(), typing) {
            (true, Some(typing)) if form.is_approval() => {
                format!("{tap}. To refuse with a reason, {typing}.")
            }
            (true, Some(typing)) => format!("{tap}, or {typing}."),
            (true, None) => format!("{tap}."),
            (false, Some(typing)) => format!("To answer, {typing}."),
            (false, None) => format!("At the terminal: fleet-atc needs --answer ({id})"),
        },
    }
}
