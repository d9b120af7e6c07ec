//! The gate's checks on a process and its pane.

use jiff::Timestamp;

use crate::engine::{self, Course, Move, View};
use crate::host::process::{self, Facts};
use crate::host::tmux::{self, Guard, Look};
use crate::model::{Job, Obstacle, PaneRef};
use crate::policy::Policy;

/// A pane that has passed every check but those on its screen. Only `pane` makes one, and only
/// this makes a guard, without which no key can be sent.
pub struct Sight {
    look: Look,
    pub view: View,
}

impl Sight {
    pub fn input_at(&self) -> Option<Timestamp> {
        self.look.input_at
    }

    pub fn shows(&self, job: &Job, id: &str) -> bool {
        engine::named(job.engine).is_showing(&self.look.screen, id)
    }

    /// For a CLI that interrupts only at a second Escape. The row that asks for it has a spinner, so
    /// that is guarded by its words alone.
    pub fn guard_again(&self, job: &Job, policy: &Policy) -> Option<Guard> {
        let View::Prompt { rows, .. } = &self.view else { return None };
        let foot = &self.look.screen.rows[rows.end..];
        let mut patterns = policy.dialect(job.engine).patterns(|layout| &layout.escape_again);
        let asking = patterns.find(|pattern| foot.iter().any(|row| pattern.is_match(&row.text)))?;
        Some(self.guard(job, policy)?.showing(asking.as_str()))
    }

    /// The next step in a dialog, with its guard and the words that it rests on.
    pub fn steer(
        &self,
        job: &Job,
        course: Course,
        policy: &Policy,
    ) -> Result<(Move, Guard, String), &'static str> {
        let (engine, screen) = (engine::named(job.engine), &self.look.screen);
        let next = engine.steer(screen, course, policy.dialect(job.engine))?;
        let guard = Guard::new(&self.look, next.rows.clone(), std::iter::empty());
        let shown = screen.rows[next.rows.clone()].iter().map(|row| row.text.as_str()).collect();
        Ok((next, guard, shown))
    }

    /// For the box or the menu that is in view; any other view has no guard.
    pub fn guard(&self, job: &Job, policy: &Policy) -> Option<Guard> {
        let blockers = policy.dialect(job.engine).patterns(|layout| &layout.blockers);
        match &self.view {
            View::Prompt { rows, .. } => {
                Some(Guard::new(&self.look, rows.clone(), blockers.map(|b| b.as_str())))
            }
            View::LimitMenu { rows } => {
                Some(Guard::new(&self.look, rows.clone(), std::iter::empty()))
            }
            View::Dialog(_) | View::Covered(_) | View::Unrecognised => None,
        }
    }
}

fn blocked<T>(reason: impl Into<String>) -> Result<T, Obstacle> {
    Err(Obstacle::Blocked(reason.into()))
}

pub fn process(job: &Job) -> Result<Facts, Obstacle> {
    match process::same(job.process) {
        Ok(Some(facts)) if facts.stopped => blocked("its process is suspended"),
        Ok(Some(facts)) => Ok(facts),
        Ok(None) => blocked("its process has exited"),
        Err(error) => blocked(format!("its process cannot be examined ({error})")),
    }
}

pub async fn pane(job: &Job, pane: &PaneRef, policy: &Policy) -> Result<Sight, Obstacle> {
    let look = tmux::look(pane).await.or_else(|error| blocked(error.to_string()))?;
    // The process is checked last, as it is what the guard cannot check.
    if process(job)?.leader != look.pid {
        return blocked("its process is no longer in that pane");
    }
    if !process::is_in_foreground(job.process.pid).unwrap_or(false) {
        return blocked("another program has the keyboard in its pane");
    }
    let diversions = [
        (look.in_mode, "its pane is in copy mode or another tmux mode"),
        (look.synchronised, "its pane is synchronised with others"),
        (look.input_off, "its pane has input turned off"),
    ];
    if let Some((_, reason)) = diversions.iter().find(|(applies, _)| *applies) {
        return blocked(*reason);
    }
    let view = engine::named(job.engine).view(&look.screen, policy.dialect(job.engine));
    Ok(Sight { look, view })
}

/// Why this view takes no text.
pub fn in_the_way(view: &View) -> Obstacle {
    let reason = match view {
        View::Prompt { .. } => "its input box holds a draft",
        View::LimitMenu { .. } | View::Dialog(_) => "a dialog is open in its pane",
        View::Covered(reason) => reason,
        View::Unrecognised => "its screen shows no input box that is recognised",
    };
    Obstacle::Blocked(reason.into())
}
