//! The gate's checks on a process and its pane.

use itertools::Itertools;
use jiff::Timestamp;

use crate::act::route::driver::running;
use crate::engine::{self, Answering, DialogStep, Labels, View};
use crate::host::process;
use crate::host::tmux::{self, Capture, Guard};
use crate::model::{EngineName, Obstacle, PaneRef, Recipient};
use crate::policy::{Dialect, Policy};

const ASIDE: &str = "its pane shows a subagent or a side conversation, which would get the keys; go back to the main conversation";

#[derive(Clone, Copy)]
pub struct Pane<'a> {
    pub to: &'a Recipient,
    pub pane: &'a PaneRef,
    pub policy: &'a Policy,
}

/// A pane that has passed every check but those on its screen. Only `inspect` makes one, and only
/// this makes a guard, without which no key can be sent.
pub struct CheckedPane<'a> {
    capture: Capture,
    pub view: View,
    engine: EngineName,
    dialect: &'a Dialect,
}

impl CheckedPane<'_> {
    pub fn input_at(&self) -> Option<Timestamp> {
        self.capture.input_at
    }

    /// How many signs of this kind its input box shows, if there is one.
    pub fn signs(&self, kind: Labels) -> Option<usize> {
        Some(engine::input_box(&self.capture.screen, self.dialect)?.signs(self.dialect, kind))
    }

    pub fn shows(&self, id: &str) -> bool {
        engine::named(self.engine).is_showing(&self.capture.screen, id)
    }

    /// For a CLI that interrupts only at a second Escape. The row that asks for it has a spinner, so
    /// that is guarded by its words alone.
    pub fn guard_again(&self) -> Option<Guard> {
        let View::Prompt { rows, .. } = &self.view else { return None };
        let foot = &self.capture.screen.rows[rows.end..];
        let patterns = self.dialect.patterns(|layout| &layout.escape_again);
        let (asking, row) =
            patterns.cartesian_product(foot).find(|(it, row)| it.is_match(&row.text))?;
        Some(self.guard()?.showing(asking, &row.text))
    }

    /// The next step in a dialog, with its guard and the words that it rests on.
    pub fn steer(&self, course: Answering) -> Result<(DialogStep, Guard, String), &'static str> {
        let (engine, screen) = (engine::named(self.engine), &self.capture.screen);
        let next = engine.steer(screen, course, self.dialect)?;
        let guard = Guard::new(&self.capture, next.rows.clone(), std::iter::empty());
        let shown = screen.rows[next.rows.clone()].iter().map(|row| row.text.as_str()).collect();
        Ok((next, guard, shown))
    }

    /// For the box or the menu that is in view; any other view has no guard.
    pub fn guard(&self) -> Option<Guard> {
        let blockers = engine::blockers(&self.capture.screen, self.dialect);
        match &self.view {
            View::Prompt { rows, .. } => {
                Some(Guard::new(&self.capture, rows.clone(), blockers.map(|b| b.as_str())))
            }
            View::LimitMenu { rows } => {
                Some(Guard::new(&self.capture, rows.clone(), std::iter::empty()))
            }
            View::Dialog(_) | View::Aside | View::Covered(_) | View::Unrecognised => None,
        }
    }
}

pub fn blocked<T>(reason: impl Into<String>) -> Result<T, Obstacle> {
    Err(Obstacle::Blocked(reason.into()))
}

impl<'a> Pane<'a> {
    pub async fn inspect(&self) -> Result<CheckedPane<'a>, Obstacle> {
        let Pane { to, pane, policy } = *self;
        let capture = tmux::capture(pane).await.or_else(|error| blocked(error.to_string()))?;
        // The process is checked last, as it is what the guard cannot check.
        if running(to)?.leader != capture.pid {
            return blocked("its process is no longer in that pane");
        }
        if !process::is_in_foreground(to.process.pid).unwrap_or(false) {
            return blocked("another program has the keyboard in its pane");
        }
        let diversions = [
            (capture.in_mode, "its pane is in copy mode or another tmux mode"),
            (capture.synchronised, "its pane is synchronised with others"),
            (capture.input_off, "its pane has input turned off"),
        ];
        if let Some((_, reason)) = diversions.iter().find(|(applies, _)| *applies) {
            return blocked(*reason);
        }
        let (engine, dialect) = (to.engine, policy.dialect(to.engine));
        let view = engine::named(engine).view(&capture.screen, dialect);
        Ok(CheckedPane { capture, view, engine, dialect })
    }
}

/// Why this view takes no text.
pub fn in_the_way(view: &View) -> Obstacle {
    let reason = match view {
        View::Prompt { .. } => "its input box holds a draft",
        View::LimitMenu { .. } | View::Dialog(_) => "a dialog is open in its pane",
        View::Covered(reason) => reason,
        View::Aside => return Obstacle::Unusable(ASIDE.into()),
        View::Unrecognised => {
            return Obstacle::Unusable("its screen shows no input box that is recognised".into());
        }
    };
    Obstacle::Blocked(reason.into())
}
