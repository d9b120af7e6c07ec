//! `limit`

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::{Context, client, look};
use crate::host;
use crate::model::when::{self, Direction};
use crate::model::{Budget, Command, Exit, LimitTarget, Reserve};
use crate::store::Extent;
use crate::view::LimitsQuery;

/// Set a budget, a deadline or a reserve from now, or list those in force
///
/// With no session or account it is one pool for all sessions, those that start later too. At the
/// ceiling a turn is interrupted and the session is held. A limit ends at its --until, or else after
/// 24 hours.
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc limit --budget \"40 USD\" --until 07:00")]
pub struct Limit {
    /// Only this session
    session: Option<String>,
    /// Only this account, by its config directory or that directory's name
    #[arg(long, conflicts_with = "session")]
    account: Option<PathBuf>,
    /// Dollars at list prices ("40 USD") or tokens ("5M tokens")
    #[arg(long)]
    budget: Option<Budget>,
    /// A duration (2h), a time of day (07:00, 7am) or a full date
    #[arg(long, value_name = "WHEN", value_parser = future)]
    until: Option<Timestamp>,
    /// The share of each subscription's windows to leave unused ("20%")
    #[arg(long, value_name = "PERCENT", allow_hyphen_values = true)]
    keep: Option<Reserve>,
    /// Lift the limit
    #[arg(long, conflicts_with_all = ["budget", "until", "keep"])]
    clear: bool,
}

pub fn future(text: &str) -> Result<Timestamp, String> {
    when::parse(text, Direction::Future, host::now(), &TimeZone::system())
}

impl Limit {
    pub async fn run(self, context: &Context) -> Result<()> {
        // `--keep 20 %` with no quotes.
        let is_unit = |word: &String| {
            self.keep.is_some()
                && format!("1{word}").parse::<Reserve>().is_ok()
                && !word.contains(|c: char| c.is_ascii_digit())
        };
        let target = match (self.session.filter(|it| !is_unit(it)), &self.account) {
            (Some(session), _) => LimitTarget::Session(session),
            (None, Some(account)) => LimitTarget::Account(find_account(context, account)?),
            (None, None) => LimitTarget::All,
        };
        if self.clear {
            return client::change(context, Command::Clear { target }).await;
        }
        let setting = self.budget.is_some() || self.until.is_some() || self.keep.is_some();
        let mut done = None;
        if setting {
            let (target, budget, deadline) = (target.clone(), self.budget, self.until);
            done = Some(
                client::carry_out(
                    context,
                    Command::Limit { target, budget, deadline, keep: self.keep },
                )
                .await?,
            );
        }
        // Another host's session has its limits there.
        if let Some(done) = done.filter(|it| it.key.is_some_and(|key| key.host.is_some())) {
            return context.out.done(&format!("The limit is {}.", done.message));
        }
        let query =
            LimitsQuery { target, only_its_own: setting, is_unspent: self.budget.is_some() };
        let view = look::limits(context, query).await?;
        let drift = view.policy_drift(context);
        if context.out.json {
            return context.out.value(&json!({"daemon": view.daemon_json(), "policy_differs": drift.is_some(), "limits": Vec::from_iter(view.each.iter().map(|it| &it.1))}));
        }
        if !view.is_running() && !view.each.is_empty() {
            context.out.note("No ceiling is enforced until a daemon runs.");
        }
        let limits = view.seen;
        let mut blocks = Vec::from_iter(limits.each.into_iter().map(|it| it.0));
        blocks.extend(limits.policy_reserve.filter(|_| !setting));
        let held = "Held by a past deadline until you prompt them or run `fleet-atc resume`";
        blocks.extend(limits.past_deadline.map(|names| format!("{held}: {names}")));
        if let Some(names) = limits.members.filter(|_| !setting) {
            context.out.note(&format!("These are also under OpenFleet's ceilings, which `fleet-atc fleet tree` shows: {names}"));
        }
        if blocks.is_empty() {
            blocks.push("No budget or deadline is in force.".into());
        }
        blocks.extend(drift);
        context.out.text(&blocks.join("\n\n"))
    }
}

/// An account is a config directory, named by its path or by its last part, with or without a dot.
fn find_account(context: &Context, wanted: &Path) -> Result<PathBuf> {
    let local = look::stored(context, context.source.load()?, Extent::Common)?;
    let known: Vec<PathBuf> = local.accounts().into_iter().map(|(_, dir)| dir).collect();
    let name =
        |path: &Path| Some(path.file_name()?.to_str()?.trim_start_matches('.').to_lowercase());
    let by_path = local.policy().path(wanted).canonicalize().ok();
    let is_meant = |dir: &&PathBuf| {
        by_path.as_ref() == Some(dir)
            || (wanted.components().count() == 1 && name(dir) == name(wanted))
    };
    let exit = match known.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [only] => return Ok(only.clone()),
        [] => Exit::Missing,
        _ => Exit::Usage,
    };
    let list: String = known.iter().map(|dir| format!("\n  {}", dir.display())).collect();
    let wanted = wanted.display();
    bail!(exit.because(format!("{wanted} does not name one account; the known ones are:{list}")))
}
