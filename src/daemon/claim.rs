//! The daemon's hold on its state directory. With its files removed, `pause` could not reach it and
//! a second daemon could start, so it takes no turn before it has made them again.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::server::{self, Lines, Listening};
use super::{Daemon, Mode};
use crate::decide::{Input, Scan};
use crate::host::dirs::Dirs;
use crate::host::lock::Lock;
use crate::host::watch::Watch;
use crate::model::Exit;
use crate::observe::meter;
use crate::{control, store};

pub struct Claim {
    listening: Listening,
    lock: Lock,
    files: Files,
}

/// Their inodes. Each is kept open, so no other file can get its number.
#[derive(Clone, Copy, PartialEq)]
struct Files {
    lock: Option<u64>,
    socket: Option<u64>,
    database: Option<u64>,
}

impl Files {
    fn of(dirs: &Dirs) -> Files {
        let [lock, socket, database] =
            [dirs.lock(), dirs.state.join(control::SOCKET), dirs.database()]
                .map(|path| path.metadata().ok().map(|file| file.ino()));
        Files { lock, socket, database }
    }
}

pub async fn lock(dirs: &Dirs) -> Result<Lock> {
    let taken =
        "another fleet-atc daemon is already running; `fleet-atc status` shows what it sees";
    // A verb that runs with no daemon holds the lock for a moment.
    Ok(Lock::take(dirs, Duration::from_secs(2)).await?.ok_or(Exit::Failed.because(taken))?)
}

impl Claim {
    pub fn new(dirs: &Dirs, lock: Lock, lines: &Lines) -> Result<Claim> {
        let listening = server::listen(&dirs.state, lines.clone())?;
        Ok(Claim { listening, lock, files: Files::of(dirs) })
    }

    pub fn socket(&self) -> &Path {
        &self.listening.address.path
    }
}

impl Daemon {
    pub(super) fn has_claim(&self) -> bool {
        !matches!(&self.mode, Mode::Real(claim) if claim.files != Files::of(&self.runner.dirs))
    }

    /// After the daemon has itself put another database in place.
    pub(super) fn claim_database(&mut self) {
        if let Mode::Real(claim) = &mut self.mode {
            claim.files.database = Files::of(&self.runner.dirs).database;
        }
    }

    /// An error ends the daemon: another has taken its place, or the directory cannot be made.
    pub(super) async fn keep_claim(&mut self) -> Result<()> {
        if self.has_claim() {
            return Ok(());
        }
        let Mode::Real(old) = std::mem::replace(&mut self.mode, Mode::DryRun) else {
            return Ok(());
        };
        old.listening.abandon();
        let dirs = &self.runner.dirs.clone();
        let lock =
            if Files::of(dirs).lock == old.files.lock { old.lock } else { lock(dirs).await? };
        if Files::of(dirs).database != old.files.database {
            self.runner.store().into_iter().for_each(|store| store.forget());
            let stored =
                store::read(&dirs.database(), store::Extent::Everything).unwrap_or_default();
            self.runner.note(Input::Stored(stored.memory.into()));
            store::remove(&dirs.database())?;
            self.meter.worker =
                meter::Worker::start(dirs.ledger(), false, self.waking.wake.clone());
        }
        self.waking.watch =
            Watch::new(self.waking.stir.clone(), self.meter.worker.growth_listener());
        let text = format!(
            "Files in {} were removed while the daemon ran. It has made them again, with every pause and limit; the log may be lost.",
            dirs.state.display()
        );
        self.runner.turn(Scan::None, vec![Input::Notice(text)], Vec::new());
        self.mode = Mode::Real(Claim::new(dirs, lock, &self.lines)?);
        Ok(())
    }
}
