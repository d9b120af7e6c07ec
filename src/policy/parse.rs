//! Reads the text of a policy, and words its mistakes as a line, a cause and a fix.

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::Settings;
use crate::model::nearest;

const DEFAULTS: &str = include_str!("../../policy/default.toml");

/// The line itself is never quoted: it may hold a secret, and this goes to the channels.
#[derive(Debug, thiserror::Error)]
#[error("{line}: {cause}")]
pub struct Mistake {
    line: usize,
    pub cause: String,
}

pub fn settings(text: &str) -> Result<Settings, Mistake> {
    let at = |offset, cause: &str| Mistake { line: line_at(text, offset), cause: cause.into() };
    let explain = |error: toml::de::Error| {
        at(error.span().map_or(0, |span| span.start), &advise(error.message()))
    };
    let mut table = DeTable::parse(text).map_err(explain)?;
    fold_keys(table.get_mut())
        .map_err(|offset| at(offset, "this key is given twice; remove one"))?;
    let gives = |section, key| table.get_ref().get(section)?.get_ref().get(key);
    let has_own_caps = gives("recover", "max_retries").or(gives("outage", "sessions")).is_some();
    let has_own_stagger = gives("usage_limit", "stagger").is_some();
    fill_in(table.get_mut(), defaults());
    let settings = Settings::deserialize(Deserializer::from(table)).map_err(explain)?;
    Ok(Settings { has_own_caps, has_own_stagger, ..settings })
}

/// Where an entry of a section that repeats begins, in a text that is valid.
pub fn line_of_entry(text: &str, section: &str, index: usize) -> usize {
    let offset = || {
        let mut table = DeTable::parse(text).ok()?.into_inner();
        fold_keys(&mut table).ok()?;
        Some(table.get(section)?.get_ref().get(index)?.span().start)
    };
    line_at(text, offset().unwrap_or(0))
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

fn defaults() -> DeTable<'static> {
    DeTable::parse(DEFAULTS).expect("the built-in policy is valid").into_inner()
}

/// Lets `Max-Retries` stand for `max_retries`. The error is the offset of a key that clashes.
fn fold_keys(table: &mut DeTable<'_>) -> Result<(), usize> {
    let mut entries = Vec::from_iter(std::mem::take(table));
    entries.sort_by_key(|(key, _)| key.span().start);
    for (key, mut value) in entries {
        fold_within(value.get_mut())?;
        let folded = key.get_ref().to_lowercase().replace('-', "_");
        if table.insert(Spanned::new(key.span(), folded.into()), value).is_some() {
            return Err(key.span().start);
        }
    }
    Ok(())
}

fn fold_within(value: &mut DeValue<'_>) -> Result<(), usize> {
    match value {
        DeValue::Table(inner) => fold_keys(inner),
        DeValue::Array(items) => items.iter_mut().try_for_each(|item| fold_within(item.get_mut())),
        _ => Ok(()),
    }
}

fn fill_in<'a>(table: &mut DeTable<'a>, defaults: DeTable<'a>) {
    for (key, default) in defaults {
        let Some(written) = table.get_mut(&key) else {
            table.insert(key, default);
            continue;
        };
        if let (DeValue::Table(inner), DeValue::Table(more)) =
            (written.get_mut(), default.into_inner())
        {
            fill_in(inner, more);
        }
    }
}

/// Rewords the messages of the TOML and serde libraries that name no fix.
fn advise(message: &str) -> String {
    if message.starts_with("unknown field") {
        let mut names = message.split('`').skip(1).step_by(2);
        let key = names.next().unwrap_or_default();
        let known: Vec<&str> = names.collect();
        let section = defaults().into_iter().find(|(_, keys)| keys.get_ref().get(key).is_some());
        let fix = match (section, nearest(key, known.iter().copied())) {
            (Some((name, _)), _) => format!("it belongs under [{}]", name.get_ref()),
            (None, Some(meant)) => format!("did you mean `{meant}`?"),
            (None, None) => format!("the keys here are: {}", known.join(", ")),
        };
        return format!("unknown key `{key}`; {fix}");
    }
    if message.starts_with("invalid type: map, expected a sequence") {
        return "this section can repeat, so it takes double brackets, like [[channel]]".into();
    }
    if message.starts_with("string values must be quoted") {
        return r#"text and durations need straight quotes, like "continue" or "10s""#.into();
    }
    message
        .replace("a nonzero u32", "a whole number from 1 up, without quotes")
        .replace("u32", "a whole number from 0 up, without quotes")
        .replace("a sequence", r#"a list in brackets, like ["a", "b"]"#)
        .replace("a boolean", "true or false, without quotes")
        .replace("missing field", "this entry needs the key")
}
