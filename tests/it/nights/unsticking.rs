//! Hangs, full contexts, and outages that meet only one or two sessions.

use fleet_atc::model::{Fault, NeedKind, Purpose, Span, State};

use super::world::Happening::*;
use super::world::Night;
use super::{gaps, times};

#[test]
fn a_hang_is_retried_as_soon_as_it_is_a_stall_and_wakes_nobody() {
    let mut night = Night::new("", 1);
    night.happen(Hangs(0, 0));
    night.run_for(Span::mins(14));
    assert_eq!(night.states(), [State::Working]);
    night.run_for(Span::secs(70));
    assert_eq!((night.states(), night.received.len()), (vec![State::Idle], 0));
}

#[test]
fn a_turn_that_hangs_again_after_its_last_retry_is_left_running_with_one_alert() {
    let mut night = Night::new("", 1);
    night.happen(Hangs(0, 100));
    night.run_for(Span::hours(12));
    assert_eq!((night.agents[0].sends.len(), night.states()), (3, vec![State::Stalled]));
    let [need] = night.opened()[..] else { panic!("{:?}", night.opened()) };
    assert!(need.kind == NeedKind::Stall && need.text.contains("had its 3 retries"), "{need:?}");
}

#[test]
fn a_stall_is_only_told_of_where_it_may_not_be_restarted() {
    let cases = [
        ("", RunsTool(0), "a tool is running"),
        ("", Pause(0, true), "it is paused"),
        ("", Draft(0, true), "a draft"),
        ("", Stubborn(0), "an interrupt has had no effect"),
        ("stall.restart = false", Hangs(0, 0), "it seems to be working"),
        ("recover.max_retries = 0", Hangs(0, 0), "retries are turned off"),
    ];
    for (policy, trouble, words) in cases {
        let mut night = Night::new(policy, 1);
        night.happen(trouble);
        night.run_for(Span::hours(2));
        assert_eq!((night.agents[0].sends.len(), night.states()), (0, vec![State::Stalled]));
        assert!(matches!(night.opened()[..], [need] if need.text.contains(words)), "{words}");
    }
}

#[test]
fn an_ignored_session_hangs_on_and_a_persons_own_interrupt_is_not_retried() {
    let mut night = Night::new("[[rule]]\nname = 'agent0'\nignore = true", 3);
    night.happen(Draft(1, true));
    night.run_for(Span::secs(15 * 60 + 5));
    night.happen(Interrupted(1));
    night.happen(Draft(1, false));
    night.run_for(Span::hours(1));
    assert_eq!(Vec::from_iter(night.agents.iter().map(|it| it.sends.len())), [0, 0, 1]);
}

#[test]
fn a_crash_at_any_step_of_a_compaction_repeats_nothing_and_loses_no_session() {
    for steps in 0..8 {
        let mut night = Night::new("", 1);
        night.happen(Fails(0, Fault::Context, 0));
        night.happen(Crash(steps));
        night.run_for(Span::mins(2));
        let is_through = night.states() == [State::Idle] && !night.agents[0].is_owed;
        assert_eq!(is_through, night.opened().is_empty(), "{steps}");
    }
}

#[test]
fn a_full_context_is_compacted_once_in_an_incident() {
    for (more, state, needs) in [(0, State::Idle, 0), (9, State::Error, 1)] {
        let mut night = Night::new("", 1);
        night.happen(Fails(0, Fault::Context, more));
        night.run_for(Span::hours(9));
        let sent = Vec::from_iter(night.agents[0].sends.iter().map(|it| it.1));
        assert_eq!(sent, [Purpose::Compact, Purpose::Retry]);
        assert_eq!((night.states(), night.opened().len()), (vec![state], needs));
    }
}

#[test]
fn a_neighbours_reply_brings_one_retry_forward_and_not_the_one_that_was_near() {
    let mut night = Night::new("", 2);
    night.happen(Fails(0, Fault::Transient, 100));
    for _ in 0..500 {
        night.happen(Finishes(1));
        night.run_for(Span::secs(8));
    }
    let [second, third] = gaps(&times(&night, Purpose::Retry))[..] else { panic!() };
    assert!(second < Span::secs(20) && third > Span::mins(45), "{second} {third}");
}

#[test]
fn one_or_two_sessions_outlast_an_outage_after_their_alerts() {
    for (sessions, hours) in [(1, 2), (2, 2), (1, 7), (2, 7)] {
        let mut night = Night::new("", sessions);
        night.happen(Outage(Span::hours(hours)));
        night.run_for(Span::mins(65));
        assert_eq!(night.opened().len(), sessions);
        night.run_for(Span::mins(hours * 60 - 20));
        assert_eq!((night.states(), night.opened().len()), (vec![State::Idle; sessions], sessions));
        let waits = gaps(&times(&night, Purpose::Probe));
        let minutes = Vec::from_iter(waits.iter().map(|it| it.steps(Span::mins(1))));
        assert_eq!(minutes[..2], [10, 20]);
        assert!(minutes[2..].iter().all(|&it| it == 40), "{minutes:?}");
    }
}

#[test]
fn late_probes_keep_to_the_days_cap_and_to_a_users_own_figures() {
    let cases = [
        ("recover.max_per_day = 5", 5),
        ("recover.max_retries = 3", 3),
        ("Outage.Sessions = 3", 3),
        ("[[rule]]\nname = 'agent0'\nmax_retries = 2", 2),
        ("[[rule]]\nname = 'another'\nmax_retries = 2", 17),
    ];
    for (policy, sends) in cases {
        let mut night = Night::new(policy, 1);
        night.happen(Outage(Span::hours(40)));
        night.run_for(Span::hours(30));
        assert_eq!((night.agents[0].sends.len(), night.opened().len()), (sends, 1), "{policy}");
    }
}

#[test]
fn nothing_probes_while_another_session_of_the_provider_is_at_work() {
    let mut night = Night::new("stall.tool = '9h'", 2);
    night.happen(RunsTool(1));
    night.happen(Fails(0, Fault::Transient, 100));
    night.run_for(Span::mins(80));
    assert_eq!(times(&night, Purpose::Probe), []);
    night.happen(Interrupted(1));
    night.run_for(Span::mins(6));
    assert_eq!(times(&night, Purpose::Probe).len(), 1);
}
