//! `plugin`

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde_json::json;

use super::{Context, look};
use crate::daemon::Local;
use crate::engine::plugin::ENGINE;
use crate::engine::plugin::install::{self, Standing};
use crate::model::text;
use crate::store::Extent;

/// Add, remove or check the Claude Code plugin, which reaches a session in any terminal
#[derive(clap::Subcommand, Clone, Copy, PartialEq)]
#[command(after_help = "Example: fleet-atc plugin install")]
pub enum Plugin {
    /// Put it into every known config directory, or bring it up to date there
    #[command(after_help = "Example: fleet-atc plugin install")]
    Install,
    /// Take it out again, also of the sessions that are running
    #[command(after_help = "Example: fleet-atc plugin remove")]
    Remove,
    /// Say where it is installed, and whether it is up to date
    #[command(after_help = "Example: fleet-atc plugin status")]
    Status,
}

/// Those that exist.
pub fn configs(local: &Local) -> BTreeSet<PathBuf> {
    let accounts = local.accounts().into_iter();
    accounts.filter(|(engine, dir)| *engine == ENGINE && dir.is_dir()).map(|it| it.1).collect()
}

/// Those that exist, and the usual one.
pub async fn places(context: &Context) -> Result<BTreeSet<PathBuf>> {
    let mut local = look::stored(context, context.source.load()?, Extent::Everything)?;
    // A running session can name a directory that no daemon has seen.
    local.scan().await;
    let mut configs = configs(&local);
    configs.extend(Some(install::usual_config(&context.dirs.home)).filter(|it| !it.is_dir()));
    Ok(configs)
}

impl Plugin {
    pub async fn run(self, context: &Context) -> Result<()> {
        if self != Plugin::Status {
            look::refuse_agents(context).await?;
        }
        let configs = places(context).await?;
        let (mut rows, mut lines, mut failure) = (Vec::new(), Vec::new(), None);
        for config in &configs {
            let before = install::standing(config);
            let done = match (self, before) {
                (Plugin::Install, Standing::Missing | Standing::Outdated) => {
                    install::install(config)
                }
                (Plugin::Remove, Standing::Installed | Standing::Outdated) => {
                    install::remove(config)
                }
                _ => Ok(()),
            };
            // One directory that cannot be written leaves the others to be done.
            let place = install::place(config);
            failure = failure
                .or(done.with_context(|| format!("cannot change {}", place.display())).err());
            let after = install::standing(config);
            let hindrance = install::hindrance(config).filter(|_| after != Standing::Missing);
            let dir = text::short_path(config, &context.dirs.home);
            lines.push(format!("{dir}: {}", self.describe(before, after)));
            lines.extend(hindrance.as_ref().map(|why| format!("Warning: {why}.")));
            rows.push(json!({"dir": config, "state": after, "changed": before != after, "warning": hindrance}));
        }
        if let Some(failure) = failure {
            lines.iter().for_each(|line| context.out.note(line));
            return Err(failure);
        }
        if self == Plugin::Install {
            lines
                .push("New sessions load it. In one that is running, type /reload-plugins.".into());
        }
        let installed =
            rows.iter().all(|it| it["state"] == "installed" || it["state"] == "marketplace");
        context.out.either(
            &lines.join("\n"),
            &json!({"ok": true, "installed": installed, "configs": rows}),
        )
    }

    fn describe(self, before: Standing, after: Standing) -> &'static str {
        match (before, after) {
            (_, Standing::FromMarketplace) => {
                "installed from a marketplace, so `claude plugin` updates and removes it"
            }
            (Standing::Missing, Standing::Missing) if self == Plugin::Status => {
                "not installed; `fleet-atc plugin install` adds it"
            }
            (Standing::Missing, Standing::Missing) => "not installed",
            (_, Standing::Missing) => "removed",
            (_, Standing::Outdated) => "out of date; run `fleet-atc plugin install`",
            (Standing::Installed, _) => "installed, and up to date",
            (Standing::Outdated, _) => "updated",
            _ => "installed",
        }
    }
}
