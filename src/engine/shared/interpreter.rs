//! What the shared code asks an engine about one session.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::session::{Cli, Mode, Session};
use super::snapshot::{Schedule, Signs, Snapshot};
use super::{Turn, storable};
use crate::engine::{self, PassInput, Reading, View};
use crate::host::process::{self, Boot, Environment, Facts};
use crate::host::screen::Screen;
use crate::model::{Activity, Routes, Span};
use crate::policy::Dialect;

/// An activity, when it began, and why we think so.
pub type Verdict = (Activity, Timestamp, String);

/// What a process that is gone has left to go by. No transcript says why it went.
pub struct Clues {
    /// If its tmux server is gone, that is what ended it.
    pub needed_server: bool,
    pub was_killed: bool,
    /// How long after its exit these may still change.
    pub settle_in: Span,
}

/// Makes sense of a session's files and screen. The value is stored with the session.
pub trait Interpreter: Default + Serialize + DeserializeOwned {
    /// The evidence for `Clues::was_killed`.
    const KILLED: &str;

    /// Notes what else the process of a new session says of it.
    fn prepare(session: &mut Session<Self>, facts: &Facts, environment: &Environment);

    /// Reads what it has written, and has its files watched.
    fn read(session: &mut Session<Self>, cli: &Cli, pass: &PassInput, reading: &mut Reading);

    /// Those whose changes say nothing of any other session.
    fn files(session: &Session<Self>) -> Vec<PathBuf> {
        Vec::from_iter(session.path().map(Into::into))
    }

    /// From when it may wait for something that neither its files nor its screen will tell of.
    fn polled_from(_session: &Session<Self>) -> Option<Timestamp> {
        None
    }

    /// A file that its exit would remove was there in this pass.
    fn is_vouched_for(_session: &Session<Self>) -> bool {
        false
    }

    /// `None` if its exit is no loss, however it came about.
    fn clues(session: &Session<Self>) -> Option<Clues>;

    /// Something is about to happen of which no file event may tell.
    fn is_about_to_change(session: &Session<Self>, now: Timestamp) -> bool;

    /// Its files say that a dialog is open, or about to be, and only the screen can describe it.
    fn awaits_dialog(session: &Session<Self>, now: Timestamp) -> bool;

    fn schedule(session: &Session<Self>, now: Timestamp) -> Schedule;

    /// By its files, a screen with no input box now would be a strange one.
    fn expects_prompt(session: &Session<Self>) -> bool;

    fn signs(screen: &Screen, view: &View, dialect: &Dialect) -> Signs;

    /// Updates `asked` from the screen of its latest snapshot.
    fn read_dialog(session: &mut Session<Self>, screen: &Screen, cli: &Cli, pass: &PassInput);

    /// For one that has not exited.
    fn verdict(session: &Session<Self>, cli: &Cli, pass: &PassInput) -> Verdict;

    fn routes(session: &Session<Self>, activity: &Activity, pass: &PassInput) -> Routes;

    /// A bookmark that does not parse costs only a second reading.
    fn restore(json: &str) -> Option<Session<Self>> {
        serde_json::from_str(json).ok()
    }

    /// Changes whenever anything that is stored of it does, if that can be told without writing it out.
    fn version(_session: &Session<Self>) -> Option<u64> {
        None
    }
}

impl<I: Interpreter> Session<I> {
    pub fn new(cli: &Cli, facts: &Facts, config: &Path) -> Session<I> {
        let (pid, environment) = (facts.id.pid, process::environment(facts.id.pid));
        let tmux = environment.get("TMUX");
        let server =
            tmux.and_then(|variable| process::facts(process::server_of(variable)?).ok()?);
        // An address is cut to its host, as the rest may hold a token.
        let gateway = environment.get(cli.gateway).and_then(|url| url::Url::parse(url).ok());
        let gateway = gateway.filter(url::Url::has_host);
        let host = gateway.map(|it| it[url::Position::BeforeHost..url::Position::AfterPort].into());
        let mode = (cli.mode)(pid, &process::command(pid));
        let mut session = Session {
            process: facts.id,
            boot: Boot::current(),
            config: storable(config.to_owned()),
            attached_at: facts.started_at,
            cwd: storable(process::cwd(pid).unwrap_or_default()),
            provider: host.unwrap_or_else(|| cli.provider.to_owned()),
            socket: tmux.and_then(|variable| process::socket_of(variable)),
            server: server.map(|server| server.id),
            moved_to: environment.get(cli.variable).cloned(),
            zone: environment.get("TZ").cloned(),
            one_shot: mode != Mode::Open,
            unrecorded: mode == Mode::Unrecorded,
            ..Session::default()
        };
        (session.live.facts, session.live.leader) = (Some(facts.clone()), Some(facts.leader));
        I::prepare(&mut session, facts, &environment);
        session
    }

    /// When its screen is to be read. `None` if it has none.
    pub fn schedules(&self, pass: &PassInput) -> Option<[Schedule; 2]> {
        self.pane(pass).filter(|_| self.is_running() && !self.one_shot)?;
        Some([I::schedule(self, pass.now), self.stall_schedule(pass)])
    }

    pub fn show(&mut self, cli: &Cli, screen: &Screen, pass: &PassInput) {
        let (dialect, at) = (pass.policy.dialect(cli.name), pass.now);
        let view = engine::named(cli.name).view(screen, dialect);
        let (signs, before) = (I::signs(screen, &view, dialect), self.live.snapshot.take());
        self.live.known_layout |= matches!(view, View::Prompt { .. });
        let misses = match view == View::Unrecognised && I::expects_prompt(self) {
            true => before.as_ref().map_or(0, |it| it.misses).saturating_add(1),
            false => 0,
        };
        let slow_request = super::screen::slow_request(screen, dialect);
        let count = |row: Option<&str>| {
            dialect
                .patterns(|it| &it.streamed)
                .find_map(|it| Some(it.find(row?)?.as_str().to_owned()))
        };
        let is_awaited = self.state.turn == Turn::Open && self.state.calls.is_empty();
        let earlier =
            before.as_ref().filter(|it| is_awaited && Some(it.at) > self.state.progress_at);
        if let Some((earlier, now)) = earlier.zip(count(slow_request))
            && count(earlier.slow_request.as_deref()) != Some(now)
        {
            self.live.streamed_at = Some(at);
        }
        let kind = std::mem::discriminant;
        let same = before.filter(|it| kind(&it.view) == kind(&view) && it.signs == signs);
        let (since, title) = (same.map_or(at, |it| it.since), screen.title.clone());
        let slow_request = slow_request.map(|it| pass.policy.redactor.clip(it, 200));
        let has_busy_title = dialect.matches(|it| &it.busy_title, &title);
        self.live.snapshot = Some(
            Snapshot { at, since, view, title, has_busy_title, signs, misses, slow_request }.into(),
        );
        I::read_dialog(self, screen, cli, pass);
    }
}
