//! What the log says of goals and sequences.

use crate::model::{CheckEnd, EventKind, Goal, Purpose, Sequence, text};

/// `check` is the goal's command, fit to show.
#[derive(Clone, Copy)]
pub enum WorkEvent<'a> {
    GoalSet { check: &'a str, max: u32 },
    GoalCleared { check: &'a str },
    Checking { check: &'a str },
    CheckEnded { why: &'a str },
    SentBack(&'a Goal, &'a CheckEnd),
    GoalMet { check: &'a str, rounds: u32 },
    GoalMissed { why: &'a str },
    SequenceBegun { sender: &'a str, steps: usize },
    StepDone(&'a Sequence),
    SequenceOver(&'a Sequence),
}

impl WorkEvent<'_> {
    pub fn render(self) -> (EventKind, String) {
        use {EventKind as K, WorkEvent as E};
        let rounds = |count| text::counted(count, "round", "rounds");
        let steps = |count| text::counted(count, "step", "steps");
        match self {
            E::GoalSet { check, max } => {
                (K::Goal, format!("it is to work until `{check}` passes, in {}", rounds(max)))
            }
            E::GoalCleared { check } => (K::Goal, format!("the goal `{check}` is cleared")),
            E::Checking { check } => (K::Goal, format!("running `{check}`")),
            E::CheckEnded { why } => (K::Goal, format!("its check is ended, since {why}")),
            E::SentBack(Goal { rounds, max, .. }, end) => {
                (K::Send(Purpose::Goal), format!("its check {end}; round {rounds} of {max}"))
            }
            E::GoalMet { check, rounds: 0 } => (K::GoalMet, format!("`{check}` passes")),
            E::GoalMet { check, rounds } => {
                let times = text::counted(rounds, "time", "times");
                (K::GoalMet, format!("`{check}` passes, after the agent was sent back {times}"))
            }
            E::GoalMissed { why } => (K::GoalMissed, why.into()),
            E::SequenceBegun { sender, steps: count } => {
                (K::Sequence, format!("{} from {sender}", steps(count)))
            }
            E::StepDone(it) => (K::Sequence, format!("{} is done", it.place())),
            E::SequenceOver(it) => match it.halt() {
                Some(halt) => (K::SequenceStopped, format!("stopped at {}: {halt}", it.place())),
                None => (K::SequenceDone, format!("finished its {}", steps(it.total))),
            },
        }
    }
}
