//! The needs that tell a person what a ceiling has stopped or cannot stop, and how to carry on.

use std::collections::{BTreeMap, BTreeSet};

use super::stop;
use crate::decide::Pass;
use crate::decide::escalate::{Wanted, Wants};
use crate::model::{
    End, EndReason, Hold, MemberStop, Memory, Metering, Need, NeedId, NeedKind, Scope, Session,
    Span, Stop, StopStage,
};

/// A need waits this long for the stops to take effect, so that it can say how each went.
const SETTLE: Span = Span::secs(15);

fn cause(hold: &Hold) -> String {
    format!("ceiling {} {}", hold.kind, hold.ceiling)
}

/// Whether the need for its ceiling has gone out, so that what happens now takes a notice.
pub fn is_told(needs: &BTreeMap<NeedId, Need>, hold: &Hold) -> bool {
    let cause = cause(hold);
    needs.values().any(|need| need.cause == cause)
}

/// A session or a member, with its stop.
struct Entry<'a> {
    name: &'a str,
    session: Option<&'a Session>,
    stop: &'a Stop,
}

impl Entry<'_> {
    fn need(&self, kind: NeedKind, text: String) -> Wanted {
        match self.session {
            Some(session) => Wanted::about(session, kind, text, false),
            None => Wanted::named(self.name.into(), kind, text),
        }
    }

    fn is_settling(&self) -> bool {
        let is_leaving = self.session.is_some_and(|it| {
            let has_exited = matches!(self.stop.end(), Some(End::Exited { .. }));
            // A server keeps a thread for a minute after its CLI has gone.
            let lingers = it.is_live() && it.seen.process.part.is_none();
            let is_unbegun = it.is_unstopped()
                && matches!(self.stop.stage, StopStage::Held { spared_until: None, .. });
            (has_exited && lingers)
                || is_unbegun
                || (stop::awaits_run(it) && (has_exited || it.is_loop()))
        });
        is_leaving
            || matches!(self.stop.stage, StopStage::Interrupting { .. } | StopStage::Ending { .. })
    }
}

/// One for each ceiling, however many it holds, and one for each thing that escapes it.
pub fn wants(pass: &mut Pass, memory: &Memory, open: &BTreeSet<&str>, wants: &mut Wants) {
    let listed = || memory.sessions.values().filter(|session| session.is_listed(pass.now));
    let sessions = listed().filter_map(|it| {
        Some(Entry { name: &it.seen.name, session: Some(it), stop: it.stop.as_ref()? })
    });
    let members = memory.fleet.member_stops.values();
    let members = members.map(|MemberStop { place, stop }| Entry {
        name: &place.member,
        session: None,
        stop,
    });
    let mut groups: BTreeMap<String, (&Hold, Vec<Entry>)> = BTreeMap::new();
    for entry in sessions.chain(members) {
        wants.extend(failure(&entry));
        if let Some(hold) =
            entry.stop.hold.as_ref().filter(|it| it.affected || it.kind == NeedKind::Budget)
        {
            groups.entry(cause(hold)).or_insert((hold, Vec::new())).1.push(entry);
        }
    }
    wants.extend(listed().filter(|it| it.metering == Metering::Blind).map(unmetered));
    for (id, leak) in
        memory.fleet.breaches.iter().filter_map(|(id, it)| Some((id, it.leak.as_ref()?)))
    {
        let Some(told) = &leak.told else { continue };
        let text = format!(
            "Spending goes on past {}: {} more so far, by {}. fleet-atc has not been able to stop it, so end it yourself.",
            leak.ceiling,
            leak.amount.rounded(),
            Vec::from_iter(leak.spenders.iter().cloned()).join("; ")
        );
        wants.insert(
            format!("leak {id} {told}"),
            Wanted::named("unstopped work".into(), leak.kind, text),
        );
    }
    for (cause, (hold, mut entries)) in groups {
        if !open.contains(cause.as_str())
            && entries.iter().any(Entry::is_settling)
            && !pass.reached(hold.at + SETTLE)
        {
            continue;
        }
        let is_affected = |it: &Entry| it.stop.hold.as_ref().is_some_and(|hold| hold.affected);
        if entries.iter().any(is_affected) {
            entries.retain(is_affected);
        }
        let mut names: BTreeMap<&str, usize> = BTreeMap::new();
        entries.iter().for_each(|it| *names.entry(it.name).or_default() += 1);
        let lines = entries.iter().map(|it| {
            let key = it.session.filter(|_| names[it.name] > 1).map(|it| format!(" ({})", it.key));
            format!("\n{}{} {}.", it.name, key.unwrap_or_default(), describe(it.stop, it.session))
        });
        // The remedy comes before the list, which a long fleet may have cut short.
        let text = format!("{} {}{}", hold.reason, hold.remedy, lines.collect::<String>());
        // What a session owns is told of with it.
        let root = |it: &Entry| {
            it.session.map(|session| memory.owners(session).last().unwrap_or(session).key)
        };
        let roots: BTreeSet<_> = entries.iter().map(root).collect();
        let family =
            roots.first().and_then(|&key| memory.sessions.get(&key?)).filter(|_| roots.len() == 1);
        let need = match (&entries[..], &hold.scope) {
            _ if let Some(session) = family => Wanted::about(session, hold.kind, text, false),
            ([only], _) => only.need(hold.kind, text),
            (_, Scope::Fleet { fleet, .. }) => Wanted::named(fleet.clone(), hold.kind, text),
            (all, _) => Wanted::named(format!("{} sessions", all.len()), hold.kind, text),
        };
        // A deadline is the end that a person has planned. What escapes it has a need of its own.
        wants.insert(cause, need.can_wait(hold.kind == NeedKind::Deadline));
    }
}

fn failure(entry: &Entry) -> Option<(String, Wanted)> {
    let StopStage::Failed { why, error, .. } = &entry.stop.stage else { return None };
    let (id, who, pid) = match (why, entry.session) {
        (EndReason::Member(place), _) => (place.id(), format!("The {place}"), String::new()),
        (_, session) => {
            (session?.key.to_string(), "It".into(), format!(" (pid {})", session?.seen.process.pid))
        }
    };
    let kind = entry.stop.hold.as_ref().map_or(NeedKind::Err, |hold| hold.kind);
    let text = format!("{who} could NOT be stopped, and may still be spending{pid}: {error}");
    Some((format!("unstoppable {id}"), entry.need(kind, text)))
}

fn unmetered(session: &Session) -> (String, Wanted) {
    let why = match session.seen.unrecorded {
        true => "it keeps no transcript",
        false => "its log shows no usage that fleet-atc can read",
    };
    let text = format!(
        "It works under a budget, and its meter stays at zero, since {why}. The budget cannot count what it spends; `fleet-atc stop {}` ends it.",
        session.key
    );
    (format!("unmetered {}", session.key), Wanted::about(session, NeedKind::Budget, text, false))
}

/// What follows a session's name in an account of its stop.
pub fn fate(session: &Session) -> String {
    session.stop.as_ref().map_or("goes on".into(), |stop| describe(stop, Some(session)))
}

fn describe(stop: &Stop, session: Option<&Session>) -> String {
    let has_exited = session.is_some_and(|it| !it.is_live());
    let is_loop = session.is_some_and(|it| it.is_loop() && stop::awaits_run(it));
    let the_loop = || {
        let launcher = session.and_then(|it| {
            let runs = it.runs.as_ref()?;
            runs.launcher.as_ref().or(runs.origin.ancestors.last())
        });
        let label =
            launcher.map_or(String::new(), |it| format!(" ({}, pid {})", it.label, it.process.pid));
        let place = session.map_or(String::new(), |it| match &it.last_pane {
            Some(pane) => format!(" in pane {}", pane.id),
            None => format!(" in {}", it.seen.cwd.display()),
        });
        format!("is a restart loop{place}{label}")
    };
    match &stop.stage {
        StopStage::Ended { how: End::LoopHeld(run), .. } => {
            let when = match session.filter(|_| stop.is_by_hand()) {
                Some(session) => format!("at `fleet-atc resume {}`", session.key),
                None => "when the ceiling is lifted".into(),
            };
            format!("{}, and its next run (pid {}) is suspended; the loop goes on {when}", the_loop(), run.pid)
        }
        StopStage::Ended { how: End::LoopBroken, .. } => {
            format!("{}, and was broken off as by Ctrl-C; to let it go on, run its command again", the_loop())
        }
        _ if is_loop => format!("{}, and its next run will be held back", the_loop()),
        StopStage::Ended { why, how: End::Exited { draft }, .. } => {
            let Some(session) = session else { return "was ended".into() };
            let draft = draft.as_ref().map(|path| format!("; its draft is in {}", path.display()));
            let resume = session.seen.resume_line.as_ref().map(|line| format!("; to resume it, run `{line}`"));
            format!("was ended, since {why}{}{}", draft.unwrap_or_default(), resume.unwrap_or_default())
        }
        StopStage::Ended { how: End::LeftOpen, .. } => {
            "has had its turn and its commands ended; it stays open, since its process serves other sessions and its own pane is not known".into()
        }
        _ if has_exited => "has exited".into(),
        StopStage::Ended { why, how: End::Suspended, .. } => {
            format!("was suspended, since {why} and may hold a draft; to take it up, run `fg` in its terminal")
        }
        StopStage::Failed { .. } => "could not be stopped".into(),
        StopStage::Interrupting { .. } | StopStage::Ending { .. } => "is being stopped".into(),
        StopStage::Held { .. } if session.is_some_and(|it| it.seen.tags.is_suspended) => "is suspended".into(),
        StopStage::Held { spared_until, .. } if session.is_some_and(Session::is_unstopped) => match spared_until {
Some(_) => "is working on your own prompt, and will be interrupted when your grace is over".into(),
None => "is being stopped".into(),
},
        StopStage::Held { interrupted_at: Some(_), .. } => "was interrupted, and is held".into(),
        StopStage::Held { interrupted_at: None, .. } => "is held".into(),
    }
}
