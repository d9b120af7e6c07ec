//! Carries out actions. Each runs beside the loop, and reports back to it.

pub mod answer;
pub mod brain;
mod broker;
mod direct;
pub mod gate;
mod inspect;
mod keyboard;
pub mod members;
pub mod queue;
mod socket;
pub mod stop;
mod typing;

use crate::channel::{self, Message};
use crate::model::{Delivery, Posted};
use crate::policy::Policy;

/// Makes one attempt at a delivery from the outbox.
pub async fn post(delivery: &Delivery, policy: &Policy) -> Posted {
    let Some(channel) = policy.channel(&delivery.channel) else {
        return Posted::Rejected("the channel is no longer in the policy".into());
    };
    let (host, Delivery { message_id, at, alert, dress, .. }) = (crate::host::name(), delivery);
    let message = Message { id: message_id, host: &host, at: *at, alert, dress };
    channel::post(channel, &message, policy).await
}
