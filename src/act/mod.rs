//! Carries out actions. Each runs beside the loop, and reports back to it.

pub mod gate;
mod inspect;
pub mod members;
mod socket;
pub mod stop;
mod typing;

use crate::channel::{self, Message};
use crate::model::{Delivery, Posted};
use crate::policy::Policy;

/// Makes one attempt at a delivery from the outbox.
pub async fn post(delivery: &Delivery, policy: &Policy) -> Posted {
    let Some(channel) = policy.channels().find(|channel| channel.id() == delivery.channel) else {
        return Posted::Rejected("the channel is no longer in the policy".into());
    };
    let host = crate::host::name();
    let message =
        Message { id: &delivery.message_id, host: &host, at: delivery.at, alert: &delivery.alert };
    channel::post(channel, &message, policy).await
}
