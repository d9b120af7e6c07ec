//! File events, which only bring the next scan forward: a lost one costs time and nothing else.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use notify::event::ModifyKind;
use notify::{
    Config, ErrorKind, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher,
};
use tokio::sync::Notify;

/// Compared as bytes, which is many times faster than as paths.
pub type Paths = HashSet<OsString>;

pub struct Watch {
    watcher: Option<RecommendedWatcher>,
    watched: Paths,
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
    /// `grew` is told of a routine file, and `stir` of any other change.
    pub fn new(stir: Arc<Notify>, grew: impl Fn(PathBuf) + Send + 'static) -> Watch {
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
            None => stir.notify_one(),
        };
        // Our own reading of a file would be an access event.
        let watcher = RecommendedWatcher::new(
            handler,
            Config::default().with_event_kinds(EventKindMask::CORE),
        );
        let watcher = watcher.inspect_err(complain).ok();
        Watch { watcher, watched: Paths::new(), routine, has_complained: false }
    }

    /// No change in a watched directory goes unnoticed.
    pub fn is_whole(&self) -> bool {
        self.watcher.is_some() && !self.has_complained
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
        }
        let before = self.watched.len();
        let new = dirs.difference(&self.watched).filter(|dir| Path::new(dir).exists());
        for dir in Vec::from_iter(new.cloned()) {
            match watcher.watch(Path::new(&dir), RecursiveMode::NonRecursive) {
                Ok(()) => drop(self.watched.insert(dir)),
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

fn complain(error: &notify::Error) {
    tracing::warn!(
        "file events are missing, so some changes are noticed only by the next scan: {error}"
    );
}
