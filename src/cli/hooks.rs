//! `hooks`

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::{Context, state};
use crate::model::text;
use crate::openfleet::hook::EVENTS;
use crate::openfleet::install::{self, Change, Settings};
use crate::openfleet::present;
use crate::service::installed_binary;

/// Add, remove or check the Claude Code hooks that record sessions as OpenFleet members
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc hooks install")]
pub struct Hooks {
    /// Use this file in place of settings.json in $CLAUDE_CONFIG_DIR or ~/.claude
    #[arg(long, global = true, value_name = "FILE")]
    settings_file: Option<PathBuf>,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Merge the five hooks into the settings, and leave all else there as it is
    #[command(after_help = "Example: fleet-atc hooks install --dry-run")]
    Install {
        /// Say what would change, and write nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Take them out again
    #[command(after_help = "Example: fleet-atc hooks remove")]
    Remove {
        /// Say what would change, and write nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Say which are installed, and whether they are up to date
    #[command(after_help = "Example: fleet-atc hooks status")]
    Status,
}

impl Hooks {
    pub async fn run(self, context: &Context) -> Result<()> {
        let file = std::path::absolute(
            self.settings_file.unwrap_or_else(|| install::default_path(&context.dirs.home)),
        )?;
        let (json, words) = match self.verb {
            Verb::Status => status(&file, &installed_binary()?),
            Verb::Install { dry_run } | Verb::Remove { dry_run } => {
                state::refuse_agents(context).await?;
                let mut settings = Settings::read(&file)?;
                match self.verb {
                    Verb::Install { .. } => install(&mut settings, &file, dry_run)?,
                    _ => remove(&mut settings, &file, dry_run)?,
                }
            }
        };
        if context.out.json {
            context.out.pretty(&format!("{json:#}"))
        } else {
            context.out.text(&words)
        }
    }
}

fn install(settings: &mut Settings, file: &Path, dry_run: bool) -> Result<(Value, String)> {
    let changes = settings.install(&installed_binary()?);
    let differs = changes.iter().any(|(_, change)| *change != Change::Unchanged);
    if differs && !dry_run {
        settings.write()?;
    }
    let mut lines: Vec<String> =
        changes.iter().map(|(event, change)| format!("{change:<10}{event}")).collect();
    lines.push(match (differs, dry_run) {
        (false, _) => format!("{} was already up to date.", file.display()),
        (true, true) => format!("This is a dry run, so {} was not written.", file.display()),
        (true, false) => format!("Wrote {}. New sessions are recorded as members; `fleet-atc fleet open` gives them a ceiling.", file.display()),
    });
    lines.extend(settings.disables_hooks().then(|| DISABLED.into()));
    let changes = changes.map(|(event, change)| json!({"event": event, "change": change}));
    Ok((
        json!({"ok": true, "file": file, "changes": changes, "written": differs && !dry_run}),
        lines.join("\n"),
    ))
}

const DISABLED: &str = "Warning: that file sets disableAllHooks, so none of them runs.";

fn remove(settings: &mut Settings, file: &Path, dry_run: bool) -> Result<(Value, String)> {
    let removed = settings.remove();
    if removed > 0 && !dry_run {
        settings.write()?;
    }
    let (verb, count) =
        (if dry_run { "Would remove" } else { "Removed" }, text::counted(removed, "hook", "hooks"));
    Ok((
        json!({"ok": true, "file": file, "removed": removed}),
        format!("{verb} {count} from {}.", file.display()),
    ))
}

fn status(file: &Path, binary: &Path) -> (Value, String) {
    let settings = Settings::read(file);
    let standing =
        |event: &str| settings.as_ref().map_or(Change::Added, |s| s.change(event, binary));
    let count = EVENTS.iter().filter(|event| standing(event) != Change::Added).count();
    let events = EVENTS.map(|event| {
        json!({"event": event, "installed": standing(event) != Change::Added, "current": standing(event) == Change::Unchanged})
    });
    let error = settings.as_ref().err().map(|denial| denial.message.clone());
    let rows = EVENTS.map(|event| {
        let word = match standing(event) {
            Change::Added => "missing",
            Change::Updated => "outdated",
            Change::Unchanged => "installed",
        };
        format!("{word:<11}{event}")
    });
    let is_current = EVENTS.iter().all(|event| standing(event) == Change::Unchanged);
    let advice = if is_current { "" } else { " Run `fleet-atc hooks install`." };
    let mut lines = Vec::from(rows);
    lines.push(error.clone().unwrap_or(format!("That is in {}.{advice}", file.display())));
    lines.extend(settings.is_ok_and(|settings| settings.disables_hooks()).then(|| DISABLED.into()));
    let json = json!({
        "file": file, "present": file.exists(), "readable": error.is_none(), "installed": count == EVENTS.len(),
        "partial": (1..EVENTS.len()).contains(&count), "events": events, "error": error,
    });
    (present(json).into(), lines.join("\n"))
}
