//! Remedies, from a tap to what it sets going.

mod ceilings;
mod night;

use night::{NTFY, Night, TELEGRAM};

use crate::decide::notify::{chat, push, taps};
use crate::decide::pass::Pass;
use crate::decide::testing::*;
use crate::decide::{Input, command};

const STUCK: &str = "recover.max_retries = 0";

fn error(id: &str) -> Activity {
    failed(id, Fault::Transient, at(0))
}

#[test]
fn a_retry_is_one_send_that_changes_no_count_and_is_offered_again_if_it_fails() {
    let mut night = Night::new(STUCK, [error("a")]);
    let token = night.token("Retry");
    for _ in 0..3 {
        night.tap(&token, false);
    }
    assert_eq!(night.typed, [(S1, "continue".into())]);
    assert!(night.has_said("Told agent1 to continue") && night.has_said("has been used"));
    assert_eq!((night.labels(), night.session().person_at()), (vec![], None));

    night.seen[0].activity = error("b");
    night.wait(1);
    let (session, latest) = (night.session(), night.shown.last().unwrap());
    assert_eq!((session.sends.len(), session.incident.as_ref().unwrap().retries), (0, 0));
    assert!(latest.presentation.kind == PushKind::Quiet && night.token("Retry") != token);
    night.wait(3600);
    assert_eq!(night.typed.len(), 1);
}

#[test]
fn no_retry_is_offered_or_taken_where_it_cannot_work() {
    for (fault, offered) in
        [(Fault::Unknown, 1), (Fault::Billing, 1), (Fault::Auth, 0), (Fault::Refusal, 0)]
    {
        assert_eq!(
            Night::new(STUCK, [failed("e", fault, at(0))]).labels().len(),
            offered,
            "{fault}"
        );
    }
    let mut night = Night::new(STUCK, [error("a")]);
    let token = night.token("Retry");
    night.order(Command::Pause { session: None, span: None }).unwrap();
    night.tap(&token, false);
    assert!(
        night.has_said("agent1 is paused") && night.typed.is_empty() && night.labels().is_empty()
    );
    night.order(Command::Resume { session: None }).unwrap();
    night.press("Retry");
    assert_eq!(night.typed.len(), 1);
}

#[test]
fn a_loop_a_hang_and_an_exhausted_outage_each_offer_one_retry_once_the_session_is_at_rest() {
    let outage =
        |is_exhausted| Cause::Outage { provider: "api".into(), since: at(0), is_exhausted };
    let (hang, rest) =
        (Cause::State(NeedKind::Stall, S1, at(0)), Activity::Idle(Rest::Interrupted));
    for (cause, kind, activity, sends) in [
        (Cause::Loop(S1, at(0)), NeedKind::Stall, rest.clone(), 1),
        (Cause::Loop(S1, at(0)), NeedKind::Stall, WORKING, 0),
        (hang.clone(), NeedKind::Stall, rest, 1),
        (hang, NeedKind::Stall, WORKING, 0),
        (outage(true), NeedKind::Err, error("e"), 1),
        (outage(false), NeedKind::Err, error("e"), 0),
    ] {
        let (policy, mut memory) = (policy(""), memory([activity.clone(), activity]));
        let (pass, need) = (&mut Pass::new(&policy, at(9)), open(&mut memory, cause, kind));
        super::update(pass, &mut memory);
        assert_eq!(memory.needs[&need].fields.actions.len(), sends);
        let order = || Command::Remedy { need: need.into(), remedy: Remedy::Retry };
        let taken =
            (0..2).filter(|_| command::take(pass, &mut memory, Caller::Person, order()).is_ok());
        assert_eq!((taken.count(), memory.mailbox.len()), (sends, sends));
    }
}

fn open(memory: &mut Memory, cause: Cause, kind: NeedKind) -> NeedId {
    let id = NeedId(1);
    let fields = NeedFields { key: Some(S1), ..NeedFields::blank(id, kind, at(0)) };
    let need = Need { fields, cause, quiet: false, can_wait: false, pushed: Default::default() };
    memory.needs.insert(id, need.into());
    id
}

#[test]
fn each_option_of_a_question_in_prose_has_a_button_that_sends_its_label() {
    for channel in [NTFY, TELEGRAM] {
        let (policy, mut memory) = (policy(channel), memory([IDLE]));
        let pass = &mut Pass { seed: Some([1; 32]), ..Pass::new(&policy, at(9)) };
        let to = &policy.settings.channels[0].id();
        let id = open(&mut memory, Cause::State(NeedKind::Ask, S1, at(0)), NeedKind::Ask);
        let fields = &mut memory.needs.get_mut(&id).unwrap().fields;
        (fields.form, fields.options) = (Some(Form::Text), vec!["Fix it".into(), "Skip it".into()]);
        let latest = |memory: &Memory| memory.outbox.values().last().unwrap().clone();

        push::send(pass, &mut memory, id, to, Presentation::default());
        let buttons = latest(&memory).presentation.buttons;
        assert_eq!(Vec::from_iter(buttons.iter().map(|it| &it.text)), ["Fix it", "Skip it"]);
        for index in [1, 1, 0] {
            assert!(taps::tap(pass, &mut memory, to, &buttons[index].token, false));
        }
        let (_, mail) = memory.mailbox.extract(|_, _| true).remove(0);
        assert_eq!(
            (&*mail.text, mail.answers, memory.mailbox.len()),
            ("[phone] Skip it ", Some(id), 0)
        );
        assert!(format!("{:?}", latest(&memory).alert).contains("already answered"));

        chat::report(pass, &mut memory, &mail, &Outcome::Failed("it expired".into()));
        assert!(format!("{:?}", latest(&memory).alert).contains("Not delivered to agent1"));
        push::tell(pass, &mut memory);
        let fresh = latest(&memory).presentation.buttons;
        assert!(taps::tap(pass, &mut memory, to, &fresh[1].token, false));
        assert_eq!(memory.mailbox.len(), 1);
    }
}

#[test]
fn sessions_that_were_lost_together_are_each_revived_once_and_only_a_working_one_is_continued() {
    let mut night = Night::new("", [WORKING, IDLE, WORKING]);
    night.lose(Loss::Server);
    night.press("Revive all");
    assert!(
        night
            .order(Command::Revive { session: "s1".into() })
            .unwrap_err()
            .message
            .contains("already")
    );
    assert_eq!(night.revived.len(), 3);
    night.seen[2].provider = "another".into();
    night.come_back();
    assert_eq!(night.typed, [(S1, "continue".into())]);
    assert!(
        night.has_said("Revived agent2, in pane %2.") && night.has_said("uses another and not api")
    );
    assert!(
        night
            .order(Command::Revive { session: "s1".into() })
            .unwrap_err()
            .message
            .contains("running")
    );
}

#[test]
fn a_revival_that_fails_or_never_shows_says_what_to_run_and_can_be_tried_again() {
    for why in [Some("tmux is not on PATH"), None] {
        let mut night = Night::new("", [WORKING]);
        night.lose(Loss::Killed);
        night.press("Revive");
        night.inputs.extend(why.map(|it| Input::RevivalFailed(S1, it.into())));
        night.wait(61);
        assert!(
            night.has_said(why.unwrap_or("did not come up")) && night.has_said("run `resume id1`")
        );
        night.press("Revive");
        night.come_back();
        assert_eq!((night.revived.len(), night.typed.len()), (2, 1));
    }
}

#[test]
fn a_revived_session_that_someone_prompts_first_is_not_told_to_carry_on() {
    for (is_prompted, sends) in [(false, 1), (true, 0)] {
        let mut night = Night::new("", [WORKING]);
        night.lose(Loss::Killed);
        night.press("Revive");
        night.is_blocked = true;
        night.come_back();
        let now = at(night.second + 1);
        (night.seen[0].since, night.seen[0].prompted_at) = (now, is_prompted.then_some(now));
        night.wait(2);
        night.is_blocked = false;
        night.wait(5);
        assert_eq!((night.typed.len(), night.has_said("has moved on")), (sends, is_prompted));
    }
}

#[test]
fn what_cannot_be_revived_has_no_button_and_the_verb_says_why() {
    type Change = fn(&mut Sighting);
    let cases: [(Change, &str); 3] = [
        (|it| it.kind = SessionKind::Teammate(SessionId("lead".into())), "only its lead"),
        (|it| it.pane = None, "not in tmux; to reopen it, run `resume id1`"),
        (|it| it.resume_line = None, "no conversation"),
    ];
    for (change, why) in cases {
        let mut night = Night::new("", [IDLE]);
        change(&mut night.seen[0]);
        night.wait(1);
        night.lose(Loss::Killed);
        assert_eq!((night.core.memory().pressing_needs(), night.labels()), (1, vec![]));
        let denial = night.order(Command::Revive { session: "s1".into() }).unwrap_err();
        assert!(denial.message.contains(why) && night.revived.is_empty(), "{denial}");
    }
}

#[test]
fn a_dismissed_need_stays_away_through_a_failed_probe_until_its_cause_is_another() {
    let mut night = Night::new(STUCK, [error("a")]);
    night.order(Command::Remedy { need: NeedId(1).into(), remedy: Remedy::Dismiss }).unwrap();
    let fresh = failed("b", Fault::Transient, at(5));
    for (activity, needs) in [(Activity::Unknown, 0), (error("a"), 0), (IDLE, 0), (fresh, 1)] {
        night.seen[0].activity = activity;
        night.wait(2);
        assert_eq!(night.core.memory().pressing_needs(), needs);
    }
}

#[test]
fn an_agent_may_take_no_remedy() {
    let (policy, mut memory) = (policy(""), memory([error("e"), IDLE]));
    let need = open(&mut memory, Cause::Listed(S1), NeedKind::Err);
    let remedies = Remedy::ALL.iter().map(|&remedy| Command::Remedy { need: need.into(), remedy });
    for order in remedies.chain([Command::Revive { session: "s1".into() }]) {
        let agent = Caller::Agent(SessionKey(2));
        let denial =
            command::take(&mut Pass::new(&policy, at(9)), &mut memory, agent, order).unwrap_err();
        assert!(denial.message.contains("inside the agent session"));
    }
}
