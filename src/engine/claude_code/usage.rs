//! Finds the transcripts that hold spend, and reads it out of their lines. Most bytes are tool
//! output, so a line is parsed only if a quick search says that it may matter.

use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use walkdir::WalkDir;

use super::line::Field;
use super::transcript::is_jsonl;
use crate::engine::shared::files;
use crate::engine::{Counter, Metered, Sieve};
use crate::model::{Billing, Charge, ConversationInfo, Tariff, Usage, text};

/// Far more than any reply uses, and small enough that no sum overflows.
const MOST_TOKENS: u64 = 1_000_000_000;

static USAGE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""usage""#));
static CWD: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""cwd""#));
static ASSISTANT: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""type":"assistant""#));
static USER: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""type":"user""#));

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: Field<'a>,
    uuid: Field<'a>,
    timestamp: Field<'a>,
    cwd: Field<'a>,
    version: Field<'a>,
    request_id: Field<'a>,
    request_ref: Field<'a>,
    requested_model: Field<'a>,
    credential: Field<'a>,
    ai_title: Field<'a>,
    custom_title: Field<'a>,
    message: Option<Message<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Message<'a> {
    id: Field<'a>,
    model: Field<'a>,
    stop_reason: Field<'a>,
    usage: Option<Counts<'a>>,
}

/// Those of a reply, or of one of its `iterations`, which has a type and may have a model.
#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Counts<'a> {
    #[serde(rename = "type")]
    kind: Field<'a>,
    model: Field<'a>,
    iterations: Field<'a>,
    input_tokens: Field<'a>,
    output_tokens: Field<'a>,
    cache_creation_input_tokens: Field<'a>,
    cache_read_input_tokens: Field<'a>,
    cache_creation: Field<'a>,
    server_tool_use: Field<'a>,
    speed: Field<'a>,
    inference_geo: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Details<'a> {
    ephemeral_5m_input_tokens: Field<'a>,
    ephemeral_1h_input_tokens: Field<'a>,
    web_search_requests: Field<'a>,
}

/// Those of one transcript's conversation, or else all of the account's. They lie at
/// `projects/<folder>/<id>.jsonl` and under `projects/<folder>/<id>/subagents/`. Version 2.0 keeps
/// a subagent's at `projects/<folder>/agent-<id>.jsonl`, and only its lines say whose it is.
pub fn files(account: &Path, transcript: Option<&Path>, is_wanted: Sieve) -> Vec<Metered> {
    let projects = account.join("projects");
    let own = |main: &Path| vec![main.to_owned(), main.with_extension("")];
    let roots = transcript.map_or(vec![projects.clone()], own).into_iter();
    let entries = roots.flat_map(|root| WalkDir::new(root).follow_links(true).max_depth(6));
    let files = entries.flatten().filter(|it| !it.file_type().is_dir() && is_jsonl(it.path()));
    let metered = files.filter(|it| is_wanted(it.path())).filter_map(|entry| {
        let parts = Vec::from_iter(entry.path().strip_prefix(&projects).ok()?);
        let name = parts.get(1)?.to_str()?.trim_end_matches(".jsonl");
        let owner = || files::owner(entry.path(), |head| files::string_at(head, "sessionId"));
        let owner = name.starts_with("agent-").then(owner).flatten();
        let is_main = parts.len() == 2 && owner.is_none();
        let id = owner.unwrap_or_else(|| name.to_owned());
        Some(Metered { is_main, ..super::CLI.metered(account, id, entry.into_path()) })
    });
    metered.collect()
}

pub fn billing(credential: &str) -> Billing {
    match credential {
        "key" => Billing::ApiKey,
        "login" => Billing::Subscription,
        _ => Billing::Unknown,
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Replies {
    /// Kept only where nothing but the order of the lines tells one reply from the next.
    last: Option<Unmarked>,
}

/// A reply through a gateway, in a version that does not mark its requests.
#[derive(Serialize, Deserialize)]
struct Unmarked {
    given_id: String,
    /// Its prompt's counts, in its first line and in its latest.
    first: [u64; 3],
    latest: [u64; 3],
    /// How many just before it had the same id and the same counts.
    repeats: u64,
    stop_reason: String,
    /// A prompt or a tool's result has come since. A result can come between the lines of one reply.
    is_answered: bool,
}

impl Unmarked {
    /// A prompt only grows, so the next reply has other counts unless they are made up.
    fn goes_on(&self, prompt: [u64; 3]) -> bool {
        match (self.stop_reason.as_str(), self.is_answered) {
            ("", false) => true,
            ("" | "tool_use", _) | (_, false) => prompt == self.latest,
            (_, true) => false,
        }
    }
}

/// Such as `msg_01…` or `msg_bdrk_01…`, which no two replies share.
fn is_anthropics(id: &str) -> bool {
    let serial = id.strip_prefix("msg_").and_then(|rest| rest.rsplit('_').next());
    serial.is_some_and(|serial| serial.len() == 24 && serial.starts_with("01"))
}

impl Counts<'_> {
    fn usage(&self) -> Usage {
        let count = |field: Field| field.parse().unwrap_or(0).min(MOST_TOKENS);
        let [split, tools] = [self.cache_creation, self.server_tool_use]
            .map(|field| field.parse::<Details>().unwrap_or_default());
        // The split can be missing, or all zero beside a total that is not.
        let cache_write_1h = count(split.ephemeral_1h_input_tokens);
        let unsplit = count(self.cache_creation_input_tokens).saturating_sub(cache_write_1h);
        Usage {
            input: count(self.input_tokens),
            output: count(self.output_tokens),
            cache_write_5m: unsplit.max(count(split.ephemeral_5m_input_tokens)),
            cache_write_1h,
            cache_read: count(self.cache_read_input_tokens),
            searches: count(tools.web_search_requests),
        }
    }
}

impl Replies {
    /// What tells a reply from others with its id, as a gateway may give them. It has to be the same
    /// in every copy: `/btw` changes `requestId`, and a resume in version 1.0 drops it.
    fn mark(&mut self, line: &Line, message: &Message, usage: Usage) -> Option<String> {
        let (last, given_id) = (self.last.take(), message.id.text().unwrap_or_default());
        if let Some(request) = line.request_ref.text() {
            return Some(request);
        }
        if !message.id.is_present() || is_anthropics(&given_id) {
            return None;
        }
        let is_kept = !matches!(line.version.word().split('.').next(), Some("0" | "1"));
        if let Some(request) = line.request_id.text().filter(|_| is_kept) {
            return Some(request);
        }
        let prompt = [usage.input, usage.cache_write_5m + usage.cache_write_1h, usage.cache_read];
        let (first, repeats) = match last.filter(|last| last.given_id == given_id) {
            Some(last) if last.goes_on(prompt) => (last.first, last.repeats),
            Some(last) if last.first == prompt => (prompt, last.repeats + 1),
            _ => (prompt, 0),
        };
        let stop_reason = text::clip(message.stop_reason.word(), 40);
        let (latest, is_answered) = (prompt, false);
        self.last = Some(Unmarked { given_id, first, latest, repeats, stop_reason, is_answered });
        Some(format!("{first:?} {repeats}"))
    }

    fn reply(&mut self, line: &Line, billing: Option<Billing>) -> Option<Vec<Charge>> {
        let message = line.message.as_ref()?;
        let counts = message.usage.as_ref()?;
        let (usage, iterations) = (counts.usage(), counts.iterations.parse::<Vec<Counts>>());
        if usage == Usage::default() && iterations.as_ref().is_none_or(Vec::is_empty) {
            return None;
        }
        // Bedrock answers with a model's plain name, and the price depends on the region asked for.
        let (model, asked) = (message.model.word(), line.requested_model.word());
        let model =
            if asked.contains("anthropic.") && asked.contains(model) { asked } else { model };
        let tariff = Tariff {
            model: text::clip(model, 200),
            fast: counts.speed.word() == "fast",
            us_only: counts.inference_geo.word() == "us",
            billing,
            ..Tariff::default()
        };
        let given_id = message.id.text().or_else(|| line.uuid.text())?;
        let mut charge = Charge::new(given_id, line.timestamp.parse()?, tariff, usage);
        if let Some(mark) = self.mark(line, message, usage) {
            let id = format!("{} {mark}", message.id.word());
            charge.given_id = Some(std::mem::replace(&mut charge.id, id));
        }
        Some(itemise(charge, &iterations.unwrap_or_default()))
    }
}

/// A reply's own counts are the sum of the answering model's iterations. They leave out an advisor's,
/// a compaction's, and those of a model that declined, which cost nothing unless it had begun to write.
fn itemise(mut reply: Charge, iterations: &[Counts]) -> Vec<Charge> {
    let fallback = iterations.iter().find(|it| it.kind.word() == "fallback_message");
    let fallback = fallback.map(|it| it.model.word()).filter(|model| !model.is_empty());
    let (mut apart, mut longest) = (Vec::new(), None);
    for (index, iteration) in iterations.iter().enumerate() {
        let (kind, model, usage) =
            (iteration.kind.word(), iteration.model.word(), iteration.usage());
        let is_answer = matches!(kind, "message" | "fallback_message" | "");
        if is_answer && (model.is_empty() || fallback.is_none_or(|fallback| fallback == model)) {
            longest = longest.max(Some(usage.prompt()));
        } else if !is_answer || usage.output > 0 {
            let mut tariff = reply.tariff.clone();
            tariff.fast &= kind != "advisor_message";
            if !model.is_empty() {
                tariff.model = text::clip(model, 200);
            }
            apart.push(Charge::new(format!("{} #{index}", reply.id), reply.at, tariff, usage));
        }
    }
    reply.prompt = longest.unwrap_or(reply.prompt);
    if let Some(model) = fallback.filter(|model| !reply.tariff.model.contains(model)) {
        reply.tariff.model = text::clip(model, 200);
    }
    apart.push(reply);
    apart
}

impl Counter for Replies {
    fn count(&mut self, line: &[u8], info: &mut ConversationInfo) -> Vec<Charge> {
        if let Some(last) = self.last.as_mut().filter(|last| !last.is_answered) {
            // A tool's input can hold the same words.
            last.is_answered = USER.find(line).is_some() && ASSISTANT.find(line).is_none();
        }
        let notes = ["api-request-route\"", "ai-title\"", "custom-title\""];
        let kind = line.strip_prefix(b"{\"type\":\"").unwrap_or_default();
        let matters = notes.iter().any(|note| kind.starts_with(note.as_bytes()))
            || USAGE.find(line).is_some()
            || (info.cwd.is_none() && CWD.find(line).is_some());
        let parsed = matters.then(|| serde_json::from_slice::<Line>(line));
        let Some(Ok(line)) = parsed else { return Vec::new() };
        if info.cwd.is_none() {
            info.cwd = line.cwd.text().map(Into::into);
        }
        match line.kind.word() {
            "api-request-route" => info.billing = Some(billing(line.credential.word())),
            "custom-title" => info.title = line.custom_title.text(),
            "ai-title" if info.title.is_none() => info.title = line.ai_title.text(),
            "assistant" => return self.reply(&line, info.billing).unwrap_or_default(),
            _ => {}
        }
        Vec::new()
    }

    fn save(&self) -> Value {
        json!(self)
    }
}
