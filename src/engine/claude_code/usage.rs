//! Finds the transcripts that hold spend, and reads it out of their lines. Most bytes are tool
//! output, so a line is parsed only if a quick search says that it may matter.

use std::path::{Component, Path};
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;
use walkdir::WalkDir;

use super::line::Field;
use crate::engine::Metered;
use crate::model::{
    Billing, Charge, Conversation, EngineName, Particulars, SessionId, Tariff, Usage, text,
};

/// Far more than any reply uses, and small enough that no sum overflows.
const MOST_TOKENS: u64 = 1_000_000_000;

static USAGE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""usage""#));
static CWD: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""cwd""#));

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: Field<'a>,
    uuid: Field<'a>,
    timestamp: Field<'a>,
    cwd: Field<'a>,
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
    usage: Option<Counts<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Counts<'a> {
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
/// `projects/<folder>/<id>.jsonl` and under `projects/<folder>/<id>/subagents/`.
pub fn files(account: &Path, transcript: Option<&Path>) -> Vec<Metered> {
    let projects = account.join("projects");
    let roots = transcript
        .map_or(vec![projects.clone()], |main| vec![main.to_owned(), main.with_extension("")]);
    let entries = roots
        .into_iter()
        .flat_map(|root| WalkDir::new(root).follow_links(true).max_depth(6))
        .flatten();
    let files = entries.filter(|entry| {
        entry.file_type().is_file() && entry.path().extension().is_some_and(|e| e == "jsonl")
    });
    let metered = files.filter_map(|entry| {
        let parts: Vec<Component> =
            entry.path().strip_prefix(&projects).ok()?.components().collect();
        let id =
            SessionId(parts.get(1)?.as_os_str().to_str()?.trim_end_matches(".jsonl").to_owned());
        let conversation =
            Conversation { engine: EngineName::ClaudeCode, account: account.to_owned(), id };
        Some(Metered {
            is_main: parts.len() == 2,
            path: entry.into_path(),
            conversation,
            cwd: None,
        })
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

pub fn charge(line: &[u8], particulars: &mut Particulars) -> Option<Charge> {
    let is_note = [
        &b"{\"type\":\"api-request-route\""[..],
        b"{\"type\":\"ai-title\"",
        b"{\"type\":\"custom-title\"",
    ];
    let matters = is_note.iter().any(|start| line.starts_with(start))
        || USAGE.find(line).is_some()
        || (particulars.cwd.is_none() && CWD.find(line).is_some());
    let line: Line = serde_json::from_slice(matters.then_some(line)?).ok()?;
    if particulars.cwd.is_none() {
        particulars.cwd = line.cwd.text().map(Into::into);
    }
    match line.kind.word() {
        "api-request-route" => particulars.billing = Some(billing(line.credential.word())),
        "custom-title" => {
            particulars.title = line.custom_title.text().map(|title| text::clip(&title, 200))
        }
        "ai-title" if particulars.title.is_none() => {
            particulars.title = line.ai_title.text().map(|title| text::clip(&title, 200))
        }
        "assistant" => return reply(line, particulars.billing),
        _ => {}
    }
    None
}

fn reply(line: Line, billing: Option<Billing>) -> Option<Charge> {
    let Message { id, model, usage: counts } = line.message?;
    let counts = counts?;
    let count = |field: Field| field.parse().unwrap_or(0).min(MOST_TOKENS);
    let [split, tools] = [counts.cache_creation, counts.server_tool_use]
        .map(|field| field.parse::<Details>().unwrap_or_default());
    // The split can be missing, or all zero beside a total that is not.
    let cache_write_1h = count(split.ephemeral_1h_input_tokens);
    let unsplit = count(counts.cache_creation_input_tokens).saturating_sub(cache_write_1h);
    let usage = Usage {
        input: count(counts.input_tokens),
        output: count(counts.output_tokens),
        cache_write_5m: unsplit.max(count(split.ephemeral_5m_input_tokens)),
        cache_write_1h,
        cache_read: count(counts.cache_read_input_tokens),
        searches: count(tools.web_search_requests),
    };
    let tariff = Tariff {
        model: text::clip(model.word(), 200),
        fast: counts.speed.word() == "fast",
        us_only: counts.inference_geo.word() == "us",
        long: false,
        billing,
    };
    let charge = Charge {
        id: id.text().or_else(|| line.uuid.text())?,
        at: line.timestamp.parse()?,
        tariff,
        usage,
    };
    (usage != Usage::default()).then_some(charge)
}
