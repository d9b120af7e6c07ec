//! The one way in which text, or an answer, reaches a session, whoever it is from.
//!
//! The gate takes the first of the session's routes that can do what is wanted, and the route checks
//! what only the machine can tell. Before each step that reaches the session it asks the loop for
//! leave, which the loop grants only after it has read the engine's files again and recorded the step.

use super::route::{self, Permit, Unsent};
use crate::model::{Ability, AnswerOrder, Obstacle, Recipient, SendOrder, SendStep};
use crate::policy::Policy;

/// Returns the last step, or `None` if leave was refused. `is_begun` is set for a send that an
/// earlier attempt, or an earlier daemon, left half done.
pub async fn send(
    order: &SendOrder,
    is_begun: bool,
    policy: &Policy,
    permit: &Permit,
) -> Option<SendStep> {
    let sent = match route::open(&order.to, Ability::Send, policy) {
        Ok(route) if is_begun => route.finish(&order.text, permit).await,
        Ok(route) => route.send(&order.text, permit).await,
        Err(why) => Err(Obstacle::Blocked(why).into()),
    };
    match sent {
        Ok(step) => Some(step),
        Err(Unsent::Refused(obstacle)) => Some(SendStep::Refused(obstacle)),
        Err(Unsent::NoLeave) => None,
    }
}

/// Makes the checks of `send`, and sends nothing.
pub async fn rehearse(to: &Recipient, policy: &Policy) -> Result<(), Obstacle> {
    route::open(to, Ability::Send, policy).map_err(Obstacle::Blocked)?.check().await
}

/// The error is why the answer was not sent.
pub async fn answer(order: &AnswerOrder, policy: &Policy, permit: &Permit) -> Result<(), String> {
    route::open(&order.to, Ability::Answer, policy)?.answer(order, permit).await
}
