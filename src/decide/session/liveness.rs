//! Reports sessions that have vanished, and revives them where the policy says to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::decide::pass::{Pass, notice};
use crate::decide::want::{Wanted, Wants};
use crate::model::{
    Action, Activity, Cause, Event, Loss, Memory, NeedKind, Relaunch, Revival, Session, SessionKey,
    Span, text,
};

/// Sessions that go together are not all found missing in the same instant.
pub const GATHER: Span = Span::secs(3);
const TOGETHER: Span = Span::secs(30);
/// The engine restarts a killed background job by itself within this time.
pub const RESPAWN: Span = Span::secs(25);
/// A revived session that has not appeared by then is lost after all.
pub const STARTS_WITHIN: Span = Span::secs(60);

fn loss(session: &Session) -> Option<Loss> {
    match session.seen.activity {
        Activity::Lost(loss) if !session.ignored => Some(loss),
        _ => None,
    }
}

pub fn revival(session: &Session) -> Option<&Revival> {
    session.loss_report.as_ref()?.revival.as_ref()
}

pub fn set_revival(session: &mut Session, revival: Revival) {
    if let Some(loss_report) = &mut session.loss_report {
        loss_report.revival = Some(revival);
    }
}

/// Gives a session that has just been lost the cause of any that went with it.
pub fn group(pass: &Pass, memory: &mut Memory) {
    let mut causes: Vec<(Loss, Cause)> = Vec::new();
    let recent = |session: &&mut Session| pass.now < session.since + TOGETHER;
    let mut lost: Vec<&mut Session> = memory.sessions.awake_mut().filter(recent).collect();
    lost.sort_by_key(|session| session.since);
    for session in lost {
        let Some(loss @ (Loss::Server | Loss::Reboot)) = loss(session) else { continue };
        let Some(loss_report) = &mut session.loss_report else { continue };
        match causes.iter().find(|(known, _)| *known == loss) {
            Some((_, cause)) if session.since == pass.now => loss_report.cause.clone_from(cause),
            Some(_) => {}
            None => causes.push((loss, loss_report.cause.clone())),
        }
    }
}

pub fn revive(pass: &mut Pass, memory: &mut Memory) {
    let is_due = |it: &Session| {
        let is_new = loss(it).is_some() && revival(it).is_none();
        is_new && pass.terms(it).revive && memory.brain_name(it.key).is_none()
    };
    for key in memory.awake_where(is_due) {
        let verdict = may_revive(pass, memory, &memory.sessions[&key]);
        let Some(session) = memory.sessions.get_mut(&key) else { continue };
        let action = match verdict {
            Ok(_) if !pass.reached(session.since + GATHER) => continue,
            Ok(action) => action,
            Err(why) => {
                set_revival(session, Revival::Refused(why));
                continue;
            }
        };
        session.revivals.retain(|&at| pass.now < at + Span::hours(24));
        session.revivals.push(pass.now);
        set_revival(session, Revival::Started(pass.now));
        let text =
            format!("{} was lost, and is being reopened in a new tmux window.", session.seen.name);
        pass.log(Some(session), Event::Reviving { of_the_day: session.revivals.len() });
        pass.act(action);
        notice(pass, memory, text);
    }
}

fn may_revive(pass: &Pass, memory: &Memory, session: &Session) -> Result<Action, String> {
    let (seen, max) = (&session.seen, pass.policy.settings.recover.max_revivals);
    let recent = session.revivals.iter().filter(|&&at| pass.now < at + Span::hours(24)).count();
    let (is_blank, times) =
        (seen.transcript.path().is_none(), text::counted(recent, "time", "times"));
    let objections = [
        (loss(session) != Some(Loss::Killed), "its tmux server is gone".to_owned()),
        (session.is_held(), "a ceiling holds it".into()),
        (memory.is_paused(session), "it is paused".into()),
        (session.in_overage, "its subscription is used up".into()),
        (is_blank, "it has no transcript, and would come back blank".into()),
        (recent >= max as usize, format!("it has been revived {times} in a day (max_revivals)")),
    ];
    if let Some((_, why)) = objections.into_iter().find(|(applies, _)| *applies) {
        return Err(why);
    }
    let pane = session.last_known.pane.clone().ok_or("it was not in tmux")?;
    let launch = seen.relaunch.clone().ok_or("it was lost while the daemon was not running")??;
    let mut launch = Arc::unwrap_or_clone(launch);
    if session.last_known.was_working {
        launch.words.push(pass.retry_text(session));
    }
    let (launch, conversation) = (Relaunch::AsItWas(launch), seen.id.clone());
    Ok(Action::Revive { key: session.key, pane, launch, conversation })
}

pub fn revival_failed(pass: &mut Pass, memory: &mut Memory, key: SessionKey, why: &str) {
    let why = pass.excerpt(why);
    if let Some(session) = memory.sessions.get_mut(&key).filter(|session| !session.is_live()) {
        pass.log(Some(session), Event::RevivalFailed(&why));
        set_revival(session, Revival::Refused(why));
    }
}

/// One need for each killed session, and one for all that a reboot or a tmux server took along.
pub fn wants(pass: &mut Pass, memory: &Memory, open: &BTreeSet<&Cause>, wants: &mut Wants) {
    let mut groups: BTreeMap<Cause, (Loss, Vec<&Session>)> = BTreeMap::new();
    for session in memory.reported(pass.now) {
        let Some(loss) = loss(session) else { continue };
        if matches!(revival(session), Some(&Revival::Started(at)) if !pass.reached(at + STARTS_WITHIN))
        {
            continue;
        }
        let cause = session.loss_report.as_ref().map(|it| it.cause.clone());
        let cause = cause.unwrap_or(Cause::Lost(session.key, session.since));
        groups.entry(cause).or_insert((loss, Vec::new())).1.push(session);
    }
    for (cause, (loss, members)) in groups {
        let wait = |session: &&Session| {
            session.since + if session.seen.stop_command.is_some() { RESPAWN } else { GATHER }
        };
        let gathered_at = members.iter().map(wait).max();
        if !open.contains(&cause) && gathered_at.is_some_and(|at| !pass.reached(at)) {
            continue;
        }
        let what = match loss {
            Loss::Killed => "Its process vanished without a clean exit: it crashed, or was killed.",
            Loss::Server => "A tmux server has died, and its sessions with it.",
            Loss::Reboot => "The machine has restarted, and its sessions are gone.",
        };
        let words = if members.len() == 1 { 500 } else { 60 };
        let text =
            members.iter().fold(what.to_owned(), |text, session| text + &describe(session, words));
        wants.insert(cause, Wanted::about_all(members[0], members.len(), NeedKind::Lost, text));
    }
}

fn describe(session: &Session, length: usize) -> String {
    let seen = &session.seen;
    let resume =
        seen.resume_line.as_ref().map_or("it has no conversation to reopen".into(), |line| {
            format!("to reopen it, run `{line}`")
        });
    let revival = match revival(session) {
        Some(Revival::Refused(why)) => format!(" It was not revived, since {why}."),
        Some(Revival::Started(_)) => " It was revived, and did not come up.".into(),
        None => String::new(),
    };
    let words = seen.last_words.as_ref().map(|words| text::clip(&text::one_line(words), length));
    // They go before the command, which is long.
    let words =
        words.map_or(String::new(), |it| format!("\nThe last words of {}: {it}", seen.name));
    format!("{words}\n{}: {resume}.{revival}", seen.name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn sessions_that_a_reboot_took_are_one_need_and_killed_ones_each_their_own() {
        for (loss, needs) in [(Loss::Reboot, 1), (Loss::Killed, 2)] {
            let (policy, mut memory) = (policy(""), memory(vec![Activity::Lost(loss); 2]));
            for it in memory.sessions.values_mut() {
                it.loss_report =
                    Some(LossReport { cause: Cause::Lost(it.key, at(0)), revival: None });
            }
            group(&Pass::new(&policy, at(0)), &mut memory);
            let mut wanted = Wants::new();
            wants(&mut Pass::new(&policy, at(3)), &memory, &BTreeSet::new(), &mut wanted);
            assert_eq!(wanted.len(), needs);
        }
    }
}
