//! What goes to a person, when and by which channel, and what comes back.

pub mod buttons;
pub mod chat;
pub mod claim;
pub mod fallback;
pub mod inbox;
pub mod lists;
pub mod lost_taps;
pub mod outbox;
pub mod problems;
pub mod push;
pub mod remedies;
pub mod report;
pub mod taps;
pub mod topic;
