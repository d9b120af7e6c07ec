//! The vocabulary that every other module speaks. Nothing here does I/O.

mod action;
mod brain;
mod ceiling;
mod command;
mod damage;
mod engine;
mod event;
mod hub;
mod memory;
mod need;
mod outage;
mod queue;
mod quota;
mod send;
mod session;
mod units;
mod work;

pub use action::*;
pub use brain::*;
pub use ceiling::*;
pub use command::*;
pub use damage::*;
pub use engine::*;
pub use event::*;
pub use hub::*;
pub use memory::*;
pub use need::*;
pub use outage::*;
pub use queue::*;
pub use quota::*;
pub use send::*;
pub use session::*;
pub use units::*;
pub use work::*;
