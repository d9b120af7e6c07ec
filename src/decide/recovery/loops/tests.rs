//! What is done about a loop, and when.

use std::sync::Arc;

use super::*;
use crate::decide::session::track::track;
use crate::decide::testing::*;
use crate::decide::want::Wants;
use crate::policy::Policy;

const INTERRUPTED: Activity = Activity::Idle(Rest::Interrupted);

/// One session, which has been at work since the night began.
struct Night {
    policy: Policy,
    memory: Memory,
    seen: Sighting,
    observation: Observation,
    now: i64,
    /// When each was ordered.
    interrupts: Vec<i64>,
    ends: usize,
    wake: Option<jiff::Timestamp>,
    need: Option<String>,
}

impl Night {
    fn new(settings: &str) -> Night {
        let mut memory = memory([WORKING]);
        let (policy, seen) = (policy(settings), first(&mut memory).seen.copy());
        let (observation, now, interrupts, ends, wake, need) = Default::default();
        Night { policy, memory, seen, observation, now, interrupts, ends, wake, need }
    }

    fn pass(&mut self, seconds: i64) -> State {
        self.now += seconds;
        let mut pass = Pass::new(&self.policy, at(self.now));
        pass.observation = &self.observation;
        track(&mut pass, &mut self.memory, &[self.seen.clone().into()]);
        update(&mut pass, &mut self.memory);
        let mut wanted = Wants::new();
        wants(&mut pass, &self.memory, &mut wanted);
        (self.need, self.wake) = (wanted.into_values().next().map(|it| it.text), pass.out.wake);
        for action in pass.out.actions {
            match action {
                Action::Interrupt(..) => self.interrupts.push(self.now),
                Action::Stop(_) => self.ends += 1,
                other => panic!("{other:?}"),
            }
        }
        first(&mut self.memory).state
    }

    /// One a second, each with a pass.
    fn repeat(&mut self, times: u32) -> State {
        for _ in 0..times {
            let (calls, since) = (vec!["Bash: npm test".into()], at(self.now));
            let new = || Box::new(Repetition { calls, since, ..Repetition::default() });
            let repetition = self.seen.details.repetition.get_or_insert_with(new);
            (repetition.count, repetition.at) = (repetition.count + 1, at(self.now + 1));
            self.seen.progress_at = Some(repetition.at);
            self.pass(1);
        }
        first(&mut self.memory).state
    }

    fn turn_to(&mut self, activity: Activity) {
        (self.seen.activity, self.seen.since) = (activity, at(self.now + 1));
    }

    fn notices(&self) -> u64 {
        self.memory.last.mail
    }

    #[track_caller]
    fn assert_need(&self, words: &str) {
        assert!(self.need.as_ref().is_some_and(|it| it.contains(words)), "{:?}", self.need);
    }

    fn interrupted() -> Night {
        let mut night = Night::new("");
        night.repeat(20);
        night.turn_to(INTERRUPTED);
        assert_eq!((night.pass(3), night.interrupts.len()), (State::Looping, 1));
        night
    }
}

#[test]
fn it_is_told_once_and_interrupted_at_twice_that() {
    for (settings, limit) in [("", 10), ("loop.repeats = 4", 4)] {
        let mut night = Night::new(settings);
        night.repeat(limit - 1);
        assert_eq!(night.notices(), 0);
        night.repeat(1);
        assert_eq!(night.notices(), 1);
        assert_eq!((night.repeat(limit - 1), night.interrupts.len()), (State::Working, 0));
        assert_eq!(
            (night.repeat(1), night.interrupts.len(), night.notices()),
            (State::Looping, 1, 1)
        );
    }
}

#[test]
fn the_need_has_the_call_and_what_only_this_session_has_spent_on_it() {
    let mut night = Night::interrupted();
    night.assert_need("its cost is not known");
    let tally = |id: &str| Tally {
        conversation: Conversation {
            engine: night.seen.engine,
            account: "/config".into(),
            id: SessionId(id.into()),
        },
        cwd: "/src".into(),
        spend: Spend { usd: 3.into(), tokens: 900, unpriced_tokens: 0 },
    };
    night.observation.tallies = Arc::new([(at(0), vec![tally("id1"), tally("id2")])].into());
    assert_eq!(Vec::from_iter(cost_starts(&night.memory, at(night.now))), [at(0)]);
    night.pass(1);
    night.observation = Observation::default();
    night.pass(100);
    assert_eq!(cost_starts(&night.memory, at(night.now)).count(), 0);
    for words in ["was interrupted", "$3.00 (900 tokens)", "20 times", "Bash: npm test"] {
        night.assert_need(words);
    }
}

#[test]
fn settings_pauses_and_routes_decide_what_is_done() {
    type Change = fn(&mut Night);
    let cases: [(&str, Change, u64, usize, Option<&str>); 8] = [
        ("", |_| {}, 1, 6, Some("has not stopped it yet")),
        ("loop.action = 'alert'", |_| {}, 1, 0, Some("is left to run")),
        ("loop.action = 'off'", |_| {}, 0, 0, None),
        ("[[rule]]\nname = 'agent1'\nignore = true", |_| {}, 0, 0, None),
        ("", |it| it.memory.pause = Some(Pause { until: None }), 0, 0, Some("as it is paused")),
        ("", |it| it.seen.routes = Routes::pane(None), 0, 0, Some("cannot be interrupted")),
        ("", |it| it.seen.details.queues_text = true, 0, 6, Some("npm test")),
        ("", |it| it.seen.activity = Activity::Working(Doing::Queue), 0, 0, None),
    ];
    for (settings, change, notices, interrupts, need) in cases {
        let mut night = Night::new(settings);
        change(&mut night);
        let state = night.repeat(30);
        assert_eq!(
            (night.notices(), night.interrupts.len()),
            (notices, interrupts),
            "{settings} {need:?}"
        );
        assert_eq!(
            (state == State::Looping, night.need.is_some()),
            (need.is_some(), need.is_some())
        );
        need.inspect(|words| night.assert_need(words));
    }
}

#[test]
fn a_loop_is_interrupted_when_its_pause_is_lifted() {
    let mut night = Night::new("");
    night.memory.pause = Some(Pause { until: None });
    night.repeat(30);
    night.memory.pause = None;
    night.repeat(1);
    assert_eq!(night.interrupts, [31]);
}

#[test]
fn an_interrupt_that_does_not_work_is_repeated_ever_more_slowly() {
    let mut night = Night::new("");
    night.repeat(90);
    assert_eq!(night.interrupts, [20, 22, 24, 26, 28, 30, 32, 34, 64]);

    let mut night = Night::new("");
    night.repeat(20);
    (0..90).for_each(|_| assert_eq!(night.pass(1), State::Looping));
    assert_eq!(night.interrupts, [20, 25, 30]);
}

#[test]
fn one_that_starts_its_loop_again_by_itself_is_interrupted_again() {
    let mut night = Night::interrupted();
    night.pass(600);
    night.turn_to(WORKING);
    assert_eq!((night.repeat(1), night.interrupts.len(), night.notices()), (State::Looping, 2, 1));
}

#[test]
fn it_stays_looping_until_a_person_takes_it_up_and_their_turn_is_left_alone() {
    let mut night = Night::interrupted();
    assert_eq!(night.pass(8 * 3600), State::Looping);
    // The turn shows before its prompt does.
    night.turn_to(WORKING);
    night.pass(1);
    (night.seen.details.repetition, night.seen.prompted_at) = (None, Some(at(night.now)));
    assert_eq!((night.pass(1), night.interrupts.len()), (State::Working, 1));
    assert!(night.need.is_none() && first(&mut night.memory).looping.is_none());
    assert_eq!((night.repeat(20), night.interrupts.len(), night.notices()), (State::Looping, 2, 2));
}

#[test]
fn new_work_ends_it_and_what_the_interrupt_itself_wrote_does_not() {
    let mut night = Night::interrupted();
    (night.seen.details.repetition, night.seen.progress_at) = (None, Some(at(21)));
    assert_eq!(night.pass(60), State::Looping);
    night.turn_to(WORKING);
    night.seen.progress_at = Some(at(night.now + 1));
    assert_eq!((night.pass(1), night.need), (State::Working, None));
}

#[test]
fn an_old_loop_is_acted_on_only_if_it_is_going_on() {
    for (activity, began, interrupts) in [(WORKING, 0, 1), (WORKING, 900, 0), (INTERRUPTED, 800, 0)]
    {
        let mut night = Night::new("");
        let old = Repetition { count: 780, since: at(1), at: at(800), ..Repetition::default() };
        (night.seen.activity, night.seen.since) = (activity, at(began));
        night.seen.details.repetition = Some(old.into());
        assert_eq!(night.pass(901) == State::Looping, interrupts == 1);
        assert_eq!((night.interrupts.len(), night.notices()), (interrupts, 0));
    }
}

#[test]
fn a_restart_repeats_neither_the_notice_nor_the_interrupt() {
    let mut night = Night::new("");
    for _ in 0..20 {
        night.repeat(1);
        let looping = &mut first(&mut night.memory).looping;
        *looping = serde_json::from_value(serde_json::json!(looping)).unwrap();
        night.pass(0);
    }
    assert_eq!((night.notices(), night.interrupts.len()), (1, 1));
}

#[test]
fn the_calls_that_a_person_has_approved_do_not_count() {
    let mut night = Night::new("");
    for _ in 0..10 {
        night.repeat(5);
        first(&mut night.memory).contact.attended_at = Some(at(night.now));
    }
    assert_eq!((night.notices(), night.interrupts.len()), (0, 0));
    assert_eq!(night.repeat(21), State::Looping);
}

#[test]
fn a_notice_that_waits_is_dropped_once_the_agent_does_something_new() {
    let mut night = Night::new("");
    night.repeat(12);
    assert_eq!(night.memory.mailbox.len(), 1);
    night.seen.details.repetition = None;
    night.pass(1);
    assert!(night.memory.mailbox.is_empty());
}

#[test]
fn a_one_shot_run_is_ended_and_its_need_outlives_it() {
    let mut night = Night::new("");
    (night.seen.kind, night.seen.routes) = (SessionKind::OneShot, Routes::none("print mode"));
    night.repeat(20);
    night.turn_to(Activity::Ended(None));
    assert_eq!((night.pass(3), night.ends, night.notices()), (State::Ended, 1, 0));
    night.assert_need("its run was ended");
}

#[test]
fn a_fast_loop_is_looked_at_again_before_its_next_limit_and_one_that_has_stopped_is_not() {
    let mut night = Night::new("");
    night.repeat(18);
    assert!(night.wake.is_some_and(|wake| wake < at(20)), "{:?}", night.wake);
    night.pass(60);
    assert!(night.wake > Some(at(600)), "only the stall is waited for");
}

#[test]
fn a_clock_that_is_set_back_delays_no_interrupt() {
    let mut night = Night::new("");
    night.repeat(20);
    night.now -= 3600;
    night.repeat(3);
    assert_eq!(night.interrupts.len(), 2);
}

#[test]
fn the_gap_between_two_turns_that_start_by_themselves_is_no_rest() {
    for (restarts, in_gap) in [(true, State::Working), (false, State::Idle)] {
        let mut night = Night::new("");
        night.repeat(5);
        night.seen.details.repetition.iter_mut().for_each(|it| it.restarts = restarts);
        let words = prose::LastWords::Statement("Done.".into());
        night.turn_to(Activity::Idle(Rest::Finished { words, background: false }));
        assert_eq!([night.pass(1), night.pass(2)], [in_gap, State::Idle]);
    }
}

#[test]
fn a_subagent_is_interrupted_or_else_its_parent_is_told() {
    for (is_out_of_reach, notices, interrupts) in [(false, 0, 1), (true, 1, 0)] {
        let mut night = Night::new("");
        night.repeat(1);
        let repetition = night.seen.details.repetition.as_mut().unwrap();
        (repetition.in_subagent, repetition.is_out_of_reach) = (true, is_out_of_reach);
        night.repeat(19);
        assert_eq!(night.pass(3), State::Looping);
        assert_eq!((night.notices(), night.interrupts.len()), (notices, interrupts));
        night.pass(3);
        night.assert_need("A subagent has");
    }
}

#[test]
fn its_need_goes_when_a_person_closes_the_session() {
    let mut night = Night::interrupted();
    night.assert_need("was interrupted");
    night.turn_to(Activity::Ended(None));
    assert_eq!((night.pass(1), night.need), (State::Ended, None));
}
