//! All that is known of one session, and how it is kept current.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::fate::Fate;
use super::story::{Context, Fold, Log, Story, Turn};
use super::{asked, files, menu, screen, storable};
use crate::engine::{Reading, View, World};
use crate::host::process::{self, Boot, Facts};
use crate::host::screen::Screen;
use crate::host::tmux;
use crate::model::{EngineName, Form, Heard, PaneRef, ProcessId, Question, Route, Span};

/// Looks in a row that must fail before a layout counts as strange, and not as a redraw.
pub const MISSES: u8 = 3;
/// The screen follows the log by a moment.
pub const REDRAW: Span = Span::millis(300);
/// After this the screen shows whatever a line of the log has led to.
pub const SETTLE: Span = Span::secs(2);
/// A one-shot run has its log this soon after its start, and exits this soon after its turn.
const LOGS_WITHIN: Span = Span::secs(10);
const EXITS_WITHIN: Span = Span::secs(1);

/// What an engine tells the shared code about itself.
pub struct Cli {
    pub name: EngineName,
    /// The variable that moves its config directory, what is added to that, and its usual place.
    pub variable: &'static str,
    pub below_variable: &'static str,
    pub below_home: &'static str,
    pub fold: Fold,
    /// Its command for resuming, to which the id is added.
    pub resume: &'static str,
    pub provider: &'static str,
    /// The variable that holds the address of another provider.
    pub gateway: &'static str,
    /// From the pid and the command line.
    pub mode: fn(i32, &[String]) -> Mode,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// It takes one prompt after another.
    Open,
    /// It makes one turn and exits.
    OneShot,
    /// The same, and keeps no log.
    Unrecorded,
}

#[derive(Serialize, Deserialize)]
pub struct Session {
    pub process: ProcessId,
    #[serde(default)]
    pub boot: Boot,
    pub config: PathBuf,
    pub cwd: PathBuf,
    pub id: Option<String>,
    pub provider: String,
    pub socket: Option<PathBuf>,
    /// The tmux server that it runs under, if that would outlive it.
    pub server: Option<ProcessId>,
    /// The interactive shell in its terminal, for as long as it would go with that.
    #[serde(default)]
    pub shell: Option<ProcessId>,
    /// The value of the variable that names its config directory.
    pub moved_to: Option<String>,
    pub zone: Option<String>,
    pub one_shot: bool,
    #[serde(default)]
    pub unrecorded: bool,
    /// Nothing in the conversation from before then was this process's doing.
    pub attached_at: Timestamp,
    /// A file that a clean exit removes.
    pub token: Option<PathBuf>,
    /// The process that shows it, if its own is a server.
    pub viewer: Option<ProcessId>,
    pub log: Option<Log>,
    pub story: Story,
    /// What its screen or its server says that it waits for, and since when.
    pub asked: Option<(Timestamp, Question)>,
    #[serde(skip)]
    pub live: Live,
}

/// What is found afresh after a restart.
#[derive(Default)]
pub struct Live {
    pub facts: Option<Facts>,
    /// The first process of the pane that shows it.
    pub leader: Option<i32>,
    pub fate: Option<Fate>,
    /// Why what we hold may be out of date.
    pub doubt: Option<String>,
    pub glance: Option<Glance>,
    /// In place of its pane.
    pub route: Option<Route>,
    /// What its engine cannot tell of it, and the setting that would.
    pub lack: Option<(&'static str, &'static str)>,
    /// When a subagent last wrote.
    pub helped_at: Option<Timestamp>,
    /// When its fate will be judged, once its process has been missed.
    pub judged_at: Option<Timestamp>,
    /// When it was first seen to outlive its shell.
    pub orphaned_at: Option<Timestamp>,
    known_layout: bool,
}

#[derive(Debug)]
pub struct Glance {
    pub at: Timestamp,
    /// Since when it has shown a view of this kind.
    pub since: Timestamp,
    pub view: View,
    pub title: String,
    pub offers_plan: bool,
    pub misses: u8,
}

impl Session {
    pub fn new(cli: &Cli, facts: &Facts, config: &Path) -> Session {
        let (pid, environment) = (facts.id.pid, process::environment(facts.id.pid));
        let tmux = environment.get("TMUX");
        let server = tmux.and_then(|variable| process::facts(tmux::server_of(variable)?).ok()?);
        let gateway = environment.get(cli.gateway).and_then(|url| url::Url::parse(url).ok());
        let host =
            gateway.map(|url| url[url::Position::BeforeHost..url::Position::AfterPort].into());
        let shell = process::shell(facts);
        let is_under_shell =
            shell.is_some() || (facts.parent != facts.leader && pid != facts.leader);
        let mode = (cli.mode)(pid, &process::command(pid));
        Session {
            process: facts.id,
            boot: Boot::current(),
            shell,
            config: storable(config.to_owned()),
            cwd: storable(process::cwd(pid).unwrap_or_default()),
            id: None,
            provider: host.unwrap_or_else(|| cli.provider.to_owned()),
            socket: tmux.and_then(|variable| tmux::socket_of(variable)),
            server: server.map(|server| server.id).filter(|_| is_under_shell),
            moved_to: environment.get(cli.variable).cloned(),
            zone: environment.get("TZ").cloned(),
            one_shot: mode != Mode::Open,
            unrecorded: mode == Mode::Unrecorded,
            attached_at: facts.started_at,
            token: None,
            viewer: None,
            log: None,
            story: Story::default(),
            asked: None,
            live: Live {
                facts: Some(facts.clone()),
                leader: Some(facts.leader),
                ..Live::default()
            },
        }
    }

    /// `since` is when the process left any other conversation for this one.
    pub fn attach(&mut self, id: &str, since: Timestamp) {
        match self.id.replace(id.to_owned()) {
            Some(before) if before == id => return,
            Some(_) => self.attached_at = since.max(self.attached_at),
            None => {}
        }
        (self.log, self.story, self.asked) = Default::default();
    }

    pub fn pane<'a>(&self, world: &World<'a>) -> Option<&'a PaneRef> {
        world.panes.get(&self.live.leader?)
    }

    /// A clock that was set back leaves these in the future, where no look at its screen would be
    /// later, and every new error would seem inherited. What it did inherit stays before its start.
    pub fn pull_back(&mut self, now: Timestamp) {
        let story = &mut self.story;
        let times = [&mut story.since, &mut story.progress_at].into_iter().flatten();
        let inherited = times.filter(|at| (now..self.attached_at).contains(at));
        inherited.for_each(|at| *at = now - Span::millis(1));
        self.attached_at = self.attached_at.min(now);
        story.progress_at = story.progress_at.min(Some(now));
    }

    /// It is a one-shot run that is about to make its log, or to exit. No file event may tell of either.
    pub fn is_about_to_change(&self, now: Timestamp) -> bool {
        let (story, is_running) =
            (&self.story, self.live.facts.as_ref().is_some_and(|it| !it.stopped));
        let is_soon_after = |at: Timestamp, span: Span| now >= at - span && now < at + span;
        let is_over = story.turn != Turn::Open || story.retry_with.is_some();
        self.one_shot
            && is_running
            && match &self.log {
                None => !self.unrecorded && is_soon_after(self.attached_at, LOGS_WITHIN),
                Some(log) => {
                    is_over
                        && files::changed_at(&log.path)
                            .is_some_and(|at| is_soon_after(at, EXITS_WITHIN))
                }
            }
    }

    pub fn read_log(&mut self, cli: &Cli, world: &World, reading: &mut Reading) {
        let Some(log) = &mut self.log else { return };
        reading.watch(log.path.parent());
        let zone =
            self.zone.as_deref().and_then(|it| TimeZone::get(it.trim_start_matches(':')).ok());
        let mut context =
            Context { zone: zone.as_ref().unwrap_or(&world.policy.zone), ..Context::new(world) };
        let stage = |story: &Story| (story.since, story.resolved.last().map(|last| last.at));
        let before = stage(&self.story);
        match log.read(&mut self.story, cli.fold, &mut context, &mut reading.budget) {
            Ok(true) => {}
            Ok(false) => {
                reading.behind = true;
                self.live.doubt = Some("its log is still being read".into());
            }
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => self.log = None,
            Err(error) => self.live.doubt = Some(format!("its log cannot be read: {error}")),
        }
        self.asked.take_if(|_| stage(&self.story) != before);
        let process = self.process;
        let heard = |(at, text)| Heard { process, at, text, framed: false };
        reading.heard.extend(context.prompts.into_iter().map(heard));
    }

    /// Its log says that a dialog is open, or about to be, and only the screen can describe it.
    pub fn awaits_dialog(&self, now: Timestamp) -> bool {
        let story = &self.story;
        let waits = story.calls.iter().any(|call| call.question.is_some() && !call.asks);
        (waits || self.has_plan())
            && self.asked.is_none()
            && story.progress_at.is_some_and(|at| now < at + SETTLE)
    }

    pub fn has_plan(&self) -> bool {
        self.story.plan.is_some() && self.story.turn == Turn::Finished
    }

    /// At rest its screen is read once. In a turn it is all that tells waiting from working.
    pub fn wants_screen(&self, now: Timestamp) -> bool {
        let Some(glance) = &self.live.glance else { return true };
        let changed_at = self.story.progress_at.unwrap_or(self.attached_at).max(self.attached_at);
        let is_lively = now < changed_at.max(glance.since) + Span::secs(20);
        let is_plain = matches!(glance.view, View::Prompt { .. });
        let rest = match self.story.turn {
            _ if self.awaits_dialog(now) => Span::millis(100),
            _ if is_lively && (!is_plain || self.has_plan() || !self.story.calls.is_empty()) => {
                Span::secs(1)
            }
            Turn::Open => Span::secs(5),
            _ if !is_plain || self.has_plan() || self.log.is_none() && is_lively => Span::secs(5),
            _ if glance.at < changed_at + REDRAW && now >= changed_at + REDRAW => Span::ZERO,
            _ => return false,
        };
        now > glance.at + rest
    }

    pub fn show(&mut self, cli: &Cli, screen: &Screen, world: &World) {
        let (dialect, now) = (world.policy.dialect(cli.name), world.now);
        let view = screen::view(screen, dialect);
        let is_dialog = matches!(view, View::Dialog(_));
        let before = self.live.glance.take();
        let is_same =
            |it: &&Glance| std::mem::discriminant(&it.view) == std::mem::discriminant(&view);
        let since = before.as_ref().filter(is_same).map_or(now, |glance| glance.since);
        let read = || asked::read(screen, &self.story, dialect, &world.policy.redactor);
        let question = is_dialog.then(read).flatten();
        // A server tells of every dialog but the one after a plan.
        if self.process.part.is_none() || self.has_plan() {
            match question {
                None if is_dialog => {}
                question => self.ask(question, now),
            }
        }
        // Declining a plan leaves no line in the log.
        let ended_at = self.story.since.unwrap_or(now);
        if self.has_plan() && !is_dialog && now > since.max(ended_at) + SETTLE {
            self.story.plan = None;
            self.story.resolve("", Form::Plan, true, String::new(), now);
        }
        self.live.known_layout |= matches!(view, View::Prompt { .. });
        let missed =
            view == View::Unrecognised && !self.live.known_layout && self.story.since.is_some();
        let misses = before.map_or(0, |glance| glance.misses).saturating_add(1);
        let labels = menu::read(screen, dialect).filter(|_| is_dialog).map(|menu| menu.labels);
        self.live.glance = Some(Glance {
            at: now,
            since,
            offers_plan: labels
                .iter()
                .flatten()
                .any(|it| dialect.matches(|it| &it.approve_plan, it)),
            title: screen.title.clone(),
            misses: if missed { misses } else { 0 },
            view,
        });
    }

    /// One dialog keeps the time at which it was first seen.
    pub fn ask(&mut self, question: Option<Question>, now: Timestamp) {
        if self.asked.as_ref().map(|(_, before)| before) != question.as_ref() {
            self.asked = question.map(|question| (now, question));
        }
    }
}
