//! A turn that passes over the sessions which rest decides exactly what a turn over all of them does.

use fleet_atc::model::{Budget, Command, LimitTarget, Span};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::world::{Happening, Night};
use super::{AGENTS, appoint_brain, happening};

const SETTINGS: [&str; 8] = [
    "budget.day = '6 tokens'",
    "budget.session = '3 tokens'",
    "quota.keep = '20%'",
    "recover.go_on = 2",
    "notify.hold = '0s'",
    "notify.quiet_hours = '23:00-07:00'",
    "outage.sessions = 2",
    "rule = [{ name = 'agent1', ignore = true }]",
];

#[derive(Clone, Debug)]
enum Step {
    Happens(Happening),
    Told(Command),
    Brain,
    ClockBack(Span),
    Sleep(Span),
}

fn step() -> impl Strategy<Value = Step> {
    let name = || (0..AGENTS).prop_map(|index| format!("agent{index}"));
    let span = || (1..600i64).prop_map(Span::mins);
    let limit = |(name, tokens)| Command::Limit {
        target: LimitTarget::Session(name),
        budget: Some(Budget::Tokens(tokens)),
        deadline: None,
        keep: None,
    };
    let command = prop_oneof![
        prop::option::of(span()).prop_map(|span| Command::Pause { session: None, span }),
        Just(Command::Resume { session: None }),
        (name(), 1..4u64).prop_map(limit),
        name().prop_map(|name| Command::Clear { target: LimitTarget::Session(name) }),
        Just(Command::Away),
    ];
    prop_oneof![
        12 => happening().prop_map(Step::Happens),
        8 => (0..AGENTS).prop_map(|index| Step::Happens(Happening::Finishes(index))),
        3 => command.prop_map(Step::Told),
        1 => Just(Step::Brain),
        1 => span().prop_map(Step::ClockBack),
        1 => span().prop_map(Step::Sleep),
    ]
}

proptest! {
    #![proptest_config(Config { cases: 10, rng_seed: RngSeed::Fixed(23), failure_persistence: None, ..Config::default() })]

    /// The world makes the comparison, at every turn.
    #[test]
    fn any_night_is_decided_alike_with_sessions_at_rest_and_with_all_awake(
        settings in prop::sample::subsequence(&SETTINGS[..], 0..4),
        script in prop::collection::vec((step(), prop_oneof![0..10i64, 0..1500i64, 0..9000i64]), 15..50),
    ) {
        let mut night = Night::new(&settings.join("\n"), AGENTS);
        night.comparisons = Some(0);
        night.happen(Happening::Finishes(0));
        (0..4).for_each(|_| night.run_for(Span::mins(1)));
        for (step, pause) in script {
            match step {
                Step::Happens(happening) => night.happen(happening),
                Step::Told(command) => {
                    if matches!(command, Command::Resume { .. }) {
                        night.agents.iter_mut().for_each(|it| (it.paused, it.past_deadline) = (false, false));
                    }
                    drop(night.command(command));
                }
                Step::Brain => drop(appoint_brain(&mut night)),
                Step::ClockBack(span) => night.set_clock_back(span),
                Step::Sleep(span) => (night.now, night.woke_at) = (night.now + span, Some(night.now + span)),
            }
            (0..3).for_each(|_| night.turn());
            night.run_for(Span::secs(pause));
        }
        // Until those that have exited are forgotten.
        (0..9).for_each(|_| night.run_for(Span::hours(20)));
        prop_assert!(night.comparisons > Some(0));
    }
}
