//! The needs that come of an error which the daemon will not or cannot clear.

use std::collections::BTreeMap;

use super::outage;
use crate::decide::pass::Pass;
use crate::decide::want::{Wanted, Wants};
use crate::model::{Cause, Fault, Incident, Memory, NeedKind, Outage, Purpose, Session};

pub fn wants(pass: &mut Pass, memory: &Memory, wants: &mut Wants) {
    memory.reported(pass.now).for_each(|it| from_recovery(memory, it, wants));
    from_accounts(memory, wants);
    for (provider, outage) in memory.outages.iter().filter(|(_, it)| !it.is_presumed) {
        from_outage(pass, provider, outage, wants);
    }
}

fn from_recovery(memory: &Memory, session: &Session, wants: &mut Wants) {
    let key = session.key;
    let error = session.seen.activity.failure().map_or(String::new(), |f| format!(": {}", f.text));
    let mut want = |cause: Cause, text: String, quiet: bool| {
        wants.insert(cause, Wanted::about(session, NeedKind::Err, text).quiet(quiet));
    };
    if let Some((at, what)) = &session.contact.undelivered {
        want(Cause::Undelivered(key, *at), what.clone(), false);
    }
    if !session.is_live() {
        return;
    }
    // The outage's own need stands for its probes, and a wrap-up is a courtesy.
    let mut mail =
        memory.mail_for(key).filter(|it| it.purpose != Purpose::Probe && !it.purpose.joins_turn());
    let blocked =
        mail.find_map(|it| Some((it, it.delay.as_ref().filter(|delay| delay.escalated)?)));
    if let Some((incident, alarm)) = alarm(session) {
        if !is_shared(incident.fault) {
            want(Cause::Incident(key, incident.opened_at, incident.fault), alarm.clone(), false);
        }
    } else if let Some((mail, delay)) = blocked {
        let what = match mail.purpose.is_recovery() {
            true => "it cannot be continued",
            false => "a message cannot be delivered",
        };
        want(Cause::Blocked(key), format!("{what}, since {}{error}", delay.reason), false);
    } else if let Some(plan) = session.plan.as_ref().filter(|plan| plan.listed) {
        want(Cause::Listed(key), format!("{}{error}", plan.text), true);
    }
}

/// It outlasts a person's own retry, so that the failure of that is no second alert.
fn alarm(session: &Session) -> Option<(&Incident, &String)> {
    let incident = session.incident.as_deref()?;
    Some((incident, incident.alarm.as_ref()?))
}

/// A fault of the account, which each of its sessions will meet in turn.
fn is_shared(fault: Fault) -> bool {
    matches!(fault, Fault::Auth | Fault::Billing)
}

fn from_accounts(memory: &Memory, wants: &mut Wants) {
    let mut groups: BTreeMap<Cause, Vec<(&Session, &String)>> = BTreeMap::new();
    for session in memory.supervised() {
        if let Some((incident, alarm)) = alarm(session).filter(|(it, _)| is_shared(it.fault)) {
            let cause = Cause::Account(incident.fault, session.seen.account.dir.clone());
            groups.entry(cause).or_default().push((session, alarm));
        }
    }
    for (cause, group) in groups {
        let (first, alarm) = group[0];
        let names: Vec<&str> = group.iter().map(|(session, _)| &*session.seen.name).collect();
        let all = (group.len() > 1).then(|| format!("\nIt has stopped {}.", names.join(", ")));
        let text = format!("{alarm}{}", all.unwrap_or_default());
        wants.insert(cause, Wanted::about_all(first, group.len(), NeedKind::Err, text));
    }
}

fn from_outage(pass: &mut Pass, provider: &str, outage: &Outage, wants: &mut Wants) {
    let settings = &pass.policy.settings.outage;
    let (since, every) = (pass.clock(outage.began()), settings.probe_every);
    let is_exhausted = pass.reached(outage::probing_ends(pass, outage));
    let text = if is_exhausted {
        format!(
            "{provider} has been failing since {since}, and probing has stopped, so nothing is retried any more. Type \"continue\" into one session, and the rest will follow once it gets a reply."
        )
    } else {
        format!(
            "Outage: several sessions have been failing against {provider} since {since}. You need not do anything: one is retried every {every}, and the rest will follow once it gets a reply."
        )
    };
    let need = Wanted { can_wait: !is_exhausted, ..Wanted::named(provider, NeedKind::Err, text) };
    let cause = Cause::Outage { provider: provider.into(), since: outage.since, is_exhausted };
    wants.insert(cause, need);
}
