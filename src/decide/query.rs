//! What a view or the daemon may ask about the memory. None of it changes anything.

pub use super::brain::duty::{fit as brain_fitness, on_duty as brain_on_duty};
pub use super::ceiling::fate::of as fate;
pub use super::ceiling::leak::WINDOW as REPLY_WINDOW;
pub use super::ceiling::leave::{could_cross, refusal as request_refusal};
pub use super::ceiling::reserve::of as reserve_of;
pub use super::ceiling::scope::{
    Spending, covered, covers, headroom, in_force, of as scope_of, starts, subject_of,
};
pub use super::ceiling::shared::set_aside;
pub use super::ceiling::stop::is_wanted as is_stop_wanted;
pub use super::command::{refusal, stays_at_home};
pub use super::hub::state::of as host_state;
pub use super::notify::claim::{Addressee, addressee, is_list, of as claim};
pub use super::notify::lists::of as chat_list;
pub use super::openfleet::by_hand::person_only;
pub use super::openfleet::ledger::widen as widen_periods;
