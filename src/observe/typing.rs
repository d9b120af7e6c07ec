//! When someone last typed to a session outside tmux. We press no keys there, so any input counts.

use std::collections::HashMap;
use std::path::PathBuf;

use jiff::Timestamp;

use crate::host::process;
use crate::model::{ProcessId, Sighting};

/// The terminal of each process, if it has one outside tmux. Finding that out is slow on macOS.
#[derive(Default)]
pub struct Terminals(HashMap<ProcessId, Option<PathBuf>>);

impl Terminals {
    pub fn input_at(&mut self, sightings: &[Sighting]) -> Option<Timestamp> {
        let outside = sightings.iter().filter(|it| it.pane.is_none() && !it.is_one_shot());
        let shown = outside.map(|it| it.details.viewer.or(it.details.client).unwrap_or(it.process));
        let mut known = std::mem::take(&mut self.0);
        for process in shown {
            self.0.entry(process).or_insert_with(|| {
                known.remove(&process).unwrap_or_else(|| terminal_outside_tmux(process.pid))
            });
        }
        let input_at = |(process, terminal): (&ProcessId, &Option<PathBuf>)| {
            process::input_after_start(terminal.as_ref()?, &process::same(*process).ok()??)
        };
        self.0.iter().filter_map(input_at).max()
    }
}

/// A session also has no pane while its tmux server has yet to answer.
fn terminal_outside_tmux(pid: i32) -> Option<PathBuf> {
    process::terminal(pid).filter(|_| !process::environment(pid).contains_key("TMUX"))
}
