//! Folds a log into the little that says where its conversation stands.

use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::{World, reset};
use crate::host::tail::{Cursor, Line, Progress};
use crate::model::prose::LastWords;
use crate::model::{Billing, Dialog, Form, Mark, Part, Question, Resolution, Span, text};
use crate::policy::Redactor;

/// A log that is new to us is read from this near its end, and from further back only if that does
/// not show how its last turn stands.
const FIRST_WINDOW: u64 = 512 << 10;
const LONGEST_LINE: usize = 1 << 20;
/// How many are kept of its open calls, their results and its `NEED:` lines.
const KEPT: usize = 8;
/// A line further ahead than this is taken as written now, or it would outrank all until then.
const AHEAD: Span = Span::secs(10);

/// Takes one line, with its time.
pub type Fold = fn(&mut Story, &Value, &mut Context);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Story {
    pub turn: Turn,
    /// When the turn began, or ended.
    pub since: Option<Timestamp>,
    pub progress_at: Option<Timestamp>,
    pub output_at: Option<Timestamp>,
    pub prompted_at: Option<Timestamp>,
    /// Those with no result yet: running, or waiting for a person.
    pub calls: Vec<Call>,
    pub resolved: Vec<Resolution>,
    pub flagged: Vec<(Timestamp, String)>,
    /// Of this turn.
    pub words: Option<LastWords>,
    pub last_words: Option<String>,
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
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    #[default]
    None,
    Open,
    Finished,
    Interrupted,
    Failed {
        text: String,
        codes: Vec<String>,
        resets_at: Option<Timestamp>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    /// Set if the log shows that it waits for a person.
    pub question: Option<Question>,
    /// It is a question, and no request for leave.
    pub asks: bool,
}

pub struct Context<'a> {
    pub redactor: &'a Redactor,
    /// The CLI's own, in which it words a reset time.
    pub zone: &'a TimeZone,
    pub now: Timestamp,
    /// That of the line.
    pub at: Timestamp,
    pub prompts: Vec<(Timestamp, String)>,
}

impl<'a> Context<'a> {
    pub fn new(world: &World<'a>) -> Context<'a> {
        let (policy, now) = (world.policy, world.now);
        Context {
            redactor: &policy.redactor,
            zone: &policy.zone,
            now,
            at: now,
            prompts: Vec::new(),
        }
    }
}

pub fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Of tokens. No reply has more, and no sum of these can overflow.
pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0).min(u32::MAX.into())
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string, or the texts of a list of parts.
pub fn content(value: &Value) -> String {
    let parts = items(value).iter().map(|part| word(&part["text"]));
    parts.chain(value.as_str()).collect()
}

/// A question with a list of options, each with its `label` and `description`.
pub fn part(question: &Value, redactor: &Redactor) -> Part {
    let words = |value: &Value| text::one_line(&redactor.excerpt(word(value)));
    let options = items(&question["options"]).iter().take(20);
    Part {
        text: words(&question["question"]),
        options: options.clone().map(|option| words(&option["label"])).collect(),
        details: options.map(|option| text::clip(&words(&option["description"]), 300)).collect(),
        multi: false,
    }
}

pub fn questions(call: &str, parts: Vec<Part>) -> Option<Question> {
    let mark = Mark::Mention(String::new());
    Question::of_parts(Dialog { parts, ..Dialog::of(call.to_owned(), Form::Questions, mark) })
}

impl Story {
    /// Something has happened that only a turn does.
    pub fn work(&mut self, at: Timestamp) {
        if self.turn != Turn::Open {
            (self.turn, self.since) = (Turn::Open, Some(at));
            (self.words, self.aside, self.plan, self.limit) = Default::default();
        }
        self.progress_at = Some(at);
    }

    /// A prompt that a hook or the CLI itself has made up is not `typed`.
    pub fn hear(&mut self, prompt: String, typed: bool, context: &mut Context) {
        self.work(context.at);
        if typed {
            (self.prompted_at, self.aside) = (Some(context.at), None);
        }
        context.prompts.push((context.at, prompt));
    }

    pub fn say(&mut self, reply: &str, context: &Context) {
        self.work(context.at);
        if reply.trim().is_empty() {
            return;
        }
        let reply = context.redactor.reply(reply, KEPT);
        self.flagged.extend(reply.flagged.into_iter().map(|line| (context.at, line)));
        self.flagged.drain(..self.flagged.len().saturating_sub(KEPT));
        (self.words, self.last_words) = (Some(reply.words), Some(reply.excerpt));
    }

    /// `question` is set for a call that puts one to a person.
    pub fn call(&mut self, id: &str, question: Option<Question>, at: Timestamp) {
        self.work(at);
        self.output_at = Some(at);
        if self.calls.len() < 4 * KEPT && self.calls.iter().all(|call| call.id != id) {
            self.calls.push(Call { id: id.to_owned(), asks: question.is_some(), question });
        }
    }

    /// Ends a call. `answer` is what the model was told, if the call was a question.
    pub fn close(&mut self, id: &str, refused: bool, answer: &str, context: &Context) {
        let Some(index) = self.calls.iter().position(|call| call.id == id) else { return };
        self.progress_at = Some(context.at);
        if self.calls.remove(index).asks {
            let said = if refused { String::new() } else { context.redactor.excerpt(answer) };
            self.resolve(id, Form::Questions, refused, said, context.at);
        }
    }

    pub fn resolve(&mut self, call: &str, form: Form, refused: bool, said: String, at: Timestamp) {
        self.resolved.push(Resolution { call: call.into(), at, form: Some(form), refused, said });
        self.resolved.drain(..self.resolved.len().saturating_sub(KEPT));
    }

    pub fn end(&mut self, turn: Turn, at: Timestamp) {
        if turn == Turn::Finished {
            self.output_at = Some(at);
        } else {
            self.plan = None;
        }
        self.calls.clear();
        (self.turn, self.since, self.progress_at) = (turn, Some(at), Some(at));
    }

    pub fn fail(&mut self, message: &str, codes: Vec<String>, context: &Context) {
        let stamped = self.limit.as_ref().map(|(at, _)| *at).filter(|at| *at > context.at);
        let resets_at = stamped.or_else(|| reset::resolve(message, context.at, context.zone));
        let text = context.redactor.excerpt(message);
        self.end(Turn::Failed { text, codes, resets_at }, context.at);
    }

    fn take(&mut self, line: Line, fold: Fold, context: &mut Context) {
        let Line::Whole(json) = line else { return };
        let Ok(line) = serde_json::from_str::<Value>(&String::from_utf8_lossy(json)) else {
            return;
        };
        let at = word(&line["timestamp"]).parse().ok();
        context.at = at.filter(|at| *at < context.now + AHEAD).unwrap_or(context.now);
        fold(self, &line, context);
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Log {
    pub path: PathBuf,
    cursor: Option<Cursor>,
    window: u64,
}

impl Log {
    pub fn new(path: &Path) -> Log {
        Log { path: super::storable(path.to_owned()), cursor: None, window: FIRST_WINDOW }
    }

    /// Whether the story has reached the end of the file.
    pub fn read(
        &mut self,
        story: &mut Story,
        fold: Fold,
        context: &mut Context,
        budget: &mut u64,
    ) -> io::Result<bool> {
        loop {
            let cursor = match &mut self.cursor {
                Some(cursor) => cursor,
                None => {
                    let cursor = Cursor::near_end(&self.path, self.window)?;
                    *story = Story::default();
                    if !cursor.has_seen_all() {
                        // The first line says where it runs. A budget of one byte reads one line.
                        let take = |line: Line| story.take(line, fold, context);
                        Cursor::default().read(&self.path, LONGEST_LINE, &mut 1, take)?;
                    }
                    self.cursor.insert(cursor)
                }
            };
            let take = |line: Line| story.take(line, fold, context);
            match cursor.read(&self.path, LONGEST_LINE, budget, take)? {
                Progress::Behind => return Ok(false),
                Progress::UpToDate if story.since.is_some() || cursor.has_seen_all() => {
                    return Ok(true);
                }
                Progress::UpToDate => self.window = self.window.saturating_mul(16),
                Progress::Rewritten => self.window = FIRST_WINDOW,
            }
            self.cursor = None;
        }
    }
}
