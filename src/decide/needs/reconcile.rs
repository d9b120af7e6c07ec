//! Keeps the open needs equal to those that the rules want. A need opens when its cause first
//! appears and closes when that goes, whoever removed it.

use std::collections::BTreeSet;

use super::{lead_in, thread};
use crate::decide::pass::{Pass, Tell, next_id};
use crate::decide::want::{About, Wanted, Wants};
use crate::model::{
    Ability, Activity, Cause, Event, Form, Memory, Need, NeedFields, NeedId, NeedKind, Sessions,
    State, text,
};
use crate::policy::Policy;

pub fn update(pass: &mut Pass, memory: &mut Memory, mut wants: Wants) {
    let mut closed = Vec::new();
    for (id, need) in &mut memory.needs {
        if is_of_one_at_rest(need, &memory.sessions) {
            continue;
        }
        let session = need.fields.key.and_then(|key| memory.sessions.get(&key));
        match wants.remove(&need.cause) {
            Some(wanted) => {
                need.can_wait = wanted.can_wait;
                describe(&mut need.fields, wanted, &memory.sessions, pass.policy);
            }
            // A failed probe resolves nothing.
            None if need.fields.kind != NeedKind::Lost
                && session.is_some_and(|s| s.state == State::Unknown && !s.ignored) => {}
            None => closed.push(*id),
        }
    }
    for id in closed {
        let Some(need) = memory.needs.remove(&id) else { continue };
        log(pass, memory, &need.fields, Event::NeedClosed(&need.fields));
        thread::close(pass, memory, &need);
        pass.to_tell.push(Tell::Closed(need.copy().into()));
    }
    for (cause, wanted) in wants {
        let id = NeedId(next_id(&mut memory.last.need));
        let Wanted { quiet, can_wait, .. } = wanted;
        let mut fields = NeedFields::blank(id, wanted.kind, pass.now);
        describe(&mut fields, wanted, &memory.sessions, pass.policy);
        log(pass, memory, &fields, Event::NeedOpened(&fields));
        memory
            .needs
            .insert(id, Need { fields, cause, quiet, can_wait, pushed: BTreeSet::new() }.into());
    }
}

/// Its finished turn is not said to be wanted again, and stands.
fn is_of_one_at_rest(need: &Need, sessions: &Sessions) -> bool {
    matches!(need.cause, Cause::State(NeedKind::Idle, key, _) if sessions.is_resting(key))
}

fn describe(fields: &mut NeedFields, wanted: Wanted, sessions: &Sessions, policy: &Policy) {
    let (session, count, name) = match wanted.about {
        About::Session(key) => (sessions.get(&key), None, key.to_string()),
        About::Sessions(count) => (None, Some(count), format!("{count} sessions")),
        About::Other(name) => (None, None, name),
    };
    let seen = session.map(|session| &session.seen);
    (fields.key, fields.sessions) = (session.map(|session| session.key), count);
    fields.name = seen.map_or(name, |seen| seen.name.clone());
    fields.note = fields.note.take().or(wanted.note);
    fields.session = seen.and_then(|seen| seen.id.clone());
    fields.pane = seen.and_then(|seen| Some(seen.pane.as_ref()?.id));
    fields.cwd = seen.map(|seen| seen.cwd.clone());
    let can = |ability| seen.filter(|it| it.activity.is_live()).map(|it| it.routes.can(ability));
    match seen.map(|seen| &seen.activity) {
        Some(Activity::Asking(question)) if wanted.is_open => {
            let dialog = question.dialog.as_ref();
            fields.text.clone_from(&question.text);
            fields.options.clone_from(&question.options);
            fields.questions = dialog.map(|dialog| dialog.parts.clone()).unwrap_or_default();
            fields.whole = dialog.is_some_and(|dialog| dialog.whole);
            fields.form = dialog.filter(|_| can(Ability::Answer) == Some(true)).map(|it| it.form);
            if dialog.is_some_and(|dialog| dialog.form == Form::Permission) {
                lead_in::add(fields, question.lead_in.as_deref(), policy);
            }
        }
        _ => {
            // A question of no session is a queue's.
            fields.form = can(Ability::Send).unwrap_or(wanted.is_open).then_some(Form::Text);
            fields.text = text::excerpt(&wanted.text);
            fields.options = wanted.options;
        }
    }
}

/// Every finished turn makes an idle need, and the log already has the turn.
fn log(pass: &mut Pass, memory: &Memory, need: &NeedFields, event: Event) {
    if need.kind != NeedKind::Idle {
        pass.log(memory.session(need.key), event);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn a_need_keeps_its_id_while_its_cause_stands() {
        let (policy, mut memory) = (policy(""), memory([IDLE]));
        for (is_wanted, open) in [(true, Some(1)), (true, Some(1)), (false, None), (true, Some(2))]
        {
            let need =
                (Cause::Listed(S1), Wanted::about(first(&mut memory), NeedKind::Err, "x".into()));
            let wants = Wants::from_iter(is_wanted.then_some(need));
            update(&mut Pass::new(&policy, at(0)), &mut memory, wants);
            assert_eq!(memory.needs.keys().next().copied(), open.map(NeedId));
        }
    }
}
