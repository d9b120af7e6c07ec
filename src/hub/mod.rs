//! The hub, a NATS server with JetStream, and one host's link to it. Nothing is kept there that its
//! writer could not write again. `docs/hosts.md` lists the subjects and the keys.

mod beats;
mod calls;
mod certificate;
mod connect;
pub mod invite;
mod keys;
mod lease;
mod ledgers;
mod link;
mod once;
mod publish;
mod receive;
pub mod server;
mod shared;
mod ssh;

pub use calls::{Call, CallError};
pub use connect::{Connection, Login};
pub use lease::{Listening, address};
pub use link::Link;
pub use shared::{News, Page};

/// Goes up with any change to what hosts say to each other. A host of another is left out, with a problem.
pub const PROTOCOL: u32 = 1;
