//! The needs that come of what a session is doing: a question, or a finished turn.

use std::collections::BTreeSet;

use super::go_on;
use crate::decide::pass::Pass;
use crate::decide::want::{Wanted, Wants};
use crate::model::prose::LastWords;
use crate::model::{Activity, Cause, Memory, NeedKind, Rest, Session, Span, State};

/// Whatever starts a brain answers its trust dialog within this time.
const TRUSTED_WITHIN: Span = Span::secs(20);

pub fn wants(pass: &mut Pass, memory: &Memory, open: &BTreeSet<&Cause>, wants: &mut Wants) {
    for session in memory.reported(pass.now) {
        let (key, since) = (session.key, session.since);
        // Once it is an `ask` it stays one, or each return of the person would reopen it.
        let asks =
            !memory.person.present || open.contains(&Cause::State(NeedKind::Ask, key, since));
        let is_answered =
            session.state == State::Idle && go_on::is_answering(pass, memory, session);
        let need =
            of_activity(session, asks).filter(|_| !is_answered && !is_starting(pass, session));
        let is_waiting = need.as_ref().is_some_and(|it| it.kind.is_question());
        wants.extend(need.map(|need| match session.seen.activity.dialog() {
            Some(dialog) => (Cause::Call(key, dialog.call.clone()), need),
            None => (Cause::State(need.kind, key, since), need),
        }));
        wants.extend(of_detached(session));
        wants.extend(of_summary(session).filter(|_| !is_waiting));
    }
}

/// It is a new brain, at a dialog that is no tool's.
fn is_starting(pass: &mut Pass, Session { brain, seen, state, .. }: &Session) -> bool {
    let is_at_dialog = *state == State::Asking && seen.activity.dialog().is_none();
    brain.is_some() && is_at_dialog && !pass.reached(seen.attached_at + TRUSTED_WITHIN)
}

/// `asks` is whether a question in prose counts as one.
fn of_activity(session: &Session, asks: bool) -> Option<Wanted> {
    let (kind, text) = match &session.seen.activity {
        Activity::Asking(_) => {
            let need = Wanted::about(session, NeedKind::Ask, String::new());
            return Some(Wanted { is_open: true, ..need });
        }
        Activity::Idle(_) if session.seen.is_one_shot() => return None,
        Activity::Idle(Rest::Interrupted) if !session.is_held() => {
            (NeedKind::Idle, "its turn was interrupted")
        }
        Activity::Idle(Rest::Finished { words, background }) => match words {
            LastWords::Waiting(_) => (NeedKind::Wait, words.text()),
            LastWords::Question(request) if asks => {
                let need = Wanted::about(session, NeedKind::Ask, request.text.clone());
                return Some(Wanted { options: request.labels(), ..need }.quiet(session.dated));
            }
            _ if *background => return None,
            LastWords::Question(_) | LastWords::Statement(_) => (NeedKind::Idle, words.text()),
        },
        _ => return None,
    };
    (kind != NeedKind::Idle || session.brain.is_none())
        .then(|| Wanted::about(session, kind, text.to_owned()).quiet(session.dated))
}

fn of_detached(session: &Session) -> Option<(Cause, Wanted)> {
    let what = session.seen.details.detached_wait.as_ref()?;
    let resume = session.seen.resume_line.as_deref().unwrap_or_default();
    let text =
        format!("This background job has stopped while it waited; `{resume}` takes it up. {what}");
    let need = Wanted::about(session, NeedKind::Wait, text).quiet(session.dated);
    Some((Cause::Detached(session.key), need))
}

/// A summary is not taken down when it has been answered, so a later prompt ends its need.
fn of_summary(session @ Session { seen, contact, .. }: &Session) -> Option<(Cause, Wanted)> {
    let (summary, at) = seen.details.summary.clone().zip(session.summary_at)?;
    let prompted_at = seen.prompted_at.max(contact.own_prompt_at).max(contact.attended_at);
    (session.state == State::Idle && prompted_at <= Some(at))
        .then(|| (Cause::Summary(session.key, at), Wanted::about(session, NeedKind::Wait, summary)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;
    use crate::model::Question;

    #[test]
    fn a_new_brains_trust_dialog_is_a_need_only_if_it_stays() {
        let asking = Activity::Asking(Question::on_screen("Trust this folder?".into()));
        for (brain, second, needs) in [(None, 5, 1), (Some("tower"), 5, 0), (Some("tower"), 20, 1)]
        {
            let (policy, mut memory, mut wanted) =
                (policy(""), memory([asking.clone()]), Wants::new());
            first(&mut memory).brain = brain.map(String::from);
            wants(&mut Pass::new(&policy, at(second)), &memory, &BTreeSet::new(), &mut wanted);
            assert_eq!(wanted.len(), needs, "{brain:?} after {second} s");
        }
    }
}
