//! Sequences, from one text to the next.

use super::*;

fn order(id: u64, is_detached: bool) -> SequenceOrder {
    let (keys, steps) = (vec![S1], vec!["one".into(), "two".into()]);
    SequenceOrder {
        id: SequenceId(id),
        keys,
        steps,
        raw: false,
        timeout: Span::mins(10),
        is_detached,
    }
}

fn start(order: SequenceOrder) -> Command {
    Command::Work(WorkCommand::Start(order))
}

fn cancel() -> Command {
    let parts = QueuedParts { goal: true, steps: true, messages: true };
    Command::Work(WorkCommand::Cancel { session: Some("s1".into()), parts })
}

/// It works on its first step.
fn under_way(settings: &str, is_detached: bool) -> Night {
    let mut night = Night::new(settings, [IDLE]);
    night.order(start(order(1, is_detached)));
    assert_eq!(night.deliver(), ["[person] one "]);
    night
}

impl Night {
    fn halt(&self) -> Option<String> {
        self.work().sequences[0].halt().map(Halt::to_string)
    }

    fn takes_its_last_step(&mut self) {
        self.becomes(finished());
        assert_eq!(self.deliver(), ["[person] two "]);
        self.becomes(finished());
        assert_eq!((self.work().sequences[0].done, self.halt()), (2, None));
    }
}

#[test]
fn waits_through_retries_for_longer_than_its_timeout() {
    let mut night = under_way("", true);
    for backoff in [60, 1000, 4000] {
        night.fails(Fault::Transient);
        night.wait(backoff);
        assert_eq!(night.deliver(), ["continue"]);
    }
    night.takes_its_last_step();
    assert_eq!(night.logged(EventKind::Notice), ["agent1: the sequence of 2 steps is finished."]);
}

#[test]
fn waits_through_a_usage_limit() {
    let mut night = under_way("", true);
    let (fault, resets_at) = (Fault::UsageLimit, Some(at(5 * 3600)));
    night.becomes(Activity::Failed(Failure { at: at(20), fault, resets_at, ..Failure::default() }));
    night.wait(4 * 3600);
    assert_eq!(night.work().sequences[0].delay.as_deref(), Some("it is at its usage limit"));
    night.wait(3600 + 600);
    assert_eq!(night.deliver(), ["continue"]);
    night.takes_its_last_step();
}

#[test]
fn a_rest_in_the_middle_of_a_recovery_ends_no_step() {
    for between in [IDLE, Activity::Idle(Rest::Interrupted)] {
        let mut night = under_way("", true);
        night.fails(Fault::Transient);
        night.becomes(between);
        night.wait(60);
        assert_eq!((night.deliver().len(), night.halt()), (0, None));
        night.takes_its_last_step();
    }
}

#[test]
fn stops_at_what_needs_a_person_and_tells_of_it_without_the_agents_words() {
    for (activity, why) in [
        (asks(), "it asks"),
        (Activity::Asking(Question::on_screen("Which one?".into())), "it asks"),
        (failed("e", Fault::Auth, at(20)), "it has an error"),
        (Activity::Idle(Rest::Interrupted), "its turn was interrupted"),
        (Activity::Ended(None), "it has exited"),
        (Activity::Lost(Loss::Killed), "it has exited"),
        (WORKING, "it timed out"),
    ] {
        let mut night = under_way("", true);
        night.becomes(activity);
        night.wait(600);
        let told = format!("agent1: the sequence has stopped at step 1 of 2: {why}.");
        assert_eq!(night.logged(EventKind::Notice), [told]);
        night.becomes(finished());
        assert_eq!((night.deliver().len(), night.work().written().count()), (0, 0));
    }
}

#[test]
fn stops_when_no_retry_is_left_or_a_ceiling_is_reached() {
    let mut night = under_way("recover.max_retries = 0", true);
    night.fails(Fault::Transient);
    assert!(night.halt().unwrap().starts_with("it has an error"));

    let mut night = under_way("", true);
    night.order(Command::Limit {
        keep: None,
        target: LimitTarget::All,
        budget: None,
        deadline: Some(at(30)),
    });
    night.wait(60);
    assert_eq!(night.halt().unwrap(), "a ceiling holds it");
}

#[test]
fn a_step_that_lands_just_after_a_deadline_does_not_lift_its_hold() {
    let mut night = under_way("", false);
    night.order(Command::Limit {
        keep: None,
        target: LimitTarget::All,
        budget: None,
        deadline: Some(at(30)),
    });
    night.becomes(finished());
    let order = night.at_gate.remove(0);
    assert!(night.may_paste(&order));
    night.wait(15);
    night.now += 1;
    night.turn(vec![Input::Sent(order.mail, SendStep::Arrived)], Vec::new());
    night.becomes(WORKING);
    assert_eq!(night.halt().unwrap(), "a ceiling holds it");
}

#[test]
fn its_first_step_answers_only_a_question_that_was_there_before() {
    let mut night = Night::new("", [asks()]);
    night.order(start(order(1, true)));
    assert_eq!(night.deliver().len(), 1);

    let mut night = Night::new("", [WORKING]);
    night.order(start(order(1, true)));
    night.becomes(asks());
    assert_eq!((night.deliver().len(), night.halt().unwrap()), (0, "it asks: Which one?".into()));
}

#[test]
fn a_pause_holds_it_unless_a_person_began_it_by_hand_in_that_pause() {
    let mut night = under_way("", false);
    night.becomes(finished());
    night.pause();
    night.wait(7200);
    assert_eq!(night.deliver().len(), 0);
    night.resume();
    assert_eq!(night.deliver(), ["[person] two "]);

    for (is_detached, sent) in [(false, 1), (true, 0)] {
        let mut night = Night::new("", [IDLE]);
        night.pause();
        night.order(start(order(1, is_detached)));
        assert_eq!(night.deliver().len(), sent);
    }
}

#[test]
fn no_restart_repeats_or_skips_a_step() {
    let mut night = Night::new("", [finished()]);
    night.order(start(order(1, true)));
    night.restart();
    assert_eq!(night.hand_in(), ["[person] one "]);
    night.restart();
    night.wait(60);
    assert_eq!(night.hand_in().len(), 0);
    night.takes_its_last_step();
}

#[test]
fn a_daemon_that_was_off_for_long_takes_no_further_step() {
    let mut night = under_way("", true);
    (night.seen.sightings[0].activity, night.seen.sightings[0].since) = (finished(), at(100));
    night.wait(7 * 86400);
    assert!(night.deliver().is_empty() && night.halt().unwrap().contains("max_age"));
}

#[test]
fn a_clock_that_is_set_back_neither_ends_a_step_nor_strands_it() {
    let mut night = Night::new("", [finished()]);
    night.order(start(order(1, true)));
    night.hand_in();
    night.wait(-3600);
    night.wait(10);
    assert_eq!(night.hand_in().len(), 0);
    night.takes_its_last_step();
}

#[test]
fn a_slash_command_needs_no_turn() {
    let mut night = Night::new("", [finished()]);
    night.order(start(SequenceOrder { raw: true, ..order(1, true) }));
    assert_eq!(night.hand_in(), ["one"]);
    assert_eq!(night.hand_in().len(), 0);
    night.wait(4);
    assert_eq!(night.hand_in(), ["two"]);
}

#[test]
fn an_end_is_told_only_if_no_command_collects_it() {
    for (is_collected, notices) in [(true, 0), (false, 1)] {
        let mut night = under_way("", false);
        night.takes_its_last_step();
        if is_collected {
            night.order(Command::Work(WorkCommand::Collect { id: SequenceId(1), keys: vec![S1] }));
        }
        night.wait(60);
        night.wait(86400);
        assert_eq!(
            (night.logged(EventKind::Notice).len(), night.work()),
            (notices, Work::default())
        );
    }
}

#[test]
fn sequences_take_turns_and_the_goal_comes_after_them() {
    let mut night = under_way("", true);
    night.order(start(SequenceOrder { steps: vec!["three".into()], ..order(2, true) }));
    let (session, check) = ("s1".into(), "make".into());
    night.order(Command::Work(WorkCommand::SetGoal {
        session,
        check,
        max: 5,
        timeout: Span::mins(1),
    }));
    night.takes_its_last_step();
    assert_eq!((night.deliver(), night.checks.len()), (vec!["[person] three ".into()], 0));
    night.becomes(finished());
    assert_eq!(night.checks.len(), 1);
}

#[test]
fn an_agent_sends_nothing_raw_and_cancels_only_its_own() {
    let mut night = Night::new("", [WORKING, IDLE, IDLE]);
    let raw = start(SequenceOrder { raw: true, ..order(3, true) });
    assert_eq!(night.ask(Some(1), raw).unwrap_err().exit, Exit::Refused);
    night.ask(Some(1), start(order(1, true))).unwrap();
    night.order(start(order(2, true)));
    night.order(Command::Send { session: "s1".into(), text: "hello".into(), raw: false });
    assert_eq!(night.ask(Some(2), cancel()).unwrap_err().exit, Exit::Refused);
    night.ask(Some(1), Command::Work(WorkCommand::Abandon { id: SequenceId(2) })).unwrap();
    assert_eq!(night.ask(Some(1), cancel()), Ok("Cancelled for agent1: 1 sequence.".into()));
    night.becomes(finished());
    assert_eq!(
        night.ask(None, cancel()),
        Ok("Cancelled for agent1: 1 sequence, 1 message.".into())
    );
    assert_eq!((night.at_gate.len(), night.deliver().len()), (1, 0));

    night.ask(Some(1), start(order(4, true))).unwrap();
    assert_eq!(night.deliver(), ["[agent agent2] one "]);
}
