//! The interpreter for a CLI that has no file that says what it is doing. Its transcript says
//! whether a turn is open, and its screen tells waiting from working.

mod verdict;

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::exit::{SERVER_LINGERS, is_gone, is_hung_up};
use super::interpreter::{Clues, Interpreter, Verdict};
use super::session::Cli;
use super::snapshot::{SETTLE, Schedule, Signs};
use super::source::TranscriptFile;
use super::state::{TranscriptState, Turn};
use super::{asked, files, menu, sighting};
use crate::engine::{PassInput, Reading, View};
use crate::host::process::{self, Environment, Facts};
use crate::host::screen::Screen;
use crate::model::{Ability, Activity, Fault, Form, Question, Route, Routes, Sighting, Span};
use crate::policy::Dialect;

/// A process is gone a moment before its shell or its tmux server is.
const LINGERS: Span = Span::millis(400);
/// A one-shot run has its transcript this soon after its start, and exits this soon after its turn.
const LOGS_WITHIN: Span = Span::secs(10);
const EXITS_WITHIN: Span = Span::secs(1);

#[derive(Default, Serialize, Deserialize)]
pub struct ByTranscript;

pub type Session = super::session::Session<ByTranscript>;
pub type SessionTable = super::table::SessionTable<ByTranscript>;

impl Session {
    /// `since` is when the process left any other conversation for this one.
    pub fn attach(&mut self, id: &str, since: Timestamp) {
        match self.id.replace(id.to_owned()) {
            Some(before) if before == id => return,
            Some(_) => self.attached_at = since.max(self.attached_at),
            None => {}
        }
        (self.transcript, self.state, self.asked) = Default::default();
    }

    /// Whether this is another file than the one that it had.
    pub fn write_to(&mut self, path: &Path) -> bool {
        let file = TranscriptFile::new(path);
        let is_new = self.path() != Some(&file.path);
        if is_new {
            self.transcript = Some(file);
        }
        is_new
    }

    /// Asks for its screen if the last look was longer ago than this.
    pub fn look_again(&self, after: Span, pass: &PassInput, reading: &mut Reading) {
        let is_due = self.live.snapshot.as_deref().is_some_and(|it| pass.now > it.at + after)
            && reading.screens.iter().all(|(process, _)| *process != self.process);
        let pane = self.pane(pass).filter(|_| is_due);
        reading.screens.extend(pane.map(|it| (self.process, it.clone())));
    }

    pub fn has_plan(&self) -> bool {
        self.state.plan.is_some() && self.state.turn == Turn::Finished
    }

    /// One dialog keeps the time at which it was first seen.
    pub fn ask(&mut self, question: Option<Question>, now: Timestamp) {
        if self.asked.as_ref().map(|(_, before)| before) != question.as_ref() {
            self.asked = question.map(|question| (now, question));
        }
    }

    /// Adds to a sighting what holds for all such CLIs.
    pub fn describe(&self, cli: &Cli, mut seen: Sighting) -> Sighting {
        let failure = seen.activity.failure();
        seen.pane.take_if(|_| self.one_shot);
        seen.details.queues_text = matches!(seen.routes.able(Ability::Send), Ok(Route::Queue(_)));
        if seen.activity.is_live() && !seen.details.queues_text {
            seen.details.retry_with.clone_from(&self.state.retry_with);
        }
        if self.unrecorded && seen.activity.is_live() {
            seen.missing.push("it keeps no log, so its spend cannot be counted".into());
        }
        let is_open_ended = failure.is_some_and(|it| {
            it.fault == Fault::UsageLimit && it.resets_at.is_none() && it.unzoned_reset.is_none()
        });
        if is_open_ended && seen.activity.is_live() {
            seen.missing.push("its engine does not say when the limit resets".into());
        }
        let (id, config) = (self.state.since.and(self.id.as_deref()), self.moved_to.as_deref());
        seen.resume_line = id.and_then(|id| sighting::resume_line(cli, &seen.cwd, config, &[id]));
        if let Activity::Lost(_) = seen.activity {
            seen.relaunch = Some(Err(format!("{} sessions are not revived", cli.name)));
        }
        seen
    }
}

impl Interpreter for ByTranscript {
    const KILLED: &str = "its process is gone, in the middle of a turn or without cleaning up";

    /// A server exits with its last pane, so it outlives only a process that runs under a shell.
    fn prepare(session: &mut Session, facts: &Facts, _: &Environment) {
        session.shell = process::shell(facts);
        let is_pane = facts.parent == facts.leader || facts.id.pid == facts.leader;
        session.server.take_if(|_| is_pane && session.shell.is_none());
    }

    fn read(session: &mut Session, cli: &Cli, pass: &PassInput, reading: &mut Reading) {
        reading.watch(session.path().and_then(Path::parent));
        let stage = |state: &TranscriptState| (state.since, state.resolved.last().map(|it| it.at));
        let before = stage(&session.state);
        session.read_lines(cli, pass, reading);
        session.asked.take_if(|_| stage(&session.state) != before);
    }

    fn clues(session: &Session) -> Option<Clues> {
        let (state, is_whole) = (&session.state, session.process.part.is_none());
        let is_cut_off = state.turn == Turn::Open && state.since > Some(session.attached_at);
        let is_left = session.token.as_ref().map(|token| token.exists());
        // Codex and Gemini die as if killed when their terminal is closed, and only the shell that
        // went with them tells the two apart.
        let is_closed = is_gone(session.shell) || is_hung_up(session.shell.map(|it| it.pid));
        // With no shell to go by, a token that was removed shows that it saw its terminal go.
        let has_cleaned_up = is_left == Some(false) && is_whole && is_hung_up(session.live.leader);
        let is_with_pane = session.live.facts.is_some() && session.server.is_some() && is_closed;
        // A signal that a one-shot run can catch ends its turn, or leaves no token.
        (!session.one_shot || (is_cut_off && is_left == Some(true))).then_some(Clues {
            needed_server: is_whole && (is_cut_off || is_left.is_some()),
            was_killed: !is_closed && !has_cleaned_up && (is_cut_off || is_left == Some(true)),
            settle_in: if is_with_pane { SERVER_LINGERS } else { LINGERS },
        })
    }

    /// It is a one-shot run that is about to make its transcript, or to exit.
    fn is_about_to_change(session: &Session, now: Timestamp) -> bool {
        let is_near = |at: Timestamp, span: Span| (at - span..at + span).contains(&now);
        let is_over = session.state.turn != Turn::Open || session.state.retry_with.is_some();
        match session.path() {
            _ if !session.one_shot || !session.is_running() => false,
            None => !session.unrecorded && is_near(session.attached_at, LOGS_WITHIN),
            Some(it) => {
                is_over && files::changed_at(it).is_some_and(|at| is_near(at, EXITS_WITHIN))
            }
        }
    }

    fn awaits_dialog(session: &Session, now: Timestamp) -> bool {
        let waits = session.state.calls.iter().any(|call| call.question.is_some() && !call.asks);
        (waits || session.has_plan())
            && session.asked.is_none()
            && session.state.progress_at.is_some_and(|at| now < at + SETTLE)
    }

    /// At rest its screen is read once. In a turn it is all that tells waiting from working.
    fn schedule(session: &Session, now: Timestamp) -> Schedule {
        let (state, start) = (&session.state, session.attached_at);
        if session.viewer.is_some() && !session.has_plan() {
            return Schedule::Never;
        }
        let Some(last) = &session.live.snapshot else { return Schedule::Every(Span::ZERO) };
        let changed_at = state.progress_at.unwrap_or(start).max(start);
        let is_lively = now < changed_at.max(last.since) + Span::secs(20);
        // No line will say when work that only the title shows is over.
        let is_unlogged = last.has_busy_title && state.turn != Turn::Open;
        let may_ask = !last.is_calm() || session.has_plan() || is_unlogged;
        if Self::awaits_dialog(session, now) {
            Schedule::Every(Span::millis(100))
        } else if is_lively && (may_ask || !state.calls.is_empty()) {
            Schedule::Every(Span::secs(1))
        } else if may_ask && last.dialog().is_some() || (is_lively && session.path().is_none()) {
            Schedule::Every(Span::secs(5))
        } else if state.turn == Turn::Open || may_ask {
            Schedule::EveryFrom(Span::secs(5), changed_at + SETTLE)
        } else {
            Schedule::After(changed_at)
        }
    }

    /// A server tells of an approval only when it is asked, and a subagent's log is found by a search.
    fn polled_from(session: &Session) -> Option<Timestamp> {
        let may_wait =
            !session.state.calls.is_empty() || session.asked.is_some() || session.has_plan();
        session.state.progress_at.filter(|_| may_wait)
    }

    fn expects_prompt(session: &Session) -> bool {
        !session.live.known_layout && session.state.since.is_some()
    }

    fn signs(screen: &Screen, view: &View, dialect: &Dialect) -> Signs {
        let menu = menu::read(screen, dialect).filter(|_| matches!(view, View::Dialog(_)));
        let offers_plan =
            menu.is_some_and(|menu| menu.find(dialect, |it| &it.approve_plan).is_some());
        Signs { offers_plan, ..Signs::default() }
    }

    fn read_dialog(session: &mut Session, screen: &Screen, cli: &Cli, pass: &PassInput) {
        let Some(shown) = &session.live.snapshot else { return };
        let (is_dialog, since, now) = (shown.dialog().is_some(), shown.since, pass.now);
        let (dialect, redactor) = (pass.policy.dialect(cli.name), &pass.policy.redactor);
        let question = is_dialog.then(|| asked::read(screen, &session.state, dialect, redactor));
        // A server tells of every dialog but the one after a plan.
        if question != Some(None) && (session.process.part.is_none() || session.has_plan()) {
            session.ask(question.flatten(), now);
        }
        // Declining a plan leaves no line in the transcript.
        let ended_at = session.state.since.unwrap_or(now);
        if session.has_plan() && !is_dialog && now > since.max(ended_at) + SETTLE {
            session.state.plan = None;
            session.state.resolve("", Form::Plan, true, String::new(), now);
        }
    }

    fn verdict(session: &Session, cli: &Cli, pass: &PassInput) -> Verdict {
        let is_early = Self::awaits_dialog(session, pass.now) && session.pane(pass).is_some();
        verdict::of(session, cli, is_early, pass)
    }

    fn routes(session: &Session, _: &Activity, pass: &PassInput) -> Routes {
        match (&session.live.route, session.live.unreachable) {
            _ if session.one_shot => Routes::none("it makes one turn, and takes no input"),
            (_, Some(why)) => Routes::none(why),
            (Some(route), _) => route.clone().into(),
            _ if session.id.is_none() => {
                Routes::none("its log is not known, so nothing could confirm a send")
            }
            _ => Routes::pane(session.pane(pass).cloned()),
        }
    }
}
