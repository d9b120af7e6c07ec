//! The reading of replies, against the model-labelled ones in `tests/prose/`.

use std::time::{Duration, Instant};

use fleet_atc::model::prose::{LastWords, Request, Wish};
use fleet_atc::policy::Redactor;

fn read(reply: &str) -> LastWords {
    Redactor::new(&[]).reply(reply, 0).words
}

fn request(reply: &str) -> Request {
    match read(reply) {
        LastWords::Question(request) => request,
        other => panic!("{other:?}"),
    }
}

#[derive(Debug, Default, PartialEq)]
struct Score {
    replies: usize,
    /// Finished, and taken for a question.
    false_alarms: usize,
    /// A question, and taken for finished.
    missed: usize,
    /// A question that got other buttons than its label says.
    wrong_buttons: usize,
    /// Labelled `go-on`, and would be answered.
    answered: usize,
    /// Labelled anything else, and would be answered.
    wrongly_answered: usize,
}

fn score(corpus: &str) -> Score {
    let mut score = Score::default();
    for case in corpus.split("=== ").skip(1) {
        let (label, reply) = case.split_once('\n').unwrap();
        let wish = |reply: &str| match read(reply) {
            LastWords::Question(request) => Some(request.wish),
            _ => None,
        };
        let found = wish(reply);
        assert_eq!(wish(&reply.replace('\n', "\r\n")), found, "{reply}");
        let kind = match &found {
            None => "finished".into(),
            Some(Wish::Words) => "question".into(),
            Some(Wish::Choice(offers)) => format!("choice {}", offers.len()),
            Some(Wish::Leave { .. }) => "go-on".to_owned(),
        };
        let is_answered = found == Some(Wish::Leave { is_routine: true });
        let is_wrong = kind != label.trim_end_matches(" risky");
        if is_wrong || is_answered != (label == "go-on") {
            println!("--- {label}, read as {found:?}\n{reply}");
        }
        score.replies += 1;
        score.false_alarms += usize::from(is_wrong && label == "finished");
        score.missed += usize::from(is_wrong && found.is_none());
        score.wrong_buttons += usize::from(is_wrong && label != "finished" && found.is_some());
        score.answered += usize::from(is_answered && label == "go-on");
        score.wrongly_answered += usize::from(is_answered && label != "go-on");
    }
    score
}

#[test]
fn the_tuning_replies_are_read_as_the_docs_say() {
    let expected = Score { replies: 281, answered: 36, ..Score::default() };
    assert_eq!(score(include_str!("../../prose/tuning.txt")), expected);
}

/// The rules are not to be tuned on these. A change that moves the score changes the docs too.
#[test]
fn the_held_out_replies_are_read_as_the_docs_say() {
    let errors = Score { false_alarms: 1, missed: 1, wrong_buttons: 1, ..Score::default() };
    let expected = Score { replies: 95, answered: 11, ..errors };
    assert_eq!(score(include_str!("../../prose/held-out.txt")), expected);
}

#[test]
fn options_have_short_labels_and_the_text_keeps_their_paragraphs() {
    let cases: [(&str, [&str; 2], &str); 5] = [
        (
            "Would you like me to:\n1. Fix `a`, or\n2. Skip it?",
            ["Fix a", "Skip it"],
            "Option 2: Skip it",
        ),
        ("Which?\nA) **Redis** — fast\nB) **Disk**: cheap", ["Redis", "Disk"], "Option B: Disk"),
        (
            "### Option 1\nCron\n\n### Option 2\nA queue\n\nWhich one?",
            ["Cron", "A queue"],
            "Option 2: A queue",
        ),
        (
            "Which?\n1. **Cache**: RAM\n1. **Cache**: disk",
            ["Cache: RAM", "Cache: disk"],
            "Option 2: Cache: disk",
        ),
        (
            "Two ways:\n\n1. Lock\n\nSlow.\n\n2. Retry\n\nFast.\n\nWhich do you prefer?",
            ["Lock", "Retry"],
            "Option 2: Retry",
        ),
    ];
    for (closing, labels, second) in cases {
        let request =
            request(&format!("I looked into it.\n\n```\nlog\n```\n\nIt is a race.\n\n{closing}"));
        assert_eq!(request.labels(), labels);
        assert_eq!(request.reply(1), second);
        assert!(request.text.ends_with(closing) && !request.text.contains("looked"), "{request:?}");
    }
}

#[test]
fn a_long_reply_keeps_every_option_and_the_step_that_it_asks_about() {
    let more = "And there is more to say. ".repeat(60);
    let asked = request(&format!(
        "Options:\n\n1. Lock. {more}\n2. Retry. {more}\n3. Wait. {more}\n\nWhich one?"
    ));
    assert!(asked.text.chars().count() <= 1500);
    assert!(["1. Lock", "2. Retry", "3. Wait", "Which one?"].iter().all(|it| asked.contains(it)));

    let asked =
        request(&format!("2. Add it\n3. Drop the table\n\n{more}\n\nShall I go on with step 3?"));
    assert_eq!(asked.text, "3. Drop the table\n…\nShall I go on with step 3?");
    assert_eq!(asked.wish, Wish::Leave { is_routine: false });
}

#[test]
fn a_question_is_stored_with_its_options_and_read_without_them() {
    let choice = read("Which one?\n1. A lock\n2. A retry");
    let stored = serde_json::to_string(&choice).unwrap();
    assert_eq!(serde_json::from_str::<LastWords>(&stored).unwrap(), choice);
    let released = serde_json::from_str::<LastWords>(r#"{"question": "Shall I go on?"}"#).unwrap();
    assert_eq!(released, LastWords::Question("Shall I go on?".into()));
}

/// Work that grew with the square of a megabyte would take hours.
#[test]
fn no_shape_of_reply_takes_long_or_panics() {
    let pieces = [
        "1. a\n",
        "- a?\n",
        "\"",
        "`",
        "[",
        "?",
        "a? ",
        "\n\n",
        "```\n",
        "Shall I go on? ",
        "(",
        "？",
        "*",
        "é'",
    ];
    for piece in pieces {
        let (reply, start) = (piece.repeat((1 << 20) / piece.len()) + "\n\nGo on?", Instant::now());
        LastWords::of(&reply, |part| part.chars().take(1500).collect());
        assert!(start.elapsed() < Duration::from_secs(60), "{piece:?}");
    }
    let more = [
        "2. ",
        "Option ",
        "B",
        ")",
        "**",
        " ",
        "  ",
        "\r\n",
        "#",
        "Which one",
        "go ahead to ",
        "İ",
        "step 2",
    ];
    let (all, mut random) = ([&pieces[..], &more].concat(), fastrand::Rng::with_seed(7));
    for _ in 0..3000 {
        let reply =
            String::from_iter((0..random.usize(..16)).map(|_| all[random.usize(..all.len())]));
        if let LastWords::Question(request) = LastWords::of(&reply, str::to_owned) {
            assert!(
                !request.text.is_empty() && request.labels().iter().all(|it| !it.is_empty()),
                "{reply:?}"
            );
        }
    }
}
