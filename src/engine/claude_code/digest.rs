//! Folds a transcript, line by line, into the little that says where the conversation stands.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::{self, Call};
use super::line::{Line, Message};
use crate::engine::reset;
use crate::host::tail;
use crate::model::prose::LastWords;
use crate::model::{Billing, OwnResume, Resolution, Span};
use crate::policy::Redactor;

const OPEN_CALLS: usize = 32;
const RESOLUTIONS: usize = 8;
const FLAGGED: usize = 5;
/// A line can be newer than the start of a pass. One further ahead than this is taken as written
/// now, or it would outrank every error until then.
const AHEAD: Span = Span::secs(10);
const ERROR_WITHIN: Span = Span::millis(300);
/// The transcript follows the registry: an error line lands after the status has turned idle.
pub const SETTLE: Span = Span::secs(2);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Digest {
    /// The last message, and its time.
    pub last: Option<(Last, Timestamp)>,
    /// Tool calls with no result yet: running, or waiting for a person.
    pub open: Vec<Call>,
    /// Those of the latest calls, oldest first.
    pub resolved: Vec<Resolution>,
    /// The latest `NEED:` lines.
    pub flagged: Vec<(Timestamp, String)>,
    pub output_at: Option<Timestamp>,
    pub own_resume: OwnResume,
    pub billing: Option<Billing>,
    pub last_words: Option<String>,
    /// When a person last typed a prompt, which for a queued one is before its turn began.
    pub prompted_at: Option<Timestamp>,
    /// When its latest turn began.
    pub turn_at: Option<Timestamp>,
    /// The model ended its last reply of its own accord, and asked for no tool.
    is_final: bool,
    /// Its process has left it, by `/clear` or by exiting. Older versions do not record that.
    pub is_closed: bool,
    /// It has started a teammate, or has heard from one.
    pub has_team: bool,
    /// When the oldest message that still waits in the CLI's queue was put there.
    queued_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Last {
    /// A prompt or a tool result, which the model has yet to answer.
    Input,
    Interrupt,
    /// The conversation was summed up, which leaves any earlier error behind.
    Summary,
    Reply {
        words: LastWords,
        /// The end of the turn is on record. Until then an error may still follow.
        ended: bool,
    },
    Error(ErrorLine),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ErrorLine {
    pub id: String,
    pub text: String,
    pub codes: Vec<String>,
    pub resets_at: Option<Timestamp>,
    pub limit: Option<String>,
}

/// What the reading of a line needs, and the prompts that it has come across.
pub struct Context<'a> {
    pub redactor: &'a Redactor,
    /// The CLI's own, in which it words a reset time.
    pub zone: &'a TimeZone,
    pub now: Timestamp,
    /// The file is a subagent's.
    pub sidechain: bool,
    /// Each with its time, and whether the CLI has put words around it.
    pub prompts: Vec<(Timestamp, String, bool)>,
}

impl Digest {
    pub fn take(&mut self, line: tail::Line, context: &mut Context) {
        match line {
            tail::Line::Whole(json) => {
                if let Ok(line) = serde_json::from_str(&String::from_utf8_lossy(json)) {
                    self.take_line(&line, context);
                }
            }
            tail::Line::Head(head) => {
                self.take_head(&String::from_utf8_lossy(&head[..head.len().min(1000)]), context.now)
            }
        }
    }

    /// From when its turn counts as over, if nothing follows. A subagent, and a lead while it has a
    /// team, record no end; and an error comes a moment after the text that it cut short.
    pub fn over_at(&self) -> Option<Timestamp> {
        match self.last.as_ref()? {
            (Last::Input, _) => None,
            (Last::Reply { ended: false, .. }, at) => self
                .open
                .is_empty()
                .then(|| *at + if self.is_final { ERROR_WITHIN } else { SETTLE }),
            (_, at) => Some(*at - AHEAD),
        }
    }

    /// A clock that was set back leaves what has been read in the future.
    pub fn pull_back(&mut self, now: Timestamp) {
        let times = self.last.iter_mut().map(|(_, at)| at);
        times.filter(|at| **at > now + AHEAD).for_each(|at| *at = now);
    }

    /// A line too long to parse still shows, near its start, whether the conversation moved on.
    fn take_head(&mut self, start: &str, now: Timestamp) {
        let in_conversation =
            start.contains(r#""parentUuid":"#) || start.starts_with(r#"{"type":"user""#);
        if in_conversation && start.contains(r#""role":"assistant""#) {
            let words = LastWords::Statement("(a reply too long to read)".into());
            self.last = Some((Last::Reply { words, ended: false }, now));
            self.is_final = false;
        } else if in_conversation && start.contains(r#""message":{"role":"user""#) {
            self.open.clear();
            self.last = Some((Last::Input, now));
        }
    }

    fn take_line(&mut self, line: &Line, context: &mut Context) {
        if line.is_sidechain.is_true() && !context.sidechain {
            return;
        }
        let at = line.timestamp.parse().filter(|at| *at < context.now + AHEAD);
        let at = at.unwrap_or(context.now);
        let content = || line.content.text().unwrap_or_default();
        self.is_closed = line.leaves_closed(self.is_closed);
        match (line.kind.word(), line.subtype.word()) {
            ("user", _) => self.take_user(line, at, context),
            ("assistant", _) => self.take_assistant(line, at, context),
            ("system", "turn_duration") => {
                if let Some((Last::Reply { ended, .. }, replied_at)) = &mut self.last {
                    (*ended, self.output_at) = (true, Some(*replied_at));
                }
            }
            ("system", "informational") => self.take_notice(&content().to_lowercase()),
            ("system", "local_command") => {
                context.prompts.extend(typed_command(&content()).map(|typed| (at, typed, false)));
            }
            ("queue-operation", _) if line.operation.word() == "enqueue" => {
                self.queued_at = self.queued_at.or(Some(at));
                context.prompts.push((at, content(), true));
            }
            ("queue-operation", _) if line.operation.word() != "dequeue" => self.queued_at = None,
            ("api-request-route", _) => {
                self.billing = Some(super::usage::billing(line.credential.word()));
            }
            _ => {}
        }
    }

    /// These come before or after the error line that they belong to.
    fn take_notice(&mut self, notice: &str) {
        if notice.contains("automatic continue cancel") {
            self.own_resume = OwnResume::Cancelled;
        } else if notice.contains("automatic continue stopped") {
            self.own_resume = OwnResume::Unarmed;
        } else if notice.contains("continue automatically")
            || notice.contains("continuing automatically at")
        {
            self.own_resume = OwnResume::Armed;
        }
    }

    fn take_user(&mut self, line: &Line, at: Timestamp, context: &mut Context) {
        let message: Message = line.message.parse().unwrap_or_default();
        let blocks = message.blocks();
        let text = message.text(&blocks);
        let results: Vec<&str> = blocks
            .iter()
            .map(|block| block.tool_use_id.word())
            .filter(|id| !id.is_empty())
            .collect();
        let last = if !results.is_empty() {
            let has_spawned = || {
                let result = line.tool_use_result.parse::<Value>();
                result.is_some_and(|result| result["status"] == "teammate_spawned")
            };
            self.has_team |= self.open.iter().any(Call::is_delegation) && has_spawned();
            let ended = self.open.extract_if(.., |call| results.contains(&call.id.as_str()));
            self.resolved
                .extend(ended.map(|ended| call::resolve(ended, line, at, context.redactor)));
            self.resolved.drain(..self.resolved.len().saturating_sub(RESOLUTIONS));
            Last::Input
        } else if line.is_compact_summary.is_true() {
            Last::Summary
        } else if text.starts_with("[Request interrupted by user") {
            Last::Interrupt
        } else {
            let command = typed_command(&text);
            let local = command.is_some()
                || text.starts_with("<local-command")
                || text.starts_with("<bash-");
            let framed = line.is_meta.is_true() || text.contains("<pasted_content");
            let starts_turn = line.origin.is_present() || !(local || line.is_meta.is_true());
            // Like a prompt in print mode, a message within a team has no origin.
            let is_from_team = !line.origin.is_present() && text.contains("<teammate-message ");
            if starts_turn || command.is_some() {
                context.prompts.push((at, command.unwrap_or(text), framed));
            }
            if !starts_turn {
                return;
            }
            let (origin, typed_at) =
                (line.origin.parse::<Value>(), self.queued_at.take().unwrap_or(at));
            if !is_from_team && origin.is_none_or(|origin| origin["kind"] == "human") {
                self.prompted_at = Some(typed_at);
            }
            (self.turn_at, self.has_team) = (Some(at), self.has_team || is_from_team);
            self.own_resume = OwnResume::Unarmed;
            Last::Input
        };
        if results.is_empty() {
            self.open.clear();
        }
        self.last = Some((last, at));
    }

    fn take_assistant(&mut self, line: &Line, at: Timestamp, context: &Context) {
        let message: Message = line.message.parse().unwrap_or_default();
        let blocks = message.blocks();
        let text = message.text(&blocks);
        if line.is_api_error_message.is_true() {
            self.open.clear();
            self.last = Some((Last::Error(error_line(line, &text, at, context)), at));
            return;
        }
        // The CLI's own filler, such as "No response requested." on a resume.
        if message.model.word() == "<synthetic>" {
            return;
        }
        for block in blocks.iter().filter(|block| block.kind.word() == "tool_use") {
            self.output_at = Some(at);
            if self.open.len() < OPEN_CALLS {
                self.open.push(Call::of(block, context.redactor));
            }
        }
        let reply = context.redactor.reply(&text, FLAGGED);
        self.flagged.extend(reply.flagged.into_iter().map(|line| (at, line)));
        self.flagged.drain(..self.flagged.len().saturating_sub(FLAGGED));
        if !text.trim().is_empty() {
            self.last_words = Some(reply.excerpt);
        }
        self.is_final = message.stop_reason.word() == "end_turn";
        let words = match self.last.take() {
            Some((Last::Reply { words, ended: false }, _)) if text.is_empty() => words,
            _ => reply.words,
        };
        self.last = Some((Last::Reply { words, ended: false }, at));
    }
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

fn error_line(line: &Line, text: &str, at: Timestamp, context: &Context) -> ErrorLine {
    let quota: Value = line.quota_limits.parse().unwrap_or_default();
    let epoch = quota["resetsAt"].as_i64().and_then(|epoch| Timestamp::from_second(epoch).ok());
    let plausible = |reset: &Timestamp| *reset < at + Span::hours(366 * 24);
    let codes = [line.error, line.api_error, line.api_error_type, line.api_error_status];
    ErrorLine {
        id: line.uuid.text().unwrap_or_else(|| at.to_string()),
        text: context.redactor.excerpt(text),
        codes: codes.into_iter().filter_map(|code| code.text()).collect(),
        resets_at: epoch.filter(plausible).or_else(|| reset::resolve(text, at, context.zone)),
        limit: quota["rateLimitType"].as_str().map(str::to_owned),
    }
}
