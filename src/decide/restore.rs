//! A start with all or part of the memory missing, because the database was damaged. What was paused
//! there, and how many retries it has had, is not known, so nothing is typed until a person says so.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::ceiling::limit;
use super::ceiling::scope::subject;
use super::pass::Pass;
use super::want::{Wanted, Wants};
use crate::model::{
    BadRow, Cause, Event, LastIds, Memory, NeedKind, Pause, RowKind, Scope, Session,
};

const PAUSE: Option<Pause> = Some(Pause { until: None });
const ALL_PAUSED: &str = "all sessions are paused";

/// `spare` is the memory as it was when a limit last changed, if that is known.
pub fn after_damage(pass: &mut Pass, memory: &mut Memory, file: &Path, spare: Option<&Memory>) {
    memory.pause = PAUSE;
    let limits = spare.map_or("Any limit that `fleet-atc limit` gave is lost.".into(), |before| {
        let (mut kept, mut lost) = (Vec::new(), Vec::new());
        for limit in before.ceilings.limits.iter().filter(|limit| limit.ends > pass.now) {
            let subject = subject(&limit.scope, before, pass.policy);
            let words = format!("{subject} ({})", limit::terms(pass, limit));
            // Sessions get new keys.
            if matches!(limit.scope, Scope::Session(_)) {
                lost.push(words);
            } else {
                kept.push(words);
                memory.ceilings.limits.push(limit.clone());
            }
        }
        let list =
            |words: Vec<String>| if words.is_empty() { "none".into() } else { words.join("; ") };
        format!("Limits that are lost: {}. Limits that still hold: {}.", list(lost), list(kept))
    });
    let text = format!(
        "The database was damaged or missing; anything that was left of it is now {}. All sessions are paused until `fleet-atc resume`. {limits} \
         Retry counts, pauses, goals, sequences, waiting messages and brains are lost too; the policy's budgets and OpenFleet's ceilings hold.",
        file.display()
    );
    report(pass, memory, text);
}

fn report(pass: &mut Pass, memory: &mut Memory, text: String) {
    pass.log(None, Event::Problem(&text));
    memory.damage = Some(text);
}

/// `spare` is the memory as it was at the last start, or change of a limit.
pub fn after_bad_rows(pass: &mut Pass, memory: &mut Memory, rows: &[BadRow], spare: &Memory) {
    if rows.is_empty() {
        return;
    }
    let mut losses = BTreeSet::new();
    for row in rows {
        let loss = make_up_for(pass, memory, row, spare);
        pass.log(None, Event::RowSetAside(row.kind));
        losses.extend(loss);
    }
    // Nothing may point at what is gone.
    let Memory { sessions, needs, threads, mailbox, .. } = memory;
    mailbox.retain(|_, mail| sessions.contains_key(&mail.session));
    for (_, thread) in threads.iter_mut().filter(|(id, _)| !needs.contains_key(id)) {
        thread.closed_at.get_or_insert(pass.now);
    }
    if !losses.is_empty() {
        let text = format!(
            "Part of the database could not be read, and is now in its table `damaged`: {}. All else is as it was. `fleet-atc resume` lifts the pauses and closes this.",
            Vec::from_iter(losses).join("; ")
        );
        report(pass, memory, text);
    }
}

/// Returns what a person has to know of it.
fn make_up_for(pass: &Pass, memory: &mut Memory, row: &BadRow, spare: &Memory) -> Option<String> {
    Some(match row.kind {
        RowKind::Common => {
            restore_common(memory, spare);
            let limits = if spare.install.nonce.is_empty() && spare.ceilings.limits.is_empty() {
                "any limit that `fleet-atc limit` gave is lost"
            } else {
                "every limit still holds"
            };
            format!("the record of pauses and brains is damaged, so {ALL_PAUSED}, and {limits}")
        }
        RowKind::Session => match row.session.and_then(|key| spare.sessions.get(&key)) {
            Some(earlier) => {
                memory.sessions.insert(earlier.key, Session { pause: PAUSE, ..earlier.clone() });
                let (name, key) = (&earlier.seen.name, earlier.key);
                format!(
                    "{name} ({key}) has lost its retry counts and is paused, and its limits still hold"
                )
            }
            None => {
                memory.forgotten_before = Some(pass.now);
                "the record of a session is lost, so each that was running and is not on record is paused".into()
            }
        },
        // It may have been half typed, or not yet counted.
        RowKind::Mail => match memory.session_mut(row.session) {
            Some(session) => {
                session.pause = PAUSE;
                let (name, key) = (&session.seen.name, session.key);
                format!("a message for {name} ({key}) is lost, and that session is paused")
            }
            None => {
                pause_all(memory);
                format!("a message is lost, and {ALL_PAUSED}")
            }
        },
        RowKind::Delivery | RowKind::Thread => {
            memory.needs.values_mut().for_each(|need| need.pushed.clear());
            "an alert or its buttons are lost, so each open need is sent again".into()
        }
        RowKind::Need => "a need is lost, and opens again if its cause stands".into(),
        // The next scan makes these again.
        RowKind::Bookmark | RowKind::LastScan | RowKind::Serial => return None,
    })
}

fn pause_all(memory: &mut Memory) {
    memory.pause = PAUSE;
    memory.sessions.values_mut().for_each(|session| session.exempt = false);
}

/// No id that is in use is given out again, and a new nonce keeps the ids of messages apart.
fn restore_common(memory: &mut Memory, spare: &Memory) {
    let Memory { sessions, needs, threads, mailbox, outbox, .. } = std::mem::take(memory);
    let last = LastIds {
        session: sessions.values().map(|it| it.key.0).fold(spare.last.session, u64::max),
        need: needs.keys().chain(threads.keys()).map(|it| it.0).fold(spare.last.need, u64::max),
        mail: mailbox.keys().map(|it| it.0).fold(spare.last.mail, u64::max),
        delivery: outbox.keys().map(|it| it.0).fold(spare.last.delivery, u64::max),
    };
    *memory = Memory { sessions, needs, threads, mailbox, outbox, last, ..spare.clone() };
    // Replies that have been acted on since would be fetched again.
    (memory.install.nonce, memory.notify.inboxes, memory.notify.notices) = Default::default();
    pause_all(memory);
}

/// Takes up the pauses and limits that a verb has stored while the daemon could not be reached.
pub fn absorb(memory: &mut Memory, stored: &Memory) {
    if stored.pause.is_some() {
        pause_all(memory);
        memory.pause = stored.pause;
    }
    let mut keys = BTreeMap::new();
    for theirs in stored.sessions.values() {
        let is_same = |it: &&mut Session| it.is_live() && it.seen.process == theirs.seen.process;
        if let Some(ours) = memory.sessions.values_mut().find(is_same) {
            ours.pause = theirs.pause.or(ours.pause);
            keys.insert(theirs.key, ours.key);
        }
    }
    for mut limit in stored.ceilings.limits.iter().cloned() {
        if let Scope::Session(key) = &mut limit.scope {
            let Some(&ours) = keys.get(key) else { continue };
            *key = ours;
        }
        memory.ceilings.limits.retain(|it| it.scope != limit.scope);
        memory.ceilings.limits.push(limit);
    }
}

pub fn wants(memory: &Memory, wants: &mut Wants) {
    if let Some(text) = &memory.damage {
        let need = Wanted::named("the database", NeedKind::Err, text.clone());
        wants.insert(Cause::Damage(text.clone()), need);
    }
}
