//! `policy show` and `policy check`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::Context;
use crate::policy::Source;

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
}

impl Policy {
    pub fn run(self, context: &Context) -> Result<()> {
        let source = match &self {
            Policy::Check { file: Some(path) } => {
                Source { path: path.clone(), named: true, ..context.source.clone() }
            }
            _ => context.source.clone(),
        };
        let (policy, out) = (source.load()?, context.out);
        let (path, exists, warnings) =
            (source.path.display(), source.path.exists(), policy.warnings());
        warnings.iter().for_each(|warning| out.note(&format!("Warning: {warning}")));
        match self {
            Policy::Show if out.json => out.value(&json!(policy.settings)),
            Policy::Show => out.text(toml::to_string(&policy.settings)?.trim_end()),
            Policy::Check { .. } if out.json => {
                out.value(&json!({"valid": true, "path": path.to_string(), "exists": exists, "warnings": warnings}))
            }
            Policy::Check { .. } if exists => out.text(&format!("{path} is valid.")),
            Policy::Check { .. } => out.text(&format!("There is no {path}, so the defaults apply.")),
        }
    }
}
