//! Text on its way to a session: the mailbox, and the proof that it has arrived.

pub mod confirm;
pub mod mailbox;
pub mod message;
