//! A tool call, as the question that it would put to a person, and what became of it.

use jiff::Timestamp;
use serde_json::Value;

use super::line::{Block, Line};
use crate::engine::shared::asked::LONGEST;
use crate::engine::shared::json::word;
use crate::engine::shared::{Call, Context, TranscriptState, base, state};
use crate::model::{Dialog, Form, Mark, Part, Question, Resolution};
use crate::policy::Redactor;

const ASKS: &str = "AskUserQuestion";
/// What a call is about, by the first of these keys that its input has.
const SUBJECTS: [&str; 7] =
    ["command", "plan", "file_path", "notebook_path", "url", "query", "pattern"];
/// These change nothing about what would be done.
const ASIDES: [&str; 3] = ["description", "timeout", "planFilePath"];

/// Takes a call that a reply makes.
pub fn open(state: &mut TranscriptState, block: &Block, context: &Context) {
    let input: Value = block.input.parse().unwrap_or_default();
    let (id, tool) = (block.id.word(), block.name.text().unwrap_or_default());
    state.repeats.call(id, &tool, &input, context.at, context.redactor);
    state.open(to(&tool, id, question(id, &tool, &input, context.redactor)), context.at);
}

pub fn question(id: &str, tool: &str, input: &Value, redactor: &Redactor) -> Option<Question> {
    match tool {
        ASKS => questions(id, &input["questions"], redactor),
        _ => Some(approval(id, tool, input, redactor)),
    }
}

pub fn to(tool: &str, id: &str, question: Option<Question>) -> Call {
    let delegates = matches!(tool, "Agent" | "Task");
    Call { id: id.into(), question, asks: tool == ASKS, delegates }
}

fn approval(id: &str, tool: &str, input: &Value, redactor: &Redactor) -> Question {
    let subject = SUBJECTS.iter().find_map(|&key| Some((key, input[key].as_str()?)));
    let is_built_in = !tool.starts_with("mcp__");
    let is_news = |key: &str| {
        subject.is_none_or(|(shown, _)| shown != key) && !(is_built_in && ASIDES.contains(&key))
    };
    let details = input.as_object().into_iter().flatten().filter(|(key, _)| is_news(key));
    let details = details.map(|(key, value)| match value.as_str() {
        Some(text) => format!("{key}: {text}"),
        None => format!("{key}: {value}"),
    });
    let (form, title) = match tool {
        "ExitPlanMode" => (Form::Plan, "Approve this plan?".into()),
        _ => (Form::Permission, format!("Allow {tool}?")),
    };
    let lines =
        [title].into_iter().chain(subject.map(|(_, text)| text.trim().into())).chain(details);
    let full = lines.collect::<Vec<_>>().join("\n");
    let keep = |text: &str| redactor.clip(text, LONGEST);
    let mention = |words: &str| Mark::Mention(keep(words));
    let mark = match subject.filter(|_| is_built_in) {
        Some(("command", command)) if tool == "Bash" => Mark::Command(keep(command)),
        // A path is shown from the project's folder, and a plan as formatted text.
        Some(("file_path" | "notebook_path", path)) => mention(base(path)),
        Some(("plan", _)) => mention(""),
        Some((_, words)) => mention(words),
        None => mention(input["skill"].as_str().or(tool.rsplit("__").next()).unwrap_or_default()),
    };
    let text = keep(&full);
    // An input that cannot be read, or a plan that is only in its file, has not been shown.
    let whole = text == full && input.is_object() && (form != Form::Plan || subject.is_some());
    Question::approval(text, Dialog { whole, ..Dialog::of(id.into(), form, mark) })
}

fn questions(id: &str, questions: &Value, redactor: &Redactor) -> Option<Question> {
    let words = |value: &Value| redactor.excerpt(word(value));
    let part = |it: &Value| Part {
        multi: it["multiSelect"] == true,
        ..state::part_in(it, usize::MAX, words)
    };
    state::questions(id, questions.as_array()?.iter().map(part))
}

/// `line` holds the call's result.
pub fn resolve(call: Call, line: &Line, at: Timestamp, redactor: &Redactor) -> Resolution {
    let answers = || {
        let result: Value = line.tool_use_result.parse()?;
        let answers = result["answers"].as_object()?.values().filter_map(Value::as_str);
        Some(answers.map(|answer| redactor.excerpt(answer)).collect::<Vec<_>>().join("\n"))
    };
    let reason = || line.user_feedback.text().map(|reason| redactor.excerpt(&reason));
    Resolution {
        refused: line.tool_denial_kind.is_present(),
        said: call.asks.then(answers).flatten().or_else(reason).unwrap_or_default(),
        form: call.question.and_then(|question| Some(question.dialog?.form)),
        call: call.id,
        at,
    }
}
