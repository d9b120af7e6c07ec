//! `fleet open`

use anyhow::{Result, ensure};
use serde_json::json;

use super::look::Fleets;
use super::terms::Flags;
use crate::cli::Context;
use crate::engine::hook_settings::{self, CLI, Settings};
use crate::host;
use crate::model::Exit;
use crate::openfleet::{Home, stamp};

/// Open a fleet, which every session that starts from now on joins
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc fleet open night --budget \"20 USD\" --until 2h")]
pub struct Open {
    #[arg(default_value = "fleet")]
    name: String,
    /// The person who answers for it: a profile URL [default: user@host]
    #[arg(long, value_name = "ID")]
    sysop: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

impl Open {
    pub async fn run(self, context: &Context, home: &Home) -> Result<()> {
        let seen = Fleets::known(context).await?;
        seen.local.person_only("open a fleet")?;
        let sysop = self.sysop.as_deref().map_or(home.implicit.as_str(), str::trim);
        let is_plain = !sysop.is_empty() && seen.local.policy().redactor.redact(sysop) == sysop;
        let rule = "--sysop takes a profile URL or user@host, with no credential in it";
        ensure!(is_plain, Exit::Usage.because(rule));
        let (terms, now) = (self.flags.terms(Some(&home.host)), host::now());
        let fleet = home.open(&self.name, sysop, &terms, now)?;
        if context.out.json {
            let opened = json!({"fleet": fleet.id, "sysop": sysop, "ceiling": terms, "at": stamp(now), "home": home.dir});
            super::print(context, &opened)?;
        } else {
            context.out.text(&fleet.id)?;
        }

        self.flags.caution(context, home, now);
        let settings = hook_settings::default_path(&context.dirs.home);
        let has_hooks = hook_settings::has_rival(&settings)
            || Settings::read(&settings).is_ok_and(|s| s.has("UserPromptSubmit"));
        if !has_hooks {
            let note =
                format!("No {CLI} session will join it until you run `fleet-atc hooks install`.");
            context.out.note(&note);
        }
        seen.caution_if_unwatched(context, &terms);
        let live = seen.local.overview(&crate::view::Select::Live)?.sessions;
        let names = |is_member: bool| {
            let these = live.iter().filter(|session| session.member.is_some() == is_member);
            let names: Vec<&str> = these.map(|session| session.name.as_str()).collect();
            (!names.is_empty()).then(|| names.join(", "))
        };
        if let Some(names) = names(true) {
            context.out.note(&format!("These stay in the fleet that they started in: {names}. `fleet-atc limit` can cover them."));
        }
        if let Some(names) = names(false).filter(|_| has_hooks) {
            context.out.note(&format!("These join it only at their next prompt: {names}."));
        }
        Ok(())
    }
}
