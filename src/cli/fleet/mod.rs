//! `fleet`: OpenFleet's five verbs, with the flags, JSON and exit codes of its reference tool.

mod cap;
mod draw;
mod log;
mod look;
mod open;
mod stop;
mod terms;
mod tree;

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Serialize;

use super::Context;
use crate::host::dirs::Dirs;
use crate::model::{Denial, Exit};
use crate::openfleet::{Home, checked};

/// Open, cap, draw, stop and read OpenFleet fleets
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc fleet open night --budget \"20 USD\" --until 2h")]
pub struct Fleet {
    /// Use this directory in place of $OPENFLEET_HOME or ~/.openfleet
    #[arg(long, global = true, value_name = "DIR")]
    home: Option<PathBuf>,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    Open(open::Open),
    Cap(cap::Cap),
    Tree(tree::Tree),
    Stop(stop::Stop),
    Log(log::Log),
}

impl Fleet {
    pub async fn run(self, context: &Context) -> Result<()> {
        let openfleet = std::path::absolute(self.home.unwrap_or(context.dirs.openfleet.clone()))?;
        let (home, dirs) =
            (&Home::at(openfleet.clone()), Dirs { openfleet, ..context.dirs.clone() });
        let context = &Context { dirs, source: context.source.clone(), out: context.out };
        match self.verb {
            Verb::Open(verb) => verb.run(context, home).await,
            Verb::Cap(verb) => verb.run(context, home).await,
            Verb::Tree(verb) => verb.run(context, home).await,
            Verb::Stop(verb) => verb.run(context, home).await,
            Verb::Log(verb) => verb.run(context, home),
        }
    }
}

fn print(context: &Context, value: &impl Serialize) -> Result<()> {
    context.out.pretty(&serde_json::to_string_pretty(value)?)
}

/// By its id, or by the name that it was opened with if only one has that or it is the current one.
fn find_fleet(home: &Home, wanted: &str) -> Result<String> {
    let (wanted, ids) = (checked(wanted.trim())?, home.fleet_ids()?);
    if wanted == home.implicit || ids.iter().any(|id| id == wanted) {
        return Ok(wanted.to_owned());
    }
    let (named, current) = (home.named(wanted)?, home.current());
    match &named[..] {
        [] => Err(not_found("fleet", wanted).into()),
        [only] => Ok(only.clone()),
        _ if named.contains(&current) => Ok(current),
        _ => {
            let list: String = named.iter().map(|id| format!("\n  {id}")).collect();
            let why = format!("{wanted:?} names several fleets; give the id:{list}");
            bail!(Exit::Usage.because(why))
        }
    }
}

/// The one that is named, or else all.
fn chosen(home: &Home, wanted: Option<&str>) -> Result<Vec<crate::openfleet::Fleet>> {
    match wanted {
        Some(wanted) => Ok(vec![home.fleet(&find_fleet(home, wanted)?)?.whole()?]),
        None => home.fleets(),
    }
}

fn not_found(what: &str, wanted: &str) -> Denial {
    Exit::Missing
        .because(format!("no {what} {wanted:?}; `fleet-atc fleet tree` shows what there is"))
}
