//! Keeps the open needs equal to what waits for a person. Each need has a cause; it opens when its
//! cause first appears and closes when that goes, whoever removed it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Pass, ceiling, damage, lineage, liveness, outage, plea, push, queue, thread};
use crate::model::prose::LastWords;
use crate::model::{
    Activity, Fault, Form, Incident, Memory, Need, NeedFields, NeedId, NeedKind, Outage, Purpose,
    Rest, Route, Session, SessionKey, Site, State, text,
};

pub struct Wanted {
    kind: NeedKind,
    key: Option<SessionKey>,
    name: String,
    text: String,
    /// It is the question that its session, or its queue, has open.
    is_open: bool,
    note: Option<String>,
    quiet: bool,
    can_wait: bool,
}

/// By cause.
pub type Wants = BTreeMap<String, Wanted>;

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let open: BTreeSet<&str> = memory.needs.values().map(|need| need.cause.as_str()).collect();
    let mut wants = Wants::new();
    let now = pass.now;
    for session in memory.sessions.values().filter(|s| !s.ignored && s.is_listed(now)) {
        from_activity(pass, session, memory.fleet.present, &open, &mut wants);
        from_tags(session, &mut wants);
        lineage::wants(pass, session, &mut wants);
        from_recovery(memory, session, &mut wants);
    }
    from_accounts(memory, &mut wants);
    for (provider, outage) in &memory.fleet.outages {
        from_outage(pass, provider, outage, &mut wants);
    }

    damage::wants(memory, &mut wants);
    plea::wants(memory, &mut wants);
    queue::matter::wants(pass, memory, &mut wants);
    ceiling::alerts::wants(pass, memory, &open, &mut wants);
    liveness::wants(pass, memory, &open, &mut wants);

    let mut closed = Vec::new();
    for (id, need) in &mut memory.needs {
        let session = need.fields.key.and_then(|key| memory.sessions.get(&key));
        match wants.remove(&need.cause) {
            Some(wanted) => {
                need.can_wait = wanted.can_wait;
                describe(&mut need.fields, wanted, &memory.sessions);
            }
            // A failed probe resolves nothing.
            None if need.fields.kind != NeedKind::Lost
                && session.is_some_and(|s| s.state == State::Unknown && !s.ignored) => {}
            None => closed.push(*id),
        }
    }
    for id in closed {
        let Some(need) = memory.needs.remove(&id) else { continue };
        log(pass, memory, &need.fields, "need-closed");
        thread::close(pass, memory, &need);
        push::withdraw(pass, memory, need);
    }
    for (cause, wanted) in wants {
        memory.fleet.last_need += 1;
        let (id, quiet, can_wait) = (NeedId(memory.fleet.last_need), wanted.quiet, wanted.can_wait);
        let mut fields = NeedFields::blank(id, wanted.kind, pass.now);
        describe(&mut fields, wanted, &memory.sessions);
        log(pass, memory, &fields, "need-opened");
        memory.needs.insert(id, Need { fields, cause, quiet, can_wait, pushed: BTreeSet::new() });
    }
}

fn describe(fields: &mut NeedFields, wanted: Wanted, sessions: &BTreeMap<SessionKey, Session>) {
    let seen = wanted.key.and_then(|key| sessions.get(&key)).map(|session| &session.seen);
    fields.key = wanted.key;
    fields.name = wanted.name;
    fields.note = fields.note.take().or(wanted.note);
    fields.session = seen.and_then(|seen| seen.id.clone());
    fields.pane = seen.and_then(|seen| Some(seen.pane.as_ref()?.id));
    fields.cwd = seen.map(|seen| seen.cwd.clone());
    let route = seen.filter(|seen| seen.activity.is_live()).map(|seen| &seen.route);
    match seen.map(|seen| &seen.activity) {
        Some(Activity::Asking(question)) if wanted.is_open => {
            let dialog = question.dialog.as_ref();
            fields.text.clone_from(&question.text);
            fields.options.clone_from(&question.options);
            fields.questions = dialog.map(|dialog| dialog.parts.clone()).unwrap_or_default();
            fields.whole = dialog.is_some_and(|dialog| dialog.whole);
            fields.form =
                dialog.filter(|_| route.is_some_and(Route::has_controls)).map(|it| it.form);
        }
        _ => {
            // A question of no session is a queue's.
            let takes_text = route.map_or(wanted.is_open, |route| !matches!(route, Route::None(_)));
            fields.form = takes_text.then_some(Form::Text);
            fields.text = text::excerpt(&wanted.text);
        }
    }
}

/// Every finished turn makes an idle need, and the log already has the turn.
fn log(pass: &mut Pass, memory: &Memory, need: &NeedFields, action: &str) {
    if need.kind != NeedKind::Idle {
        let session = need.key.and_then(|key| memory.sessions.get(&key));
        pass.log(session, action, format!("{} {}: {}", need.id, need.kind, need.text));
    }
}

impl Wanted {
    pub fn about(session: &Session, kind: NeedKind, text: String, quiet: bool) -> Wanted {
        let name = session.seen.name.clone();
        Wanted {
            kind,
            key: Some(session.key),
            name,
            text,
            is_open: false,
            note: None,
            quiet,
            can_wait: false,
        }
    }

    pub fn noting(self, note: String) -> Wanted {
        Wanted { note: Some(note), ..self }
    }

    pub fn can_wait(self, can_wait: bool) -> Wanted {
        Wanted { can_wait, ..self }
    }

    /// About something that is no session.
    pub fn named(name: String, kind: NeedKind, text: String) -> Wanted {
        Wanted {
            kind,
            key: None,
            name,
            text,
            is_open: false,
            note: None,
            quiet: false,
            can_wait: false,
        }
    }

    pub fn of_queue(site: &Site, kind: NeedKind, text: String) -> Wanted {
        let (is_open, quiet) = (kind == NeedKind::Ask, kind == NeedKind::Idle);
        Wanted { is_open, quiet, ..Wanted::named(site.to_string(), kind, text) }
    }

    /// About `count` sessions, of which this is one.
    pub fn about_all(session: &Session, count: usize, kind: NeedKind, text: String) -> Wanted {
        let one = Wanted::about(session, kind, text, false);
        if count == 1 {
            one
        } else {
            Wanted { key: None, name: format!("{count} sessions"), ..one }
        }
    }
}

fn from_activity(
    pass: &Pass,
    session: &Session,
    present: bool,
    open: &BTreeSet<&str>,
    wants: &mut Wants,
) {
    let cause = |kind: NeedKind| format!("{kind} {} {}", session.key, session.since);
    let (kind, text) = match &session.seen.activity {
        Activity::Asking(question) => {
            let need = Wanted::about(session, NeedKind::Ask, String::new(), false);
            let call =
                question.dialog.as_ref().map(|it| format!("call {} {}", session.key, it.call));
            wants.insert(call.unwrap_or(cause(NeedKind::Ask)), Wanted { is_open: true, ..need });
            return;
        }

        Activity::Working { tool_running } if session.state == State::Stalled => {
            let doing = if *tool_running { "a tool is running" } else { "it seems to be working" };
            let text = format!("{doing}, with no progress since {}", pass.clock(session.since));
            wants.insert(
                cause(NeedKind::Stall),
                Wanted::about(session, NeedKind::Stall, text, false),
            );
            return;
        }
        Activity::Idle(_) if session.seen.one_shot => return,
        Activity::Idle(Rest::Interrupted) if session.is_held() => return,
        Activity::Idle(Rest::Interrupted) => (NeedKind::Idle, "its turn was interrupted"),
        Activity::Idle(Rest::Finished { words, background }) => match words {
            LastWords::Waiting(line) => (NeedKind::Wait, line.as_str()),
            // Once it is an `ask` it stays one, or each return of the person would reopen it.
            LastWords::Question(text)
                if !present || open.contains(cause(NeedKind::Ask).as_str()) =>
            {
                (NeedKind::Ask, text.as_str())
            }
            _ if *background => return,
            LastWords::Question(text) | LastWords::Statement(text) => {
                (NeedKind::Idle, text.as_str())
            }
        },
        _ => return,
    };
    if kind == NeedKind::Idle && session.brain.is_some() {
        return;
    }
    wants.insert(cause(kind), Wanted::about(session, kind, text.to_owned(), session.dated));
}

/// A summary is not taken down when it has been answered, so a later prompt ends its need.
fn from_tags(session: &Session, wants: &mut Wants) {
    let (key, seen) = (session.key, &session.seen);
    if let Some(what) = &seen.tags.parked {
        let resume = seen.resume_line.as_deref().unwrap_or_default();
        let text = format!(
            "This background job has stopped while it waited; `{resume}` takes it up. {what}"
        );
        wants.insert(
            format!("parked {key}"),
            Wanted::about(session, NeedKind::Wait, text, session.dated),
        );
    }
    let is_asking =
        [NeedKind::Ask, NeedKind::Wait].map(|kind| format!("{kind} {key} {}", session.since));
    if let Some((summary, at)) = seen.tags.summary.as_ref().zip(session.summary_at)
        && session.state == State::Idle
        && seen.prompted_at.max(session.own_prompt_at).max(session.attended_at) <= Some(at)
        && !is_asking.iter().any(|cause| wants.contains_key(cause))
    {
        wants.insert(
            format!("summary {key} {at}"),
            Wanted::about(session, NeedKind::Wait, summary.clone(), false),
        );
    }
}

fn from_recovery(memory: &Memory, session: &Session, wants: &mut Wants) {
    let key = session.key;
    let error = session.seen.activity.failure().map_or(String::new(), |f| format!(": {}", f.text));
    let mut want = |cause: String, text: String, quiet: bool| {
        wants.insert(cause, Wanted::about(session, NeedKind::Err, text, quiet));
    };
    if let Some((at, what)) = &session.undelivered {
        want(format!("undelivered {key} {at}"), what.clone(), false);
    }
    if !session.is_live() {
        return;
    }
    // The outage's own need stands for its probes, and a wrap-up is a courtesy.
    let blocked = (memory
        .mail_for(key)
        .filter(|mail| !matches!(mail.purpose, Purpose::Probe | Purpose::WrapUp)))
    .find_map(|mail| Some((mail, mail.hold.as_ref().filter(|hold| hold.escalated)?)));
    if let Some((incident, alarm)) = alarm(session) {
        if !is_shared(incident.fault) {
            let cause = format!("incident {key} {} {}", incident.opened_at, incident.fault);
            want(cause, alarm.clone(), false);
        }
    } else if let Some((mail, hold)) = blocked {
        let what = if mail.purpose.is_recovery() {
            "it cannot be continued"
        } else {
            "a message cannot be delivered"
        };
        want(format!("blocked {key}"), format!("{what}, since {}{error}", hold.reason), false);
    } else if let Some(plan) = session.plan.as_ref().filter(|plan| plan.listed) {
        want(format!("listed {key}"), format!("{}{error}", plan.text), true);
    }
}

/// It outlasts a person's own retry, so that the failure of that is no second alert.
fn alarm(session: &Session) -> Option<(&Incident, &String)> {
    let incident = session.incident.as_ref()?;
    Some((incident, incident.alarm.as_ref()?))
}

/// A fault of the account, which each of its sessions will meet in turn.
fn is_shared(fault: Fault) -> bool {
    matches!(fault, Fault::Auth | Fault::Billing)
}

fn from_accounts(memory: &Memory, wants: &mut Wants) {
    let mut groups: BTreeMap<String, Vec<(&Session, &String)>> = BTreeMap::new();
    for session in memory.sessions.values().filter(|session| session.is_supervised()) {
        if let Some((incident, alarm)) = alarm(session).filter(|(it, _)| is_shared(it.fault)) {
            let cause = format!("{} {}", incident.fault, session.seen.account.dir.display());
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
    let (since, every) = (pass.clock(outage.since), settings.probe_every);
    let exhausted = pass.reached(outage::probing_ends(pass, outage));
    let text = if exhausted {
        format!(
            "{provider} has been failing since {since}, and probing has stopped. Continue one session by hand, and the rest will follow once it gets through."
        )
    } else {
        format!(
            "Outage: several sessions have been failing against {provider} since {since}. One probes every {every}, and the rest will follow once it gets through."
        )
    };
    let wanted = Wanted::named(provider.to_owned(), NeedKind::Err, text).can_wait(!exhausted);
    wants.insert(format!("outage {provider} {} {exhausted}", outage.since), wanted);
}
