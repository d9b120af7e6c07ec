//! Classifies each recording of the real CLIs, and compares that with the truth noted beside it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::roster::Finder;
use super::session::{Cli, Session};
use super::story::{Log, word};
use super::{screen, verdict};
use crate::engine::{self, Input, Reading, View, World, codex, copilot, gemini};
use crate::host::process::{self, Facts};
use crate::host::screen::Screen;
use crate::model::prose::LastWords;
use crate::model::{Activity, Fault, Form, Particulars, ProcessId, Rest, Sighting, Span, State};
use crate::policy::Policy;

const CLIS: [&Cli; 3] = [&codex::Threads::CLI, &copilot::Locks::CLI, &gemini::Chats::CLI];

struct Recording {
    cli: &'static Cli,
    name: String,
    dir: PathBuf,
    meta: Value,
}

/// `tests/lab/record.py` names another folder.
fn all() -> Vec<Recording> {
    let usual = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings");
    let root = std::env::var_os("FLEET_ATC_RECORDINGS").map_or(usual, PathBuf::from);
    let of = |cli: &'static Cli| {
        super::files::entries(&root.join(cli.name.to_string())).map(move |dir| Recording {
            cli,
            name: format!("{}/{}", cli.name, super::files::name(&dir)),
            meta: serde_json::from_slice(&std::fs::read(dir.join("meta.json")).unwrap()).unwrap(),
            dir,
        })
    };
    let all: Vec<_> = CLIS.into_iter().flat_map(of).collect();
    assert!(all.len() >= 5);
    all
}

fn named(name: &str) -> Recording {
    all().into_iter().find(|it| it.name == name).unwrap()
}

fn policy() -> Policy {
    Policy::parse("", Path::new("/"), TimeZone::UTC).unwrap()
}

impl Recording {
    fn screen(&self) -> Screen {
        let capture = std::fs::read_to_string(self.dir.join("pane.ansi")).unwrap();
        let cursor = |key: &str| self.meta[key].as_u64().unwrap() as usize;
        let screen = Screen::parse(&capture, (cursor("cursor_x"), cursor("cursor_y")));
        Screen { title: word(&self.meta["pane_title"]).into(), ..screen }
    }

    /// Whether the process that makes its turns lives is the one thing that no file shows.
    fn is_dead(&self) -> bool {
        self.name.ends_with("killed")
    }

    fn sighting(&self) -> Sighting {
        let (policy, panes) = (policy(), HashMap::new());
        let captured: Timestamp = word(&self.meta["captured_at"]).parse().unwrap();
        let world = World {
            policy: &policy,
            now: captured + Span::secs(5),
            panes: &panes,
            is_blind: false,
        };
        let own = process::facts(std::process::id() as i32).unwrap().unwrap();
        let mut session = Session::new(
            self.cli,
            &Facts { started_at: captured - Span::hours(1), ..own },
            &self.dir,
        );
        // This process, whose input may be no terminal, stands for one in a pane.
        (session.id, session.one_shot) = (Some("id".into()), false);
        session.log = Some(Log::new(&self.dir.join("transcript.jsonl")));
        let mut reading = Reading { budget: u64::MAX, ..Reading::default() };
        session.read_log(self.cli, &world, &mut reading);
        if self.meta["pane_current_command"] == "node" {
            session.show(self.cli, &self.screen(), &world);
        }
        if self.is_dead() {
            session.process = ProcessId::new(session.process.pid, 1);
            session.probe(captured, &mut reading);
            session.probe(world.now, &mut reading);
        }
        verdict::sighting(self.cli, &session, &world)
    }
}

#[test]
fn every_recording_has_its_true_state() {
    let wrong = all().into_iter().filter_map(|recording| {
        let activity = recording.sighting().activity;
        let fault = activity.failure().map(|failure| failure.fault);
        let is_right = match word(&recording.meta["true_state"]) {
            // Its log and its screen are those of a slow reply, so it can show only as a stall.
            _ if recording.name == "gemini/usage-limit-loop" => activity.state() == State::Working,
            // The turn has ended, and the answer is an ordinary message.
            _ if recording.name == "codex/question-async" => {
                matches!(&activity, Activity::Idle(Rest::Finished { words: LastWords::Question(it), .. }) if it.contains("SQLite"))
            }
            "idle" => activity.state() == State::Idle,
            "working" | "retrying" => activity.state() == State::Working,
            "needs_approval" | "needs_answer" => activity.state() == State::Asking,
            "lost" => activity.state() == State::Lost,
            "api_error" => fault == Some(Fault::Transient),
            "usage_limit" => fault == Some(Fault::UsageLimit),
            "auth_error" => fault == Some(Fault::Auth),
            "billing_error" => fault == Some(Fault::Billing),
            "context_overflow" => fault == Some(Fault::Context),
            _ => false,
        };
        (!is_right).then(|| format!("{}: {activity:?}", recording.name))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_recording_shows_an_empty_box_exactly_where_there_is_one() {
    let running = all().into_iter().filter(|it| it.meta["pane_current_command"] == "node");
    let wrong = running.filter_map(|recording| {
        let view = screen::view(&recording.screen(), policy().dialect(recording.cli.name));
        let waits = word(&recording.meta["true_state"]).starts_with("needs_");
        let is_right = match &view {
            View::Dialog(_) => waits,
            View::Prompt { input: Input::Text(text), .. } => text == "actually, first check the",
            View::Prompt { input: Input::Empty, .. } => {
                !recording.name.contains("draft") && (!waits || recording.name.ends_with("async"))
            }
            _ => false,
        };
        (!is_right).then(|| format!("{}: {view:?}", recording.name))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_dialog_is_known_by_what_it_asks() {
    for (name, form, words) in [
        ("codex/approval", Form::Permission, "$ touch ~/approved.txt"),
        ("codex/plan-approval", Form::Plan, "1. Add SQLite."),
        ("codex/question", Form::Questions, "Which database"),
        ("copilot/approval", Form::Permission, "\ntouch approved.txt\n"),
        ("copilot/question", Form::Questions, "Which database"),
        ("gemini/approval", Form::Permission, "\ntouch approved.txt\n"),
        ("gemini/question", Form::Questions, "Which database"),
    ] {
        let Activity::Asking(question) = named(name).sighting().activity else { panic!("{name}") };
        let dialog = question.dialog.as_ref().expect(name);
        assert!(
            dialog.form == form && dialog.whole && question.text.contains(words),
            "{name}: {question:?}"
        );
        assert_eq!(question.options.len(), 2, "{name}");
    }
}

#[test]
fn a_reset_comes_from_the_epoch_or_else_the_text_and_is_never_guessed() {
    let reset = |name| {
        named(name).sighting().activity.failure().unwrap().resets_at.map(|it| it.to_string())
    };
    assert_eq!(reset("codex/usage-limit").unwrap(), "2026-12-31T20:12:40Z");
    assert_eq!(reset("codex/usage-limit-narrow").unwrap(), "2026-12-31T20:31:00Z");
    assert_eq!(reset("codex/usage-limit-days").unwrap(), "2027-01-04T05:48:00Z");
    assert_eq!(reset("gemini/usage-limit").unwrap(), "2026-12-31T20:27:48.802Z");
    assert_eq!(reset("copilot/usage-limit"), None);
    assert!(
        named("copilot/usage-limit").sighting().missing.concat().contains("when the limit resets")
    );
}

#[test]
fn a_retry_restores_what_the_error_took_away() {
    let retry = |name| named(name).sighting().tags.retry_with;
    assert_eq!(retry("codex/goal-after-error").unwrap(), "/goal resume");
    assert_eq!(retry("gemini/error-500").unwrap(), "add a parser ");
    assert_eq!([retry("codex/error-500"), retry("copilot/error-500")], [None, None]);
}

#[test]
fn each_reply_is_charged_once_with_its_cached_tokens_apart() {
    for (name, replies) in [
        ("codex/goal-after-error", 9),
        ("codex/context-overflow", 0),
        ("copilot/approval", 1),
        ("gemini/approval", 1),
    ] {
        let recording = named(name);
        let log = std::fs::read_to_string(recording.dir.join("transcript.jsonl")).unwrap();
        let mut counter = engine::named(recording.cli.name).counter(&Default::default());
        let charge = |line: &str| counter.count(line.as_bytes(), &mut Particulars::default());
        let charges: HashMap<_, _> =
            log.lines().flat_map(charge).map(|it| (it.id, it.usage.counts())).collect();
        assert_eq!(
            Vec::from_iter(charges.into_values()),
            vec![[800, 50, 0, 0, 200, 0]; replies],
            "{name}"
        );
    }
}
