//! OpenFleet's members: their ledgers, their ceilings, and their stops.

pub mod by_hand;
pub mod end;
pub mod ledger;
pub mod member_stop;
pub mod nesting;
