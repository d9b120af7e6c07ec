//! What this host makes of the others: who is there, the limit that they share, and their silences.

mod hosts;
mod limit;
pub mod silence;
pub mod state;
#[cfg(test)]
mod tests;

use crate::decide::ceiling::shared;
use crate::decide::pass::Pass;
use crate::model::{Hub, HubSighting, Memory};

/// Follows the policy. A hub that has only moved to another address is the same hub.
pub fn configure(pass: &Pass, memory: &mut Memory) {
    let url = pass.policy.settings.hub.url.as_ref().map(ToString::to_string);
    if url.is_some() != memory.hub.is_joined() {
        shared::keep_own_part(memory);
        memory.hub = Hub::default();
    }
    (memory.hub.name, memory.hub.url) = (pass.policy.host, url);
}

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    // A verb's own scan hears nobody.
    let alone = HubSighting::default();
    let seen = pass.observation.hub.as_ref().unwrap_or(&alone);
    hosts::update(pass, memory, seen);
    limit::update(pass, memory, seen);
    silence::of_hub(pass, memory, seen);
}
