//! Warns of a webhook secret that is not in the form of Standard Webhooks.

use super::reveal::stored;
use super::secret::KEY_PREFIX;
use super::{Channel, Endpoint, Policy};

impl Channel {
    /// For a webhook whose secret has this value. Its receiver may rely on the signature as it is,
    /// so this is no error.
    pub fn key_warning(&self, value: &str) -> Option<String> {
        let label = self.label();
        (!value.starts_with(KEY_PREFIX)).then(|| format!(
            "{label} signs with plain text, which Standard Webhooks libraries read as base64, so they reject its signatures; run `fleet-atc policy secret` for a form that they take"
        ))
    }
}

impl Policy {
    /// A secret that comes from a command is left to `doctor`.
    pub(super) fn key_warnings(&self) -> impl Iterator<Item = String> {
        self.channels().filter_map(|channel| {
            let Endpoint::Webhook { secret, .. } = &channel.endpoint else { return None };
            channel.key_warning(&stored(secret.as_ref()?, self).ok()?)
        })
    }
}
