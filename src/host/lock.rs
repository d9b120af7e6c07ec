//! The lock whose holder alone writes the state. The system frees it however its holder ends.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::dirs::Dirs;

#[derive(Debug)]
pub struct Lock {
    _file: File,
}

impl Lock {
    /// `None` if another process holds it for all of `patience`.
    pub async fn take(dirs: &Dirs, patience: Duration) -> Result<Option<Lock>> {
        dirs.create_state()?;
        let path = dirs.lock();
        let context = || format!("cannot lock {}", path.display());
        let file = super::file::open_with(File::options().create(true).append(true), &path)
            .with_context(context)?;
        let deadline = Instant::now() + patience;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Lock { _file: file })),
                Err(TryLockError::Error(error)) => return Err(error).with_context(context),
                Err(TryLockError::WouldBlock) if Instant::now() >= deadline => return Ok(None),
                Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    }
}

/// Locks a file that others hold only for an instant. False if one held it for all of `patience`,
/// during which this thread sleeps.
pub fn within(file: &File, patience: Duration) -> bool {
    let deadline = Instant::now() + patience;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(1));
            }
            locked => return locked.is_ok(),
        }
    }
}
