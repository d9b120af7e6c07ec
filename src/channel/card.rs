//! Lays an alert out for a person: who and where, the agent's words, and what to do.

use super::Message;
use crate::model::{Alert, Form, Manner, NeedFields, NeedKind, Part, text};

/// Of these, only `advice` is sure to hold nothing that an agent wrote.
pub struct Card {
    pub title: String,
    pub body: String,
    pub advice: String,
    pub is_silent: bool,
}

/// What a person can do on the channel itself.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    /// The bytes of an approval that it shows, if it takes answers.
    pub room: Option<usize>,
    pub has_buttons: bool,
    /// The words that tell how to type an answer to a need.
    pub typing: Option<fn(&NeedFields) -> String>,
}

impl Card {
    pub fn of(message: &Message, reach: Reach) -> Card {
        let (host, dress) = (message.host, message.dress);
        let (title, body, advice) = match message.alert {
            Alert::Opened(need) => {
                (headline(need), body(need, dress.part, reach), advice(need, dress.part, reach))
            }
            Alert::Closed(need) => {
                (headline(need), need.text.clone(), format!("✓ {} is closed.", need.id))
            }
            Alert::Reply { title, text } if !title.is_empty() => {
                (title.clone(), text.clone(), String::new())
            }
            Alert::Notice(text) | Alert::Reply { text, .. } => {
                ("fleet-atc".into(), text.clone(), String::new())
            }
        };
        let approval = message.alert.need().filter(|need| need.is_approval());
        let place = approval.and_then(|need| Some(format!("In {}", need.cwd.as_ref()?.display())));
        let note = dress
            .note
            .as_ref()
            .or(message.alert.need().and_then(|need| need.note.as_ref()))
            .or(place.as_ref())
            .map(|note| format!("\n{}", text::clip(&text::one_line(note), 200)));
        Card {
            title: text::clip(&text::one_line(&format!("{host}: {title}")), 160),
            body: text::printable(&body),
            advice,
            is_silent: dress.manner == Manner::Quiet,
        }
        .noting(note)
    }

    /// A note can hold a session's name, and so goes with the title.
    fn noting(mut self, note: Option<String>) -> Card {
        self.title += &note.unwrap_or_default();
        self
    }

    /// The title's first line, and below it the rest as plain text, with the body cut to `room`.
    pub fn plain(&self, room: usize, weight: impl Fn(char) -> usize) -> (&str, String) {
        let (title, note) = self.title.split_once('\n').unwrap_or((&self.title, ""));
        let body = text::fit(&self.body, room, weight);
        let parts = [note, &body, &self.advice].into_iter().filter(|part| !part.is_empty());
        let text = parts.collect::<Vec<_>>().join("\n\n");
        (title, if text.is_empty() { title.into() } else { text })
    }
}

fn headline(need: &NeedFields) -> String {
    format!("{} {}", need.name, need.headline())
}

/// A channel that takes answers puts several questions one at a time.
fn body(need: &NeedFields, next: usize, reach: Reach) -> String {
    let count = need.questions.len();
    let describe = |(index, part): (usize, &Part)| {
        let place = if count > 1 { format!("({} of {count}) ", index + 1) } else { String::new() };
        let any = if part.multi { " (any of these)" } else { "" };
        let options =
            part.options.iter().zip(&part.details).zip(1..).map(|((label, detail), number)| {
                let detail = if detail.is_empty() || detail == label {
                    String::new()
                } else {
                    format!(": {detail}")
                };
                format!("\n{number}. {}", text::one_line(&format!("{label}{detail}")))
            });
        format!("{place}{}{any}{}", part.text, options.collect::<String>())
    };
    let is_stepwise = reach.room.is_some() && need.form.is_some();
    let shown =
        need.questions.iter().enumerate().filter(|(index, _)| !is_stepwise || *index == next);
    let shown: Vec<String> = shown.map(describe).collect();
    if shown.is_empty() { need.text.clone() } else { shown.join("\n\n") }
}

fn advice(need: &NeedFields, part: usize, reach: Reach) -> String {
    let is_multi = need.questions.get(part).is_some_and(|part| part.multi);
    let tap = if is_multi { "Press each that you want and then Done" } else { "Press a button" };
    let (id, is_question) = (need.id, need.kind.takes_reply());
    let typing = reach.typing.map(|words| words(need));
    match (need.form, need.key) {
        _ if need.kind == NeedKind::Daemon => String::new(),
        (None, _) if is_question => {
            let place =
                need.pane.map_or("where it runs".into(), |pane| format!("in its pane, {pane}"));
            format!("This one can be answered only {place}.")
        }
        (_, Some(key)) if !is_question => format!("At the terminal: fleet-atc explain {key}"),
        (_, None) | (None, _) => "At the terminal: fleet-atc needs".into(),
        _ if need.is_approval() && reach.room.is_some_and(|room| !need.fits(room)) => format!(
            "{id} is too long to show whole, or has a secret blanked, so it cannot be approved here. At the terminal: fleet-atc needs --answer"
        ),
        (Some(form), _) => match (reach.has_buttons && form != Form::Text, typing) {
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
