//! Whole nights played through `decide`, in simulated time.

mod agent;
mod reserves;
mod resting;
mod unsticking;
mod world;

use fleet_atc::decide::Input;
use fleet_atc::model::{
    Alert, BrainSetup, Command, Denial, Effect, EventKind, Fault, HeartbeatSource, NeedKind,
    Purpose, Span, State,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use world::Happening::{self, *};
use world::Night;

const AGENTS: usize = 5;

fn happening() -> impl Strategy<Value = Happening> {
    let agent = || 0..AGENTS;
    let minutes = |most: i64| (1..most).prop_map(Span::mins);
    let fault = prop::sample::select(
        &[
            Fault::Transient,
            Fault::Transient,
            Fault::Transient,
            Fault::UsageLimit,
            Fault::Auth,
            Fault::Context,
            Fault::Unknown,
        ][..],
    );
    prop_oneof![
        8 => (agent(), fault, 0..6u32).prop_map(|(agent, fault, more)| Fails(agent, fault, more)),
        2 => minutes(120).prop_map(Outage),
        1 => minutes(300).prop_map(Limit),
        2 => agent().prop_map(Finishes),
        3 => (agent(), 0..5u32).prop_map(|(agent, more)| Hangs(agent, more)),
        1 => agent().prop_map(RunsTool),
        2 => (agent(), any::<bool>()).prop_map(|(agent, heeds)| Loops(agent, heeds)),
        2 => (agent(), 0..8u32).prop_map(|(agent, failures)| Goal(agent, failures)),
        1 => agent().prop_map(StopsToAsk),
        1 => agent().prop_map(Asks),
        1 => agent().prop_map(Interrupted),
        8 => agent().prop_map(Prompted),
        2 => (agent(), prop::bool::weighted(0.3)).prop_map(|(agent, on)| Draft(agent, on)),
        1 => agent().prop_map(Exits),
        2 => agent().prop_map(Resumed),
        2 => (agent(), prop::bool::weighted(0.3)).prop_map(|(agent, on)| Blind(agent, on)),
        2 => (agent(), prop::bool::weighted(0.3)).prop_map(|(agent, on)| Pause(agent, on)),
        3 => (0..6u8).prop_map(Crash),
        2 => (0..12u64, minutes(180)).prop_map(|(turns, span)| Ceiling(turns, span)),
        1 => agent().prop_map(Stubborn),
        1 => any::<bool>().prop_map(ReceiverDown),
    ]
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(529), failure_persistence: None, ..Config::default() })]

    /// The world checks each send and each turn; what is left for the morning is checked here.
    #[test]
    fn any_night_keeps_the_caps_types_safely_and_forgets_nothing(
        max_retries in prop::option::weighted(0.6, 0..4u32),
        max_per_day in prop::sample::select(&[2u32, 20][..]),
        backoff in prop::sample::select(&["'0s'", "'10s', '5m', '45m'"][..]),
        script in prop::collection::vec((happening(), prop_oneof![0..10i64, 0..1500i64]), 20..70),
    ) {
        let max_retries = max_retries.map_or(String::new(), |it| format!("max_retries = {it}"));
        let policy = format!("[recover]\nhuman_grace = '0s'\n{max_retries}\nmax_per_day = {max_per_day}\nbackoff = [{backoff}]");
        let mut night = Night::new(&policy, AGENTS);
        for (happening, pause) in script {
            night.happen(happening);
            night.run_for(Span::secs(pause));
        }
        night.happen(ReceiverDown(false));
        (0..AGENTS).for_each(|agent| night.happen(Draft(agent, false)));
        night.run_for(Span::hours(16));

        for session in night.memory().sessions.values() {
            prop_assert!(night.is_accounted_for(session), "{session:#?}");
        }
        for need in night.memory().needs.values().filter(|need| !need.quiet && need.fields.kind != NeedKind::Idle) {
            prop_assert_eq!(night.opened().iter().filter(|told| told.id == need.fields.id).count(), 1);
        }
    }
}

fn times(night: &Night, purpose: Purpose) -> Vec<jiff::Timestamp> {
    let sends = night.agents.iter().flat_map(|agent| &agent.sends);
    let mut times: Vec<_> = sends.filter(|send| send.1 == purpose).map(|send| send.0).collect();
    times.sort();
    times
}

fn gaps(times: &[jiff::Timestamp]) -> Vec<Span> {
    times.windows(2).map(|pair| Span::between(pair[0], pair[1])).collect()
}

#[test]
fn retries_back_off_with_jitter_and_end_in_one_alert() {
    let mut night = Night::new("recover.max_retries = 3", 1);
    night.happen(Fails(0, Fault::Transient, 100));
    let start = night.now;
    night.run_for(Span::hours(30));
    let waits = gaps(&[vec![start], times(&night, Purpose::Retry)].concat());
    assert_eq!(waits.len(), 3);
    // Each turn takes four seconds to fail.
    for (wait, backoff) in waits.into_iter().zip([10, 300, 2700]) {
        assert!(
            (Span::secs(4 + backoff)..=Span::secs(4 + backoff * 6 / 5)).contains(&wait),
            "{wait}"
        );
    }
    assert_eq!(night.opened().len(), 1);

    // The person's own try fails too, and that is no news.
    night.happen(Fails(0, Fault::Transient, 100));
    night.run_for(Span::hours(2));
    assert_eq!((night.agents[0].sends.len(), night.received.len()), (3, 1));
}

#[test]
fn a_fleet_survives_an_outage_of_any_length_that_is_probed() {
    let (hasty, even) =
        ("recover.backoff = ['0s']\nrecover.max_retries = 1", "usage_limit.stagger = '10s'");
    for (policy, minutes) in [("", 40), ("", 7 * 60), (hasty, 40), (even, 40)] {
        let mut night = Night::new(policy, 10);
        night.happen(Outage(Span::mins(minutes)));
        night.run_for(Span::mins(minutes + 8));
        assert_eq!(night.states(), [State::Idle; 10], "{policy} {minutes}");
        assert_eq!((night.opened().len(), night.received.len()), (1, 2));
        assert!(gaps(&times(&night, Purpose::Probe)).iter().all(|&gap| gap >= Span::mins(5)));
        // One more goes in each 10 s for every three replies, of which the probe's is the first.
        for (replies, gap) in (2..).zip(gaps(&times(&night, Purpose::Follow))) {
            let width = if policy == even { 1 } else { 1 + replies / 3 };
            assert!(gap >= Span::millis(10_000 / width), "{policy} {replies} {gap}");
        }
    }
}

#[test]
fn probing_stops_at_its_cap_and_one_success_still_brings_the_rest_back() {
    let mut night = Night::new("", 4);
    night.happen(Outage(Span::hours(10)));
    night.run_for(Span::hours(11));
    assert!((90..=96).contains(&times(&night, Purpose::Probe).len()));
    assert!(night.opened().iter().any(|need| need.text.contains("probing has stopped")));
    night.happen(Finishes(0));
    night.run_for(Span::mins(2));
    assert_eq!(night.states(), [State::Idle; 4]);
}

#[test]
fn a_prober_that_is_blocked_or_broken_passes_its_turn_on() {
    for trouble in [Draft(0, true), Fails(0, Fault::Transient, 1000)] {
        let mut night = Night::new("", 4);
        night.happen(Outage(Span::mins(20)));
        night.run_for(Span::mins(2));
        night.happen(trouble);
        night.run_for(Span::mins(75));
        assert_eq!(night.states()[1..], [State::Idle; 3], "{trouble:?}");
    }
}

#[test]
fn a_weekly_limit_is_waited_out_with_one_notice() {
    let mut night = Night::new("", 6);
    night.happen(Limit(Span::hours(5 * 24)));
    let reset = night.now + Span::hours(5 * 24);
    night.run_for(Span::hours(5 * 24 + 1));
    let resumes = times(&night, Purpose::Resume);
    assert_eq!((resumes.len(), resumes[0]), (6, reset + Span::mins(2)));
    assert_eq!(gaps(&resumes), [10, 10, 5, 5, 5].map(Span::secs));
    assert_eq!(night.states(), [State::Idle; 6]);
    assert!(matches!(night.received.values().collect::<Vec<_>>()[..], [Alert::Notice(_)]));
}

#[test]
fn when_the_first_resume_hits_the_limit_again_the_rest_wait_for_the_new_reset() {
    let mut night = Night::new("", 4);
    night.happen(Limit(Span::hours(1)));
    night.run_for(Span::mins(30));
    night.happen(Limit(Span::hours(3)));
    night.run_for(Span::hours(2));
    assert_eq!(times(&night, Purpose::Resume).len(), 1);
    night.run_for(Span::hours(2));
    assert_eq!(night.states(), [State::Idle; 4]);
}

#[test]
fn a_limit_with_no_reset_is_probed_slowly_under_a_cap() {
    let mut night = Night::new("", 1);
    night.happen(Fails(0, Fault::UsageLimit, 100));
    night.run_for(Span::hours(20));
    let resumes = times(&night, Purpose::Resume);
    assert!(resumes.len() == 12 && gaps(&resumes).iter().all(|&gap| gap >= Span::mins(30)));
    assert_eq!((night.opened().len(), night.received.len()), (1, 2));
}

#[test]
fn after_a_sleep_nothing_has_stalled_and_overdue_retries_take_turns() {
    let mut night = Night::new("outage.sessions = 99\nstall.restart = false", 5);
    (1..5).for_each(|agent| night.happen(Fails(agent, Fault::Transient, 0)));
    night.run_for(Span::secs(5));
    night.now = night.now + Span::hours(8);
    night.woke_at = Some(night.now);
    night.turn();
    night.run_for(Span::mins(14));
    let retries = times(&night, Purpose::Retry);
    assert_eq!(Some(retries[0] - Span::secs(15)), night.woke_at);
    assert_eq!(gaps(&retries), [10, 10, 5].map(Span::secs));
    assert_eq!(night.states()[0], State::Working);
    night.run_for(Span::mins(2));
    assert_eq!(night.states()[0], State::Stalled);
}

#[test]
fn a_daemon_that_was_off_for_a_week_restarts_nothing() {
    for (off, sends) in [(Span::mins(10), 1), (Span::hours(7 * 24), 0)] {
        let mut night = Night::new("", 1);
        night.happen(Fails(0, Fault::Transient, 0));
        night.run_for(Span::secs(5));
        let last_scan = night.now;
        night.now = last_scan + off;
        night.tell(Input::Loaded { bad_rows: Vec::new(), spare: None, last_scan: Some(last_scan) });
        night.run_for(Span::mins(1));
        assert_eq!(night.agents[0].sends.len(), sends);
    }
}

#[test]
fn a_clock_that_is_set_back_holds_nothing_up() {
    let mut night = Night::new("", 2);
    night.happen(Limit(Span::mins(1)));
    night.run_for(Span::mins(10));
    night.set_clock_back(Span::hours(5));
    night.happen(Fails(0, Fault::Transient, 0));
    night.run_for(Span::mins(1));
    assert_eq!((night.states()[0], times(&night, Purpose::Retry).len()), (State::Idle, 1));
}

#[test]
fn a_clock_that_is_set_back_at_any_point_of_an_incident_gives_no_more_retries() {
    for back in [Span::secs(8), Span::mins(20), Span::hours(5)] {
        for after in [0, 2, 5, 16, 60, 400, 4000] {
            let mut night = Night::new("recover.max_retries = 3", 1);
            night.happen(Finishes(0));
            night.run_for(Span::secs(4));
            night.happen(Fails(0, Fault::Transient, 100));
            night.run_for(Span::secs(after));
            night.set_clock_back(back);
            night.run_for(Span::mins(70));
            let outcome = (night.agents[0].sends.len(), night.opened().len(), night.received.len());
            assert_eq!(outcome, (3, 1, 1), "{back} {after}");
            assert!(
                night.log.iter().all(|entry| entry.kind != EventKind::Recovered),
                "{back} {after}"
            );

            night.happen(Finishes(0));
            night.run_for(Span::secs(5));
            assert!(
                night.log.iter().any(|entry| entry.kind == EventKind::Recovered),
                "{back} {after}"
            );
        }
    }
}

#[test]
fn replies_from_before_the_clock_was_set_back_hide_no_outage_and_no_stall() {
    let mut night = Night::new("stall.restart = false", 5);
    (0..4).for_each(|agent| night.happen(Finishes(agent)));
    night.run_for(Span::mins(1));
    night.happen(Exits(3));
    night.set_clock_back(Span::hours(5));
    night.run_for(Span::mins(20));
    assert_eq!(night.states()[4], State::Stalled);
    (0..3).for_each(|agent| night.happen(Prompted(agent)));
    night.happen(Outage(Span::hours(2)));
    night.run_for(Span::mins(130));
    assert_eq!(night.states()[..3], [State::Idle; 3]);
    assert!(!times(&night, Purpose::Probe).is_empty());
}

#[test]
fn an_error_that_a_person_has_left_behind_is_not_told_again_but_a_new_one_is() {
    let ways = [&[Interrupted(0)][..], &[Prompted(0), Asks(0)], &[Exits(0), Resumed(0)]];
    for way in ways {
        let mut night = Night::new("recover.compact = false", 1);
        let errors =
            |night: &Night| night.opened().iter().filter(|it| it.kind == NeedKind::Err).count();
        night.happen(Fails(0, Fault::Context, 0));
        night.run_for(Span::mins(1));
        for &step in way.iter().chain(&[Prompted(0)]) {
            night.happen(step);
            night.run_for(Span::mins(1));
        }
        assert_eq!(errors(&night), 1, "{way:?}");
        night.happen(Fails(0, Fault::Context, 0));
        night.run_for(Span::mins(1));
        assert_eq!(errors(&night), 2, "{way:?}");
    }
}

#[test]
fn a_deadline_that_passed_during_a_sleep_is_enforced_on_waking_and_outranks_a_due_retry() {
    let mut night = Night::new("", 3);
    night.happen(Stubborn(2));
    night.happen(Ceiling(1000, Span::hours(2)));
    night.happen(Fails(1, Fault::Transient, 0));
    night.run_for(Span::secs(5));
    night.now = night.now + Span::hours(8);
    night.woke_at = Some(night.now);
    night.turn();
    night.run_for(Span::mins(30));
    assert_eq!(night.states(), [State::Idle, State::Error, State::Ended]);
    assert!(night.agents[1].sends.is_empty());
    assert!(
        matches!(night.opened()[..], [need] if need.kind == NeedKind::Deadline && need.name == "3 sessions")
    );
}

#[test]
fn a_new_limit_does_not_restart_what_a_deadline_has_stopped() {
    let mut night = Night::new("", 1);
    night.happen(Fails(0, Fault::Transient, 0));
    night.happen(Ceiling(1000, Span::secs(6)));
    night.run_for(Span::hours(1));
    night.happen(Ceiling(1000, Span::hours(5)));
    night.run_for(Span::hours(1));
    assert!(night.agents[0].sends.is_empty());
    night.happen(Pause(0, false));
    night.run_for(Span::mins(1));
    assert_eq!(night.states(), [State::Idle]);
}

#[test]
fn retries_that_waited_only_for_their_own_panes_do_not_take_turns() {
    let mut night = Night::new("", 2);
    (0..2).for_each(|agent| night.happen(Draft(agent, true)));
    (0..2).for_each(|agent| night.happen(Fails(agent, Fault::Transient, 0)));
    night.run_for(Span::secs(46));
    (0..2).for_each(|agent| night.happen(Draft(agent, false)));
    night.run_for(Span::secs(8));
    assert_eq!(times(&night, Purpose::Retry).len(), 2);
}

/// The first agent is the brain.
fn night_with_a_brain(agents: usize) -> Night {
    let mut night = Night::new("", agents);
    (0..agents).for_each(|index| night.agents[index].undergo(Finishes(index), night.now));
    night.run_for(Span::mins(1));
    appoint_brain(&mut night).unwrap();
    night.turn();
    night
}

fn appoint_brain(night: &mut Night) -> Result<Effect, Denial> {
    let setup = BrainSetup {
        dir: "/brain".into(),
        cadence: "*/15 * * * *".parse().unwrap(),
        heartbeat_source: HeartbeatSource::Daemon,
        idle_pause: Span::hours(1),
        socket: "/tmux".into(),
        adopted: true,
    };
    let appoint = Command::SetUpBrain { name: "tower".into(), setup, session: Some("s1".into()) };
    night.command(appoint)
}

fn nudges(night: &Night) -> usize {
    night
        .log
        .iter()
        .filter(|entry| entry.kind == EventKind::Sent && entry.reason.contains("HEARTBEAT"))
        .count()
}

#[test]
fn a_quiet_night_costs_the_brain_nothing_and_many_finished_turns_cost_one_nudge() {
    let mut night = night_with_a_brain(300);
    night.run_for(Span::hours(9));
    assert_eq!(nudges(&night), 0);
    (1..300).for_each(|index| night.agents[index].undergo(Finishes(index), night.now));
    night.turn();
    night.run_for(Span::mins(5));
    assert_eq!(nudges(&night), 0);
    night.run_for(Span::hours(9));
    assert_eq!(nudges(&night), 1);
    assert!(night.longest_text < 3000, "{}", night.longest_text);
}
