//! File events, which only bring the next scan forward: a lost one costs time and nothing else.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use notify::event::ModifyKind;
use notify::{
    Config, ErrorKind, Event, EventKind, EventKindMask, PollWatcher, RecommendedWatcher,
    RecursiveMode, Watcher,
};
use tokio::sync::Notify;

/// Compared as bytes, which is many times faster than as paths.
pub type Paths = HashSet<OsString>;

/// macOS reports a write only when its file is closed, so there a file that is watched by its own
/// name is polled too.
pub const POLLS_FILES: bool = cfg!(target_os = "macos");
/// More changes than this are not told apart.
const MOST_PATHS: usize = 50_000;
const POLL: Duration = Duration::from_secs(1);

pub struct Watch {
    watcher: Option<RecommendedWatcher>,
    poller: Option<PollWatcher>,
    watched: Paths,
    /// Those that could not be watched, since they were yet to be made.
    absent: Paths,
    events: Arc<Events>,
    has_complained: bool,
}

/// What has happened since it was last taken.
#[derive(Default)]
pub struct Changes {
    pub paths: Paths,
    /// Something else may have changed too.
    pub is_vague: bool,
}

/// What the watcher's thread shares with the loop.
struct Events {
    changed: Arc<Notify>,
    changes: Mutex<Changes>,
    routine: Mutex<Routine>,
}

/// The files whose growth is worth no pass.
#[derive(Default)]
struct Routine {
    files: Paths,
    /// Since the present pass began.
    grown: Paths,
}

impl Events {
    /// With no path, anything may have changed.
    fn tell(&self, paths: Vec<PathBuf>) {
        let Ok(mut changes) = self.changes.lock() else { return };
        let is_first = changes.paths.is_empty() && !changes.is_vague;
        changes.is_vague |= paths.is_empty() || changes.paths.len() >= MOST_PATHS;
        if !changes.is_vague {
            changes.paths.extend(paths.into_iter().map(Into::into));
        }
        is_first.then(|| self.changed.notify_one());
    }

    /// Notes the growth, if it is that of a routine file.
    fn is_routine(&self, path: &Path) -> bool {
        let Ok(mut routine) = self.routine.lock() else { return false };
        let file = routine.files.get(path.as_os_str()).cloned();
        file.map(|file| routine.grown.insert(file)).is_some()
    }
}

impl Watch {
    /// `grew` is told of each write, and whether its file is routine. `changed` is told of any change
    /// but such a one.
    pub fn new(changed: Arc<Notify>, grew: impl Fn(&Path, bool) + Send + 'static) -> Watch {
        // Our own reading of a file would be an access event.
        Watch::of(EventKindMask::CORE, POLLS_FILES, changed, grew)
    }

    fn of(
        kinds: EventKindMask,
        polls: bool,
        changed: Arc<Notify>,
        grew: impl Fn(&Path, bool) + Send + 'static,
    ) -> Watch {
        let events =
            Arc::new(Events { changed, changes: Mutex::default(), routine: Mutex::default() });
        let [told, shared] = [events.clone(), events.clone()];
        // A file that has gone would be an error at every poll.
        let polled = move |event: notify::Result<Event>| {
            event.into_iter().for_each(|it| told.tell(it.paths))
        };
        let poller =
            polls.then(|| PollWatcher::new(polled, Config::default().with_poll_interval(POLL)));
        let handler = move |event: notify::Result<Event>| {
            let Some(event) = event.ok().filter(|it| !it.need_rescan()) else {
                return shared.tell(Vec::new());
            };
            if let (EventKind::Modify(ModifyKind::Data(_)), [path]) = (event.kind, &event.paths[..])
            {
                let is_routine = shared.is_routine(path);
                grew(path, is_routine);
                if is_routine {
                    return;
                }
            }
            shared.tell(event.paths);
        };
        let config = Config::default().with_event_kinds(kinds);
        let watcher = RecommendedWatcher::new(handler, config).inspect_err(complain).ok();
        let (poller, (watched, absent)) = (poller.and_then(Result::ok), Default::default());
        Watch { watcher, poller, watched, absent, events, has_complained: false }
    }

    pub fn take_changes(&self) -> Changes {
        let taken = self.events.changes.lock().map(|mut changes| std::mem::take(&mut *changes));
        taken.unwrap_or(Changes { is_vague: true, ..Changes::default() })
    }

    /// As if anything may have changed.
    pub fn stir(&self) {
        self.events.tell(Vec::new());
    }

    /// No change in a watched directory goes unnoticed.
    pub fn is_whole(&self) -> bool {
        self.watcher.is_some() && !self.has_complained
    }

    /// Whether a directory that was wanted has been made since.
    pub fn has_arrival(&self) -> bool {
        self.absent.iter().any(exists)
    }

    pub fn begin_pass(&self) {
        self.events.routine.lock().iter_mut().for_each(|routine| routine.grown.clear());
    }

    /// Returns whether the pass may have missed a change that matters now.
    pub fn set_routine(&self, files: Paths) -> bool {
        self.events.routine.lock().is_ok_and(|mut routine| {
            routine.files = files;
            !routine.grown.is_subset(&routine.files)
        })
    }

    /// Watches these directories or files, and no others. Returns whether any is new.
    pub fn set(&mut self, dirs: &Paths) -> bool {
        let Some(watcher) = &mut self.watcher else { return false };
        for old in self.watched.extract_if(|dir| !dirs.contains(dir)) {
            // The watch on a deleted directory has gone with it.
            let _ = watcher.unwatch(Path::new(&old));
            let _ = self.poller.as_mut().map(|poller| poller.unwatch(Path::new(&old)));
        }
        self.absent.clear();
        self.add(dirs)
    }

    /// Watches these too. Returns whether any is new.
    pub fn add(&mut self, dirs: &Paths) -> bool {
        let Some(watcher) = &mut self.watcher else { return false };
        let before = self.watched.len();
        let (new, absent): (Vec<_>, Vec<_>) =
            dirs.difference(&self.watched).cloned().partition(exists);
        self.absent.extend(absent);
        for dir in new {
            match watcher.watch(Path::new(&dir), RecursiveMode::NonRecursive) {
                Ok(()) => {
                    if let Some(poller) = self.poller.as_mut().filter(|_| Path::new(&dir).is_file())
                    {
                        let _ = poller.watch(Path::new(&dir), RecursiveMode::NonRecursive);
                    }
                    self.watched.insert(dir);
                }
                Err(error) if matches!(error.kind, ErrorKind::MaxFilesWatch) => {
                    if !std::mem::replace(&mut self.has_complained, true) {
                        complain(&error);
                    }
                    break;
                }
                Err(_) => {}
            }
        }
        self.watched.len() > before
    }
}

fn exists(path: &OsString) -> bool {
    Path::new(path).exists()
}

fn complain(error: &notify::Error) {
    tracing::warn!(
        "file events are missing, so some changes are noticed only by the next scan: {error}"
    );
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[tokio::test]
    async fn a_log_that_is_kept_open_is_news_where_events_wait_for_a_close() {
        let mut log = tempfile::NamedTempFile::new().unwrap();
        let [polled, unpolled] = [true, false].map(|polls| {
            let changed = Arc::new(Notify::new());
            let mut watch =
                Watch::of(EventKindMask::ACCESS_CLOSE, polls, changed.clone(), |_, _| {});
            assert!(watch.set(&Paths::from([log.path().into()])));
            (changed, watch)
        });
        let is_told = async |(changed, _): &(Arc<Notify>, Watch), patience| {
            tokio::time::timeout(patience, changed.notified()).await.is_ok()
        };
        // A file's time moves in steps, so one line may leave it as it was.
        for lines in 1.. {
            writeln!(log, "a line").unwrap();
            if is_told(&polled, POLL).await {
                break;
            }
            assert!(lines < 60);
        }
        assert!(!is_told(&unpolled, Duration::ZERO).await);
    }

    #[test]
    fn a_directory_that_is_made_later_is_news_until_it_is_watched() {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("later");
        let wanted = Paths::from([dir.clone().into()]);
        let mut watch = Watch::new(Arc::default(), |_, _| {});
        assert!(!watch.set(&wanted) && !watch.has_arrival());
        std::fs::create_dir(&dir).unwrap();
        assert!(watch.has_arrival());
        assert!(watch.set(&wanted) && !watch.has_arrival());
    }
}
