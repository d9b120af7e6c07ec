//! Secrets in a column of a Markdown table whose heading names them.

use super::{Kind, kind};
use crate::policy::redact::{Found, looks};

pub fn find(text: &str, found: &mut Found) {
    let (mut columns, mut above, mut at) = (Vec::new(), "", 0);
    for line in text.split_inclusive('\n') {
        if !line.contains('|') {
            columns.clear();
        } else if line.contains("--") && line.chars().all(|c| "|-: \r\n".contains(c)) {
            columns = above.split('|').map(kind).collect();
        } else {
            let mut start = at;
            for (cell, kind) in line.split('|').zip(&columns) {
                let value = cell.trim_matches([' ', '`', '*', '\r', '\n']);
                if kind.is_some_and(|kind| is_secret(value, kind)) {
                    let from = start + cell.find(value).unwrap_or_default();
                    found.push(from..from + value.len());
                }
                start += cell.len() + 1;
            }
        }
        (above, at) = (line, at + line.len());
    }
}

fn is_secret(value: &str, kind: Kind) -> bool {
    let is_likely = match kind {
        Kind::Chosen => !looks::is_wordy(value) || value.chars().all(char::is_lowercase),
        Kind::Issued => looks::is_opaque(value),
        Kind::Vague => false,
    };
    is_likely && value.len() >= 6 && !value.contains(' ') && !looks::is_stand_in(value)
}
