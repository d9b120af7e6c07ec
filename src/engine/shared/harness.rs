//! For the engines' tests: the recordings of the real CLIs, and what every engine has to survive.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::interpreter::Interpreter;
use super::json::word;
use super::session::{Cli, Session};
use super::source::{Source, TranscriptFile};
use super::{files, sighting};
use crate::engine::{self, PassInput, Reading, View};
use crate::host::file;
use crate::host::process::{self, Facts};
use crate::host::screen::Screen;
use crate::host::tail::{Line, Progress};
use crate::model::{Activity, PaneRef, Rest, Sighting, Span};
use crate::policy::Policy;

pub fn pass(now: Timestamp) -> PassInput<'static> {
    static POLICY: LazyLock<Policy> =
        LazyLock::new(|| Policy::parse("", Path::new("/"), TimeZone::UTC).unwrap());
    static PANES: LazyLock<HashMap<i32, PaneRef>> = LazyLock::new(HashMap::new);
    PassInput { policy: &POLICY, now, panes: &PANES, is_blind: false }
}

/// This process, whose input may be no terminal, stands for one that began an hour before `now`.
pub fn session<I: Interpreter>(cli: &Cli, config: &Path, now: Timestamp) -> Session<I> {
    let own = process::facts(std::process::id() as i32).unwrap().unwrap();
    let facts = Facts { started_at: now - Span::hours(1), ..own };
    Session { one_shot: false, ..Session::new(cli, &facts, config) }
}

pub fn read<I: Interpreter>(session: &mut Session<I>, cli: &Cli, now: Timestamp) -> Sighting {
    session.begin_reading(now);
    I::read(session, cli, &pass(now), &mut Reading { budget: u64::MAX, ..Reading::default() });
    sighting::of(session, cli, &pass(now))
}

pub struct Recording {
    pub cli: &'static Cli,
    pub name: String,
    pub dir: PathBuf,
    pub meta: Value,
}

impl Recording {
    /// `tests/lab/record.py` names another folder.
    pub fn all(cli: &'static Cli) -> impl Iterator<Item = Recording> {
        let usual = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings");
        let root = std::env::var_os("FLEET_ATC_RECORDINGS").map_or(usual, PathBuf::from);
        files::entries(&root.join(cli.name.to_string())).map(move |dir| {
            let meta = files::document(&dir.join("meta.json"));
            Recording { cli, name: files::name(&dir).into(), meta, dir }
        })
    }

    pub fn captured_at(&self) -> Timestamp {
        word(&self.meta["captured_at"]).parse().unwrap()
    }

    pub fn screen(&self) -> Option<Screen> {
        let capture = file::read_text(self.dir.join("pane.ansi")).ok()?;
        let cursor = |key: &str| self.meta[key].as_u64().unwrap() as usize;
        let screen = Screen::parse(&capture, (cursor("cursor_x"), cursor("cursor_y")));
        Some(Screen { title: word(&self.meta["pane_title"]).into(), ..screen })
    }

    pub fn view(&self) -> Option<View> {
        let dialect = pass(Timestamp::MIN).policy.dialect(self.cli.name);
        Some(engine::named(self.cli.name).view(&self.screen()?, dialect))
    }
}

/// One engine's lines, in which `TIME` and `TEXT` are filled in.
pub struct Script<I> {
    pub cli: &'static Cli,
    pub prompt: &'static str,
    /// It ends its turn.
    pub reply: &'static str,
    pub error: &'static str,
    /// Makes a session whose state is up to its transcript.
    pub prepare: fn(&mut Session<I>),
}

struct Fed(Vec<String>);

impl Source for Fed {
    fn read(&mut self, _: &mut u64, take: &mut dyn FnMut(Line)) -> io::Result<Progress> {
        self.0.drain(..).for_each(|line| take(Line::Whole(line.as_bytes())));
        Ok(Progress::UpToDate)
    }
}

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn filled(line: &str, at: Timestamp, text: &str) -> String {
    line.replace("TIME", &at.to_string()).replace("TEXT", text) + "\n"
}

impl<I: Interpreter> Script<I> {
    fn session(&self, file: Option<&Path>) -> Session<I> {
        let mut session = session(self.cli, Path::new("/nowhere"), START);
        (self.prepare)(&mut session);
        session.id = file.and_then(|it| it.file_stem()?.to_str()).map(String::from);
        session.transcript = file.map(TranscriptFile::new);
        session
    }

    /// Writes a prompt and this line, and gives the activity once that has settled.
    fn turn(&self, session: &mut Session<I>, end: &str, at: Timestamp, text: &str) -> Activity {
        let lines = filled(self.prompt, at, "go") + &filled(end, at, text);
        let mut file = std::fs::File::options().append(true).open(session.path().unwrap()).unwrap();
        file.write_all(lines.as_bytes()).unwrap();
        read(session, self.cli, at);
        read(session, self.cli, at + Span::secs(5)).activity
    }

    pub fn survives_a_clock_set_back(&self) {
        let earlier = START - Span::hours(3);
        for (at, inherited) in [(START, false), (START - Span::hours(2), true)] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let mut session = self.session(Some(file.path()));
            // Reading it at that time would be a clock set back already.
            let attached_at = session.attached_at;
            let old = self.turn(&mut session, self.error, at, "").failure().cloned().unwrap();
            session.attached_at = attached_at;
            let seen = read(&mut session, self.cli, earlier);
            let kept = seen.activity.failure().unwrap();
            assert_eq!((&kept.id, kept.inherited), (&old.id, inherited));
            assert!(seen.since.max(seen.attached_at).max(seen.progress_at.unwrap()) <= earlier);
            let next = self.turn(&mut session, self.error, earlier + Span::secs(1), "");
            assert!(next.failure().is_some_and(|it| it.id != old.id && !it.inherited), "{next:?}");
        }
    }

    pub fn survives_a_line_over_a_mebibyte(&self) {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (mut session, long) = (self.session(Some(file.path())), "é \\\" ".repeat(400_000));
        let seen = self.turn(&mut session, self.reply, START, &long);
        assert!(matches!(seen, Activity::Idle(Rest::Finished { .. })), "{seen:?}");
        assert!(self.turn(&mut session, self.error, START + Span::secs(9), "").failure().is_some());
    }

    pub fn is_fed_from_memory(&self) {
        let mut session = self.session(None);
        let lines = [self.prompt, self.error].map(|line| filled(line, START, "go"));
        session.live.source = Some(Box::new(Fed(lines.into())));
        let (pass, mut reading) = (pass(START + Span::secs(5)), Reading::default());
        I::read(&mut session, self.cli, &pass, &mut reading);
        assert_eq!(Vec::from_iter(reading.heard.iter().map(|it| &*it.text)), ["go"]);
        let seen = sighting::of(&session, self.cli, &pass);
        assert!(seen.transcript.path().is_none() && seen.activity.failure().is_some(), "{seen:?}");
    }
}
