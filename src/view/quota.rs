//! Each subscription's windows, and which spend was billed past them.

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::source::{Source, stamp};
use crate::decide;
use crate::model::{
    Billing, EngineName, HostName, Quota, QuotaWindow, Session, Span, WindowUse, text,
};
use crate::observe::meter::{Item, Meter};

/// An account in `quota --json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QuotaView {
    pub account: String,
    pub engine: EngineName,
    pub provider: String,
    pub overage: bool,
    /// The largest reserve on any of its sessions.
    pub keep: Option<String>,
    pub windows: Vec<WindowView>,
    /// Set if it has no windows: how to get them.
    pub unknown: Option<String>,
    /// Those that use it. `account` is its directory on the first.
    pub hosts: Vec<HostName>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_elsewhere: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WindowView {
    pub window: String,
    /// In percent, and whole if it can be.
    pub used: serde_json::Number,
    pub resets_at: Option<String>,
    pub seen_at: String,
    /// Set if that is before its reset, at the present rate.
    pub used_up_at: Option<String>,
    /// All of that, for a person.
    pub text: String,
}

impl QuotaView {
    pub fn title(&self) -> String {
        let is_named = self.is_elsewhere || self.hosts.len() > 1;
        let hosts =
            if is_named { format!(" on {}", self.hosts.iter().join(", ")) } else { String::new() };
        format!("{} ({}){hosts}", text::one_line(&self.account), self.engine)
    }

    /// Its title, and a line for each thing that is known.
    pub fn text(&self) -> String {
        let overage = self.overage.then(|| "It is used up, and works on paid usage.".to_owned());
        let unknown = self.unknown.as_ref().map(|how| format!("unknown; {how}"));
        let keep = self.keep.as_ref().map(|it| format!("{it} of each window is kept in reserve."));
        let windows = self.windows.iter().map(|it| it.text.clone());
        let lines = windows.chain(unknown).chain(overage).chain(keep);
        lines.fold(self.title(), |text, line| format!("{text}\n  {line}"))
    }
}

impl<'a> Source<'a> {
    /// Those that have a figure, and those of the live sessions that are or may be on a subscription.
    pub fn quotas(self) -> Vec<QuotaView> {
        let is_unread = |it: &&Session| {
            let can_have_one = self.policy.dialect(it.seen.engine).quota_advice.is_some();
            let billing = it.seen.account.billing;
            (billing == Billing::Subscription || (billing == Billing::Unknown && can_have_one))
                && !self.memory.quotas.iter().any(|quota| quota.shares_place_with(&it.seen))
        };
        let place =
            |it: &&'a Session| (it.seen.engine, it.seen.account.dir.as_os_str(), &it.seen.provider);
        let kinds = self.memory.live().dedup_by(|a, b| {
            place(a) == place(b) && a.seen.account.billing == b.seen.account.billing
        });
        let unread =
            Vec::from_iter(kinds.filter(is_unread).unique_by(place).map(|it| Quota::of(&it.seen)));
        self.memory.quotas.iter().chain(&unread).filter_map(|it| self.quota(it)).collect()
    }

    fn quota(self, quota: &Quota) -> Option<QuotaView> {
        let sessions = Vec::from_iter(self.memory.live().filter(|it| quota.may_pay_for(&it.seen)));
        let windows = self.windows(quota);
        let advice = self.policy.dialect(quota.engine).quota_advice.as_deref();
        let unknown = match advice {
            Some(_) if !quota.within.is_empty() => {
                "its windows have reset, and the next reply will tell"
            }
            Some(advice) => advice,
            None => "its CLI does not tell",
        };
        let reserves =
            sessions.iter().filter_map(|it| decide::reserve_of(self.memory, self.policy, it));
        (!windows.is_empty() || !sessions.is_empty()).then(|| QuotaView {
            account: text::short_path(&quota.dir, &self.policy.home),
            engine: quota.engine,
            provider: quota.provider.clone(),
            overage: quota.overage(self.now).is_some(),
            keep: reserves.max().map(|it| it.to_string()),
            unknown: windows.is_empty().then(|| unknown.into()),
            windows,
            hosts: [self.policy.host].into_iter().chain(self.hosts_on(quota)).collect(),
            is_elsewhere: false,
        })
    }

    fn hosts_on(self, quota: &Quota) -> impl Iterator<Item = HostName> {
        let hosts = self.memory.hub.hosts.iter();
        hosts
            .filter(|(_, it)| it.state.quotas.iter().any(|its| its.is_same_as(quota)))
            .map(|it| *it.0)
    }

    /// Each subscription once, with those that only other hosts use.
    pub fn quotas_everywhere(self) -> Vec<QuotaView> {
        let (mut views, mut shown) = (self.quotas(), Vec::from_iter(&self.memory.quotas));
        for (&host, known) in &self.memory.hub.hosts {
            for quota in &known.state.quotas {
                let windows = self.windows(quota);
                if windows.is_empty() || shown.iter().any(|it| it.is_same_as(quota)) {
                    continue;
                }
                shown.push(quota);
                views.push(QuotaView {
                    account: text::short_path(&quota.dir, &self.policy.home),
                    engine: quota.engine,
                    provider: quota.provider.clone(),
                    overage: quota.overage(self.now).is_some(),
                    keep: None,
                    windows,
                    unknown: None,
                    hosts: [host].into_iter().chain(self.hosts_on(quota)).unique().collect(),
                    is_elsewhere: true,
                });
            }
        }
        views
    }

    fn windows(self, quota: &Quota) -> Vec<WindowView> {
        let open = quota.windows.values().filter(|it| self.now < it.latest.ends());
        open.sorted_by_key(|it| it.latest.length()).map(|it| self.window(it)).collect()
    }

    fn window(self, window: &WindowUse) -> WindowView {
        let (latest, used_up_at) =
            (&window.latest, window.used_up_at().filter(|&at| at > self.now));
        let day = |at: Timestamp| {
            let [at, now] = [at, self.now].map(|it| self.policy.zone.to_datetime(it));
            let format = match at.date() == now.date() {
                true => "at %H:%M",
                false if at.duration_since(now).as_hours() < 6 * 24 => "on %A at %H:%M",
                false => "on %A %-d %B at %H:%M",
            };
            at.strftime(format).to_string()
        };
        let age = Span::between(latest.seen_at, self.now).rough();
        let resets = latest.resets_at.map(|at| format!("; it resets {}", day(at)));
        let forecast = used_up_at
            .map(|at| format!("; at this rate the {} is used up {}", latest.noun(), day(at)));
        let (name, used, rest) =
            (&latest.window, latest.used, resets.into_iter().chain(forecast).join(""));
        WindowView {
            text: match name == QuotaWindow::UNNAMED && latest.is_full() {
                true => format!("one of its windows was used up {age} ago"),
                false => format!("{name}: {used}% used, as of {age} ago{rest}"),
            },
            window: name.clone(),
            used: used.to_string().parse().unwrap_or(0.into()),
            resets_at: latest.resets_at.map(stamp),
            seen_at: stamp(latest.seen_at),
            used_up_at: used_up_at.map(stamp),
        }
    }

    /// As `Meter::itemise_by`, with what a subscription was billed for marked as that. Returns whether
    /// all the rest of their spend is known to have been within a quota.
    pub(super) fn itemise(
        self,
        meter: &mut Meter,
        since: Timestamp,
        step: Span,
        mut each: impl FnMut(Item),
    ) -> Result<bool> {
        let quotas = &self.memory.quotas;
        let has_overage =
            quotas.iter().flat_map(|it| &it.overages).any(|(_, until)| *until > since);
        let (step, mut is_known) = (if has_overage { Span::ZERO } else { step }, true);
        meter.itemise_by(since, step, self.policy, |mut item| {
            let is_in = |spans: fn(&Quota) -> &[(Timestamp, Timestamp)]| {
                let mut spans =
                    quotas.iter().filter(|it| it.has(item.conversation)).flat_map(spans);
                spans.any(|(from, until)| (from..until).contains(&&item.at))
            };
            match item.billing {
                Billing::Subscription if is_in(|it| &it.overages) => {
                    item.billing = Billing::Overage
                }
                Billing::Subscription => is_known &= is_in(|it| &it.within),
                _ => {}
            }
            each(item);
        })?;
        Ok(is_known)
    }
}

/// To follow words for what was spent on subscriptions.
pub fn no_bill(is_known: bool) -> &'static str {
    match is_known {
        true => "was within its quota, and is no bill",
        false => {
            "is billed only if it ran past its quota into paid usage, which was not watched for all of it"
        }
    }
}

pub fn describe_quotas(quotas: &[QuotaView]) -> String {
    match quotas {
        [] => "No quota is known, and no session is on a subscription.".into(),
        all => all.iter().map(QuotaView::text).join("\n"),
    }
}
