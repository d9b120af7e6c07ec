//! The needs that tell a person what a ceiling has stopped or cannot stop, and how to carry on.

use std::collections::{BTreeMap, BTreeSet};

use super::fate;
use crate::decide::pass::Pass;
use crate::decide::want::{About, Wanted, Wants};
use crate::model::{
    Cause, Dismissal, End, EndReason, Hold, Leak, Memory, Metering, NeedKind, Needs, Scope,
    Session, Span, Stop, StopStage,
};

/// A need waits this long for the stops to take effect, so that it can say how each went.
const SETTLE: Span = Span::secs(15);

fn cause(hold: &Hold) -> Cause {
    Cause::Ceiling(hold.kind, hold.ceiling.clone())
}

/// Whether the need for its ceiling has gone out, so that what happens now takes a notice.
pub fn is_told(needs: &Needs, dismissed: &[Dismissal], hold: &Hold) -> bool {
    let cause = cause(hold);
    needs.values().any(|it| it.cause == cause) || dismissed.iter().any(|it| it.cause == cause)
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
            Some(session) => Wanted::about(session, kind, text),
            None => Wanted::named(self.name, kind, text),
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
                || (it.awaits_run() && (has_exited || it.is_loop()))
        });
        is_leaving
            || matches!(self.stop.stage, StopStage::Interrupting { .. } | StopStage::Ending { .. })
    }
}

/// One for each ceiling, however many it holds, and one for each thing that escapes it.
pub fn wants(pass: &mut Pass, memory: &Memory, open: &BTreeSet<&Cause>, wants: &mut Wants) {
    let listed = || memory.sessions.awake().filter(|it| it.is_listed(pass.now));
    let sessions = listed().filter_map(|it| {
        Some(Entry { name: &it.seen.name, session: Some(it), stop: it.stop.as_deref()? })
    });
    let members = memory.ceilings.member_stops.values();
    let members = members.map(|it| Entry { name: &it.place.member, session: None, stop: &it.stop });
    let mut groups: BTreeMap<Cause, (&Hold, Vec<Entry>)> = BTreeMap::new();
    for entry in sessions.chain(members) {
        wants.extend(failure(&entry));
        let hold = entry.stop.hold.as_ref();
        if let Some(hold) = hold.filter(|it| it.affected || it.kind == NeedKind::Budget) {
            groups.entry(cause(hold)).or_insert((hold, Vec::new())).1.push(entry);
        }
    }
    wants.extend(listed().filter(|it| it.metering == Metering::Blind).map(unmetered));
    for (id, breach) in &memory.ceilings.breaches {
        let Some(leak @ Leak { told: Some(told), .. }) = &breach.leak else { continue };
        let text = format!(
            "Spending goes on past {}: {} more so far, by {}. fleet-atc has not been able to stop it, so end it yourself.",
            leak.ceiling,
            leak.amount.rounded(),
            Vec::from_iter(leak.spenders.iter().cloned()).join("; ")
        );
        let cause = Cause::Leak(id.clone(), told.clone());
        wants.insert(cause, Wanted::named("unstopped work", leak.kind, text));
    }
    for (cause, (hold, mut entries)) in groups {
        let is_settling = !open.contains(&cause) && entries.iter().any(Entry::is_settling);
        if is_settling && !pass.reached(hold.at + SETTLE) {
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
            let fate = fate::describe(it.stop, it.session);
            format!("\n{}{} {fate}.", it.name, key.unwrap_or_default())
        });
        // The remedy comes before the list, which a long fleet may have cut short.
        let text = format!("{} {}{}", hold.reason, hold.remedy, lines.collect::<String>());
        // What a session owns is told of with it.
        let root = |it: &Session| memory.owners(it).last().unwrap_or(it).key;
        let roots: BTreeSet<_> = entries.iter().map(|it| it.session.map(root)).collect();
        let family =
            roots.first().and_then(|&key| memory.session(key)).filter(|_| roots.len() == 1);
        let need = match (&entries[..], &hold.scope) {
            _ if let Some(session) = family => Wanted::about(session, hold.kind, text),
            ([only], _) => only.need(hold.kind, text),
            (_, Scope::Fleet { fleet, .. }) => Wanted::named(fleet, hold.kind, text),
            (all, _) => Wanted::new(About::Sessions(all.len()), hold.kind, text),
        };
        // A deadline or a reserve is an end that a person has planned. What escapes it has a need of its own.
        let can_wait = hold.kind == NeedKind::Deadline || hold.ceiling.is_reserve();
        wants.insert(cause, Wanted { can_wait, ..need });
    }
}

fn failure(entry: &Entry) -> Option<(Cause, Wanted)> {
    let StopStage::Failed { why, error, .. } = &entry.stop.stage else { return None };
    let (cause, who, pid) = match (why, entry.session) {
        (EndReason::Member(place), _) => {
            (Cause::UnstoppableMember(place.id()), format!("The {place}"), String::new())
        }
        (_, session) => {
            let Session { key, seen, .. } = session?;
            (Cause::Unstoppable(*key), "It".into(), format!(" (pid {})", seen.process.pid))
        }
    };
    let kind = entry.stop.hold.as_ref().map_or(NeedKind::Err, |hold| hold.kind);
    let text = format!("{who} could NOT be stopped, and may still be spending{pid}: {error}");
    Some((cause, entry.need(kind, text)))
}

fn unmetered(session: &Session) -> (Cause, Wanted) {
    let why = match session.seen.transcript.is_off() {
        true => "it keeps no transcript",
        false => "its log shows no usage that fleet-atc can read",
    };
    let text = format!(
        "It works under a budget, and its meter stays at zero, since {why}. The budget cannot count what it spends; `fleet-atc stop {}` ends it.",
        session.key
    );
    (Cause::Unmetered(session.key), Wanted::about(session, NeedKind::Budget, text))
}
