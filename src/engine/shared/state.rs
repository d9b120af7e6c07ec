//! The little that says where a conversation stands, into which each engine folds its lines.

use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error_line::{Author, ErrorLine};
use super::json::{items, word};
use super::repeats::Repeats;
use super::zone;
use crate::engine::PassInput;
use crate::model::prose::LastWords;
use crate::model::{
    Billing, Dialog, Form, Mark, OwnResume, Part, Question, QuotaWindow, Repetition, Resolution,
    Span, text,
};
use crate::policy::Redactor;

const OPEN_CALLS: usize = 32;
/// How many are kept of the results of its calls, and of its `NEED:` lines.
const KEPT: usize = 8;
/// A line can be newer than the start of a pass. One further ahead than this is taken as written
/// now, or it would outrank every error until then.
pub const AHEAD: Span = Span::secs(10);
/// How long after its own time a line has been seen to reach its file, with room to spare.
const LATE: Span = Span::mins(1);

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TranscriptState {
    pub turn: Turn,
    /// When a line last set `turn`.
    pub since: Option<Timestamp>,
    pub progress_at: Option<Timestamp>,
    pub output_at: Option<Timestamp>,
    /// When a person last typed a prompt, which for a queued one is before its turn began.
    pub prompted_at: Option<Timestamp>,
    /// Those with no result yet: running, or waiting for a person.
    pub calls: Vec<Call>,
    pub resolved: Vec<Resolution>,
    pub flagged: Vec<(Timestamp, String)>,
    /// Of this turn.
    pub words: Option<LastWords>,
    pub last_words: Option<String>,
    /// `last_words` are of the reply whose calls are open, or are yet to be made.
    pub is_leading: bool,
    /// A question of this turn that did not stop it.
    pub aside: Option<String>,
    /// One that this turn has proposed, and whether that text is all of it.
    pub plan: Option<(String, bool)>,
    /// A usage limit that this turn has met: its reset, and its name.
    pub limit: Option<(Timestamp, String)>,
    /// What would undo a failure now, where "continue" would not.
    pub retry_with: Option<String>,
    /// The last prompt's id and text, for an engine that drops it after a failure.
    pub prompt: Option<(String, String)>,
    pub model: Option<String>,
    pub billing: Option<Billing>,
    pub cwd: Option<PathBuf>,
    pub version: Option<String>,
    pub provider: Option<String>,
    pub own_resume: OwnResume,
    /// When its latest turn began, for an engine that sets `turn` with every message.
    pub turn_at: Option<Timestamp>,
    /// When the oldest message that still waits in the CLI's queue was put there.
    pub queued_at: Option<Timestamp>,
    /// The model ended its last reply of its own accord, and asked for no tool.
    pub is_final: bool,
    /// Its process has recorded that it has left this conversation.
    pub is_closed: bool,
    /// It has started a teammate, or has heard from one.
    pub has_team: bool,
    /// It skipped permissions when its mode was last recorded.
    pub bypasses: bool,
    #[serde(skip_serializing_if = "Repeats::is_blank")]
    pub repeats: Repeats,
    /// By their ids, for the subagents that write among its own lines.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subagent_repeats: Vec<(String, Repeats)>,
    /// Of its latest prompt, unless that is better kept from coming back into the box.
    pub prompt_digest: Option<String>,
    pub compacted_at: Option<Timestamp>,
    pub quota: Option<Box<QuotaLog>>,
}

/// What a transcript has said of its subscription's limits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaLog {
    pub windows: Vec<QuotaWindow>,
    /// The conversation's tokens at that reading, which rise only with a reply.
    pub tokens: u64,
    /// When the request was made that first found a window used up.
    pub full_from: Option<Timestamp>,
    /// The last reply that it has had since that one.
    pub past_full_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    #[default]
    None,
    Open,
    /// The model has spoken, and the end of the turn is not on record. An error may still follow.
    Replied,
    Finished,
    Interrupted,
    Failed(ErrorLine),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    /// What it would put to a person, if the transcript shows that.
    pub question: Option<Question>,
    /// It is a question, and no request for leave.
    pub asks: bool,
    /// It stays open for as long as its subagent runs.
    #[serde(default)]
    pub delegates: bool,
}

pub struct Context<'a> {
    pub redactor: &'a Redactor,
    /// The CLI's own, in which it words a reset time, if that is known.
    pub zone: Option<TimeZone>,
    pub now: Timestamp,
    /// That of the line.
    pub at: Timestamp,
    /// Each with its time, and whether the CLI has put words around it.
    pub prompts: Vec<(Timestamp, String, bool)>,
}

impl<'a> Context<'a> {
    /// `zone` is the value of the CLI's `TZ`.
    pub fn new(pass: &PassInput<'a>, zone: Option<&str>) -> Context<'a> {
        let (policy, now) = (pass.policy, pass.now);
        let zone = zone::of_cli(zone, &policy.zone);
        Context { redactor: &policy.redactor, zone, now, at: now, prompts: Vec::new() }
    }

    /// Goes on to a line that gives this as its time.
    pub fn advance(&mut self, time: &str) {
        self.at = time.parse().ok().filter(|at| *at < self.now + AHEAD).unwrap_or(self.now);
    }
}

/// A question with a list of options, each with its `label` and `description`.
pub fn part(question: &Value, redactor: &Redactor) -> Part {
    part_in(question, 20, |value| text::one_line(&redactor.excerpt(word(value))))
}

/// The same with at most so many options, and each text as `words` gives it.
pub fn part_in(question: &Value, most: usize, words: impl Fn(&Value) -> String) -> Part {
    let options = items(&question["options"]).iter().take(most);
    Part {
        text: words(&question["question"]),
        options: options.clone().map(|option| words(&option["label"])).collect(),
        details: options.map(|option| text::clip(&words(&option["description"]), 300)).collect(),
        multi: false,
    }
}

pub fn questions(call: &str, parts: impl IntoIterator<Item = Part>) -> Option<Question> {
    let (mark, parts) = (Mark::Mention(String::new()), Vec::from_iter(parts));
    Question::of_parts(Dialog { parts, ..Dialog::of(call.to_owned(), Form::Questions, mark) })
}

/// Those in a call's `questions`.
pub fn questions_in(call: &str, arguments: &Value, redactor: &Redactor) -> Option<Question> {
    questions(call, items(&arguments["questions"]).iter().map(|it| part(it, redactor)))
}

impl TranscriptState {
    pub fn repetition(&self) -> Option<Box<Repetition>> {
        self.repetition_with([])
    }

    /// The longest, of its own and of those of its subagents that are still at work.
    pub fn repetition_with<'a>(
        &'a self,
        subagents: impl IntoIterator<Item = &'a TranscriptState>,
    ) -> Option<Box<Repetition>> {
        let is_at_work = |it: &&TranscriptState| {
            it.turn == Turn::Open || (it.turn == Turn::Replied && !it.is_final)
        };
        let apart = subagents.into_iter().filter(is_at_work).map(|it| &it.repeats);
        let others = apart.chain(self.subagent_repeats.iter().map(|(_, it)| it));
        let others = others.filter_map(Repeats::repetition);
        let all = others.map(|it| Repetition { in_subagent: true, ..it });
        all.chain(self.repeats.repetition()).max_by_key(|it| it.count).map(Box::new)
    }

    /// Those of this subagent, or with none its own.
    pub fn repeats_of(&mut self, subagent: Option<&str>) -> &mut Repeats {
        let Some(id) = subagent else { return &mut self.repeats };
        let all = &mut self.subagent_repeats;
        let known = all.extract_if(.., |(its, _)| its == id).next();
        all.truncate(KEPT - 1);
        all.insert(0, known.unwrap_or_else(|| (id.to_owned(), Repeats::default())));
        &mut all[0].1
    }

    /// Something has happened that only a turn does.
    pub fn work(&mut self, at: Timestamp) {
        if self.turn != Turn::Open {
            (self.turn, self.since) = (Turn::Open, Some(at));
            (self.words, self.aside, self.plan, self.limit) = Default::default();
        }
        self.progress_at = Some(at);
    }

    /// Whether the present line is from before the end of a turn that is on record already. A CLI
    /// can write the first prompt of a conversation after the error that answered it.
    pub fn is_past(&self, context: &Context) -> bool {
        let has_ended = matches!(self.turn, Turn::Failed(_) | Turn::Finished)
            || (self.turn == Turn::Replied && self.is_final);
        // A time in the future is taken as now, and says nothing of the order.
        let ended_at = self.since.filter(|at| has_ended && *at != context.now);
        ended_at.is_some_and(|at| (at - LATE..at).contains(&context.at))
    }

    /// A prompt that a hook or the CLI itself has made up is not `typed`.
    pub fn hear(&mut self, prompt: String, typed: bool, context: &mut Context) {
        if !self.is_past(context) {
            self.is_leading = false;
            self.work(context.at);
        }
        if typed {
            (self.prompted_at, self.aside) = (Some(context.at), None);
            self.repeats.hear(&prompt, context.at);
            self.subagent_repeats.clear();
        }
        context.prompts.push((context.at, prompt, false));
    }

    pub fn say(&mut self, reply: &str, context: &Context) {
        self.work(context.at);
        self.keep_words(reply, context);
    }

    pub fn keep_words(&mut self, reply: &str, context: &Context) {
        if reply.trim().is_empty() {
            return;
        }
        self.repeats.reply(reply, context.at);
        let reply = context.redactor.reply(reply, KEPT);
        self.flagged.extend(reply.flagged.into_iter().map(|line| (context.at, line)));
        self.flagged.drain(..self.flagged.len().saturating_sub(KEPT));
        (self.words, self.last_words) = (Some(reply.words), Some(reply.excerpt));
        self.is_leading = true;
    }

    /// `question` is set for a call that puts one to a person.
    pub fn call(&mut self, id: &str, question: Option<Question>, at: Timestamp) {
        self.work(at);
        let asks = question.is_some();
        self.open(Call { id: id.to_owned(), asks, delegates: false, question }, at);
    }

    pub fn open(&mut self, call: Call, at: Timestamp) {
        self.output_at = Some(at);
        self.open_aside(call, at);
    }

    /// For a call that is not the main turn's.
    pub fn open_aside(&mut self, call: Call, at: Timestamp) {
        self.progress_at = self.progress_at.max(Some(at));
        if self.calls.len() < OPEN_CALLS && self.calls.iter().all(|open| open.id != call.id) {
            self.calls.push(call);
        }
    }

    /// Ends a call. `answer` is what the model was told, if the call was a question.
    pub fn close(&mut self, id: &str, refused: bool, answer: &str, context: &Context) {
        let Some(index) = self.calls.iter().position(|call| call.id == id) else { return };
        self.progress_at = Some(context.at);
        self.is_leading &= self.calls.len() > 1;
        if self.calls.remove(index).asks {
            let said = if refused { String::new() } else { context.redactor.excerpt(answer) };
            self.resolve(id, Form::Questions, refused, said, context.at);
        }
    }

    pub fn resolve(&mut self, call: &str, form: Form, refused: bool, said: String, at: Timestamp) {
        self.keep_result(Resolution { call: call.into(), at, form: Some(form), refused, said });
    }

    pub fn keep_result(&mut self, result: Resolution) {
        self.resolved.push(result);
        self.resolved.drain(..self.resolved.len().saturating_sub(KEPT));
    }

    pub fn end(&mut self, turn: Turn, at: Timestamp) {
        if turn == Turn::Finished {
            self.output_at = Some(at);
        } else {
            (self.plan, self.is_leading) = (None, false);
        }
        self.calls.clear();
        self.set(turn, at);
    }

    /// A summary has taken the place of the conversation, and of any error at its end.
    pub fn compact(&mut self, at: Timestamp) {
        self.compacted_at = Some(at);
        self.end(Turn::None, at);
    }

    pub fn plan_question(&self) -> Option<String> {
        Some(format!("Implement this plan?\n{}", self.plan.as_ref()?.0))
    }

    pub fn set(&mut self, turn: Turn, at: Timestamp) {
        (self.turn, self.since, self.progress_at) = (turn, Some(at), Some(at));
    }

    pub fn fail(&mut self, message: &str, author: Author, codes: Vec<String>, context: &Context) {
        let stamped = self.limit.as_ref().map(|(at, _)| *at).filter(|at| *at > context.at);
        let error = ErrorLine::new(message, author, codes, context).resetting_at(stamped);
        self.end(Turn::Failed(error), context.at);
    }

    /// A clock that was set back leaves these in the future, where nothing would be later. What
    /// was from before `attached_at` stays before it, so an inherited error is still one.
    pub fn pull_back(&mut self, now: Timestamp, attached_at: Timestamp) {
        for at in [&mut self.since, &mut self.progress_at].into_iter().flatten() {
            if (now..attached_at).contains(at) {
                *at = now - Span::millis(1);
            } else if *at > now + AHEAD {
                *at = now;
            }
        }
        self.progress_at = self.progress_at.min(Some(now));
    }
}
