//! The one way in which text, or an answer, reaches a session, whoever it is from.
//!
//! The gate takes the first of the session's routes that can do what is wanted, and the route checks
//! what only the machine can tell. One that turns out to be unusable gives way to the next.
//! Before each step that reaches the session it asks the loop for leave, which the loop grants only
//! after it has read the engine's files again and recorded the step.

use std::time::{Duration, Instant};

use super::route::{self, Permit, Unsent};
use crate::model::{Ability, AnswerOrder, Obstacle, Recipient, SendOrder, SendStep};
use crate::policy::Policy;

/// A plugin hears of a dialog this soon after the session's files have told of it.
const KNOWN_WITHIN: Duration = Duration::from_secs(2);

/// Returns the last step, or `None` if leave was refused. `is_begun` is set for a send that an
/// earlier attempt, or an earlier daemon, left half done.
pub async fn send(
    order: &SendOrder,
    is_begun: bool,
    policy: &Policy,
    permit: &Permit,
) -> Option<SendStep> {
    let mut reasons = Vec::new();
    for route in route::for_text(&order.to, &order.text, policy) {
        let sent = match is_begun {
            true => route.finish(&order.text, permit).await,
            false => route.send(&order.text, permit).await,
        };
        match sent {
            Ok(step) => return Some(step),
            Err(Unsent::Refused(Obstacle::Unusable(why))) => reasons.push(why),
            Err(Unsent::Refused(obstacle)) => return Some(SendStep::Refused(obstacle)),
            Err(Unsent::NoLeave) => return None,
        }
    }
    Some(SendStep::Refused(none_usable(&order.to, Ability::Send, reasons)))
}

/// Makes the checks of `send`, and sends nothing.
pub async fn rehearse(to: &Recipient, policy: &Policy) -> Result<(), Obstacle> {
    let mut reasons = Vec::new();
    for route in route::all(to, Ability::Send, policy) {
        match route.check().await {
            Err(Obstacle::Unusable(why)) => reasons.push(why),
            checked => return checked,
        }
    }
    Err(none_usable(to, Ability::Send, reasons))
}

fn none_usable(to: &Recipient, ability: Ability, reasons: Vec<String>) -> Obstacle {
    Obstacle::Blocked(if reasons.is_empty() {
        route::lack(to, ability)
    } else {
        reasons.join(", and ")
    })
}

/// The error is why the answer was not sent.
pub async fn answer(order: &AnswerOrder, policy: &Policy, permit: &Permit) -> Result<(), String> {
    let began = Instant::now();
    let route = loop {
        let mut routes = route::all(&order.to, Ability::Answer, policy);
        if let Some(knows) = routes.find(|it| it.can_answer(order)) {
            break knows;
        }
        let first = route::open(&order.to, Ability::Answer, policy)?;
        if began.elapsed() >= KNOWN_WITHIN {
            break first;
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    };
    route.answer(order, permit).await
}

/// Interrupts a turn that hangs, by a route that could then take its retry.
pub async fn unstick(to: &Recipient, retry: Option<&str>, policy: &Policy) -> Result<(), String> {
    let mut reasons = Vec::new();
    for route in route::all(to, Ability::Interrupt, policy) {
        match route.prepare_retry(retry).await {
            Ok(()) => return route.unstick().await,
            Err(Obstacle::Unusable(why)) => reasons.push(why),
            Err(obstacle) => return Err(obstacle.to_string()),
        }
    }
    Err(none_usable(to, Ability::Interrupt, reasons).to_string())
}
