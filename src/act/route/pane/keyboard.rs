//! Whether a person is typing in a pane. The terminal's access time tells only that some input has
//! come, which may be the mouse or a change of focus, so the screen has to show it too.

use std::time::Duration;

use jiff::Timestamp;

use super::inspect::{CheckedPane, Pane, blocked};
use crate::engine::{Input, View};
use crate::model::{Obstacle, Recipient, Span};

/// The kernel moves a terminal's access time only when the clock has entered a new step.
const ATIME_STEP: i64 = 8;
/// The time that the CLI may take to read a key of ours.
const OWN_KEY: Span = Span::secs(1);
/// A person who has changed nothing for this long has stopped typing.
const PAUSE: Span = Span::millis(1200);
const POLL: Duration = Duration::from_millis(100);

/// The latest that a key can have come, by this access time.
fn step_ends(input_at: Timestamp) -> Timestamp {
    input_at + Span::secs(ATIME_STEP - input_at.as_second() % ATIME_STEP)
}

/// Whether our own keys, or a prompt that was submitted, account for it.
pub fn is_explained(to: &Recipient, input_at: Timestamp) -> bool {
    to.touched_at.is_some_and(|at| input_at <= at + OWN_KEY)
}

/// Set while input that nothing explains is within the person's grace.
pub fn grace_ends(to: &Recipient, input_at: Option<Timestamp>) -> Option<Timestamp> {
    let until = step_ends(input_at.filter(|&at| !is_explained(to, at))?) + to.human_grace;
    (to.human_grace > Span::ZERO && Timestamp::now() < until).then_some(until)
}

pub fn has_draft(view: &View) -> bool {
    matches!(view, View::Prompt { input, .. } if *input != Input::Empty)
}

impl Pane<'_> {
    /// Whether what keys would change does change before a pause has passed, or `until` has come.
    async fn changes(&self, from: &CheckedPane<'_>, until: Timestamp) -> bool {
        let now = Timestamp::now();
        if from.input_at().is_none_or(|at| now > step_ends(at) + PAUSE) {
            return false;
        }
        while (now..until.min(now + PAUSE)).contains(&Timestamp::now()) {
            tokio::time::sleep(POLL).await;
            let Ok(checked) = self.inspect().await else { return false };
            let is_same = match (&from.view, &checked.view) {
                (View::Prompt { input: before, .. }, View::Prompt { input, .. }) => before == input,
                (before, view) => before == view,
            };
            if !is_same {
                return true;
            }
        }
        false
    }

    /// Refuses while a person is typing, and for their grace after that.
    pub async fn hands_off(&self, checked: &CheckedPane<'_>) -> Result<(), Obstacle> {
        if self.to.human_grace > Span::ZERO && checked.input_at().is_none() {
            return blocked("its terminal does not tell when a person last typed");
        }
        match grace_ends(self.to, checked.input_at()) {
            Some(until) if has_draft(&checked.view) || self.changes(checked, until).await => {
                Err(Obstacle::Typing { until })
            }
            _ => Ok(()),
        }
    }

    pub async fn until_pause(&self, until: Timestamp) {
        while let Ok(checked) = self.inspect().await
            && has_draft(&checked.view)
            && self.changes(&checked, until).await
        {}
    }
}
