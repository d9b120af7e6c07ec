//! Says when all of the user's processes are worth a look. That is how a CLI is found that has no
//! pane to itself, and no file that names its pid.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::files;
use crate::engine::Reading;
use crate::host::process;

#[derive(Default)]
pub struct Lookout {
    signs: BTreeMap<PathBuf, Timestamp>,
    /// By the clock, so that all the engines look in the same pass and share one list.
    minute: Option<i64>,
}

impl Lookout {
    /// `signs` are the directories that a CLI changes as it starts. One with a config directory
    /// that is not known yet gives no sign, so a look is also due once a minute.
    pub fn is_due(
        &mut self,
        signs: impl IntoIterator<Item = PathBuf>,
        now: Timestamp,
        reading: &mut Reading,
    ) -> bool {
        let dated = signs.into_iter().filter_map(|dir| Some((files::changed_at(&dir)?, dir)));
        let signs: BTreeMap<_, _> = dated.map(|(at, dir)| (dir, at)).collect();
        reading.watch(signs.keys());
        let minute = Some(now.as_second() / 60);
        let is_due = minute != self.minute || signs != self.signs;
        *self = Lookout { signs, minute };
        is_due
    }
}

/// Whether a process with this config directory is ours to supervise. One under another home has a
/// daemon of its own or none, and the same path in a container is another directory.
pub fn is_ours(pid: i32, config: &Path, is_known: bool, home: &Path) -> bool {
    let is_at_home = || process::environment(pid).get("HOME").is_some_and(|it| home == it);
    (is_known || is_at_home()) && process::shares(pid, config)
}
