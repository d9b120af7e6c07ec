//! Digests by which two calls, or two results, count as the same.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

/// These change nothing about what a call does.
const ASIDES: [&str; 9] = [
    "description",
    "explanation",
    "justification",
    "timeout",
    "timeout_ms",
    "initial_wait",
    "yield_time_ms",
    "max_output_tokens",
    "wait_for_previous",
];
/// Of a longer result, this much of each end is compared.
const END: usize = 16 << 10;

/// What differs between two runs of anything. Any other number may be progress, and so counts.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?s:<system-reminder>.*?</system-reminder>)
        # Times and durations.
        | (?:\b|T) \d\d?:\d\d:\d\d (?:[.,]\d+)? | T\d\d?[_-]\d\d?[_-][\d_-]+ | [\ (\[] \d\d?(?::\d\d){1,2} (?:[.,]\d+)? \b
        | \b 1[6-9]\d{8} (?:\d{3}){0,3} (?:\.\d+)? \b
        | (?: (?:\d+[.,])? \d+ \ ? (?:[num]s|\xC2\xB5s|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|(?-i:[smh])) )+ \b
        | (?:duration|elapsed|took|time|latency) \w* [\\"':=\ ]+ [\d.]+ (?:e-\d+)?
        # The ids of a process, a call or a request.
        | (?: \b(?:p?pid|pgid|tid|seed|port|process|goroutine) | shellId | token.count
            | (?:chunk|request|req|trace|span|correlation|call|query|host|process|thread)[\ _-]?id )
          [\\"':=\ \#]+ (?:[\w+/=-]*\d[\w+/=-]* | [a-f]{6}\b)
        | \(node:\d+\) | '\ \(\d+\)\ panicked | ==\d+== | \w\[\d+\]: | line\ \d+:\ +\d+\x20
        | (?:localhost|127\.0\.0\.1|\[::1?\]):\d{4,5}
        # Temporary names.
        | \b(?:tmp|temp) [.\w-]{6,} | (?:/tmp|/var/folders/\S+/T)/[\w.-]+ | pytest-\d+
        | too\ large [^\n]* | saved\ to:?\ \S+ | \b0x[0-9a-f]{6,}"#,
    )
});

/// Beside a failure these name the attempt. Elsewhere they may name the work that was done.
static IDS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12} | [0-9a-f]{7,}"));

static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?-i:\bFAIL|\bERR) | \b[1-9]\d*\ (?:fail|error) | \berror(?:\[\w+\]|\ TS\d+)?: | "error":\ ?["{]
        | (?-i:[a-z](?:Error|Exception)\b) | \btraceback | \bpanicked | \bfatal: | \bnot\ ok\b
        | \b(?:tests?|build)\ failed"#,
    )
});

/// Without Unicode's tables, which would cost more memory than all else here.
pub fn pattern(source: &str) -> Regex {
    let mut builder = RegexBuilder::new(source);
    builder.unicode(false).case_insensitive(true).ignore_whitespace(true).dfa_size_limit(256 << 10);
    builder.build().expect("the pattern is part of the program")
}

pub fn of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Numbers and names count in full here, since they are what tells the steps of a batch apart.
pub fn of_call(tool: &str, input: &Value) -> u64 {
    let Some(fields) = input.as_object() else { return of((tool, input)) };
    // To a tool that files an issue, say, the description is the substance.
    let is_command = ["command", "cmd", "prompt"].iter().any(|key| fields.contains_key(*key));
    let fields = fields.iter().filter(|(key, _)| !(is_command && ASIDES.contains(&key.as_str())));
    fields.map(of).fold(of(tool), u64::wrapping_add)
}

/// The order of its lines does not count, since tests that run side by side end in any order.
pub fn of_result(result: &str) -> u64 {
    let (head, tail) = match result.len() > 2 * END {
        true => (
            result[..result.floor_char_boundary(END)].rsplit_once('\n').unwrap_or_default().0,
            result[result.floor_char_boundary(result.len() - END)..]
                .split_once('\n')
                .unwrap_or_default()
                .1,
        ),
        false => (result, ""),
    };
    if head.is_empty() && tail.is_empty() {
        return of(result);
    }
    // A tool that answers in JSON has its line ends escaped.
    let text = format!("{head}\n{tail}").replace("\\n", "\n");
    let mut text = NOISE.replace_all(text.as_bytes(), b"").into_owned();
    if FAILURE.is_match(&text) {
        text = IDS.replace_all(&text, b"").into_owned();
    }
    let lines = text.split(|&it| it == b'\n').map(<[u8]>::trim_ascii).filter(|it| !it.is_empty());
    let unseen = if tail.is_empty() { 0 } else { result.lines().count() };
    lines.map(of).fold(of(unseen), u64::wrapping_add)
}

/// Whether it reads as a test, a build or a request that has failed.
pub fn shows_failure(result: &str) -> bool {
    FAILURE.is_match(result.as_bytes())
}

/// The last few lines, where a command sums up. A tool that answers in JSON has them escaped.
pub fn end(result: &str) -> &str {
    let result = result.trim_end();
    let start = |line_end| result.rmatch_indices(line_end).nth(3).map(|(at, _)| at);
    &result[start("\n").max(start("\\n")).unwrap_or(0)..]
}
