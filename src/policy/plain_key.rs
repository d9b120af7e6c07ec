//! Warns of a webhook secret that is not in the form of Standard Webhooks.

use super::secret::KEY_PREFIX;
use super::{Channel, Policy, Secret, Way};

impl Channel {
    /// For a webhook whose secret has this value. Its receiver may rely on the signature as it is,
    /// so this is no error.
    pub fn key_warning(&self, value: &str) -> Option<String> {
        let value = value.trim_start_matches('\u{feff}').trim();
        (!value.is_empty() && !value.starts_with(KEY_PREFIX)).then(|| {
            format!(
                "{} signs with plain text, which Standard Webhooks libraries read as base64, so they reject its signatures; run `fleet-atc policy secret` for a form that they take",
                self.label()
            )
        })
    }
}

impl Policy {
    /// No command is run for this, since it may prompt or hang; `doctor` runs those.
    pub(super) fn key_warnings(&self) -> impl Iterator<Item = String> {
        self.channels().filter_map(|channel| {
            let Way::Webhook { secret: Some(secret), .. } = &channel.way else { return None };
            channel.key_warning(&match secret {
                Secret::Literal(value) => value.clone(),
                Secret::Env(name) => std::env::var(name).ok()?,
                Secret::File(file) => {
                    let path = Some(self.path(&file.0)).filter(|path| path.is_file())?;
                    crate::host::file::read_text(&path).ok()?
                }
                Secret::Command(_) => return None,
            })
        })
    }
}
