//! The budgets and deadlines in force: what each has spent, whom it covers, and whom it cannot.

mod hosts;

use std::collections::BTreeSet;

use anyhow::Result;
use hosts::HostPart;
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::quota::{QuotaView, describe_quotas};
use super::source::{Source, stamp};
use crate::decide::{self, Spending};
use crate::model::{
    Ability, Amount, Billing, Budget, Ceiling, Gauge, LimitTarget, Metering, Scope, Session, Spend,
    StopStage, Tallies, float, text, when,
};
use crate::policy::Policy;

/// Which limits a verb wants to see.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LimitsQuery {
    pub target: LimitTarget,
    /// Only the one that `limit` gave the target, and not all that bear on it.
    pub only_its_own: bool,
    /// A budget that has only just been given has nothing to count, however much is unread.
    pub is_unspent: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Limits {
    /// For a person, and for a script.
    pub each: Vec<(String, Value)>,
    /// Set if the policy keeps one.
    pub policy_reserve: Option<String>,
    /// The sessions that a past deadline holds.
    pub past_deadline: Option<String>,
    /// Those that are also under OpenFleet's ceilings.
    pub members: Option<String>,
}

impl Source<'_> {
    /// `count` asks the meter for the spend since some times.
    pub fn limits(
        self,
        LimitsQuery { target, only_its_own, is_unspent }: LimitsQuery,
        count: impl FnOnce(&BTreeSet<Timestamp>) -> Result<Tallies>,
    ) -> Result<Limits> {
        let Source { memory, policy, now, .. } = self;
        let named = decide::scope_of(memory, target)?;
        let mut ceilings = decide::in_force(memory, policy, now);
        ceilings.retain(|each| match &named {
            _ if only_its_own => !each.is_daily() && each.scope == named,
            Scope::All => true,
            Scope::Session(key) => {
                decide::covers(&each.scope, &memory.sessions[key], memory, policy)
            }
            other => each.scope == *other,
        });
        let starts = decide::starts(&ceilings);
        let tallies =
            if is_unspent || starts.is_empty() { Tallies::default() } else { count(&starts)? };
        let spending = Spending::new(memory, &tallies, policy);
        let is_past = |it: &&Session| {
            it.may_go_on() && it.hold().is_some_and(|hold| hold.lasts_from.is_some())
        };
        let views = ceilings.into_iter().map(|each| LimitView::of(each, self, &spending));
        Ok(Limits {
            each: views.map(|it| (it.text(now, policy), it.json())).collect(),
            policy_reserve: policy.has_reserve().then(|| {
                format!("The policy keeps a reserve.\n{}", describe_quotas(&self.quotas()))
            }),
            past_deadline: names(memory.sessions.values().filter(is_past)),
            members: names(memory.live().filter(|it| it.membership.is_some())),
        })
    }
}

struct LimitView<'a> {
    ceiling: Ceiling,
    subject: String,
    spent: Spend,
    spent_here: Spend,
    covered: Vec<&'a Session>,
    /// Each with what the ceiling cannot do for it.
    gaps: Vec<(&'a Session, &'static str)>,
    /// For a reserve, the accounts of its sessions.
    quotas: Vec<QuotaView>,
    /// The others, if it is on all.
    hosts: Vec<HostPart>,
}

fn gap(session: &Session, ceiling: &Ceiling) -> Option<&'static str> {
    if session.ignored {
        Some("a rule ignores it, so its spend counts and it is never stopped")
    } else if session.seen.account.billing == Billing::ApiKey
        && ceiling.budget.is_none()
        && ceiling.deadline.is_none()
    {
        Some("it pays by API key, and so has no quota")
    } else if session.seen.id.is_none() && !session.is_loop() {
        Some("its conversation is not known, so neither is its spend")
    } else if session.seen.transcript.is_off() && ceiling.budget.is_some() {
        Some("it keeps no transcript, so its spend is not counted")
    } else if session.metering == Metering::Blind && ceiling.budget.is_some() {
        Some("it works, and its log shows no spend that can be counted")
    } else if session.stop.as_deref().is_some_and(|it| matches!(it.stage, StopStage::Failed { .. }))
    {
        Some("it could not be stopped")
    } else {
        None
    }
}

fn names<'a>(sessions: impl Iterator<Item = &'a Session>) -> Option<String> {
    let names = sessions.map(|it| format!("{} ({})", it.seen.name, it.key)).join(", ");
    (!names.is_empty()).then_some(names)
}

impl<'a> LimitView<'a> {
    fn of(ceiling: Ceiling, source: Source<'a>, spending: &Spending) -> Self {
        let Source { memory, policy, .. } = source;
        let mut covered = decide::covered(&ceiling.scope, memory, policy);
        covered.retain(|it| it.is_live() || (it.is_loop() && it.may_go_on()));
        let gaps = covered.iter().filter_map(|&it| Some((it, gap(it, &ceiling)?))).collect();
        covered.retain(|it| gap(it, &ceiling).is_none());
        let spent = spending.under(&ceiling).unwrap_or_default();
        let subject = decide::subject_of(&ceiling, memory, policy);
        let is_its = |quota: &QuotaView| {
            let account = |it: &Session| text::short_path(&it.seen.account.dir, &policy.home);
            let has =
                |it: &&Session| it.seen.engine == quota.engine && account(it) == quota.account;
            ceiling.scope == Scope::All || covered.iter().any(has)
        };
        let quotas = ceiling.keep.iter().flat_map(|_| source.quotas()).filter(is_its).collect();
        let hosts = HostPart::all(&memory.hub, &ceiling);
        let spent_here = spending.on_this_host(&ceiling).unwrap_or_default();
        LimitView { subject, spent, spent_here, covered, gaps, quotas, hosts, ceiling }
    }

    fn json(&self) -> Value {
        let amount = |budget: Budget| match budget {
            Budget::Usd(usd) => json!({"usd": float(usd)}),
            Budget::Tokens(tokens) => json!({"tokens": tokens}),
        };
        let Ceiling { budget, since, deadline, ends, .. } = &self.ceiling;
        json!({
            "on": self.subject,
            "source": if self.ceiling.is_daily() { "policy" } else { "limit" },
            "since": stamp(*since),
            "until": deadline.map(stamp),
            "ends": stamp(*ends),
            "budget": budget.map(amount),
            "spent": budget.map(|_| self.spent),
            "left": budget.map(|budget| amount(budget.less(self.spent))),
            "keep": self.ceiling.keep, "quota": self.quotas, "hosts": self.hosts,
            "covers": self.covered.iter().map(|session| session.key).collect::<Vec<_>>(),
            "cannot_cover": self.gaps.iter().map(|(session, why)| json!({"key": session.key, "reason": why})).collect::<Vec<_>>(),
        })
    }

    fn text(&self, now: Timestamp, policy: &Policy) -> String {
        let Ceiling { budget, since, deadline, ends, scope, .. } = &self.ceiling;
        let moment = |at: Timestamp| {
            let time = at.to_zoned_datetime(policy.zone.clone());
            format!("{} ({})", time.strftime("%a %F %T %Z"), when::countdown(at, now))
        };
        let budget_line = budget.map(|budget| {
            let spent = Gauge::new(budget, self.spent).used();
            let left = Amount::from(budget.less(self.spent)).rounded();
            format!("{budget} from {}: {spent} spent, {left} left", policy.clock(*since, now))
        });
        let own = budget
            .filter(|_| !self.hosts.is_empty())
            .map(|it| Gauge::new(it, self.spent_here).used());
        let is_closed = matches!(scope, Scope::Session(_) | Scope::Brain(_));
        let later = if is_closed { "" } else { ", and any that starts later" };
        let covered =
            names(self.covered.iter().copied()).unwrap_or_else(|| "no session now".into()) + later;
        let these = |is_meant: fn(&Session) -> bool| {
            names(self.covered.iter().copied().filter(|it| is_meant(it)))
        };
        let abrupt = these(|it| !it.seen.routes.can(Ability::Interrupt) && it.stop.is_none());
        let notional =
            these(|it| it.seen.account.billing == Billing::Subscription && !it.in_overage);
        let billed = these(|it| it.in_overage);
        let unpriced = these(|it| it.seen.details.unpriced.is_some());
        let rows = [ ("Budget", budget_line),
            ("Keep", self.ceiling.keep.map(|it| format!("{it} of each window of each subscription"))),
            (deadline.map_or("Ends", |_| "Until"), Some(moment(*ends))),
            ("Covers", Some(covered)),
            ("Host", own.map(|it| format!("{}: those above, {it} spent", policy.host))),
            ("Note", abrupt.map(|names| format!("these cannot be interrupted, so they would be ended: {names}"))),
            ("Note", notional.filter(|_| matches!(budget, Some(Budget::Usd(_)))).map(|names| format!("these are on a subscription, whose dollars count, though they are billed only past its quota: {names}"))),
            ("Note", billed.map(|names| format!("these are in overage, past their subscription's quota, so what they spend is billed: {names}"))),
            ("Note", unpriced.filter(|_| matches!(budget, Some(Budget::Usd(_)))).map(|names| format!("these use a model with no known price, so they count at the dearest usual rates and may be stopped early: {names}"))),
        ];
        let gaps = self.gaps.iter().map(|(session, why)| {
            ("Not", Some(format!("{} ({}): {why}", session.seen.name, session.key)))
        });
        let quotas = self.quotas.iter().map(|quota| {
            let used =
                quota.windows.iter().map(|it| format!("{} {}%", it.window, it.used)).join(", ");
            match &quota.unknown {
                Some(how) => {
                    ("Not", Some(format!("{}: its quota is unknown; {how}", quota.title())))
                }
                None => ("Used", Some(format!("{}: {used}", quota.title()))),
            }
        });
        let kind = if self.ceiling.is_daily() { "Daily budget from the policy" } else { "Limit" };
        let line = |(label, value): (&str, Option<_>)| Some(format!("\n  {label:<8}{}", value?));
        let lines = rows
            .into_iter()
            .chain(self.hosts.iter().map(|it| it.line(*budget)))
            .chain(quotas)
            .chain(gaps)
            .filter_map(line)
            .join("");
        format!("{kind} on {}{lines}", self.subject)
    }
}
