//! Classifies each recording of the real CLI, and compares that with the truth noted beside it.

use std::path::Path;

use serde_json::Value;

use super::registry::Registry;
use super::session::{ByRegistry, Session};
use super::{CLI, describe, transcript};
use crate::engine::shared::harness::{self, Recording, Script};
use crate::engine::shared::{Exit, Interpreter, Turn, files};
use crate::engine::{Input, View};
use crate::model::prose::LastWords;
use crate::model::{Activity, Billing, Fault, Loss, OwnResume, Rest, Sighting, Span, Stamp, State};

const SCRIPT: Script<ByRegistry> = Script {
    cli: &CLI,
    prompt: r#"{"parentUuid":"a","type":"user","message":{"role":"user","content":"TEXT"},"timestamp":"TIME"}"#,
    reply: r#"{"parentUuid":"a","message":{"role":"assistant","content":"TEXT"},"type":"assistant","timestamp":"TIME"}"#,
    error: r#"{"type":"assistant","message":{"content":"API Error: 500"},"isApiErrorMessage":true,"timestamp":"TIME"}"#,
    prepare: |session| register(session, serde_json::json!({"status": "idle"})),
};

fn register(session: &mut Session, entry: serde_json::Value) {
    session.register(serde_json::from_value(entry).unwrap());
    session.own.live.registered = Some(Stamp::of(&Path::new("/").metadata().unwrap()));
}

fn all() -> Vec<Recording> {
    let recordings = Vec::from_iter(Recording::all(&CLI));
    assert!(recordings.len() >= 60);
    recordings
}

fn seen(name: &str) -> Sighting {
    sighting(name, true, None)
}

/// Lays the files out as the CLI had them, and reads them as the daemon would. `prompted` is how
/// long ago a prompt came of which only the registry's `promptedAt` tells.
fn sighting(name: &str, with_transcript: bool, prompted: Option<Span>) -> Sighting {
    sighting_of(&named(name), with_transcript, prompted)
}

fn named(name: &str) -> Recording {
    Recording::all(&CLI).find(|it| it.name == name).unwrap()
}

/// With other lines in its transcript, and another status if one is given.
fn altered(name: &str, status: Option<&str>, edit: impl Fn(&mut Vec<Value>)) -> Sighting {
    let (recording, copy) = (named(name), tempfile::tempdir().unwrap());
    let mut lines = lines_of(&recording);
    edit(&mut lines);
    let text = String::from_iter(lines.iter().map(|line| format!("{line}\n")));
    std::fs::write(copy.path().join("transcript.jsonl"), text).unwrap();
    let mut entry = files::document(&recording.dir.join("registry.json"));
    entry["status"] = status.map_or(entry["status"].clone(), Value::from);
    std::fs::write(copy.path().join("registry.json"), entry.to_string()).unwrap();
    for file in ["subagents", "pane.ansi"] {
        std::os::unix::fs::symlink(recording.dir.join(file), copy.path().join(file)).unwrap();
    }
    sighting_of(&Recording { dir: copy.path().into(), ..recording }, true, None)
}

fn lines_of(recording: &Recording) -> Vec<Value> {
    let text = crate::host::file::read_text(recording.dir.join("transcript.jsonl")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn sighting_of(recording: &Recording, with_transcript: bool, prompted: Option<Span>) -> Sighting {
    let (config, now) = (tempfile::tempdir().unwrap(), recording.captured_at() + Span::secs(5));
    let mut session: Session = harness::session(&CLI, config.path(), recording.captured_at());
    let registry = recording.dir.join("registry.json");
    if registry.exists() {
        let mut entry = serde_json::to_value(Registry::read(&registry).unwrap()).unwrap();
        if let Some(ago) = prompted {
            entry["promptedAt"] = (now - ago).as_millisecond().into();
        }
        register(&mut session, entry);
    }
    if let Some(id) = session.id.as_ref().filter(|_| with_transcript) {
        let folder = transcript::folder(config.path(), &session.cwd);
        std::fs::create_dir_all(folder.join(id)).unwrap();
        let link = |from, to| std::os::unix::fs::symlink(recording.dir.join(from), to).unwrap();
        link("transcript.jsonl", folder.join(format!("{id}.jsonl")));
        link("subagents", folder.join(id).join("subagents"));
    }
    // Whether the process lives is the one thing that no file shows.
    if recording.meta["pane_current_command"].as_str().is_some_and(|it| it != "claude") {
        session.live.exit =
            Some(if registry.exists() { Exit::Lost(Loss::Killed) } else { Exit::Ended });
    }
    harness::read(&mut session, &CLI, now);
    for at in [now - Span::secs(2), now] {
        recording.screen().inspect(|screen| session.show(&CLI, screen, &harness::pass(at)));
    }
    let seen = harness::read(&mut session, &CLI, now);
    describe::one(&session, seen, &harness::pass(now))
}

#[test]
fn a_clock_set_back_neither_hides_an_error_nor_repeats_one() {
    SCRIPT.survives_a_clock_set_back();
}

#[test]
fn a_line_over_a_mebibyte_still_ends_its_turn() {
    SCRIPT.survives_a_line_over_a_mebibyte();
}

#[test]
fn a_session_can_be_fed_from_memory() {
    SCRIPT.is_fed_from_memory();
}

#[test]
fn the_bookmarks_of_the_first_release_resume_where_they_were() {
    let sql = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/state-1.sql");
    let database = rusqlite::Connection::open_in_memory().unwrap();
    database.execute_batch(&std::fs::read_to_string(sql).unwrap()).unwrap();
    let restored = |pid: i32, offset| {
        let query =
            "SELECT json ->> '$' FROM document WHERE id LIKE 'claude-code session ' || ? || ' %'";
        let old: String = database.query_row(query, [pid], |row| row.get(0)).unwrap();
        let again = serde_json::to_string(&ByRegistry::restore(&old).unwrap()).unwrap();
        let session = ByRegistry::restore(&again).unwrap();
        assert_eq!(session.id, session.registry().unwrap().session_id);
        assert_eq!(session.transcript.unwrap().cursor.unwrap().offset(), offset);
        assert!(session.own.flags.len() >= 4 && session.state.since > session.state.prompted_at);
        session.state
    };
    let (finished, asking) = (restored(56, 162698), restored(187, 94279));
    assert_eq!(finished.turn, Turn::Finished);
    assert_eq!(finished.words, Some(LastWords::Statement("OK".into())));
    assert_eq!((asking.turn, asking.calls.len()), (Turn::Replied, 1));
    assert_eq!(restored(234, 189349).turn, Turn::Interrupted);
    let Turn::Failed(error) = restored(109, 107937).turn else { panic!("the error is gone") };
    assert_eq!((&error.id.unwrap()[..8], &*error.codes[2]), ("28c36599", "529"));
}

#[test]
fn every_recording_has_its_true_state() {
    for recording in all() {
        let activity = seen(&recording.name).activity;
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
        assert_eq!(seen(name).activity.failure().unwrap().fault, fault, "{name}");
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
        let seen = seen(name);
        assert_eq!(seen.activity.failure().unwrap().own_resume, own_resume, "{name}");
        assert_eq!(seen.account.billing, Billing::Subscription);
    }
    let weekly = seen("limit-weekly");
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
        let Activity::Asking(question) = seen(name).activity else { panic!("{name}") };
        assert!(question.text.starts_with(words), "{name}: {question:?}");
        assert_eq!(question.options.len(), options, "{name}");
    }
}

#[test]
fn rest_is_told_apart_by_its_cause() {
    let rest = |name| match seen(name).activity {
        Activity::Idle(rest) => rest,
        other => panic!("{name}: {other:?}"),
    };
    assert_eq!(rest("fresh-prompt"), Rest::Fresh);
    assert_eq!(rest("interrupted"), Rest::Interrupted);
    assert_eq!(rest("permission-denied"), Rest::Interrupted);
    assert!(matches!(rest("idle-with-background-shell"), Rest::Finished { background: true, .. }));
    let asked = rest("question-in-prose");
    assert!(matches!(asked, Rest::Finished { words: LastWords::Question(_), .. }));
}

/// The CLI writes `promptedAt` first, and may have called the API before its status says `busy`.
#[test]
fn a_session_is_working_from_its_prompt_however_long_it_had_rested() {
    for name in ["fresh-prompt", "interrupted", "question-in-prose", "error-after-tool-call"] {
        let after = |ago| sighting(name, true, Some(Span::secs(ago)));
        assert_eq!(after(0).activity.state(), State::Working, "{name}");
        assert_eq!(after(0).since, after(1).since + Span::secs(1), "{name}");
        // A prompt that started no turn changes nothing for long.
        assert_eq!(after(3).activity, seen(name).activity, "{name}");
    }
}

#[test]
fn only_a_finished_reply_or_a_tool_call_is_output() {
    let output_at = |name| seen(name).output_at;
    assert_eq!(output_at("error-connection-dropped-after-text"), None);
    assert!(output_at("error-after-tool-call").is_some());
    assert!(output_at("error-recovered").is_some());
}

#[test]
fn a_running_tool_is_seen_in_a_subagent_too() {
    for (name, tool_running) in
        [("working-long-bash", true), ("subagent-running", true), ("stream-stalled", false)]
    {
        assert_eq!(seen(name).activity, Activity::working(tool_running), "{name}");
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
        let seen = sighting(name, false, None);
        assert_eq!(seen.activity.failure().map(|failure| failure.fault), fault, "{name}");
        assert!(fault.is_none() || seen.lacks().any(|why| why.contains("no transcript")));
    }
}

#[test]
fn a_line_that_is_written_late_leaves_the_end_of_its_turn_standing() {
    for name in
        ["error-529-overloaded", "error-after-tool-call", "limit-session", "idle-after-turn"]
    {
        let late = altered(name, None, |lines| {
            let last = lines.iter().rposition(|line| line["type"] == "user").unwrap();
            lines[last..].rotate_left(1);
        });
        let in_order = seen(name);
        assert_eq!(late.activity, in_order.activity, "{name}");
        assert_eq!(late.prompted_at, in_order.prompted_at, "{name}");
    }
}

#[test]
fn an_error_stands_while_a_subagent_keeps_the_status_busy() {
    let is_error = |line: &Value| line["isApiErrorMessage"] == true;
    let error = lines_of(&named("error-529-overloaded")).into_iter().find(is_error).unwrap();
    let seen = altered("subagent-running", None, |lines| {
        let last = lines.iter().rposition(|line| line["type"] == "assistant").unwrap();
        let at = std::mem::replace(&mut lines[last], error.clone())["timestamp"].take();
        lines[last]["timestamp"] = at;
    });
    let failure = seen.activity.failure().unwrap();
    assert_eq!((failure.fault, failure.subagents_work), (Fault::Transient, true));
}

#[test]
fn a_status_that_is_busy_for_no_known_reason_yields_to_a_calm_screen() {
    let busy = |name| altered(name, Some("busy"), |_| {}).activity;
    assert!(busy("error-529-overloaded").failure().is_some_and(|it| !it.subagents_work));
    assert!(matches!(busy("idle-after-turn"), Activity::Idle(Rest::Finished { .. })));
}

/// `/compact` after an error looks like this.
#[test]
fn an_error_does_not_stand_while_the_screen_shows_work() {
    let seen = altered("stream-stalled", None, |lines| {
        let at = lines.iter().rfind(|line| line["type"] == "user").unwrap()["timestamp"].clone();
        let error = SCRIPT.error.replace("TIME", at.as_str().unwrap());
        lines.push(serde_json::from_str(&error).unwrap());
    });
    assert_eq!(seen.activity.state(), State::Working);
}
