//! `answer`, and the walk of `needs --answer`.

use anyhow::Result;

use super::hosts::Hosts;
use super::{Context, look, send};
use crate::model::{Command, Denial, Exit, Form, NeedFields, Remedy, choose, text};
use crate::view::{Select, need::describe};

/// At a question, the bare word could be an answer.
const DISMISS: &str = "/dismiss";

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
pub async fn walk(context: &Context, hosts: Hosts) -> Result<()> {
    let (mut shown, mut failure) = (Vec::new(), None);
    loop {
        let unheard = Exit::Missing.because("only a running daemon can deliver an answer");
        let mut view = look::at(context, Select::None).await?.with_daemon(unheard)?;
        hosts.add_to(context, &mut view).await?;
        let Some(need) = view.pressing().find(|need| !shown.contains(&need.full_id())) else {
            context
                .out
                .text(shown.first().map_or("Nothing needs a person.", |_| "That was the last."))?;
            break;
        };
        shown.push(need.full_id());
        context.out.text(&describe(need, view.now))?;
        match ask(context, need)? {
            Step::Quit => break,
            Step::Skip => {}
            Step::Do(command) => {
                if let Err(error) = send::deliver(context, command).await {
                    context.out.error(&format!("{error:#}"));
                    failure = Some(error.downcast::<Denial>()?.exit);
                }
            }
        }
        context.out.text("")?;
    }
    failure.map_or(Ok(()), |exit| Err(super::output::Reported(exit).into()))
}

enum Step {
    Do(Command),
    Skip,
    /// The input has ended.
    Quit,
}

/// Reads one line for each question, or one that names a remedy.
fn ask(context: &Context, need: &NeedFields) -> Result<Step> {
    let is_question = need.form.is_some() && need.kind.is_question();
    let remedies = need.actions.iter().map(|it| it.action).chain([Remedy::Dismiss]);
    let names = Vec::from_iter(remedies.clone().map(<&str>::from)).join(", ");
    let mut words = Vec::new();
    while words.len() < need.parts().len().max(1) {
        let what = match is_question {
            true => format!("{} (Enter skips, {DISMISS} hides it): ", prompt(need, words.len())),
            false => format!("Action: {names} (Enter skips): "),
        };
        let line = match context.out.ask(&what)? {
            None => return Ok(Step::Quit),
            Some(line) if line.is_empty() => return Ok(Step::Skip),
            Some(line) => line,
        };
        let typed = line.trim_start_matches('/').to_lowercase();
        let mut named = remedies.clone().filter(|it| it.to_string().starts_with(&typed));
        if let (Some(remedy), None) = (named.next(), named.next())
            && ((!is_question && !typed.is_empty()) || line == DISMISS)
        {
            return Ok(Step::Do(Command::Remedy { need: need.full_id(), remedy }));
        }
        match objection(need, words.len(), &line) {
            _ if !is_question => context.out.error(&format!("{line:?} is not one of: {names}")),
            Some(why) => context.out.error(&why),
            None => words.push(line),
        }
    }
    Ok(Step::Do(Command::Answer { need: need.full_id().to_string(), words, as_text: false }))
}

/// What to ask a person for, for one part of a need.
pub fn prompt(need: &NeedFields, part: usize) -> String {
    match (need.form, need.questions.get(part)) {
        (Some(Form::Permission | Form::Plan), _) => "yes, no, or a reason to refuse".into(),
        (Some(Form::Questions), Some(part)) if need.questions.len() > 1 => {
            text::clip(&text::one_line(&part.text), 60)
        }
        (Some(Form::Questions), _) => "Answer".into(),
        _ if !need.replies().is_empty() => "An option's number, or a message".into(),
        (Some(Form::Text) | None, _) => "Message".into(),
    }
}

/// Why this line is no answer to that part.
pub fn objection(need: &NeedFields, part: usize, line: &str) -> Option<String> {
    choose::read(need.form?, need.parts().get(part..=part)?, &[line.to_owned()], false).err()
}
