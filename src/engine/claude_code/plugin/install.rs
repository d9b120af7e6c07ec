//! Puts the plugin where the CLI loads it with no setting, and takes it away again.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{folder, tell_all};
use crate::engine::claude_code::settings;
pub use crate::engine::claude_code::settings::usual_config;
use crate::engine::shared::files;
use crate::host::file;
use crate::model::words;

macro_rules! built_in {
    ($($path:literal),+) => {
        [$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/plugin/", $path)))),+]
    };
}

/// The manifest is last, so that a CLI which starts meanwhile loads all of it or none.
const FILES: [(&str, &str); 11] = built_in![
    "hooks/dialogs.js",
    "hooks/hooks.json",
    "hooks/lead-in.js",
    "hooks/leave.js",
    "hooks/listen.sh",
    "hooks/orders.js",
    "hooks/quota.js",
    "hooks/relay.js",
    "hooks/report.js",
    "skills/fleet-atc/SKILL.md",
    ".claude-plugin/plugin.json"
];

words! {
    Standing {
        Missing = "missing",
        /// Its files are not those of this binary.
        Outdated = "outdated",
        Installed = "installed",
        /// The CLI has installed it, and keeps it up to date.
        FromMarketplace = "marketplace",
    }
}

/// `skills/fleet-atc` is where people keep their own copy of the skill.
pub fn place(config: &Path) -> PathBuf {
    config.join("skills/fleet-atc-plugin")
}

fn user_settings(config: &Path) -> Value {
    files::document(&settings::of_user(config))
}

/// Whether each plugin of our name is turned on, by its id.
fn switches(settings: &Value) -> impl Iterator<Item = (&str, bool)> {
    let all = settings["enabledPlugins"].as_object().into_iter().flatten();
    let ours = all.filter(|(id, _)| id.starts_with("fleet-atc@"));
    ours.map(|(id, is_on)| (id.as_str(), *is_on != false))
}

pub fn standing(config: &Path) -> Standing {
    let place = place(config);
    let found =
        FILES.map(|(path, text)| file::read_text(place.join(path)).ok().map(|it| it == text));
    let is_the_clis = |(id, is_on): (&str, bool)| is_on && !id.ends_with("@skills-dir");
    if found.iter().all(|it| *it == Some(true)) {
        Standing::Installed
    } else if found.iter().any(Option::is_some) {
        Standing::Outdated
    } else if switches(&user_settings(config)).any(is_the_clis) {
        Standing::FromMarketplace
    } else {
        Standing::Missing
    }
}

/// Why the CLI will not load it, as far as the user's settings tell.
pub fn hindrance(config: &Path) -> Option<String> {
    let settings = user_settings(config);
    let what = if settings["disableAllHooks"] == true {
        "sets disableAllHooks".to_owned()
    } else {
        let is_ours = |(id, is_on): &(&str, bool)| !is_on && id.ends_with("@skills-dir");
        format!("turns off {}", switches(&settings).find(is_ours)?.0)
    };
    Some(format!("{} {what}, so the plugin is not loaded", settings::of_user(config).display()))
}

pub fn install(config: &Path) -> io::Result<()> {
    let place = place(config);
    FILES.iter().try_for_each(|(path, text)| file::replace(&place.join(path), text.as_bytes()))?;
    file::private_dir(&folder(config))
}

/// Running sessions keep the code that they have loaded, so each is told to stop relaying.
pub fn remove(config: &Path) -> io::Result<()> {
    let (place, folder) = (place(config), folder(config));
    tell_all(config, "quit");
    let paths = FILES.iter().rev().map(|(path, _)| place.join(path));
    for path in paths.chain(files::entries(&folder)) {
        match std::fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        // Only the folders that this has left empty go.
        let above = path.ancestors().skip(1).take_while(|it| *it != config);
        let _ = above.into_iter().try_for_each(std::fs::remove_dir);
    }
    let _ = std::fs::remove_dir(folder);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_binary_has_every_file_that_the_cli_loads() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("plugin");
        let trees = ["hooks", "skills"].map(|dir| walkdir::WalkDir::new(root.join(dir)));
        let found = trees.into_iter().flatten().flatten().filter(|it| it.path().is_file());
        assert_eq!(found.count() + 1, FILES.len());
    }
}
