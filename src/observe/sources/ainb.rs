//! ainb's `sessions.json`, which names tmux sessions and groups them by workspace.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::host::file;
use crate::model::{PaneRef, Seen, text};
use crate::observe::servers::Pane;

const LARGEST: u64 = 16 << 20;

pub struct Row {
    tmux: String,
    workspace: String,
}

pub fn read(path: &Path) -> Result<Vec<Row>> {
    let mut text = String::new();
    file::open(path)?.take(LARGEST).read_to_string(&mut text)?;
    let file: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    let sessions = file["sessions"].as_object().context("it has no \"sessions\" object")?;
    let row = |(key, session): (&String, &Value)| {
        let tmux = session["tmux_session_name"].as_str().unwrap_or(key);
        let workspace = session["workspace_name"].as_str().filter(|name| !name.trim().is_empty());
        let workspace = text::clip(&text::one_line(workspace.unwrap_or(tmux)), 100);
        Row { tmux: tmux.into(), workspace }
    };
    Ok(sessions.iter().map(row).collect())
}

/// A session goes by its workspace's name if that is its alone, and else by its tmux session's.
/// A name that a person gave it stays.
pub fn merge(rows: &[Row], panes: &[Pane], sightings: &mut [Seen]) {
    if rows.is_empty() {
        return;
    }
    let by_name: HashMap<&str, &Row> = rows.iter().map(|row| (row.tmux.as_str(), row)).collect();
    // ainb knows only the default server.
    let theirs = panes.iter().filter(|pane| pane.socket.ends_with("default"));
    let row_in = |pane: &Pane| by_name.get(pane.listed.session()).copied();
    let listed = theirs.filter_map(|it| Some(((it.socket, it.listed.id), row_in(it)?)));
    let by_pane: HashMap<_, &Row> = listed.collect();
    let row_of = |pane: &PaneRef| by_pane.get(&(pane.socket.as_path(), pane.id)).copied();
    let found = Vec::from_iter(sightings.iter().map(|seen| row_of(seen.pane.as_ref()?)));
    let mut uses: HashMap<&str, usize> = HashMap::new();
    for row in found.iter().flatten() {
        *uses.entry(&row.tmux).or_default() += 1;
        *uses.entry(&row.workspace).or_default() += usize::from(row.workspace != row.tmux);
    }
    for (seen, row) in sightings.iter_mut().zip(found) {
        let Some(row) = row else { continue };
        let seen = &mut **seen;
        seen.details.group = Some(row.workspace.clone());
        let own = [&row.workspace, &row.tmux].into_iter().filter(|name| uses[name.as_str()] == 1);
        let known = seen.details.aliases.len();
        seen.details.aliases.extend(own.map(|name| text::one_line(name)));
        if let Some(first) = seen.details.aliases.get_mut(known).filter(|_| !seen.details.is_named)
        {
            std::mem::swap(first, &mut seen.name);
        }
    }
}
