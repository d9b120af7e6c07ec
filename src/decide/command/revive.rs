//! Starts a lost or stopped session again because a person asks, and follows it until it is back.
//! It starts with no prompt, which would pass for the person's own and so lift a hold.

use std::sync::Arc;

use super::retry;
use crate::decide::pass::{Pass, Tell};
use crate::decide::send::message;
use crate::decide::session::liveness::{self, STARTS_WITHIN};
use crate::model::{
    Ability, Action, Caller, ChannelId, Denial, EndReason, Event, Exit, Memory, PaneRef,
    PendingRevival, Purpose, Relaunch, RemedyEvent, Revival, Session, SessionId, SessionKey, Stop,
};

/// The live session that has this one's conversation open.
fn holder<'a>(memory: &'a Memory, session: &Session, id: &SessionId) -> Option<&'a Session> {
    let is_it = |it: &&Session| {
        let has_it = [&it.seen.id, &it.seen.continues].iter().any(|its| its.as_ref() == Some(id));
        has_it && it.seen.account.dir == session.seen.account.dir
    };
    memory.live().find(is_it)
}

/// Why nothing may start it now.
fn objection(pass: &mut Pass, memory: &Memory, session: &Session) -> Option<String> {
    let is_starting = memory
        .revivals
        .iter()
        .any(|it| Some(&it.conversation) == session.seen.id.as_ref())
        || matches!(liveness::revival(session), Some(&Revival::Started(at)) if !pass.reached(at + STARTS_WITHIN));
    let holder = session.seen.id.as_ref().and_then(|id| holder(memory, session, id));
    Some(if session.is_live() && session.seen.details.is_suspended {
        "it is only suspended; run `fg` in its terminal".into()
    } else if session.is_live() && session.is_ending() && !session.is_closing() {
        "its stop has left it open, so a prompt sets it going".into()
    } else if session.is_live() {
        "it is still running".into()
    } else if let Some(other) = holder {
        format!("{} ({}) has its conversation open", other.seen.name, other.key)
    } else if is_starting {
        "it is being started already".into()
    } else if let Some(name) = &session.brain {
        // Only that verb confines it again.
        format!("it is a brain; run `fleet-atc brain setup {name}`")
    } else if session.seen.resume_line.is_none() || session.seen.transcript.path().is_none() {
        "it has no conversation to resume".into()
    } else {
        return None;
    })
}

/// Where it would start, or why only a person can start it.
fn place(memory: &Memory, session: &Session) -> Result<PaneRef, &'static str> {
    let seen = &session.seen;
    let reason = session.stop.as_deref().and_then(Stop::end_reason);
    let is_job = seen.stop_command.is_some() || seen.details.detached_wait.is_some();
    let objections = [
        (session.ignored, "a rule ignores it"),
        (seen.is_one_shot() || is_job, "it is not an interactive session"),
        (seen.lead().is_some(), "it is a teammate, which only its lead can start"),
        (
            session.is_held_by_fleet() || matches!(reason, Some(EndReason::Member(_))),
            "its fleet has ended it",
        ),
    ];
    if let Some((_, why)) = objections.into_iter().find(|(applies, _)| *applies) {
        return Err(why);
    }
    let another = || memory.live().find_map(|it| it.seen.pane.clone());
    session.last_known.pane.clone().or_else(another).ok_or("it was not in tmux")
}

pub fn is_possible(pass: &mut Pass, memory: &Memory, session: &Session) -> bool {
    objection(pass, memory, session).is_none() && place(memory, session).is_ok()
}

fn by_hand(session: &Session, why: &str) -> String {
    let line =
        session.seen.resume_line.as_ref().map(|line| format!("; to reopen it, run `{line}`"));
    format!("{why}{}", line.unwrap_or_default())
}

pub fn begin(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    key: SessionKey,
    origin: Option<&ChannelId>,
) -> Result<String, Denial> {
    let session @ Session { seen, .. } = &memory.sessions[&key];
    let refuse = |why: &str| Exit::Refused.because(format!("{} was not revived: {why}", seen.name));
    if let Some(why) = objection(pass, memory, session) {
        return Err(refuse(&why));
    }
    let pane = place(memory, session).map_err(|why| refuse(&by_hand(session, why)))?;
    let (conversation, line) = (seen.id.clone().zip(seen.resume_line.clone()))
        .ok_or_else(|| refuse(&by_hand(session, "its conversation is not known")))?;
    let (launch, how) = match seen.relaunch.clone() {
        Some(Ok(launch)) => (Relaunch::AsItWas(Arc::unwrap_or_clone(launch)), "as it was started"),
        _ => (Relaunch::Line { line, cwd: seen.cwd.clone() }, "by its resume command"),
    };
    let done = format!("Reviving {} in a new tmux window, {how}.", seen.name);
    let was_cut_off =
        (session.last_known.was_working || session.is_ending()) && !session.is_stopped_by_hand();
    let continues_with = was_cut_off.then(|| seen.provider.clone());
    let sender = &message::sender(memory, caller);
    pass.log(Some(session), Event::Remedy(RemedyEvent::Reviving { sender }));
    pass.act(Action::Revive { key, pane, launch, conversation: Some(conversation.clone()) });
    let (at, origin) = (pass.now, origin.cloned());
    memory.revivals.push(PendingRevival { key, conversation, at, continues_with, origin });
    memory.sessions.change(key, |session| {
        liveness::set_revival(session, Revival::Started(at));
        // Or a hold would take a process that is slow to start for one at work, and end it.
        session.last_known.was_working = false;
    });
    Ok(done)
}

/// Takes the news that a session could not be started, whoever asked for that.
pub fn failed(pass: &mut Pass, memory: &mut Memory, key: SessionKey, why: &str) {
    liveness::revival_failed(pass, memory, key, why);
    for revival in Vec::from_iter(memory.revivals.extract_if(.., |it| it.key == key)) {
        let was_working = revival.continues_with.is_some();
        memory.sessions.change(key, |it| it.last_known.was_working = was_working);
        let Some((session, channel)) = memory.session(key).zip(revival.origin) else { continue };
        let has_excerpts = pass.policy.channel(&channel).is_some_and(|it| it.excerpts);
        let why = if has_excerpts { &by_hand(session, why) } else { "see the terminal" };
        pass.to_tell.push(Tell::Reply(
            channel,
            format!("Not revived: {}, since {why}.", session.seen.name),
        ));
    }
}

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    // The word to carry on is moot once someone else has prompted the session.
    for mail in memory.mailbox.values_mut().filter(|it| it.purpose == Purpose::Nudge) {
        let Some(Session { contact, .. }) = memory.sessions.get(&mail.session) else { continue };
        if contact.prompted_at.max(contact.own_prompt_at) > Some(mail.stepped_at) {
            mail.rest.get_or_insert(mail.stepped_at);
        }
    }
    memory.revivals.iter_mut().for_each(|it| it.at = it.at.min(pass.now));
    for revival in memory.revivals.clone() {
        let is_late = pass.reached(revival.at + STARTS_WITHIN);
        let back = memory.live().find(|it| it.seen.id.as_ref() == Some(&revival.conversation));
        let is_ready =
            |it: &Session| it.seen.activity.is_at_prompt() && it.seen.routes.can(Ability::Send);
        match back.map(|it| (it.key, is_ready(it))) {
            Some((key, is_ready)) if is_ready || is_late => {
                memory.revivals.retain(|it| *it != revival);
                arrived(pass, memory, key, revival, is_ready);
            }
            None if is_late => {
                let why = format!(
                    "it did not come up within {STARTS_WITHIN}, and its tmux window may say why"
                );
                failed(pass, memory, revival.key, &why);
            }
            _ => {}
        }
    }
}

fn arrived(
    pass: &mut Pass,
    memory: &mut Memory,
    key: SessionKey,
    revival: PendingRevival,
    is_ready: bool,
) {
    let session @ Session { seen, .. } = &memory.sessions[&key];
    let (goes_on, rest) = match &revival.continues_with {
        _ if session.is_held() => (false, " A ceiling still holds it.".into()),
        _ if !is_ready => (false, format!(" It is {}, and has been sent nothing.", session.state)),
        None => (false, String::new()),
        Some(_) if memory.is_paused(session) => (false, " It is paused, so it waits.".into()),
        // A new shell may lack the variables that chose its gateway.
        Some(before) if *before != seen.provider => {
            (false, format!(" It now uses {} and not {before}, so it waits.", seen.provider))
        }
        Some(_) => (true, " It was working, and is told to carry on.".into()),
    };
    let pane = seen.pane.as_ref().map_or(String::new(), |pane| format!(", in pane {}", pane.id));
    let words = format!("Revived {}{pane}.{rest}", seen.name);
    pass.log(Some(session), Event::Remedy(RemedyEvent::Revived(&words)));
    pass.to_tell.extend(revival.origin.clone().map(|channel| Tell::Reply(channel, words)));
    if goes_on {
        let mail = retry::send(pass, memory, key, revival.origin.as_ref());
        // When its rest began may yet change, as its old transcript is read.
        memory.mailbox.get_mut(&mail).into_iter().for_each(|mail| mail.rest = None);
        // A new terminal seems just typed in, and its own replies to the CLI count as input.
        memory.sessions.change(key, |it| it.contact.touched_at = Some(pass.now));
    }
}
