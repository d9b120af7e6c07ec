//! `policy show`, `policy check` and `policy secret`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::Context;
use crate::policy::{Source, written_key};

/// Show or check the policy
#[derive(clap::Subcommand)]
#[command(after_help = "Example: fleet-atc policy check")]
pub enum Policy {
    /// Print the settings that the policy file and the defaults add up to, with secrets hidden
    #[command(after_help = "Example: fleet-atc policy show")]
    Show,
    /// Say whether the policy file is valid
    #[command(after_help = "Example: fleet-atc policy check draft.toml")]
    Check {
        /// Check this file in place of the usual one
        file: Option<PathBuf>,
    },
    /// Print a new random secret for a webhook, in the form that Standard Webhooks libraries take
    #[command(after_help = "Example: (umask 077; fleet-atc policy secret > ~/.hook-secret)")]
    Secret,
}

impl Policy {
    pub fn run(self, context: &Context) -> Result<()> {
        match self {
            Policy::Show => show(context),
            Policy::Check { file: None } => check(context, &context.source),
            Policy::Check { file: Some(path) } => {
                check(context, &Source { path, named: true, ..context.source.clone() })
            }
            Policy::Secret => secret(context),
        }
    }
}

fn show(context: &Context) -> Result<()> {
    let (policy, out) = (context.source.load()?, context.out);
    warn(context, &policy.warnings());
    if out.json {
        out.value(&json!(policy.settings))
    } else {
        out.text(toml::to_string(&policy.settings)?.trim_end())
    }
}

fn check(context: &Context, source: &Source) -> Result<()> {
    let (warnings, out) = (source.load()?.warnings(), context.out);
    let (path, exists) = (source.path.display(), source.path.exists());
    warn(context, &warnings);
    if out.json {
        out.value(&json!({"valid": true, "path": path.to_string(), "exists": exists, "warnings": warnings}))
    } else if exists {
        out.text(&format!("{path} is valid."))
    } else {
        out.text(&format!("There is no {path}, so the defaults apply."))
    }
}

fn warn(context: &Context, warnings: &[String]) {
    warnings.iter().for_each(|warning| context.out.note(&format!("Warning: {warning}")));
}

fn secret(context: &Context) -> Result<()> {
    let mut key = [0; 32];
    getrandom::fill(&mut key)?;
    let secret = written_key(&key);
    context.out.either(&secret, &json!({"secret": secret}))
}
