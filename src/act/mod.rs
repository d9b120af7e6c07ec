//! Carries out actions. Each runs beside the loop, and reports back to it.

pub mod check;
pub mod gate;
pub mod launch;
pub mod members;
pub mod queue;
mod route;
pub mod stop;

pub use route::Permit;

use crate::channel::{self, Message};
use crate::model::{Delivery, Posted};
use crate::policy::Policy;

/// Makes one attempt at a delivery from the outbox.
pub async fn push(delivery: &Delivery, policy: &Policy) -> Posted {
    let Some(channel) = policy.channel(&delivery.channel) else {
        return Posted::Rejected("the channel is no longer in the policy".into());
    };
    let (host, Delivery { message_id, at, alert, presentation, .. }) = (policy.sender(), delivery);
    let message = Message { id: message_id, host: &host, at: *at, alert, presentation };
    channel::post(channel, &message, policy).await
}
