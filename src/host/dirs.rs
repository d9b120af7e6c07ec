//! Where this user's files are.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

pub const OPENFLEET_HOME: &str = "OPENFLEET_HOME";

#[derive(Clone, Debug)]
pub struct Dirs {
    pub home: PathBuf,
    /// `$XDG_CONFIG_HOME`, which other programs share.
    pub config_home: PathBuf,
    /// Ours alone.
    pub state: PathBuf,
    /// `$OPENFLEET_HOME`.
    pub openfleet: PathBuf,
}

/// A variable that holds an absolute path; the XDG rules say to ignore any other.
pub fn from_env(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

impl Dirs {
    pub fn of_user() -> Result<Dirs> {
        let home = std::env::home_dir().context("cannot find the home directory; set HOME")?;
        let xdg = |name, default| from_env(name).unwrap_or_else(|| home.join(default));
        let named =
            std::env::var_os(OPENFLEET_HOME).filter(|dir| !dir.to_string_lossy().trim().is_empty());
        Ok(Dirs {
            openfleet: std::path::absolute(named.map_or(home.join(".openfleet"), PathBuf::from))?,
            config_home: xdg("XDG_CONFIG_HOME", ".config"),
            state: xdg("XDG_STATE_HOME", ".local/state").join("fleet-atc"),
            home,
        })
    }

    pub fn policy(&self) -> PathBuf {
        self.config_home.join("fleet-atc/policy.toml")
    }

    pub fn database(&self) -> PathBuf {
        self.state.join("state.db")
    }

    pub fn lock(&self) -> PathBuf {
        self.state.join("lock")
    }

    pub fn ledger(&self) -> PathBuf {
        self.state.join("meter.db")
    }

    pub fn brain(&self, name: &str) -> PathBuf {
        self.state.join("brains").join(name)
    }

    pub fn drafts(&self) -> PathBuf {
        self.state.join("drafts")
    }

    pub fn create_state(&self) -> Result<()> {
        super::file::private_dir(&self.state)
            .and_then(|()| std::fs::set_permissions(&self.state, Permissions::from_mode(0o700)))
            .with_context(|| format!("cannot create the state directory {}", self.state.display()))
    }
}
