//! Checks the form of each webhook secret that a command gives. The policy's warnings cover the rest.

use super::Findings;
use crate::channel;
use crate::policy::{Policy, Secret, Way};

pub async fn check(findings: &mut Findings, policy: &Policy) {
    for channel in policy.channels() {
        if let Way::Webhook { secret: Some(secret @ Secret::Command(_)), .. } = &channel.way
            && let Ok(value) = channel::reveal(secret, policy).await
            && let Some(warning) = channel.key_warning(&value)
        {
            findings.warn("policy", warning, "change it here and at the receiver");
        }
    }
}
