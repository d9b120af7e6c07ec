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
const POLL: Duration = Duration::from_secs(1);

pub struct Watch {
    watcher: Option<RecommendedWatcher>,
    poller: Option<PollWatcher>,
    watched: Paths,
    /// Those that could not be watched, since they were yet to be made.
    absent: Vec<OsString>,
    routine: Arc<Mutex<Routine>>,
    has_complained: bool,
}

/// The files whose growth is worth no pass.
#[derive(Default)]
struct Routine {
    files: Paths,
    /// Since the present pass began.
    grown: Paths,
}

impl Watch {
    /// `grew` is told of a routine file, and `changed` of any other change.
    pub fn new(changed: Arc<Notify>, grew: impl Fn(PathBuf) + Send + 'static) -> Watch {
        // Our own reading of a file would be an access event.
        Watch::of(EventKindMask::CORE, POLLS_FILES, changed, grew)
    }

    fn of(
        kinds: EventKindMask,
        polls: bool,
        changed: Arc<Notify>,
        grew: impl Fn(PathBuf) + Send + 'static,
    ) -> Watch {
        let told = changed.clone();
        // A file that has gone would be an error at every poll.
        let polled =
            move |event: notify::Result<Event>| event.iter().for_each(|_| told.notify_one());
        let poller =
            polls.then(|| PollWatcher::new(polled, Config::default().with_poll_interval(POLL)));
        let routine = Arc::<Mutex<Routine>>::default();
        let shared = routine.clone();
        let take_routine = move |event: Event| {
            matches!(event.kind, EventKind::Modify(ModifyKind::Data(_))).then_some(())?;
            let ([path], mut routine) = (event.paths.try_into().ok()?, shared.lock().ok()?);
            let file = routine.files.get(PathBuf::as_path(&path).as_os_str())?.clone();
            routine.grown.insert(file);
            Some(path)
        };
        let handler = move |event: notify::Result<Event>| match event.ok().and_then(&take_routine) {
            Some(path) => grew(path),
            None => changed.notify_one(),
        };
        let config = Config::default().with_event_kinds(kinds);
        let watcher = RecommendedWatcher::new(handler, config).inspect_err(complain).ok();
        Watch {
            watcher,
            poller: poller.and_then(Result::ok),
            watched: Paths::new(),
            absent: Vec::new(),
            routine,
            has_complained: false,
        }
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
        self.routine.lock().iter_mut().for_each(|routine| routine.grown.clear());
    }

    /// Returns whether the pass may have missed a change that matters now.
    pub fn set_routine(&self, files: Paths) -> bool {
        self.routine.lock().is_ok_and(|mut routine| {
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
        let before = self.watched.len();
        let new: Vec<_>;
        (new, self.absent) = dirs.difference(&self.watched).cloned().partition(exists);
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
            let mut watch = Watch::of(EventKindMask::ACCESS_CLOSE, polls, changed.clone(), drop);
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
        let mut watch = Watch::new(Arc::default(), drop);
        assert!(!watch.set(&wanted) && !watch.has_arrival());
        std::fs::create_dir(&dir).unwrap();
        assert!(watch.has_arrival());
        assert!(watch.set(&wanted) && !watch.has_arrival());
    }
}
