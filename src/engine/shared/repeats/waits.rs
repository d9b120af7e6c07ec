//! Tells the calls that a healthy agent repeats with the same result: it waits for something, or
//! steps through something. In doubt a call is one of these.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::digest::{pattern, shows_failure};
use crate::model::Span;

/// A sleep of so many seconds is a wait, whatever comes after it.
const LONG_SLEEP: f64 = 5.0;
/// What takes this long, and has nothing to say, has waited for something.
pub const BLOCKS: Span = Span::secs(10);
/// With room for the words that a CLI puts around any output.
const NEXT_TO_NOTHING: usize = 200;
/// A report of how something stands is short, unlike a file or a log with the same words in it.
const LONGEST_STATUS: usize = 2000;

static WAITING_TOOL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"wait|sleep|poll|monitor|watch|listen|status|inbox|messages|notifications|logs?$
        | (?:bash|task|shell|agent|process|terminal|background)_?output | (?:read|write|list)_(?:bash|shell|powershell|agent|stdin|terminal|background)
        | tasklist | step|debug|continue|next|scroll|(?:press|send)_?key",
    )
});
static GONE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:unknown|invalid|no\ such)\ (?:process|session|shell|task|agent|cell|tool)
        | \bno\ (?:shell|task|agent)\ found\ with | InputValidationError",
    )
});
static SLEEP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\bsleep (?:\ +(?:-s\w*\ )?|\() (?: ([\d.]+)([mh])? | [$\x22] ) | \bsetTimeout\(")
});
static POLL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:gh|glab)\ (?:run|ci|workflow|pr\ (?:checks|view|status)|api\ \S*(?:runs|status))
        | \b(?:kubectl|oc|helm|docker|podman|compose|systemctl|pm2|aws|gcloud|az|fly|vercel)\b [^|;&]*
          \ (?:get|describe|ps|logs|inspect|status|is-active)\b
        | \b(?:pg_isready|pgrep|ps|squeue|sacct|qstat|journalctl|ping|lsof|netstat|nvidia-smi|inotifywait)(?:\ |$)
        | \bnc\ -\w*z | \bkill\ -0 | \b(?:curl|wget)\b [^|;&]* (?:health|ready|status|ping)
        | capture-pane | send-keys
        | (?:^|[\ /_-]) (?:wait|watch|poll|listen) (?:$|[\ ._-]) | tools\.\w*(?:write_stdin|wait|sleep)
        | \bfleet-atc\ (?:status|needs)",
    )
});
static READS_LOG: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|[;&]\ *) (?:tail|cat)\ [^|;&]* \.(?:log|out|output)\b"));
/// One that goes on in the background is not matched.
static WRITES_LOG: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:>|\btee\ (?:-a\ )?)\ *\S*\.(?:log|out|output)\b (?:\ 2>&1)? \ *(?:$|[;|\n]|&&)")
});
static STEP: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:\b|_)(?:next|step|dequeue|claim)(?:\b|_) | --continue\b"));
static NOT_YET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?:\b|_)in[\ _-]progress\b | \b(?:pending|queued|waiting|starting|provisioning|deploying|initiali[sz]ing)\b
        | \bnot\ (?:yet|ready|done|finished|up)\b | \bstill\ \w+ing\b | \btry\ again\ (?:later|in)
        | (?:status|state|phase)\W{1,6}(?:running|building) | (?m:^(?:output:\ )?\W*(?:running|building)\W*$)
        | connection\ refused | (?:failed\ to|could\ ?n.t)\ connect | ECONNREFUSED | service\ unavailable
        | \bno\ (?:new\ |more\ |ready\ |open\ )?(?:work|tasks?|jobs?|messages?|orders?)\b | queue\ is\ empty"#,
    )
});
/// A person, or our own notice, has got in the way of the call.
static CUT_SHORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:interrupted|aborted|cancell?ed|moved\ to\ background)\ by\ (?:the\ )?user
        | user\ doesn't\ want\ to | operation\ cancell?ed",
    )
});

/// Some CLIs give up waiting for a slow command, and leave the model to ask for the rest.
static STILL_RUNS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"running\ with\ (?:session|cell)\ ID | "session_id":\ ?\d | <command\ with\ shellId[^>]*still\ running"#,
    )
});
static READS_ON: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:read_bash|write_stdin|wait)\  | tools\.write_stdin"));
static TYPES: LazyLock<Regex> = LazyLock::new(|| pattern(r#"chars"?:\ ?["'`][^"'`]"#));

/// What a call's input says of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Manner {
    /// It reads or changes a file, whose words say nothing of any wait.
    OnFile,
    #[default]
    Plain,
    /// It sleeps for a moment, which is no excuse for a test that keeps failing.
    Naps,
    /// It takes the next of something, which is no such excuse either.
    Steps,
    /// It is a wait, unless the call before it wrote a log: then this is that call's output.
    ReadsLog,
    Waits,
}

pub fn command(input: &Value) -> Option<String> {
    let given = ["command", "cmd", "code"].iter().find_map(|key| input.get(key)).unwrap_or(input);
    let words =
        || Some(Vec::from_iter(given.as_array()?.iter().filter_map(Value::as_str)).join(" "));
    given.as_str().map(String::from).or_else(words)
}

pub fn file(input: &Value) -> Option<&str> {
    ["file_path", "path", "pattern"].iter().find_map(|key| input[key].as_str())
}

pub fn manner(tool: &str, input: &Value) -> Manner {
    if WAITING_TOOL.is_match(tool.rsplit("__").next().unwrap_or(tool).as_bytes()) {
        return Manner::Waits;
    }
    if let Some(file) = file(input) {
        let is_log = [".log", ".out", ".output", "status"].iter().any(|end| file.ends_with(end));
        return if is_log { Manner::ReadsLog } else { Manner::OnFile };
    }
    let command = command(input).unwrap_or_default().into_bytes();
    let seconds = |sleep: regex::bytes::Captures| {
        let number = sleep.get(1).filter(|_| sleep.get(2).is_none())?;
        str::from_utf8(number.as_bytes()).ok()?.parse::<f64>().ok()
    };
    let slept = SLEEP.captures_iter(&command).map(|it| seconds(it).unwrap_or(LONG_SLEEP));
    match slept.reduce(f64::max) {
        Some(LONG_SLEEP..) => Manner::Waits,
        _ if POLL.is_match(&command) => Manner::Waits,
        _ if READS_LOG.is_match(&command) && !WRITES_LOG.is_match(&command) => Manner::ReadsLog,
        Some(_) => Manner::Naps,
        None if STEP.is_match(&command) => Manner::Steps,
        None => Manner::Plain,
    }
}

/// Whether a call that took this long to give this result was a wait.
pub fn is_wait(manner: Manner, result: &str, took: Span) -> bool {
    let is_short = result.len() <= LONGEST_STATUS;
    match manner {
        Manner::OnFile => false,
        Manner::Waits | Manner::ReadsLog => !(is_short && GONE.is_match(result.as_bytes())),
        _ if shows_failure(result) => false,
        Manner::Naps | Manner::Steps => true,
        Manner::Plain if took >= BLOCKS && result.len() <= NEXT_TO_NOTHING => true,
        Manner::Plain => is_short && NOT_YET.is_match(result.as_bytes()),
    }
}

pub fn writes_log(command: &str) -> bool {
    WRITES_LOG.is_match(command.as_bytes())
}

pub fn is_cut_short(result: &str) -> bool {
    result.len() <= LONGEST_STATUS && CUT_SHORT.is_match(result.as_bytes())
}

pub fn still_runs(result: &str) -> bool {
    STILL_RUNS.is_match(result.as_bytes())
}

/// Whether it only asks for more of the output of a command that runs.
pub fn reads_on(tool: &str, input: &Value) -> bool {
    let call = format!("{tool} {}", command(input).unwrap_or_else(|| input.to_string()));
    READS_ON.is_match(call.as_bytes()) && !TYPES.is_match(call.as_bytes())
}
