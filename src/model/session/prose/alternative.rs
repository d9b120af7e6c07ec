//! Makes the items of a list into options that fit on buttons.

use serde::{Deserialize, Serialize};

use super::layout::{Block, Item};
use crate::model::text;

/// Characters in a label.
const LABEL: usize = 100;

/// One item of a list of choices.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alternative {
    /// The number or the letter by which the agent knows it.
    pub sign: String,
    /// Unlike any other of its list.
    pub label: String,
}

pub fn all(
    reply: &str,
    blocks: &[Block],
    items: &[usize],
    keep: &dyn Fn(&str) -> String,
) -> Vec<Alternative> {
    let line = |&index: &usize| {
        let (item, block) = (blocks[index].item()?, &blocks[index]);
        // "Option A" may have its words on the next line.
        let below = reply[block.span.start..].lines().skip(1).find(|it| !it.trim().is_empty());
        let has_words = item.words.contains(char::is_alphanumeric);
        Some((item, keep(if has_words { item.words } else { below.unwrap_or_default() })))
    };
    let lines: Vec<(Item, String)> = items.iter().filter_map(line).collect();
    let sign = |index: usize| match lines[index].0.sign {
        letter if letter.starts_with(char::is_alphabetic) => letter.to_owned(),
        _ => (index + 1).to_string(),
    };
    let ways: [&dyn Fn(usize) -> String; 3] =
        [&|index| plain(title(&lines[index].1)), &|index| plain(&lines[index].1), &|index| {
            plain(&format!("{}. {}", sign(index), lines[index].1))
        }];
    let is_clear = |labels: &Vec<String>| {
        labels.iter().enumerate().all(|(index, it)| !it.is_empty() && !labels[..index].contains(it))
    };
    let labels = ways.iter().map(|way| (0..lines.len()).map(way).collect()).find(is_clear);
    let offer = |(index, label)| Alternative { sign: sign(index), label };
    labels.into_iter().flatten().enumerate().map(offer).collect()
}

/// The bold words at its start, if they are set apart from an explanation.
fn title(line: &str) -> &str {
    let Some((bold, rest)) = line.trim_start_matches(['*', ' ']).split_once("**") else {
        return line;
    };
    let is_bold = line.starts_with("**") || line.matches("**").count() % 2 == 1;
    let is_apart =
        bold.ends_with([':', '.']) || rest.trim_start().starts_with([':', '—', '–', '-']);
    if is_bold && is_apart { bold } else { line }
}

fn plain(line: &str) -> String {
    let line = text::one_line(&line.replace("**", "").replace('`', ""));
    let line = line.strip_suffix(", or").unwrap_or(&line);
    text::clip(line.trim_end_matches([',', ';', ':', '.', '?', ' ']), LABEL)
}
