//! A need in words.

use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::model::{HostName, NeedFields, NeedKind, Offer, Span, text};

/// In a script's JSON, every need names its host, and another host's ids do too.
pub fn json(need: &NeedFields, own: HostName) -> Value {
    let mut value = json!(need);
    (value["id"], value["key"]) = (json!(need.full_id()), json!(need.full_key()));
    value["host"] = json!(need.host.unwrap_or(own));
    value
}

/// An agent's lines are indented, so that they cannot pass for a need of their own.
pub fn describe(need: &NeedFields, now: Timestamp) -> String {
    let (NeedFields { kind, name, .. }, id) = (need, need.full_id());
    let mut places =
        need.full_key().map(|it| it.to_string()).into_iter().chain(need.pane.map(String::from));
    let places = places.join(", ");
    let place = if places.is_empty() { places } else { format!(" ({places})") };
    let head =
        format!("{id}  {kind}  {name}{place}, for {}", Span::between(need.since, now).rough());
    let numbered = |options: &[String], details: &[String]| {
        let line = |(index, label): (usize, &String)| {
            let detail = details.get(index).filter(|detail| !detail.is_empty() && *detail != label);
            let detail = detail.map_or(String::new(), |detail| format!(": {detail}"));
            format!("\n  {}. {}", index + 1, text::one_line(&format!("{label}{detail}")))
        };
        options.iter().enumerate().map(line).collect::<String>()
    };
    let mut questions = need.questions.iter().map(|part| {
        let any = if part.multi { " (any of these)" } else { "" };
        format!("{}{any}{}", part.text, numbered(&part.options, &part.details))
    });
    let body = match kind {
        NeedKind::Idle if need.options.is_empty() => text::clip(&text::one_line(&need.text), 200),
        _ if need.questions.is_empty() => {
            need.text.clone() + &numbered(need.unlisted_options(), &[])
        }
        _ => questions.join("\n"),
    };
    let caveat = match need.form {
        None if *kind == NeedKind::Ask => "\n  This can be answered only where it runs.",
        _ if need.is_approval() && !need.whole => {
            "\n  This may not be all that would be approved; look at its pane first."
        }
        _ => "",
    };
    let action = |it: &Offer| format!("\n  `{}` {}.", it.action, it.effect);
    let actions: String = need.actions.iter().map(action).collect();
    let head = need.note.iter().fold(head, |head, note| format!("{head}\n  {note}"));
    body.lines().fold(head, |all, line| format!("{all}\n    {line}")) + caveat + &actions
}
