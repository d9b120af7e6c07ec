//! Reserves, with readings that no provider should give.

use fleet_atc::model::{Billing, Command, LimitTarget, Purpose, QuotaWindow, Span, State};

use super::world::Happening::*;
use super::world::Night;
use super::{gaps, times};

const KEEP: &str = "quota.keep = '20%'\nstall.after = '99h'";

/// This agent reads a window that resets in so many minutes.
fn read(night: &mut Night, agent: usize, window: &str, used: f64, minutes: i64) {
    night.run_for(Span::secs(1));
    let (resets_at, seen_at) = (Some(night.now + Span::mins(minutes)), night.now);
    let reading = QuotaWindow { window: window.into(), used, resets_at, seen_at };
    night.agents[agent].seen.details.quota = vec![reading];
    night.turn();
    night.run_for(Span::secs(10));
}

fn held(night: &Night) -> usize {
    night.memory().sessions.values().filter(|it| it.is_held()).count()
}

#[test]
fn only_what_it_interrupted_carries_on_in_turns_once_every_window_has_reset() {
    let mut night = Night::new(KEEP, 6);
    night.agents[5].seen.account.billing = Billing::ApiKey;
    night.happen(Finishes(4));
    read(&mut night, 0, "5h", 79.9, 60);
    assert_eq!(held(&night), 0);
    read(&mut night, 0, "5h", 80.0, 60);
    read(&mut night, 1, "7d", 90.0, 600);
    assert_eq!((held(&night), night.states()[5]), (5, State::Working));
    night.happen(Finishes(3));
    night.run_for(Span::mins(598));
    assert_eq!(times(&night, Purpose::CarryOn), []);
    night.run_for(Span::mins(10));
    assert_eq!(gaps(&times(&night, Purpose::CarryOn)), [Span::secs(10); 2]);
    assert_eq!((held(&night), night.memory().pressing_needs()), (0, 0));
}

#[test]
fn a_reading_that_is_lower_older_or_over_neither_lifts_a_hold_nor_starts_one() {
    let mut night = Night::new(KEEP, 2);
    for (used, minutes) in [(95.0, -1), (f64::NAN, 60), (-3.0, 60)] {
        read(&mut night, 0, "5h", used, minutes);
        assert_eq!(held(&night), 0, "{used}");
    }
    read(&mut night, 0, "5h", 85.0, 60);
    for (used, minutes) in [(10.0, 60), (0.0, 65), (10.0, 1), (99.0, -1), (f64::NAN, 60)] {
        read(&mut night, 1, "5h", used, minutes);
        night.run_for(Span::mins(2));
        assert_eq!((held(&night), night.opened().len()), (2, 1), "{used} {minutes}");
    }
    night.run_for(Span::hours(3));
    assert_eq!((held(&night), times(&night, Purpose::CarryOn).len()), (0, 2));
}

#[test]
fn a_window_that_the_provider_resets_early_lets_them_carry_on_then() {
    let mut night = Night::new(KEEP, 2);
    read(&mut night, 0, "7d", 85.0, 3000);
    read(&mut night, 1, "7d", 0.0, 10_000);
    night.run_for(Span::mins(1));
    assert_eq!((held(&night), times(&night, Purpose::CarryOn).len()), (0, 2));
}

#[test]
fn a_deadline_forbids_it_to_carry_on_and_a_pause_puts_that_off() {
    let mut night = Night::new(KEEP, 1);
    night.happen(Ceiling(1000, Span::mins(30)));
    read(&mut night, 0, "5h", 85.0, 60);
    night.run_for(Span::hours(3));
    assert_eq!((held(&night), times(&night, Purpose::CarryOn).len()), (1, 0));

    let mut night = Night::new(KEEP, 1);
    read(&mut night, 0, "5h", 85.0, 60);
    night.happen(Pause(0, true));
    night.run_for(Span::hours(12));
    assert_eq!(times(&night, Purpose::CarryOn), []);
    night.happen(Pause(0, false));
    night.run_for(Span::mins(1));
    assert_eq!(times(&night, Purpose::CarryOn).len(), 1);
}

#[test]
fn clearing_a_limit_carries_on_only_what_no_other_reserve_holds() {
    for (policy, sends) in [("quota.keep = 5", 1), ("quota.keep = 16", 0)] {
        let mut night = Night::new(policy, 1);
        let (target, keep) = (LimitTarget::All, "20%".parse().ok());
        night.command(Command::Limit { target, budget: None, deadline: None, keep }).unwrap();
        read(&mut night, 0, "5h", 85.0, 60);
        night.command(Command::Clear { target: LimitTarget::All }).unwrap();
        night.run_for(Span::mins(1));
        assert_eq!(times(&night, Purpose::CarryOn).len(), sends);
    }
}

#[test]
fn a_rule_gives_its_sessions_a_reserve_of_their_own_or_none() {
    let rules = "[[rule]]\nname = 'agent0'\nkeep = '50%'\n[[rule]]\nname = 'agent1'\nkeep = 0";
    let mut night = Night::new(&format!("{KEEP}\n{rules}"), 3);
    read(&mut night, 0, "5h", 60.0, 60);
    assert_eq!(night.states(), [State::Idle, State::Working, State::Working]);
    read(&mut night, 2, "5h", 99.0, 60);
    assert_eq!(night.states(), [State::Idle, State::Working, State::Idle]);
}

#[test]
fn the_forecast_goes_by_the_last_hours_and_not_by_the_whole_week() {
    let mut night = Night::new("stall.after = '99h'", 1);
    for (hour, used) in [(0, 10.0), (3, 25.0), (6, 40.0)] {
        read(&mut night, 0, "7d", used, (48 - hour) * 60);
        night.run_for(Span::hours(3));
    }
    let at = night.memory().quotas[0].windows["7d"].used_up_at().unwrap();
    assert_eq!(Span::between(night.now - Span::mins(5), at).steps(Span::hours(1)), 9);
}
