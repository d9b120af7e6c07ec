//! `answer`, and the walk of `needs --answer`.

use anyhow::Result;

use super::{Context, look, needs, send};
use crate::model::{Command, Denial, Exit, Form, NeedFields, choose, text};
use crate::view::Select;

/// Answer a question, a permission prompt or a plan
///
/// Give an option's number or label, or text of your own. For several options write them with
/// commas between, and for several questions give one answer for each. Only `yes` approves; other
/// text refuses, and is passed on as the reason.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fleet-atc answer k7 SQLite\n  fleet-atc answer k8 2 \"Auth, Logs\""
)]
pub struct Answer {
    /// The need's id, as `fleet-atc needs` shows it
    need: String,
    /// Put -- before text that starts with a dash
    #[arg(required = true, value_name = "CHOICE-OR-TEXT")]
    words: Vec<String>,
    /// Take it as text of your own, even if it spells an option
    #[arg(long)]
    text: bool,
}

impl Answer {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Answer { need, words, text: as_text } = self;
        send::deliver(context, Command::Answer { need, words, as_text }).await
    }
}

/// Goes through the needs oldest first, and looks again after each, so that a question which
/// follows from an answer is asked too.
pub async fn walk(context: &Context) -> Result<()> {
    let (mut last, mut failure) = (None, None);
    loop {
        let unheard = Exit::Missing.because("only a running daemon can deliver an answer");
        let view = look::at(context, Select::None).await?.with_daemon(unheard)?;
        let Some(need) = view.pressing().find(|need| Some(need.id) > last) else {
            context.out.text(last.map_or("Nothing needs a person.", |_| "That was the last."))?;
            break;
        };
        last = Some(need.id);
        context.out.text(&needs::describe(need, view.now))?;
        let Some(words) = ask(context, need)? else { break };
        if !words.is_empty() {
            let command = Command::Answer { need: need.id.to_string(), words, as_text: false };
            if let Err(error) = send::deliver(context, command).await {
                context.out.error(&format!("{error:#}"));
                failure = Some(error.downcast::<Denial>()?.exit);
            }
        }
        context.out.text("")?;
    }
    failure.map_or(Ok(()), |exit| Err(super::output::Reported(exit).into()))
}

/// One line for each question; none to skip it, and `None` at the end of the input.
fn ask(context: &Context, need: &NeedFields) -> Result<Option<Vec<String>>> {
    if need.form.is_none() || !need.kind.is_question() {
        return Ok(Some(Vec::new()));
    }
    let (parts, mut words) = (need.parts(), Vec::new());
    while words.len() < parts.len().max(1) {
        let what = prompt(need, words.len());
        let Some(line) = context.out.ask(&format!("{what} (Enter skips): "))? else {
            return Ok(None);
        };
        if line.is_empty() {
            return Ok(Some(Vec::new()));
        }
        match objection(need, words.len(), &line) {
            Some(why) => context.out.error(&why),
            None => words.push(line),
        }
    }
    Ok(Some(words))
}

/// What to ask a person for, for one part of a need.
pub fn prompt(need: &NeedFields, part: usize) -> String {
    match (need.form, need.questions.get(part)) {
        (Some(Form::Permission | Form::Plan), _) => "yes, no, or a reason to refuse".into(),
        (Some(Form::Questions), Some(part)) if need.questions.len() > 1 => {
            text::clip(&text::one_line(&part.text), 60)
        }
        (Some(Form::Questions), _) => "Answer".into(),
        (Some(Form::Text) | None, _) => "Message".into(),
    }
}

/// Why this line is no answer to that part.
pub fn objection(need: &NeedFields, part: usize, line: &str) -> Option<String> {
    choose::read(need.form?, need.parts().get(part..=part)?, &[line.to_owned()], false).err()
}
