//! Alerts on a phone, and answers from one.

mod delivery;
mod lost_taps;
mod manners;
mod ntfy;
mod one_way;
mod refusals;
mod setup;
mod telegram;

use fleet_atc::channel::{self, Message};
use fleet_atc::model::{Alert, Posted, Presentation};
use fleet_atc::policy::Policy;
use jiff::{Timestamp, tz::TimeZone};

/// What an agent could write to get out of being text.
const NASTY: &str = "<!channel> @everyone <@1> ``` *bold* [a](https://evil.example) /stop & 😀";

fn policy(text: &str) -> Policy {
    Policy::parse(text, "/nowhere".as_ref(), TimeZone::UTC).unwrap()
}

/// One attempt, from this process, through the channel of this entry.
fn post(entry: &str, alert: &Alert, presentation: &Presentation) -> Posted {
    let message = Message { id: "msg_1", host: "dev", at: Timestamp::now(), alert, presentation };
    let policy = policy(entry);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(channel::post(&policy.settings.channels[0], &message, &policy))
}
