//! OpenFleet 0.1: the files that say who answers for an agent, who spawned it and under what
//! ceiling. Other programs write the same files at the same time, with no lock.

mod fleet;
mod fleet_state;
pub mod herd;
mod home;
pub mod hook;
pub mod ledger;
mod ledger_state;
mod lineage;
mod marker;
mod outline;
mod record;
mod session_file;
mod successor;
mod terms;
pub mod tree;
mod write;

pub use fleet::{Blocking, Fleet, SLICE, Shared};
pub use home::{Home, SYSOP, checked, is_safe};
pub use json::{Object, present, stamp};
pub use ledger::Line;
pub use marker::{Marker, MarkerState};
pub use record::Facts;
pub use session_file::{SessionLink, SessionLinks};
pub use terms::{Approvals, Terms, plain};

use crate::host::json;
