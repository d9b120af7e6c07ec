//! When a session's screen is worth a look, and what is kept of one.

use jiff::Timestamp;

use super::asked::Reader;
use super::digest::{Digest, SETTLE};
use super::screen;
use super::session::Session;
use crate::engine::{View, World};
use crate::host::screen::Screen;
use crate::model::{EngineName, Question, Span};

/// Looks in a row that must fail before a layout counts as strange, and not as a redraw.
pub const MISSES: u8 = 3;

/// The screen follows the registry by a moment.
const REDRAW: Span = Span::millis(300);

const DRAWN: Span = Span::millis(100);

#[derive(Debug)]
pub struct Glance {
    pub at: Timestamp,
    /// Since when it has shown this.
    pub since: Timestamp,
    pub view: View,
    pub banners: Vec<String>,
    pub is_working: bool,
    pub waits_for_lead: bool,
    pub misses: u8,
}

impl Glance {
    /// It shows the input box, and no sign of a turn.
    pub fn is_calm(&self) -> bool {
        matches!(self.view, View::Prompt { .. }) && !self.is_working
    }
}

impl Session {
    /// The last time that any of its files said something new of its own turn.
    pub fn changed_at(&self) -> Timestamp {
        let latest = self.last_message_at().max(self.prompted_at());
        latest.map_or(self.status_since(), |at| at.max(self.status_since()))
    }

    /// The last look at its screen, if that was drawn since then.
    pub fn fresh_glance(&self) -> Option<&Glance> {
        self.live.glance.as_ref().filter(|glance| glance.at >= self.changed_at() + REDRAW)
    }

    /// What its screen asks in the present wait.
    pub fn question(&self) -> Option<&Question> {
        self.asked
            .as_ref()
            .filter(|(since, _)| *since == self.status_since())
            .map(|(_, question)| question)
    }

    /// It has just begun to wait, and its screen does not say for what yet.
    pub fn awaits_dialog(&self, now: Timestamp) -> bool {
        let since = self.status_since();
        self.status() == Some("waiting")
            && self.question().is_none()
            && (since - SETTLE..since + SETTLE).contains(&now)
    }

    /// A session that is understood from its files has its screen read once, and then only for the
    /// words of a dialog.
    pub fn wants_screen(&self, now: Timestamp) -> bool {
        let glance = self.live.glance.as_ref();
        let older_than = |span: Span| glance.is_none_or(|glance| now > glance.at + span);
        let redrawn_at = self.status_since() + REDRAW;
        let outdated = now >= redrawn_at && glance.is_none_or(|glance| glance.at < redrawn_at);
        let headless = self.parked_job().is_some() || self.is_one_shot();
        match self.status() {
            _ if headless || self.live.facts.as_ref().is_none_or(|facts| facts.stopped) => false,
            _ if self.is_in_team() => {
                let redrawn_at = self.changed_at() + REDRAW;
                let is_over = self.digest().and_then(Digest::over_at).is_some();
                let is_calm = glance.is_some_and(Glance::is_calm);
                (now >= redrawn_at && self.fresh_glance().is_none())
                    || older_than(Span::secs(if is_over && is_calm { 15 } else { 1 }))
            }
            Some("busy") => false,
            Some("waiting") if self.awaits_dialog(now) => {
                now >= self.status_since() + DRAWN && older_than(DRAWN)
            }
            // One prompt or page can follow another with no change in the registry.
            Some("waiting") => {
                let is_paged =
                    self.question().and_then(|it| it.dialog.as_ref()).is_some_and(|it| it.paged);
                let is_lively = is_paged
                    || now < self.status_since() + Span::secs(5)
                    || self.open_calls().nth(1).is_some();
                outdated || older_than(Span::secs(if is_lively { 1 } else { 15 }))
            }
            None => older_than(Span::secs(5)),
            Some(_) if self.live.known_layout => outdated && self.transcript.is_none(),
            Some(_) if glance.is_some_and(|glance| glance.misses < MISSES) => {
                older_than(Span::secs(2))
            }
            Some(_) => outdated || (glance.is_some() && older_than(Span::secs(15))),
        }
    }

    pub fn show(&mut self, screen: &Screen, world: &World) {
        let dialect = world.policy.dialect(EngineName::ClaudeCode);
        let (view, banners) = (screen::view(screen, dialect), screen::banners(screen, dialect));
        if self.status() == Some("waiting") {
            let since = self.status_since();
            let reader =
                Reader { dialect, redactor: &world.policy.redactor, config: &self.config, since };
            let asked = reader.read(screen, self.open_calls(), self.question().cloned());
            self.asked = asked.map(|question| (since, question));
        }
        let before = self.live.glance.take();
        let missed = view == View::Unrecognised && matches!(self.status(), Some("idle" | "shell"));
        let misses = before.as_ref().map_or(0, |glance| glance.misses).saturating_add(1);
        let kind = std::mem::discriminant;
        let is_working =
            matches!(&view, View::Prompt { rows, .. } if screen::is_working(screen, rows, dialect));
        let waits_for_lead =
            screen.lines().any(|row| dialect.matches(|it| &it.waits_for_lead, row));
        let same = before.filter(|it| {
            (kind(&it.view), &it.banners, it.is_working, it.waits_for_lead)
                == (kind(&view), &banners, is_working, waits_for_lead)
        });
        self.live.known_layout |= matches!(view, View::Prompt { .. });
        self.live.glance = Some(Glance {
            at: world.now,
            since: same.map_or(world.now, |glance| glance.since),
            misses: if missed { misses } else { 0 },
            view,
            banners,
            is_working,
            waits_for_lead,
        });
    }
}
