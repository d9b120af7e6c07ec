//! What a service has to be told, since it does not get a login's environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use camino::Utf8Path;

use crate::host::dirs::Dirs;

/// These are passed on if they are set.
const PASSED_ON: [&[&str]; 4] = [
    &["AINB_HOME", "CLAUDE_PEERS_DB", "CLAUDE_PEERS_PORT", "OPENFLEET_HOME", "MOSHCODE_HERD_DIR"],
    &["TMUX_TMPDIR", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR"],
    &["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"],
    &["https_proxy", "http_proxy", "all_proxy", "no_proxy"],
];

#[derive(Debug)]
pub struct Spec {
    /// The binary, and the options that come before a verb.
    pub command: Vec<String>,
    pub environment: BTreeMap<String, String>,
    /// Proxy settings that are left out, since they hold a password.
    pub withheld: Vec<String>,
}

impl Spec {
    /// `engines` are the variables that say where the engines keep their files.
    pub fn of_this_process(dirs: &Dirs, policy: Option<&Path>, engines: &[&str]) -> Result<Spec> {
        let mut command = vec![utf8(&installed_binary()?)?.to_string()];
        if let Some(path) = policy {
            command.extend(["--policy".into(), utf8(path)?.to_string()]);
        }
        let set = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let names = PASSED_ON.into_iter().flatten().chain(engines);
        let passed = names.filter_map(|&name| Some((name.to_owned(), set(name)?)));
        let (withheld, mut environment): (BTreeMap<_, _>, BTreeMap<_, _>) =
            passed.partition(|(name, value)| {
                name.to_lowercase().ends_with("_proxy") && value.contains('@')
            });

        // A relative entry would mean something else in the service's directory.
        let path = set("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        let path: Vec<&str> = path.split(':').filter(|dir| dir.starts_with('/')).collect();
        let is_utf8 = |locale: &String| locale.to_lowercase().replace('-', "").contains("utf8");
        let fallback = if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" };
        // The directories are always given, as the manager may have other ones than this shell.
        let mut give = |name: &str, value: &str| environment.insert(name.into(), value.into());
        give("PATH", &path.join(":"));
        give("LANG", set("LANG").filter(is_utf8).as_deref().unwrap_or(fallback));
        give("HOME", utf8(&dirs.home)?.as_str());
        give("XDG_CONFIG_HOME", utf8(&dirs.config_home)?.as_str());
        give("XDG_STATE_HOME", utf8(dirs.state.parent().unwrap_or(&dirs.state))?.as_str());
        environment.entry("TMUX_TMPDIR".into()).or_insert_with(|| "/tmp".into());
        Ok(Spec { command, environment, withheld: withheld.into_keys().collect() })
    }
}

/// A link outlasts an upgrade that moves the file behind it, so one is preferred: on `PATH`, the one
/// that this was started by, or the one that Homebrew keeps for each formula.
pub fn installed_binary() -> Result<PathBuf> {
    let own = std::env::current_exe().and_then(|path| path.canonicalize());
    let own = own.context("cannot find this program's own path")?;
    let on_path = which::which_all_global("fleet-atc").into_iter().flatten();
    let started_by = std::env::args_os().next().and_then(|it| std::path::absolute(it).ok());
    let cellar = own.ancestors().find(|it| it.ends_with("Cellar/fleet-atc"));
    let of_brew =
        cellar.and_then(|it| Some(it.parent()?.with_file_name("opt/fleet-atc/bin/fleet-atc")));
    let is_link = |it: &PathBuf| {
        it.is_absolute() && *it != own && it.canonicalize().is_ok_and(|to| to == own)
    };
    Ok(on_path.chain(started_by.map(path_clean::clean)).chain(of_brew).find(is_link).unwrap_or(own))
}

pub(super) fn utf8(path: &Path) -> Result<&Utf8Path> {
    Utf8Path::from_path(path).with_context(|| {
        format!("a service file cannot hold {}, which is not UTF-8", path.display())
    })
}
