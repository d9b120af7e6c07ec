//! Puts each gateway's errors into the line that each CLI would record, and classes that.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::shared::by_transcript::Session;
use super::shared::{Cli, Source, harness, sighting};
use super::{Reading, claude_code, codex, copilot, gemini};
use crate::host::tail::{Line, Progress};
use crate::model::{Failure, Fault, Span};

/// A line that starts with `##` names the class of those under it.
const TABLE: &str = include_str!("../../tests/recordings/gateway-errors.txt");
const AT: &str = "2027-01-02T12:00:00Z";

/// From an HTTP status, if it has one, and a message. `None` if the CLI would not record the message.
type Wrapper = fn(Option<u16>, &str) -> Option<Value>;

const WRAPPERS: [(&Cli, Wrapper); 5] = [
    (&claude_code::CLI, claude_code),
    (&codex::CLI, codex),
    (&copilot::CLI, copilot),
    (&gemini::CLI, gemini),
    (&claude_code::CLI, claude_code_subscribed),
];

fn claude_code(status: Option<u16>, message: &str) -> Option<Value> {
    let (class, text) = match status? {
        404 => return None,
        429 => ("rate_limit", format!("API Error: Request rejected (429) · {message}")),
        status @ (401 | 403) => {
            ("authentication_failed", format!("Please run /login · API Error: {status} {message}"))
        }
        status @ 500.. => {
            let advice = "This is a server-side issue, usually temporary — try again in a moment.";
            ("server_error", format!("API Error: {status} {message}. {advice}"))
        }
        status => ("unknown", format!("API Error: {status} {message}")),
    };
    Some(json!({"type": "assistant", "isApiErrorMessage": true, "error": class,
        "apiErrorStatus": status, "message": {"content": text}}))
}

fn claude_code_subscribed(status: Option<u16>, message: &str) -> Option<Value> {
    let mut line = claude_code(status, message)?;
    if status == Some(429) {
        let lead = "API Error: Server is temporarily limiting requests (not your usage limit)";
        line["message"]["content"] = format!("{lead} · {message}").into();
    }
    Some(line)
}

fn codex(status: Option<u16>, message: &str) -> Option<Value> {
    let (class, text) = match status {
        Some(429 | 500) => return None,
        None => (json!("other"), format!("stream disconnected before completion: {message}")),
        Some(400) => (json!("other"), escaped(json!({"error": {"message": message}}))),
        Some(status) => (
            json!({"http_connection_failed": {"http_status_code": status}}),
            format!("unexpected status {status}: {message}, url: http://gateway/v1/responses"),
        ),
    };
    let error = json!({"message": text, "codex_error_info": class});
    Some(json!({"type": "event_msg", "payload": {"type": "task_complete", "error": error}}))
}

fn copilot(status: Option<u16>, message: &str) -> Option<Value> {
    let retried = "Failed to get response from the AI model; retried 5 times (total retry wait time: 5.00 seconds) Last error: ";
    let (class, lead) = match status? {
        401 | 403 | 404 => return None,
        429 => ("rate_limit", retried),
        500.. => ("query", retried),
        _ => ("query", ""),
    };
    let text = format!("{lead}{} {message}", status?);
    let data = json!({"errorType": class, "message": text, "statusCode": status});
    Some(json!({"type": "session.error", "data": data}))
}

fn gemini(status: Option<u16>, message: &str) -> Option<Value> {
    let advice =
        "Please wait and try again later. To increase your limits, request a quota increase";
    let text = match status? {
        404 => return None,
        429 => format!("[API Error: {message}]\n{advice}"),
        code => format!("[API Error: {}]", json!({"error": {"code": code, "message": message}})),
    };
    Some(json!({"type": "error", "content": text}))
}

/// As Python writes JSON.
fn escaped(body: Value) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    body.to_string().encode_utf16().map(escape).collect()
}

struct Once(Option<String>);

impl Source for Once {
    fn read(&mut self, _: &mut u64, take: &mut dyn FnMut(Line)) -> std::io::Result<Progress> {
        self.0.take().inspect(|line| take(Line::Whole(line.as_bytes())));
        Ok(Progress::UpToDate)
    }
}

fn failure(cli: &Cli, mut line: Value) -> Failure {
    let pass = harness::pass(AT.parse::<Timestamp>().unwrap() + Span::secs(1));
    let mut session = Session { zone: Some("Europe/Berlin".into()), ..Session::default() };
    line["timestamp"] = AT.into();
    session.live.source = Some(Box::new(Once(Some(line.to_string()))));
    session.read_lines(cli, &pass, &mut Reading::default());
    sighting::failed(&session, cli, &pass).unwrap().0.failure().unwrap().clone()
}

/// The same message from another request, or through a second gateway.
fn varied(message: &str, random: &mut fastrand::Rng) -> String {
    let lead =
        random.choice(["", "OpenAIException - ", "[x] ", "Provider returned error: "]).unwrap();
    let message = if random.bool() { message.replace('\'', "’") } else { message.to_owned() };
    format!("{lead}{message} (request id: {})", random.u64(..))
}

#[test]
fn the_cause_gives_the_class_through_every_cli() {
    let (mut random, mut wrong) = (fastrand::Rng::with_seed(1), Vec::new());
    let (mut expected, mut checked) = (Fault::Unknown, 0);
    for row in TABLE.lines().filter(|row| !row.is_empty()) {
        if let Some(class) = row.strip_prefix("## ") {
            expected = Fault::try_from(class.to_owned()).unwrap();
            continue;
        }
        let [status, _, message] = Vec::from_iter(row.splitn(3, " | "))[..] else {
            panic!("{row}")
        };
        let other = (expected != Fault::Unknown).then(|| varied(message, &mut random));
        for text in other.iter().map(String::as_str).chain([message]) {
            for (cli, wrap) in WRAPPERS {
                let Some(line) = wrap(status.parse().ok(), text) else { continue };
                let fault = failure(cli, line).fault;
                wrong.extend((fault != expected).then(|| format!("{}: {fault}: {text}", cli.name)));
                checked += 1;
            }
        }
    }
    assert!(wrong.is_empty() && checked > 600, "of {checked}: {wrong:#?}");
}

#[test]
fn a_gateways_reset_is_never_read_in_the_zone_of_the_cli() {
    let message = "Usage limit reached for 5 hour. Your limit will reset at 2027-01-02 23:31:36";
    for (cli, wrap) in WRAPPERS {
        let line = |text: &str| wrap(Some(429), text).or(wrap(None, text)).unwrap();
        let bare = failure(cli, line(message));
        assert!(bare.resets_at.is_none() && bare.unzoned_reset.is_some(), "{bare:?}");
        let zoned = failure(cli, line(&format!("{message} +0800")));
        assert_eq!(zoned.resets_at, "2027-01-02T15:31:36Z".parse().ok(), "{zoned:?}");
    }
}

/// Each is as the CLI recorded it.
#[test]
fn an_empty_reply_is_transient() {
    let claude = "API Error: API returned an empty or malformed response (HTTP 200) — check for a proxy or gateway intercepting the request.";
    let copilot = "No response was returned. Send your message again to retry.";
    let lines = [
        json!({"type": "assistant", "isApiErrorMessage": true, "error": "unknown", "message": {"content": claude}}),
        codex(None, "stream closed before response.completed").unwrap(),
        json!({"type": "session.error", "data": {"errorType": "query", "message": copilot}}),
        json!({"type": "error", "content": "[API Error: Incomplete JSON segment at the end]"}),
    ];
    for ((cli, _), line) in WRAPPERS.into_iter().zip(lines) {
        assert_eq!(failure(cli, line).fault, Fault::Transient, "{}", cli.name);
    }
}
