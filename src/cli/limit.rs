//! `limit`

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::state::{self, View};
use super::{Context, output, spend};
use crate::decide::ceiling;
use crate::host;
use crate::model::when::{self, Direction};
use crate::model::{
    Amount, Billing, Budget, Ceiling, Command, Exit, Gauge, Metering, Scope, Session, Spend,
    StopStage, Target, float,
};
use crate::policy::Policy;
use crate::store;

/// Set a budget or a deadline from now, or list those in force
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
    /// Lift the limit
    #[arg(long, conflicts_with_all = ["budget", "until"])]
    clear: bool,
}

pub fn future(text: &str) -> Result<Timestamp, String> {
    when::parse(text, Direction::Future, host::now(), &TimeZone::system())
}

impl Limit {
    pub async fn run(self, context: &Context) -> Result<()> {
        let target = match (self.session, &self.account) {
            (Some(session), _) => Target::Session(session),
            (None, Some(account)) => Target::Account(find_account(context, account)?),
            (None, None) => Target::All,
        };
        if self.clear {
            return state::change(context, Command::Clear { target }).await;
        }
        let setting = self.budget.is_some() || self.until.is_some();
        if setting {
            state::carry_out(
                context,
                Command::Limit {
                    target: target.clone(),
                    budget: self.budget,
                    deadline: self.until,
                },
            )
            .await?;
        }
        let view = state::look(context).await?;
        let policy = view.policy(context)?;
        let named = ceiling::scope(&view.memory, target)?;
        let is_shown = |each: &Ceiling| match &named {
            _ if setting => each.key.is_none() && each.scope == named,
            Scope::All => true,
            Scope::Session(key) => {
                ceiling::covers(&each.scope, &view.memory.sessions[key], &view.memory, &policy)
            }
            other => each.scope == *other,
        };
        let ceilings: Vec<Ceiling> = ceiling::in_force(&view.memory, &policy, view.now)
            .into_iter()
            .filter(is_shown)
            .collect();
        let starts = ceiling::starts(&ceilings);
        // A budget that has only just been given has nothing to count, however much is unread.
        let tallies = if self.budget.is_some() || starts.is_empty() {
            ceilings.iter().map(|each| (each.since, Vec::new())).collect()
        } else {
            spend::of_everything(context, &policy, &store::read(&context.dirs.database())?)?
                .tallies(&starts, &policy)?
        };
        let spending = ceiling::Spending::new(&view.memory, &tallies, &policy);
        let standings: Vec<Standing> =
            ceilings.iter().map(|each| Standing::of(each, &view, &spending, &policy)).collect();
        let drift = view.policy_drift(context);
        if context.out.json {
            return context.out.value(&json!({"daemon": view.daemon_json(), "policy_differs": drift.is_some(), "limits": standings.iter().map(Standing::json).collect::<Vec<_>>()}));
        }
        if view.health.is_none() && !standings.is_empty() {
            context.out.note("No ceiling is enforced until a daemon runs.");
        }
        let mut blocks: Vec<String> =
            standings.iter().map(|standing| standing.text(view.now, &policy)).collect();
        let past =
            view.memory.sessions.values().filter(|s| {
                s.may_go_on() && s.hold().is_some_and(|hold| hold.lasts_from.is_some())
            });
        blocks.extend(names(past).map(|names| {
            format!(
                "Held by a past deadline until you prompt them or run `fleet-atc resume`: {names}"
            )
        }));
        let members =
            view.memory.sessions.values().filter(|s| s.is_live() && s.membership.is_some());
        if let Some(names) = names(members).filter(|_| !setting) {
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
    let (policy, saved) = (context.source.load()?, store::read(&context.dirs.database())?);
    let observer = state::observer(context, &saved.bookmarks);
    let known: Vec<PathBuf> = observer.accounts(&policy).into_iter().map(|(_, dir)| dir).collect();
    let name =
        |path: &Path| Some(path.file_name()?.to_str()?.trim_start_matches('.').to_lowercase());
    let by_path = policy.path(wanted).canonicalize().ok();
    let is_meant = |dir: &&PathBuf| {
        by_path.as_ref() == Some(dir)
            || (wanted.components().count() == 1 && name(dir) == name(wanted))
    };
    match known.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [only] => Ok(only.clone()),
        ref matches => {
            let list: String = known.iter().map(|dir| format!("\n  {}", dir.display())).collect();
            let exit = if matches.is_empty() { Exit::Missing } else { Exit::Usage };
            Err(exit
                .because(format!(
                    "{} does not name one account; the known ones are:{list}",
                    wanted.display()
                ))
                .into())
        }
    }
}

struct Standing<'a> {
    ceiling: &'a Ceiling,
    subject: String,
    spent: Spend,
    covered: Vec<&'a Session>,
    /// Each with what the ceiling cannot do for it.
    gaps: Vec<(&'a Session, &'static str)>,
}

fn gap(session: &Session, ceiling: &Ceiling) -> Option<&'static str> {
    if session.ignored {
        Some("a rule ignores it, so its spend counts and it is never stopped")
    } else if session.seen.id.is_none() && !session.is_loop() {
        Some("its conversation is not known, so neither is its spend")
    } else if session.seen.unrecorded && ceiling.budget.is_some() {
        Some("it keeps no transcript, so its spend is not counted")
    } else if session.metering == Metering::Blind && ceiling.budget.is_some() {
        Some("it works, and its log shows no spend that can be counted")
    } else if matches!(
        session.stop.as_ref().map(|stop| &stop.stage),
        Some(StopStage::Failed { .. })
    ) {
        Some("it could not be stopped")
    } else {
        None
    }
}

fn names<'a>(sessions: impl Iterator<Item = &'a Session>) -> Option<String> {
    let names: Vec<String> =
        sessions.map(|session| format!("{} ({})", session.seen.name, session.key)).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

impl<'a> Standing<'a> {
    fn of(
        ceiling: &'a Ceiling,
        view: &'a View,
        spending: &ceiling::Spending,
        policy: &Policy,
    ) -> Standing<'a> {
        let covered = ceiling::covered(&ceiling.scope, &view.memory, policy);
        let members = || {
            covered.iter().copied().filter(|it| it.is_live() || (it.is_loop() && it.may_go_on()))
        };
        Standing {
            ceiling,
            subject: ceiling::subject(&ceiling.scope, &view.memory, policy),
            spent: spending.under(ceiling).unwrap_or_default(),
            covered: members().filter(|session| gap(session, ceiling).is_none()).collect(),
            gaps: members().filter_map(|session| Some((session, gap(session, ceiling)?))).collect(),
        }
    }

    fn json(&self) -> Value {
        let amount = |budget: Budget| match budget {
            Budget::Usd(usd) => json!({"usd": float(usd)}),
            Budget::Tokens(tokens) => json!({"tokens": tokens}),
        };
        let Ceiling { budget, since, deadline, ends, key, .. } = self.ceiling;
        json!({
            "on": self.subject,
            "source": if key.is_some() { "policy" } else { "limit" },
            "since": output::stamp(*since),
            "until": deadline.map(output::stamp),
            "ends": output::stamp(*ends),
            "budget": budget.map(amount),
            "spent": budget.map(|_| self.spent),
            "left": budget.map(|budget| amount(budget.less(self.spent))),
            "covers": self.covered.iter().map(|session| session.key).collect::<Vec<_>>(),
            "cannot_cover": self.gaps.iter().map(|(session, why)| json!({"key": session.key, "reason": why})).collect::<Vec<_>>(),
        })
    }

    fn text(&self, now: Timestamp, policy: &Policy) -> String {
        let Ceiling { budget, since, deadline, ends, key, scope, .. } = self.ceiling;
        let when = |at: Timestamp| {
            format!(
                "{} ({})",
                at.to_zoned_datetime(policy.zone.clone()).strftime("%a %F %T %Z"),
                output::countdown(at, now)
            )
        };
        let budget_line = budget.map(|budget| {
            let (spent, left) = (
                Gauge::new(budget, self.spent).used(),
                Amount::from(budget.less(self.spent)).rounded(),
            );
            format!("{budget} from {}: {spent} spent, {left} left", policy.clock(*since, now))
        });
        let later = if matches!(scope, Scope::Session(_) | Scope::Brain(_)) {
            ""
        } else {
            ", and any that starts later"
        };
        let covered =
            names(self.covered.iter().copied()).unwrap_or_else(|| "no session now".into()) + later;
        let abrupt = names(
            self.covered
                .iter()
                .copied()
                .filter(|it| !it.seen.route.has_controls() && it.stop.is_none()),
        );
        let notional = names(
            self.covered
                .iter()
                .copied()
                .filter(|session| session.seen.account.billing == Billing::Subscription),
        );
        let unpriced = names(
            self.covered.iter().copied().filter(|session| session.seen.tags.unpriced.is_some()),
        );
        let rows = [ ("Budget", budget_line),
            (deadline.map_or("Ends", |_| "Until"), Some(when(*ends))),
            ("Covers", Some(covered)),
            ("Note", abrupt.map(|names| format!("these cannot be interrupted, so they would be ended: {names}"))),
            ("Note", notional.filter(|_| matches!(budget, Some(Budget::Usd(_)))).map(|names| format!("these are on a subscription, whose dollars count though they are no bill: {names}"))),
            ("Note", unpriced.filter(|_| matches!(budget, Some(Budget::Usd(_)))).map(|names| format!("these use a model with no known price, so they count at the dearest usual rates and may be stopped early: {names}"))),
        ];
        let gaps = self.gaps.iter().map(|(session, why)| {
            ("Not", Some(format!("{} ({}): {why}", session.seen.name, session.key)))
        });
        let head = format!(
            "{} on {}",
            if key.is_some() { "Daily budget from the policy" } else { "Limit" },
            self.subject
        );
        rows.into_iter()
            .chain(gaps)
            .filter_map(|(label, value)| Some(format!("\n  {label:<8}{}", value?)))
            .fold(head, |all, line| all + &line)
    }
}
