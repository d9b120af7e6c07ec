//! Alerts on a phone, and answers from one.

mod delivery;
mod manners;
mod ntfy;
mod one_way;
mod setup;
mod telegram;

/// What an agent could write to get out of being text.
const NASTY: &str = "<!channel> @everyone <@1> ``` *bold* [a](https://evil.example) /stop & 😀";
