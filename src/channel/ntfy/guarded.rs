//! The buttons that only the person may press. Each posts what reads as text, so that the server is
//! asked again, when the tap comes in, whether a stranger could have sent it.

use jiff::Timestamp;

use super::{Server, replies};
use crate::channel::{Listened, ReplySink};
use crate::model::{Body, Incoming};

/// What such a button posts, before its token.
pub const TAP: &str = "fleet-atc-private:";

struct Taps<'a, S>(&'a S);

pub async fn listen(server: Server, since: Timestamp, sink: &impl ReplySink) -> Listened {
    replies::listen(server, since, &Taps(sink)).await
}

impl<S: ReplySink> ReplySink for Taps<'_, S> {
    fn connected(&self) {
        self.0.connected();
    }

    fn has_heard(&self, id: &str) -> bool {
        self.0.has_heard(id)
    }

    async fn hear(&self, mut incoming: Incoming) -> Result<(), String> {
        if let Body::Text { text, .. } = &incoming.body
            && let Some(token) = text.trim().strip_prefix(TAP)
        {
            incoming.body = Body::Tap(token.into());
        }
        self.0.hear(incoming).await
    }
}
