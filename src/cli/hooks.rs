//! `hooks`

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::{Context, look};
use crate::engine::hook_settings::{self, Change, EVENTS, Settings};
use crate::model::text;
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
    Install(Edit),
    /// Take them out again
    #[command(after_help = "Example: fleet-atc hooks remove")]
    Remove(Edit),
    /// Say which are installed, and whether they are up to date
    #[command(after_help = "Example: fleet-atc hooks status")]
    Status,
}

#[derive(clap::Args)]
struct Edit {
    /// Say what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
}

const DISABLED: &str = "Warning: that file sets disableAllHooks, so none of them runs.";

impl Hooks {
    pub async fn run(self, context: &Context) -> Result<()> {
        let usual = || hook_settings::default_path(&context.dirs.home);
        let file = std::path::absolute(self.settings_file.unwrap_or_else(usual))?;
        if !matches!(self.verb, Verb::Status) {
            look::refuse_agents(context).await?;
        }
        let (json, words) = match self.verb {
            Verb::Status => status(&file, &installed_binary()?),
            Verb::Install(edit) => install(&file, edit)?,
            Verb::Remove(edit) => remove(&file, edit)?,
        };
        let out = &context.out;
        if out.json { out.pretty(&format!("{json:#}")) } else { out.text(&words) }
    }
}

fn install(file: &Path, Edit { dry_run }: Edit) -> Result<(Value, String)> {
    let mut settings = Settings::read(file)?;
    let changes = settings.install(&installed_binary()?);
    let differs = changes.iter().any(|(_, change)| *change != Change::Unchanged);
    let written = differs && !dry_run;
    if written {
        settings.write()?;
    }
    let mut lines = Vec::from(changes.map(|(event, change)| format!("{change:<10}{event}")));
    lines.push(match (differs, dry_run) {
        (false, _) => format!("{} was already up to date.", file.display()),
        (true, true) => format!("This is a dry run, so {} was not written.", file.display()),
        (true, false) => format!("Wrote {}. New sessions are recorded as members; `fleet-atc fleet open` gives them a ceiling.", file.display()),
    });
    lines.extend(settings.disables_hooks().then(|| DISABLED.into()));
    let changes = changes.map(|(event, it)| json!({"event": event, "change": it.to_string()}));
    let json = json!({"ok": true, "file": file, "changes": changes, "written": written});
    Ok((json, lines.join("\n")))
}

fn remove(file: &Path, Edit { dry_run }: Edit) -> Result<(Value, String)> {
    let mut settings = Settings::read(file)?;
    let removed = settings.remove();
    if removed > 0 && !dry_run {
        settings.write()?;
    }
    let verb = if dry_run { "Would remove" } else { "Removed" };
    let words =
        format!("{verb} {} from {}.", text::counted(removed, "hook", "hooks"), file.display());
    Ok((json!({"ok": true, "file": file, "removed": removed}), words))
}

fn status(file: &Path, binary: &Path) -> (Value, String) {
    let settings = Settings::read(file);
    let (mut events, mut lines, mut count, mut advice) = (Vec::new(), Vec::new(), 0, "");
    for event in EVENTS {
        let change = settings.as_ref().map_or(Change::Added, |it| it.change(event, binary));
        let (word, installed, current) = match change {
            Change::Added => ("missing", false, false),
            Change::Updated => ("outdated", true, false),
            Change::Unchanged => ("installed", true, true),
        };
        events.push(json!({"event": event, "installed": installed, "current": current}));
        lines.push(format!("{word:<11}{event}"));
        count += usize::from(installed);
        advice = if current { advice } else { " Run `fleet-atc hooks install`." };
    }
    let error = settings.as_ref().err().map(|denial| denial.message.clone());
    lines.push(error.clone().unwrap_or(format!("That is in {}.{advice}", file.display())));
    lines.extend(settings.is_ok_and(|settings| settings.disables_hooks()).then(|| DISABLED.into()));
    let json = json!({
        "file": file, "present": file.exists(), "readable": error.is_none(), "installed": count == EVENTS.len(),
        "partial": (1..EVENTS.len()).contains(&count), "events": events, "error": error,
    });
    (present(json).into(), lines.join("\n"))
}
