//! Classifies each recording of the real CLI, and compares that with the truth noted beside it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::fate::Fate;
use super::registry::Registry;
use super::session::Session;
use super::{classify, screen, transcript};
use crate::engine::{Input, Reading, View, World};
use crate::host::process::{self, Facts};
use crate::host::screen::Screen;
use crate::model::prose::LastWords;
use crate::model::{
    Activity, Billing, EngineName, Fault, OwnResume, Rest, Route, Sighting, Span, Stamp, State,
};
use crate::policy::Policy;

struct Recording {
    name: String,
    dir: PathBuf,
    meta: Value,
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings/claude-code")
}

fn all() -> Vec<Recording> {
    let names = root().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let recordings: Vec<_> = names.map(|name| Recording::named(name.to_str().unwrap())).collect();
    assert!(recordings.len() >= 60);
    recordings
}

fn policy() -> Policy {
    Policy::parse("", Path::new("/"), TimeZone::UTC).unwrap()
}

impl Recording {
    fn named(name: &str) -> Recording {
        let dir = root().join(name);
        let meta = serde_json::from_slice(&std::fs::read(dir.join("meta.json")).unwrap()).unwrap();
        Recording { name: name.into(), dir, meta }
    }

    fn screen(&self) -> Option<Screen> {
        let capture = std::fs::read_to_string(self.dir.join("pane.ansi")).ok()?;
        let cursor = |key: &str| self.meta[key].as_u64().unwrap() as usize;
        Some(Screen::parse(&capture, (cursor("cursor_x"), cursor("cursor_y"))))
    }

    fn view(&self) -> Option<View> {
        Some(screen::view(&self.screen()?, policy().dialect(EngineName::ClaudeCode)))
    }

    fn sighting(&self) -> Sighting {
        self.sighting_from(true, None)
    }

    /// Lays the files out as the CLI had them, and reads them as the daemon would. `prompted` is
    /// how long ago a prompt came of which only the registry's `promptedAt` tells.
    fn sighting_from(&self, with_transcript: bool, prompted: Option<Span>) -> Sighting {
        let config = tempfile::tempdir().unwrap();
        let (policy, panes) = (policy(), HashMap::new());
        let captured: Timestamp = self.meta["captured_at"].as_str().unwrap().parse().unwrap();
        let world = World {
            policy: &policy,
            now: captured + Span::secs(5),
            panes: &panes,
            is_blind: false,
        };
        let own = process::facts(std::process::id() as i32).unwrap().unwrap();
        let facts = Facts { started_at: captured - Span::hours(1), ..own };
        let mut session = Session::new(&facts, config.path().into());
        let registry = self.dir.join("registry.json");
        if let Ok(file) = registry.metadata() {
            let mut entry = serde_json::to_value(Registry::read(&registry).unwrap()).unwrap();
            if let Some(ago) = prompted {
                entry["promptedAt"] = (world.now - ago).as_millisecond().into();
            }
            session.register(serde_json::from_value(entry).unwrap());
            session.live.registered = Some(Stamp::of(&file));
        }
        if let Some(id) = session.id().filter(|_| with_transcript) {
            let folder = transcript::folder(config.path(), &session.cwd);
            std::fs::create_dir_all(folder.join(id)).unwrap();
            let link = |from: &str, to: PathBuf| {
                std::os::unix::fs::symlink(self.dir.join(from), to).unwrap()
            };
            link("transcript.jsonl", folder.join(format!("{id}.jsonl")));
            link("subagents", folder.join(id).join("subagents"));
        }
        // Whether the process lives is the one thing that no file shows.
        if self.meta["pane_current_command"].as_str().is_some_and(|command| command != "claude") {
            session.live.fate = Some(if registry.exists() {
                Fate::Lost(crate::model::Loss::Killed)
            } else {
                Fate::Ended
            });
        }
        session.read_transcripts(&world, &mut Reading { budget: u64::MAX, ..Reading::default() });
        self.screen().inspect(|screen| session.show(screen, &world));
        classify::sighting(&session, &world)
    }
}

#[test]
fn every_recording_has_its_true_state() {
    for recording in all() {
        let activity = recording.sighting().activity;
        let fault = activity.failure().map(|failure| failure.fault);
        let right = match recording.meta["true_state"].as_str().unwrap() {
            "idle" => activity.state() == State::Idle,
            "working" => activity.state() == State::Working,
            "api_error" => fault == Some(Fault::Transient),
            "usage_limit" => fault == Some(Fault::UsageLimit),
            "fatal_error" => matches!(fault, Some(Fault::Auth | Fault::Billing | Fault::Context)),
            "exited" => !activity.is_live(),
            waiting => waiting.starts_with("waiting_") && activity.state() == State::Asking,
        };
        assert!(right, "{}: {activity:?}", recording.name);
    }
}

/// The gate pastes only into an empty box, so the screen alone has to rule out all that is unsafe.
#[test]
fn an_empty_box_is_seen_exactly_where_there_is_one() {
    for recording in all() {
        let Some(view) = recording.view() else { continue };
        let dialog = recording.meta["true_state"].as_str().unwrap().starts_with("waiting_");
        let right = match recording.meta["input"].as_str().unwrap() {
            _ if dialog => matches!(view, View::Dialog(_)),
            "empty" | "placeholder" => matches!(view, View::Prompt { input: Input::Empty, .. }),
            "draft" => {
                matches!(&view, View::Prompt { input: Input::Text(text), .. } if text == "wait, first check the")
            }
            _ if recording.name.starts_with("limit-") => matches!(view, View::LimitMenu { .. }),
            _ => matches!(view, View::Covered(_) | View::Unrecognised),
        };
        assert!(right, "{}: {view:?}", recording.name);
    }
}

#[test]
fn fatal_errors_have_their_own_faults() {
    for (name, fault) in [
        ("error-401", Fault::Auth),
        ("error-401-subscription", Fault::Auth),
        ("error-credit-balance", Fault::Billing),
        ("error-prompt-too-long", Fault::Context),
    ] {
        assert_eq!(
            Recording::named(name).sighting().activity.failure().unwrap().fault,
            fault,
            "{name}"
        );
    }
}

#[test]
fn a_limit_carries_its_reset_and_the_state_of_the_automatic_continue() {
    for (name, own_resume) in [
        ("limit-session", OwnResume::Armed),
        ("limit-session-reset-pending", OwnResume::Armed),
        ("limit-session-cancelled", OwnResume::Cancelled),
        ("limit-session-auto-continue-off", OwnResume::Unarmed),
        ("limit-weekly", OwnResume::Unarmed),
    ] {
        let seen = Recording::named(name).sighting();
        assert_eq!(seen.activity.failure().unwrap().own_resume, own_resume, "{name}");
        assert_eq!(seen.account.billing, Billing::Subscription);
    }
    let weekly = Recording::named("limit-weekly").sighting();
    assert_eq!(weekly.activity.failure().unwrap().resets_at, "2027-01-03T18:10:00Z".parse().ok());
}

#[test]
fn a_dialog_is_reported_with_what_it_asks() {
    for (name, words, options) in [
        ("question-single", "Which database should I use?", 3),
        ("background-question", "Which database should I use?", 3),
        ("permission-prompt", "Allow Bash?\ntouch one", 2),
        ("subagent-permission-prompt", "Allow Bash?\ntouch z", 2),
        ("plan-approval", "Approve this plan?\n# Plan", 2),
        ("trust-dialog", "Trust this folder?", 0),
        ("auto-mode-unavailable-dialog", "Auto mode can't check actions", 0),
    ] {
        let Activity::Asking(question) = Recording::named(name).sighting().activity else {
            panic!("{name}")
        };
        assert!(question.text.starts_with(words), "{name}: {question:?}");
        assert_eq!(question.options.len(), options, "{name}");
    }
}

#[test]
fn rest_is_told_apart_by_its_cause() {
    let rest = |name| match Recording::named(name).sighting().activity {
        Activity::Idle(rest) => rest,
        other => panic!("{name}: {other:?}"),
    };
    assert_eq!(rest("fresh-prompt"), Rest::Fresh);
    assert_eq!(rest("interrupted"), Rest::Interrupted);
    assert_eq!(rest("permission-denied"), Rest::Interrupted);
    assert!(matches!(rest("idle-with-background-shell"), Rest::Finished { background: true, .. }));
    assert!(matches!(
        rest("question-in-prose"),
        Rest::Finished { words: LastWords::Question(_), .. }
    ));
}

/// The CLI writes `promptedAt` first, and may have called the API before its status says `busy`.
#[test]
fn a_session_is_working_from_its_prompt_however_long_it_had_rested() {
    for name in ["fresh-prompt", "interrupted", "question-in-prose", "error-after-tool-call"] {
        let recording = Recording::named(name);
        let seen = |ago| recording.sighting_from(true, Some(Span::secs(ago)));
        assert_eq!(seen(0).activity.state(), State::Working, "{name}");
        assert_eq!(seen(0).since, seen(1).since + Span::secs(1), "{name}");
        // A prompt that started no turn changes nothing for long.
        assert_eq!(seen(3).activity, recording.sighting().activity, "{name}");
    }
}

#[test]
fn only_a_finished_reply_or_a_tool_call_is_output() {
    let output_at = |name| Recording::named(name).sighting().output_at;
    assert_eq!(output_at("error-connection-dropped-after-text"), None);
    assert!(output_at("error-after-tool-call").is_some());
    assert!(output_at("error-recovered").is_some());
}

#[test]
fn a_running_tool_is_seen_in_a_subagent_too() {
    for (name, tool_running) in
        [("working-long-bash", true), ("subagent-running", true), ("stream-stalled", false)]
    {
        assert_eq!(
            Recording::named(name).sighting().activity,
            Activity::Working { tool_running },
            "{name}"
        );
    }
}

#[test]
fn with_no_transcript_the_screen_reports_an_error_and_gives_no_route() {
    for (name, fault) in [
        ("narrow-error", Some(Fault::Transient)),
        ("narrow-limit", Some(Fault::UsageLimit)),
        ("error-recovered", None),
        ("interrupted", None),
        ("quoted-error-in-reply", None),
        ("quoted-error-in-tool-output", None),
        ("subagent-error", None),
    ] {
        let seen = Recording::named(name).sighting_from(false, None);
        assert_eq!(seen.activity.failure().map(|failure| failure.fault), fault, "{name}");
        assert!(
            fault.is_none()
                || matches!(&seen.route, Route::None(why) if why.contains("no transcript"))
        );
    }
}
