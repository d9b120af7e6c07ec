//! When the next retry of a transient error is due.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;

use super::case::{Case, Next};
use crate::decide::pass::Pass;
use crate::model::{Failure, Fault, Handling, Purpose, Session, SessionKey, Span, text};

/// A retry that is brought forward is still this long after its error.
const SOONEST: Span = Span::secs(5);
/// One that is due within this time is not worth the one chance of that.
const NEAR: Span = Span::secs(15);
/// A CLI puts a prompt back in its box this soon after its files have told of the interrupt.
const SETTLES: Span = Span::secs(2);

pub fn next(pass: &Pass, case @ Case { session, incident, failure }: Case) -> Next {
    let (retries, max) = (incident.retries, pass.terms(session).max_retries);
    if incident.handling == Handling::Released && (retries < max || !incident.followed) {
        let reason = "continue, now that the outage is over".into();
        return Next::Send { purpose: Purpose::Follow, due: failure.at, reason };
    }
    if retries >= max {
        return Next::Escalate(match retries {
            0 => "retries are turned off (max_retries)".into(),
            _ => format!("still failing after {}", text::counted(retries, "retry", "retries")),
        });
    }
    let (due, early) = match incident.handling {
        Handling::Hastened => {
            (failure.at + SOONEST, ", early, since another session has had a reply")
        }
        _ => (usual_due(pass, case), ""),
    };
    let reason = format!("retry {} of {max}{early}", retries + 1);
    Next::Send { purpose: Purpose::Retry, due, reason }
}

/// A turn that we have brought to rest has done its waiting.
fn usual_due(pass: &Pass, Case { session, incident, failure }: Case) -> Timestamp {
    if session.restart.is_some() {
        return failure.at + SETTLES;
    }
    let wait = pass.terms(session).backoff.after(incident.retries);
    failure.at + wait.times(1.0 + 0.2 * jitter(session.key, failure))
}

/// Brings its next retry forward if its provider, which last replied then, has done so since its error.
pub fn hasten(pass: &Pass, session: &mut Session, output_at: Option<Timestamp>) {
    let is_worth_it = Case::of(session).is_some_and(|case @ Case { incident, failure, .. }| {
        (failure.fault, incident.handling) == (Fault::Transient, Handling::Open)
            && !incident.hastened
            && output_at > Some(failure.at)
            && incident.retries < pass.terms(case.session).max_retries
            && usual_due(pass, case) > pass.now + NEAR
    });
    if let Some(incident) = session.incident.as_deref_mut().filter(|_| is_worth_it) {
        (incident.handling, incident.hastened) = (Handling::Hastened, true);
    }
}

/// From 0 to 1, and the same for one error on every pass and after a restart.
fn jitter(key: SessionKey, failure: &Failure) -> f64 {
    let mut hasher = DefaultHasher::new();
    (key, &failure.id).hash(&mut hasher);
    (hasher.finish() % 1000) as f64 / 1000.0
}
