//! `fleet open`

use anyhow::Result;
use serde_json::json;

use super::census::Census;
use super::terms::Flags;
use crate::cli::Context;
use crate::host;
use crate::model::Exit;
use crate::openfleet::install::{self, Settings};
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
        let census = Census::take(context).await?;
        census.refuse_agents("open a fleet")?;
        let sysop = self.sysop.as_deref().map_or(home.implicit.as_str(), str::trim);
        if sysop.is_empty() || census.policy.redactor.redact(sysop) != sysop {
            return Err(Exit::Usage
                .because("--sysop takes a profile URL or user@host, with no credential in it")
                .into());
        }
        let (terms, now) = (self.flags.terms(Some(&home.host)), host::now());
        let fleet = home.open(&self.name, sysop, &terms, now)?;
        if context.out.json {
            let opened = json!({"fleet": fleet.id, "sysop": sysop, "ceiling": terms, "at": stamp(now), "home": home.dir});
            super::print(context, &opened)?;
        } else {
            context.out.text(&fleet.id)?;
        }

        self.flags.caution(context, home, now);
        let settings = install::default_path(&context.dirs.home);
        let has_hooks = install::has_rival(&settings)
            || Settings::read(&settings).is_ok_and(|s| s.has("UserPromptSubmit"));
        if !has_hooks {
            context.out.note(
                "No Claude Code session will join it until you run `fleet-atc hooks install`.",
            );
        }
        if terms.budget().is_some() || terms.until().is_some() {
            census.caution_if_unwatched(context);
        }
        let names = |is_member: bool| {
            let live = census.memory.sessions.values().filter(|session| session.is_live());
            let these = live.filter(|session| session.membership.is_some() == is_member);
            let names: Vec<&str> = these.map(|session| session.seen.name.as_str()).collect();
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
