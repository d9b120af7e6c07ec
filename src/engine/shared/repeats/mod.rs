//! Counts how often a conversation has taken the same step with nothing new in between. A step is a
//! call with its result, or a turn that started by itself and made no call. Going by what is new,
//! and not by order, finds cycles and parallel calls as it does a single call.

mod digest;
pub mod subagents;
mod waits;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::waits::Manner;
use crate::model::{Repetition, Span, text};
use crate::policy::Redactor;

/// How many different steps a cycle can have.
const STEPS: usize = 8;
/// The first result of a call is not looked at, so that work which never repeats costs nothing.
/// Only the third shows that two were the same.
const FEWEST: u32 = 3;
/// Characters of a call that are shown.
const SHOWN: usize = 160;
/// A reply that is longer than this is work, even with no call.
const SHORT_REPLY: usize = 600;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Repeats {
    /// The latest last.
    steps: Vec<Step>,
    /// The calls that have no result yet.
    open: Vec<Open>,
    /// A call whose result was only that its command runs on.
    #[serde(skip_serializing_if = "Option::is_none")]
    running: Option<Box<Open>>,
    /// When it last did something new.
    since: Timestamp,
    has_called: bool,
    /// A turn has started by itself since its last prompt.
    restarts: bool,
    /// When this turn last had a reply, and the digest of that if it was long.
    reply: Option<(Timestamp, u64)>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Step {
    call: u64,
    /// Set once it has come again.
    again: Option<Box<Again>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Again {
    result: u64,
    /// How often it has been taken since anything was new.
    count: u32,
    at: Timestamp,
    /// `None` for a turn with no call.
    shown: Option<String>,
    has_failed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Open {
    id: String,
    call: u64,
    at: Timestamp,
    manner: Manner,
    shown: String,
    /// Its result comes in pieces, which are cut in other places each time.
    is_pieced: bool,
}

impl Repeats {
    pub fn is_blank(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn repetition(&self) -> Option<Repetition> {
        let repeated = || self.steps.iter().filter_map(|step| step.again.as_deref());
        let count = repeated().map(|it| it.count).max().filter(|&count| count >= FEWEST)?;
        let cycle = || repeated().filter(|it| it.count > 0);
        let mut calls = Vec::from_iter(cycle().filter_map(|it| it.shown.clone()));
        calls.sort();
        calls.dedup();
        let at = cycle().map(|it| it.at).max()?;
        let Repeats { since, restarts, .. } = *self;
        Some(Repetition { calls, count, since, at, restarts, ..Repetition::default() })
    }

    /// Someone has said something to it, or it has done what cannot be compared.
    pub fn start_again(&mut self, at: Timestamp) {
        *self = Repeats { since: at, ..Repeats::default() };
    }

    /// Our own notice is no reason to do the same again.
    pub fn hear(&mut self, prompt: &str, at: Timestamp) {
        if !prompt.contains(Repetition::NOTICE) {
            self.start_again(at);
        }
    }

    pub fn reply(&mut self, words: &str, at: Timestamp) {
        self.reply = Some((at, if words.len() > SHORT_REPLY { digest::of(words) } else { 0 }));
    }

    /// A hook or a goal has begun a turn, so the one before it is over.
    pub fn self_start(&mut self, prompt: &str, at: Timestamp) {
        if prompt.contains(Repetition::NOTICE) {
            return;
        }
        let (has_called, reply) = (std::mem::take(&mut self.has_called), self.reply.take());
        self.restarts = true;
        let (replied_at, reply) = reply.unwrap_or((at, 0));
        // A hook that holds the turn until there is work is a worker's way to wait.
        if Span::between(replied_at, at) >= waits::BLOCKS && !digest::shows_failure(prompt) {
            return self.note_news(at);
        }
        if !has_called {
            // Hooks number their rounds.
            let call = digest::of(prompt.replace(|it: char| it.is_ascii_digit(), ""));
            if self.is_known(call, at) {
                self.take(
                    call,
                    Again { result: reply, count: 1, at, shown: None, has_failed: false },
                );
            }
        }
    }

    pub fn call(
        &mut self,
        id: &str,
        tool: &str,
        input: &Value,
        at: Timestamp,
        redactor: &Redactor,
    ) {
        self.has_called = true;
        if let Some(running) = self.running.take().filter(|_| waits::reads_on(tool, input)) {
            return self.open.push(Open { id: id.into(), is_pieced: true, ..*running });
        }
        let call = digest::of_call(tool, input);
        if self.is_known(call, at) {
            // Like calls side by side are one step.
            self.open.retain(|open| open.call != call);
            self.open.drain(..self.open.len().saturating_sub(STEPS));
            let subject = waits::file(input).map(String::from).or_else(|| waits::command(input));
            let shown = format!("{tool}: {}", subject.unwrap_or_else(|| input.to_string()));
            let shown = text::one_line(&redactor.clip(&shown, SHOWN));
            let manner = waits::manner(tool, input);
            self.open.push(Open { id: id.into(), call, at, manner, shown, is_pieced: false });
        }
    }

    /// `result` is asked for only if the call is one that has been made before.
    pub fn result(&mut self, id: &str, result: impl FnOnce() -> String, at: Timestamp) {
        let Some(open) = self.open.extract_if(.., |open| open.id == id).next() else { return };
        let result = result();
        if waits::is_cut_short(&result) {
            return;
        }
        if open.manner == Manner::Plain && waits::still_runs(&result) {
            self.running = Some(open.into());
            return;
        }
        let before = self.steps.last().and_then(|it| it.again.as_ref()?.shown.as_deref());
        let is_output = open.manner == Manner::ReadsLog && before.is_some_and(waits::writes_log);
        let manner = if is_output { Manner::Plain } else { open.manner };
        if !waits::is_wait(manner, &result, Span::between(open.at, at)) {
            let (shown, has_failed) = (Some(open.shown), digest::shows_failure(&result));
            let result =
                digest::of_result(if open.is_pieced { digest::end(&result) } else { &result });
            return self.take(open.call, Again { result, count: 1, at, shown, has_failed });
        }
        let has_failures = self.steps.iter().flat_map(|it| &it.again).any(|it| it.has_failed);
        if !(open.manner == Manner::Naps && has_failures) {
            self.note_news(at);
        }
    }

    /// One that is not is noted as new.
    fn is_known(&mut self, call: u64, at: Timestamp) -> bool {
        let is_known = self.steps.iter().any(|step| step.call == call);
        if !is_known {
            self.add(Step { call, again: None }, at);
        }
        is_known
    }

    fn take(&mut self, call: u64, mut again: Again) {
        let is_it = |step: &mut Step| {
            step.call == call && step.again.as_ref().is_none_or(|it| it.result == again.result)
        };
        let Some(before) = self.steps.extract_if(.., is_it).next() else {
            let at = again.at;
            return self.add(Step { call, again: Some(again.into()) }, at);
        };
        again.count = before.again.map_or(1, |it| it.count).saturating_add(1);
        self.steps.push(Step { call, again: Some(again.into()) });
    }

    fn add(&mut self, step: Step, at: Timestamp) {
        self.note_news(at);
        self.steps.push(step);
        self.steps.drain(..self.steps.len().saturating_sub(STEPS));
    }

    fn note_news(&mut self, at: Timestamp) {
        self.since = at;
        self.steps.iter_mut().flat_map(|step| &mut step.again).for_each(|it| it.count = 0);
    }
}
