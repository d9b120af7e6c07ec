//! When someone last typed to a session outside tmux. We press no keys there, so any input counts.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use jiff::Timestamp;

use crate::host::process;
use crate::model::{ProcessId, Seen};

#[derive(Default)]
pub struct Terminals {
    /// That of each process that has one outside tmux. Finding that out is slow on macOS.
    known: HashMap<ProcessId, PathBuf>,
    without: HashSet<ProcessId>,
}

impl Terminals {
    /// With no sightings, it goes by the last that it was given.
    pub fn input_at(&mut self, sightings: Option<&Vec<Seen>>) -> Option<Timestamp> {
        sightings.inspect(|it| self.find(it));
        let input_at = |(process, terminal): (&ProcessId, &PathBuf)| {
            process::input_after_start(terminal, &process::same(*process).ok()??)
        };
        self.known.iter().filter_map(input_at).max()
    }

    fn find(&mut self, sightings: &[Seen]) {
        let outside = sightings.iter().filter(|it| it.pane.is_none() && !it.is_one_shot());
        let shown = outside.map(|it| it.details.viewer.or(it.details.client).unwrap_or(it.process));
        let Terminals { known, without } = std::mem::take(self);
        for process in shown {
            let look =
                || (!without.contains(&process)).then(|| terminal_outside_tmux(process.pid))?;
            match known.get(&process).cloned().or_else(look) {
                Some(terminal) => drop(self.known.insert(process, terminal)),
                None => drop(self.without.insert(process)),
            }
        }
    }
}

/// A session also has no pane while its tmux server has yet to answer.
fn terminal_outside_tmux(pid: i32) -> Option<PathBuf> {
    process::terminal(pid).filter(|_| !process::environment(pid).contains_key("TMUX"))
}
