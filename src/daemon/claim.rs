//! The daemon's hold on its state directory. With its files removed, `pause` could not reach it and
//! a second daemon could start, so it takes no turn before it has made them again.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc;

use super::server::{self, Listening};
use super::{Daemon, Event};
use crate::decide::{self, Pass};
use crate::host::dirs::Dirs;
use crate::host::lock::Lock;
use crate::host::watch::Watch;
use crate::model::Exit;
use crate::observe::meter;
use crate::{control, host, store};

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
    // A verb that runs with no daemon holds the lock for a moment.
    Ok(Lock::take(dirs, Duration::from_secs(2)).await?.ok_or_else(|| {
        Exit::Failed.because(
            "another fleet-atc daemon is already running; `fleet-atc status` shows what it sees",
        )
    })?)
}

impl Claim {
    pub fn new(dirs: &Dirs, lock: Lock, events: &mpsc::UnboundedSender<Event>) -> Result<Claim> {
        let listening = server::listen(&dirs.state, events.clone())?;
        Ok(Claim { listening, lock, files: Files::of(dirs) })
    }
}

impl Daemon {
    pub(super) fn has_claim(&self) -> bool {
        self.claim.as_ref().is_none_or(|claim| claim.files == Files::of(&self.dirs))
    }

    /// After the daemon has itself put another database in place.
    pub(super) fn claim_database(&mut self) {
        if let Some(claim) = &mut self.claim {
            claim.files.database = Files::of(&self.dirs).database;
        }
    }

    /// An error ends the daemon: another has taken its place, or the directory cannot be made.
    pub(super) async fn keep_claim(&mut self) -> Result<()> {
        let found = Files::of(&self.dirs);
        let Some(old) = self.claim.take_if(|claim| claim.files != found) else { return Ok(()) };
        old.listening.abandon();
        let lock = if found.lock == old.files.lock { old.lock } else { lock(&self.dirs).await? };
        let path = self.dirs.database();
        if Files::of(&self.dirs).database != old.files.database {
            self.store.forget();
            decide::absorb(&mut self.memory, &store::read(&path).unwrap_or_default().memory);
            store::remove(&path)?;
            self.meter = meter::Worker::start(self.dirs.ledger(), false, self.wake.clone());
        }
        self.watch = Watch::new(self.stir.clone(), self.meter.ear());
        let mut pass = Pass::new(&self.policy, host::now());
        let text = format!(
            "Files in {} were removed while the daemon ran. It has made them again, with every pause and limit; the log may be lost.",
            self.dirs.state.display()
        );
        decide::notice(&mut pass, &mut self.memory, text);
        let log = pass.finish().log;
        self.record(log);
        self.claim = Some(Claim::new(&self.dirs, lock, &self.events)?);
        Ok(())
    }
}
