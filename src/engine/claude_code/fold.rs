//! Folds a transcript's lines into its state. Every message sets the turn: `Open` is a prompt or a
//! tool's result, and `None` a summary, which leaves any earlier error behind.

use jiff::Timestamp;
use serde_json::Value;

use super::line::Line;
use super::usage::billing;
use super::{call, inbox};
use crate::engine::shared::{AHEAD, Author, Context, ErrorLine, SETTLE, TranscriptState, Turn};
use crate::host::tail;
use crate::model::prose::LastWords;
use crate::model::{OwnResume, Span};

const ERROR_WITHIN: Span = Span::millis(300);

/// Older versions put a subagent's lines among its parent's.
pub fn main(state: &mut TranscriptState, line: tail::Line, context: &mut Context) {
    take(state, line, context, |line| !line.is_sidechain.is_true());
}

pub fn subagent(state: &mut TranscriptState, line: tail::Line, context: &mut Context) {
    take(state, line, context, |_| true);
}

/// From when its turn counts as over, if nothing follows. A subagent, and a lead while it has a
/// team, record no end; and an error comes a moment after the text that it cut short.
pub fn over_at(state: &TranscriptState) -> Option<Timestamp> {
    let wait = if state.is_final { ERROR_WITHIN } else { SETTLE };
    match state.turn {
        Turn::Open => None,
        Turn::Replied => state.since.filter(|_| state.calls.is_empty()).map(|at| at + wait),
        _ => state.since.map(|at| at - AHEAD),
    }
}

/// Counts a last reply as output once no error can follow it, for a turn whose end is not recorded.
pub fn note_output(state: &mut TranscriptState, now: Timestamp) {
    let is_whole = state.turn == Turn::Replied && state.is_final;
    if is_whole && state.since.is_some_and(|at| now >= at + SETTLE) {
        state.output_at = state.since;
    }
}

type Filter = fn(&Line) -> bool;

fn take(state: &mut TranscriptState, line: tail::Line, context: &mut Context, is_own: Filter) {
    let text = String::from_utf8_lossy;
    match line {
        tail::Line::Whole(json) => {
            if let Some(line) = serde_json::from_str(&text(json)).ok().filter(is_own) {
                take_line(state, &line, context);
            }
        }
        tail::Line::Head(head) => {
            take_head(state, &text(&head[..head.len().min(1000)]), context.now)
        }
    }
}

/// A line too long to parse has its type after its message, but still shows who spoke.
fn take_head(state: &mut TranscriptState, start: &str, now: Timestamp) {
    let in_conversation =
        start.contains(r#""parentUuid":"#) || start.starts_with(r#"{"type":"user""#);
    if in_conversation && start.contains(r#""role":"assistant""#) {
        state.words = Some(LastWords::Statement("(a reply too long to read)".into()));
        state.is_final = false;
        state.set(Turn::Replied, now);
        state.repeats.start_again(now);
    } else if in_conversation && start.contains(r#""message":{"role":"user""#) {
        state.end(Turn::Open, now);
        state.repeats.start_again(now);
    }
}

fn take_line(state: &mut TranscriptState, line: &Line, context: &mut Context) {
    context.advance(line.timestamp.word());
    let (at, content) = (context.at, || line.content.text().unwrap_or_default());
    state.is_closed = line.leaves_closed(state.is_closed);
    if line.permission_mode.is_present() {
        state.bypasses = line.permission_mode.word() == inbox::BYPASS;
    }
    match (line.kind.word(), line.subtype.word()) {
        ("user", _) => take_user(state, line, context),
        ("assistant", _) => take_assistant(state, line, context),
        ("system", "turn_duration") if state.turn == Turn::Replied => {
            (state.turn, state.output_at) = (Turn::Finished, state.since);
        }
        ("system", "informational") => take_notice(state, &content().to_lowercase()),
        ("system", "local_command") => {
            context.prompts.extend(typed_command(&content()).map(|typed| (at, typed, false)));
        }
        ("queue-operation", _) if line.operation.word() == "enqueue" => {
            state.queued_at = state.queued_at.or(Some(at));
            // A queued text can join the turn, and then has no line of its own.
            // That of a plugin is not recorded here.
            if line.content.is_present() && !is_from_stop_hook(&content()) {
                state.repeats.hear(&content(), at);
            }
            context.prompts.push((at, content(), true));
        }
        ("queue-operation", _) if line.operation.word() != "dequeue" => state.queued_at = None,
        ("api-request-route", _) => state.billing = Some(billing(line.credential.word())),
        _ => {}
    }
}

/// These come before or after the error line that they belong to.
fn take_notice(state: &mut TranscriptState, notice: &str) {
    if notice.contains("automatic continue cancel") {
        state.own_resume = OwnResume::Cancelled;
    } else if notice.contains("automatic continue stopped") {
        state.own_resume = OwnResume::Unarmed;
    } else if notice.contains("continue automatically")
        || notice.contains("continuing automatically at")
    {
        state.own_resume = OwnResume::Armed;
    }
}

fn take_user(state: &mut TranscriptState, line: &Line, context: &mut Context) {
    let (at, (blocks, text)) = (context.at, line.message().content());
    let mut results = Vec::from_iter(blocks.iter().map(|block| block.tool_use_id.word()));
    results.retain(|id| !id.is_empty());
    let is_past = state.is_past(context);
    let turn = if !results.is_empty() {
        let has_spawned = || {
            let result = line.tool_use_result.parse::<Value>();
            result.is_some_and(|result| result["status"] == "teammate_spawned")
        };
        state.has_team |= state.calls.iter().any(|call| call.delegates) && has_spawned();
        for block in &blocks {
            state.repeats.result(block.tool_use_id.word(), || block.result(), at);
        }
        let ended = state.calls.extract_if(.., |call| results.contains(&call.id.as_str()));
        for call in Vec::from_iter(ended) {
            state.keep_result(call::resolve(call, line, at, context.redactor));
        }
        Turn::Open
    } else if line.is_compact_summary.is_true() {
        state.compacted_at = Some(at);
        Turn::None
    } else if text.starts_with("[Request interrupted by user") {
        Turn::Interrupted
    } else {
        let command = typed_command(&text);
        let local =
            command.is_some() || text.starts_with("<local-command") || text.starts_with("<bash-");
        let framed = line.is_meta.is_true() || text.contains("<pasted_content");
        let starts_turn = line.origin.is_present() || !(local || line.is_meta.is_true());
        // Like a prompt in print mode, a message within a team has no origin.
        let is_from_team = !line.origin.is_present() && text.contains("<teammate-message ");
        if is_from_stop_hook(&text) && (line.is_meta.is_true() || line.origin.is_present()) {
            state.repeats.self_start(&text, at);
        } else if starts_turn && !is_past {
            state.repeats.hear(&text, at);
        }
        if starts_turn || command.is_some() {
            context.prompts.push((at, command.unwrap_or(text), framed));
        }
        if !starts_turn {
            return;
        }
        let (origin, typed_at) =
            (line.origin.parse::<Value>(), state.queued_at.take().unwrap_or(at));
        if !is_from_team && origin.is_none_or(|origin| origin["kind"] == "human") {
            state.prompted_at = Some(typed_at);
        }
        (state.turn_at, state.has_team) = (Some(at), state.has_team || is_from_team);
        if !is_past {
            note_output(state, at);
            state.own_resume = OwnResume::Unarmed;
        }
        Turn::Open
    };
    if is_past {
        return;
    }
    if results.is_empty() {
        state.calls.clear();
    }
    state.set(turn, at);
}

/// The second is from a hook that runs in the background, and wakes the session.
fn is_from_stop_hook(prompt: &str) -> bool {
    prompt.starts_with("Stop hook feedback") || prompt.contains("Stop hook blocking error")
}

fn take_assistant(state: &mut TranscriptState, line: &Line, context: &Context) {
    let message = line.message();
    let (blocks, text) = message.content();
    if line.is_api_error_message.is_true() {
        return state.end(Turn::Failed(error_line(line, &text, context)), context.at);
    }
    // The CLI's own filler, such as "No response requested." on a resume.
    if message.model.word() == "<synthetic>" {
        return;
    }
    // It is text that the error cut short.
    if matches!(state.turn, Turn::Failed(_)) && state.is_past(context) {
        return;
    }
    for block in blocks.iter().filter(|block| block.kind.word() == "tool_use") {
        call::open(state, block, context);
    }
    // Each block of a reply is a line, and one with no text leaves the words of those before it.
    state.words.take_if(|_| state.turn != Turn::Replied || !text.is_empty());
    state.keep_words(&text, context);
    state.is_final = message.stop_reason.word() == "end_turn";
    state.set(Turn::Replied, context.at);
}

/// What a person typed for a slash or shell command, out of the tags in which it is recorded.
pub fn typed_command(recorded: &str) -> Option<String> {
    let inside = |tag: &str| {
        let (_, rest) =
            recorded.split_once(&format!("<{tag}>")).filter(|_| recorded.starts_with('<'))?;
        Some(rest.split_once(&format!("</{tag}>"))?.0)
    };
    let slash = inside("command-name")
        .map(|name| format!("{name} {}", inside("command-args").unwrap_or("")));
    slash.or_else(|| Some(format!("!{}", inside("bash-input")?)))
}

fn error_line(line: &Line, text: &str, context: &Context) -> ErrorLine {
    let (at, quota) = (context.at, line.quota_limits.parse::<Value>().unwrap_or_default());
    let epoch = quota["resetsAt"].as_i64().and_then(|epoch| Timestamp::from_second(epoch).ok());
    let plausible = |reset: &Timestamp| *reset < at + Span::hours(366 * 24);
    let codes = [line.error, line.api_error, line.api_error_type, line.api_error_status];
    let codes = codes.into_iter().filter_map(|code| code.text()).collect();
    let error = ErrorLine::new(text, author(text), codes, context);
    ErrorLine {
        id: line.uuid.text().or(error.id.clone()),
        limit: quota["rateLimitType"].as_str().map(str::to_owned),
        ..error.resetting_at(epoch.filter(plausible))
    }
}

/// The CLI puts these words before whatever it passes on.
pub fn author(error: &str) -> Author {
    Author::of(!error.contains("API Error"))
}
