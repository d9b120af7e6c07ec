//! Classifies each recording of the CLIs that are read by their transcripts, and compares that with
//! the truth noted beside it.

mod loops;

use std::collections::HashMap;

use super::shared::by_transcript::{ByTranscript, Session};
use super::shared::exit;
use super::shared::harness::{self, Recording, Script};
use super::shared::json::word;
use crate::engine::{self, Input, Reading, View, codex, copilot, gemini};
use crate::model::prose::LastWords;
use crate::model::{
    Activity, ConversationInfo, Fault, Form, ProcessId, Rest, Sighting, Span, State,
};

const SCRIPTS: [Script<ByTranscript>; 3] = [
    Script {
        cli: &codex::CLI,
        prompt: r#"{"timestamp":"TIME","type":"event_msg","payload":{"type":"item_completed","item":{"type":"UserMessage","content":"TEXT"}}}"#,
        reply: r#"{"timestamp":"TIME","type":"event_msg","payload":{"type":"task_complete","last_agent_message":"TEXT"}}"#,
        error: r#"{"timestamp":"TIME","type":"event_msg","payload":{"type":"task_complete","error":{"message":"500"}}}"#,
        prepare: |_| {},
    },
    Script {
        cli: &copilot::CLI,
        prompt: r#"{"type":"user.message","data":{"content":"TEXT"},"timestamp":"TIME"}"#,
        reply: r#"{"type":"assistant.message","data":{"content":"TEXT","toolRequests":[]},"timestamp":"TIME"}"#,
        error: r#"{"type":"session.error","data":{"message":"500"},"timestamp":"TIME"}"#,
        prepare: |_| {},
    },
    Script {
        cli: &gemini::CLI,
        prompt: r#"{"timestamp":"TIME","type":"user","content":[{"text":"TEXT"}]}"#,
        reply: r#"{"timestamp":"TIME","type":"gemini","content":"TEXT"}"#,
        error: r#"{"timestamp":"TIME","type":"error","content":"[API Error: 500]"}"#,
        prepare: |_| {},
    },
];

fn all() -> Vec<Recording> {
    let all = SCRIPTS.iter().flat_map(|script| Recording::all(script.cli));
    let rename = |it: Recording| Recording { name: format!("{}/{}", it.cli.name, it.name), ..it };
    let all = Vec::from_iter(all.map(rename));
    assert!(all.len() >= 5);
    all
}

fn seen(name: &str) -> Sighting {
    sighting(&all().into_iter().find(|it| it.name == name).unwrap())
}

fn sighting(recording: &Recording) -> Sighting {
    let (cli, captured) = (recording.cli, recording.captured_at());
    let mut session: Session = harness::session(cli, &recording.dir, captured);
    let now = captured + Span::secs(5);
    session.attach("id", now);
    session.write_to(&recording.dir.join("transcript.jsonl"));
    harness::read(&mut session, cli, now);
    if recording.meta["pane_current_command"] == "node" {
        session.show(cli, &recording.screen().unwrap(), &harness::pass(now));
    }
    // Whether the process that makes its turns lives is the one thing that no file shows.
    if recording.name.ends_with("killed") {
        session.process = ProcessId::new(session.process.pid, 1);
        for at in [captured, captured, now] {
            exit::probe(vec![&mut session], at, &mut Reading::default());
        }
    }
    let seen = harness::read(&mut session, cli, now);
    session.describe(cli, seen)
}

#[test]
fn a_clock_set_back_neither_hides_an_error_nor_repeats_one() {
    SCRIPTS.iter().for_each(Script::survives_a_clock_set_back);
}

#[test]
fn a_line_over_a_mebibyte_still_ends_its_turn() {
    SCRIPTS.iter().for_each(Script::survives_a_line_over_a_mebibyte);
}

#[test]
fn a_session_can_be_fed_from_memory() {
    SCRIPTS.iter().for_each(Script::is_fed_from_memory);
}

#[test]
fn a_bookmark_of_the_first_release_keeps_its_error() {
    let stored = r#"{"process":{"pid":7,"start":9},"config":"/c","cwd":"/p","id":"a","provider":"OpenAI",
        "one_shot":false,"attached_at":"2027-01-01T00:00:00Z","story":{"since":"2027-01-01T00:01:00Z",
        "turn":{"failed":{"text":"500","codes":[],"resets_at":null}},"calls":[{"id":"c","asks":false}]}}"#;
    let mut session: Session = serde_json::from_str(stored).unwrap();
    let seen = harness::read(&mut session, SCRIPTS[0].cli, "2027-01-02T00:00Z".parse().unwrap());
    assert_eq!(seen.activity.failure().unwrap().id, "2027-01-01T00:01:00Z");
}

#[test]
fn every_recording_has_its_true_state() {
    let wrong = all().into_iter().filter_map(|recording| {
        let activity = sighting(&recording).activity;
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
        let view = recording.view().unwrap();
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
        let Activity::Asking(question) = seen(name).activity else { panic!("{name}") };
        let dialog = question.dialog.as_ref().expect(name);
        let is_right = dialog.form == form && dialog.whole && question.text.contains(words);
        assert!(is_right, "{name}: {question:?}");
        assert_eq!(question.options.len(), 2, "{name}");
    }
}

#[test]
fn a_reset_comes_from_the_epoch_or_else_the_text_and_is_never_guessed() {
    let reset = |name| seen(name).activity.failure().unwrap().resets_at.map(|it| it.to_string());
    assert_eq!(reset("codex/usage-limit").unwrap(), "2026-12-31T20:12:40Z");
    assert_eq!(reset("codex/usage-limit-narrow").unwrap(), "2026-12-31T20:31:00Z");
    assert_eq!(reset("codex/usage-limit-days").unwrap(), "2027-01-04T05:48:00Z");
    assert_eq!(reset("gemini/usage-limit").unwrap(), "2026-12-31T20:27:48.802Z");
    assert_eq!(reset("copilot/usage-limit"), None);
    assert!(seen("copilot/usage-limit").missing.concat().contains("when the limit resets"));
}

#[test]
fn a_retry_restores_what_the_error_took_away() {
    let retry = |name| seen(name).details.retry_with;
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
        let recording = all().into_iter().find(|it| it.name == name).unwrap();
        let log = std::fs::read_to_string(recording.dir.join("transcript.jsonl")).unwrap();
        let mut counter = engine::named(recording.cli.name).counter(&Default::default());
        let charge = |line: &str| counter.count(line.as_bytes(), &mut ConversationInfo::default());
        let charges: HashMap<_, _> =
            log.lines().flat_map(charge).map(|it| (it.id, it.usage.counts())).collect();
        let counts = Vec::from_iter(charges.into_values());
        assert_eq!(counts, vec![[800, 50, 0, 0, 200, 0]; replies], "{name}");
    }
}
