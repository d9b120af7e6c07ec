//! Raising a ceiling, and what leaves one alone.

use super::night::{Night, with_phone};
use crate::decide::in_force;
use crate::decide::testing::*;

const MORE: &str = "+25% budget";

fn limit(night: &mut Night, tokens: Option<u64>, deadline: Option<i64>) {
    let (budget, deadline) = (tokens.map(Budget::Tokens), deadline.map(at));
    night.order(Command::Limit { keep: None, target: LimitTarget::All, budget, deadline }).unwrap();
}

fn spend(night: &mut Night, tokens: u64) {
    (night.tokens, night.seen[0].activity, night.seen[0].since) =
        (tokens, WORKING, at(night.second));
    night.wait(20);
}

fn budgets(night: &Night, second: i64) -> Vec<Budget> {
    in_force(night.core.memory(), &night.policy, at(second))
        .iter()
        .filter_map(|it| it.budget)
        .collect()
}

#[test]
fn each_alert_gives_any_budget_a_quarter_more_once_and_its_interrupted_session_carries_on() {
    let rule = "[[rule]]\nname = 'agent1'\nbudget = '1600 tokens'";
    for settings in ["", "budget.day = '1600 tokens'", rule] {
        let mut night = Night::new(settings, [WORKING, IDLE]);
        if settings.is_empty() {
            limit(&mut night, Some(1600), None);
        }
        for (round, (spent, raised)) in [(1600, 2000), (2100, 2500)].into_iter().enumerate() {
            spend(&mut night, spent);
            assert!(night.session().is_held(), "{settings}");
            night.press(MORE);
            night.press(MORE);
            assert_eq!(budgets(&night, night.second), [Budget::Tokens(raised)], "{settings}");
            assert_eq!(night.typed, vec![(S1, "continue".into()); round + 1]);
            assert!(
                !night.session().is_held() && night.has_said(&format!("is now {raised} tokens"))
            );
        }
    }
}

#[test]
fn a_raised_budget_of_the_policy_lasts_until_midnight_or_until_the_policy_changes_it() {
    let mut night = Night::new("budget.session = '100 tokens'", [WORKING]);
    spend(&mut night, 100);
    night.press(MORE);
    assert_eq!(
        [30, 86_400].map(|it| budgets(&night, it)),
        [125, 100].map(|it| [Budget::Tokens(it)])
    );
    night.policy = with_phone("budget.session = '50 tokens'");
    assert_eq!(budgets(&night, 30), [Budget::Tokens(50)]);
}

#[test]
fn a_tap_that_a_stranger_could_have_made_and_a_dismissal_lift_nothing() {
    let mut night = Night::new("budget.day = '100 tokens'", [WORKING]);
    spend(&mut night, 100);
    night.tap(&night.token(MORE), false);
    assert!(night.has_said("Nothing was raised"));
    night.order(Command::Remedy { need: NeedId(1).into(), remedy: Remedy::Dismiss }).unwrap();
    night.press(MORE);
    assert!(night.has_said("no longer open") && night.core.memory().pressing_needs() == 0);
    assert!(night.session().is_held() && night.typed.is_empty());
}

#[test]
fn a_quarter_more_is_not_offered_once_that_is_spent_too() {
    for (spent, labels) in [(124, vec![MORE]), (125, vec![])] {
        let mut night = Night::new("budget.day = '100 tokens'", [WORKING]);
        spend(&mut night, spent);
        assert_eq!((night.core.memory().pressing_needs(), night.labels()), (1, labels));
    }
}

#[test]
fn a_second_ceiling_goes_on_holding_until_it_is_raised_too() {
    let mut night =
        Night::new("budget.day = '100 tokens'\nbudget.session = '100 tokens'", [WORKING]);
    spend(&mut night, 100);
    night.press(MORE);
    night.wait(20);
    assert!(night.session().is_held() && night.typed.is_empty());
    night.press(MORE);
    assert!(!night.session().is_held() && night.typed.len() == 1);
}

#[test]
fn a_deadline_gets_an_hour_from_the_tap_and_keeps_its_budget() {
    let mut night = Night::new("", [WORKING]);
    limit(&mut night, Some(100), Some(10));
    night.wait(99);
    night.press("+1 hour");
    night.press("+1 hour");
    let limit = &night.core.memory().ceilings.limits[0];
    assert_eq!(
        (limit.since, limit.deadline, limit.budget),
        (at(1), Some(at(3700)), Some(Budget::Tokens(100)))
    );
    assert!(!night.session().is_held() && night.typed.len() == 1);
    night.second = 3700;
    spend(&mut night, 0);
    assert!(night.session().is_held() && night.labels() == ["+1 hour"]);
}

#[test]
fn a_session_that_a_ceiling_ended_is_revived_still_held_or_by_a_raise_to_carry_on() {
    for (label, is_held) in [("Revive", true), ("+1 hour", false)] {
        let mut night = Night::new("", [WORKING]);
        let routes = std::mem::replace(&mut night.seen[0].routes, Routes::none("copy mode"));
        limit(&mut night, None, Some(10));
        night.wait(30);
        assert_eq!(night.labels(), ["+1 hour", "Revive"]);
        night.press(label);
        night.seen[0].routes = routes;
        night.come_back();
        assert_eq!((&night.revived[..], night.session().is_held()), (&[S1][..], is_held));
        assert_eq!(night.typed.len(), usize::from(!is_held));
    }
}
