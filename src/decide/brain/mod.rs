//! The supervising session.

pub mod duty;
pub mod heartbeat;
pub mod restart;
pub mod setup;
