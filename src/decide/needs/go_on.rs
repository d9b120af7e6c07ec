//! Says yes for a person who is away, when an agent asks only for leave to carry on with routine work.

use crate::decide::pass::Pass;
use crate::decide::send::mailbox;
use crate::model::prose::{LastWords, Request, Wish};
use crate::model::{
    Ability, Activity, Event, Mail, Memory, Need, Purpose, Rest, Session, SessionKey, Span, Stage,
    State, text,
};

const DAY: Span = Span::hours(24);
/// A yes that cannot be sent in this time gives way to the person.
const SENT_WITHIN: Span = Span::mins(1);
/// A session can still seem to be at its prompt for a moment after a text has reached it.
const TURN_SHOWS: Span = Span::secs(10);

/// The step may be spelt out in an earlier reply, which only the agent knows.
const CAVEAT: &str = "This answer is automatic, so ask again before anything that cannot be undone, \
    leaves this machine or costs money.";

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    withdraw(pass, memory);
    let most = pass.policy.settings.recover.go_on as usize;
    if most == 0 {
        return;
    }
    for key in memory.awake_where(asks_routine_leave) {
        let session = &memory.sessions[&key];
        // The record of its yes is stored with the mail, so no restart answers a question twice.
        if has_had_yes(session) {
            if let Some(at) = session.contact.own_prompt_at {
                pass.reached(at + TURN_SHOWS);
            }
            continue;
        }
        let given = session.go_ons.iter().filter(|&&at| pass.now < at + DAY).count();
        if given < most && objection(memory, session).is_none() && is_unclaimed(memory, key) {
            say_yes(pass, memory, key);
        }
    }
}

/// Its yes is on the way or has just arrived, so its question needs nobody.
pub fn is_answering(pass: &Pass, memory: &Memory, session: &Session) -> bool {
    let arrived_at = session.contact.own_prompt_at.filter(|at| Some(at) >= session.go_ons.last());
    has_had_yes(session)
        && (memory.mail_for(session.key).any(|mail| mail.purpose == Purpose::GoOn)
            || arrived_at.is_some_and(|at| (at..at + TURN_SHOWS).contains(&pass.now)))
}

fn asks_routine_leave(session: &Session) -> bool {
    matches!(
        &session.seen.activity,
        Activity::Idle(Rest::Finished { words: LastWords::Question(request), .. })
            if request.wish == Wish::Leave { is_routine: true }
    )
}

fn has_had_yes(session: &Session) -> bool {
    session.go_ons.last().is_some_and(|&at| at >= session.since)
}

/// What outranks the setting.
fn objection(memory: &Memory, session: &Session) -> Option<&'static str> {
    let key = session.key;
    let is_escalated = memory.escalations.iter().any(|it| it.key == key)
        || memory.open_needs().any(|need| need.key == Some(key) && need.note.is_some());
    let is_unfit = session.dated || session.brain.is_some() || session.seen.is_one_shot();
    let objections = [
        (memory.person.present, "the person is present"),
        (memory.is_paused(session), "the session is paused"),
        (session.ignored, "a rule ignores the session"),
        (session.in_overage, mailbox::IN_OVERAGE),
        (session.is_held() || session.is_ending(), "a ceiling holds the session"),
        (session.state == State::Looping, "the session is looping"),
        (is_escalated, "the session has been escalated"),
        (is_unfit || !session.seen.routes.can(Ability::Send), "the session takes no such answer"),
    ];
    objections.into_iter().find_map(|(holds, why)| holds.then_some(why))
}

/// Nobody has been rung for its question or has answered it, and no other text waits for it.
fn is_unclaimed(memory: &Memory, key: SessionKey) -> bool {
    let is_claimed = |Need { fields, pushed, .. }: &Need| {
        let is_answered = memory.threads.get(&fields.id).is_some_and(|thread| thread.answered);
        let is_its = fields.key == Some(key) && fields.since >= memory.sessions[&key].since;
        is_its && (is_answered || (fields.kind.is_question() && !pushed.is_empty()))
    };
    memory.mail_for(key).next().is_none() && !memory.needs.values().any(|need| is_claimed(need))
}

fn say_yes(pass: &mut Pass, memory: &mut Memory, key: SessionKey) {
    let Some(session) = memory.sessions.get_mut(&key) else { return };
    let since = session.since;
    session.go_ons.retain(|&at| pass.now < at + DAY);
    session.go_ons.push(pass.now.max(since));
    pass.log(Some(session), Event::GoingOn { of_the_day: session.go_ons.len() });
    let words = text::relayed("fleet-atc", &format!("{} {CAVEAT}", Request::YES));
    let id = mailbox::queue(pass, memory, key, words, Purpose::GoOn);
    memory.mailbox.get_mut(&id).into_iter().for_each(|mail| mail.rest = Some(since));
}

/// Takes back each yes that has not been typed and no longer should be. The person is then asked.
fn withdraw(pass: &mut Pass, memory: &mut Memory) {
    let is_untyped = |mail: &Mail| mail.purpose == Purpose::GoOn && mail.stage == Stage::Waiting;
    let mut withdrawn = Vec::new();
    for (&id, mail) in memory.mailbox.iter().filter(|(_, mail)| is_untyped(mail)) {
        let Some(session) = memory.session(mail.session) else { continue };
        let is_late = mail.is_blocked() || pass.reached(mail.stepped_at + SENT_WITHIN);
        let is_off = pass.policy.settings.recover.go_on == 0;
        let why = objection(memory, session)
            .or(is_off.then_some("`recover.go_on` is off"))
            .or(memory.mail_for(session.key).nth(1).map(|_| "someone has written to the session"))
            .or(is_late.then_some("it could not be sent in time"));
        if let Some(why) = why {
            pass.log(Some(session), Event::NotTyped(&format!("no automatic yes, since {why}")));
            withdrawn.push(id);
        }
    }
    memory.mailbox.retain(|id, _| !withdrawn.contains(id));
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::decide::needs::{activity, reconcile};
    use crate::decide::testing::*;
    use crate::decide::want::Wants;

    const ASKS: &str = "Step 2 is done. Shall I go on with step 3?";

    fn asking(reply: &str) -> Memory {
        let words = LastWords::of(reply, str::to_owned);
        memory([Activity::Idle(Rest::Finished { words, background: false })])
    }

    /// Returns how many mails wait, and how many questions are open.
    fn scan(memory: &mut Memory, go_on: u32, now: i64) -> (usize, usize) {
        let policy = policy(&format!("recover.go_on = {go_on}"));
        let (mut pass, mut wants) = (Pass::new(&policy, at(now)), Wants::new());
        update(&mut pass, memory);
        activity::wants(&mut pass, memory, &BTreeSet::new(), &mut wants);
        reconcile::update(&mut pass, memory, wants);
        (memory.mailbox.len(), memory.open_needs().filter(|it| it.kind == NeedKind::Ask).count())
    }

    #[test]
    fn only_routine_leave_gets_a_yes_and_only_if_the_policy_says_so() {
        assert_eq!(scan(&mut asking(ASKS), 1, 1), (1, 0));
        assert_eq!(scan(&mut asking(ASKS), 0, 1), (0, 1));
        for reply in ["Shall I go on and deploy?", "Shall I go on?\n1. Yes\n2. No", "Which port?"] {
            assert_eq!(scan(&mut asking(reply), 9, 1), (0, 1), "{reply}");
        }
    }

    fn hold() -> Hold {
        Hold {
            ceiling: CeilingId::Limit(Scope::All, at(0)),
            scope: Scope::All,
            kind: NeedKind::Budget,
            reason: String::new(),
            remedy: String::new(),
            at: at(0),
            lasts_from: None,
            affected: false,
        }
    }

    const OUTRANKING: [fn(&mut Memory); 8] = [
        |it| first(it).stop = Some(Stop { hold: Some(hold()), ..Stop::default() }.into()),
        |it| it.person.present = true,
        |it| it.pause = Some(Pause { until: None }),
        |it| first(it).pause = Some(Pause { until: None }),
        |it| first(it).ignored = true,
        |it| first(it).dated = true,
        |it| first(it).state = State::Looping,
        |it| {
            it.escalations.push(Escalation {
                key: S1,
                text: "x".into(),
                at: at(0),
                unseen_at: at(0),
            })
        },
    ];

    #[test]
    fn what_outranks_it_stops_a_yes_even_once_that_is_queued() {
        for (case, outrank) in OUTRANKING.iter().enumerate() {
            let (mut before, mut after) = (asking(ASKS), asking(ASKS));
            outrank(&mut before);
            assert_eq!(scan(&mut before, 9, 1).0, 0, "{case}");
            assert_eq!(scan(&mut after, 9, 1).0, 1, "{case}");
            outrank(&mut after);
            assert_eq!(scan(&mut after, 9, 2).0, 0, "{case}");
        }
    }

    #[test]
    fn a_question_gets_one_yes_and_then_goes_to_the_person() {
        let mut memory = asking(ASKS);
        assert_eq!(
            [1, 2, 61, 62].map(|now| scan(&mut memory, 9, now)),
            [(1, 0), (1, 0), (0, 1), (0, 1)]
        );

        let mut memory = asking(ASKS);
        scan(&mut memory, 9, 1);
        memory.mailbox = Mailbox::default();
        first(&mut memory).contact.own_prompt_at = Some(at(2));
        assert_eq!([3, 12, -500].map(|now| scan(&mut memory, 9, now)), [(0, 0), (0, 1), (0, 1)]);
    }

    #[test]
    fn the_count_is_for_any_day() {
        let mut memory = asking(ASKS);
        for (now, mails) in [(10, 1), (20, 1), (30, 0), (86_409, 0), (86_411, 1), (86_415, 0)] {
            first(&mut memory).since = at(now);
            assert_eq!(scan(&mut memory, 2, now), (mails, 1 - mails), "{now}");
            memory.mailbox = Mailbox::default();
        }
    }

    #[test]
    fn a_question_that_has_rung_stays_with_the_person() {
        for (has_rung, after) in [(false, (1, 0)), (true, (0, 1))] {
            let mut memory = asking(ASKS);
            scan(&mut memory, 0, 1);
            let need = memory.needs.values_mut().next().unwrap();
            need.pushed.extend(policy("").channels().map(|it| it.id()).filter(|_| has_rung));
            assert_eq!(scan(&mut memory, 9, 2), after);
        }
    }
}
