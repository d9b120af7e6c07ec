//! OpenFleet 0.1: the files that say who answers for an agent, who spawned it and under what
//! ceiling. Other programs write the same files at the same time, with no lock.

mod admit;
mod fleet;
mod fold;
pub mod herd;
mod home;
pub mod hook;
pub mod install;
mod json;
mod ledger;
mod lineage;
mod marks;
mod record;
mod roll;
mod seat;
mod succeed;
mod terms;
pub mod tree;
mod write;

pub use fleet::{Fleet, Shared};
pub use home::{Home, SYSOP, checked};
pub use json::{Object, present, stamp};
pub use ledger::Line;
pub use marks::{Mark, Turn};
pub use record::Facts;
pub use seat::{Seating, Seats};
pub use terms::{Approvals, Terms, plain};
