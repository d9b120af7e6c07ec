//! Values with a form of their own: ids, money, times and text.

mod amount;
mod budget;
mod cadence;
mod copy_on_write;
mod hours;
mod ids;
mod reserve;
mod span;
mod spend;
mod stamp;
pub mod text;
pub mod when;
mod word;

pub use amount::*;
pub use budget::*;
pub use cadence::*;
pub use copy_on_write::*;
pub use hours::*;
pub use ids::*;
pub use reserve::*;
pub use span::*;
pub use spend::*;
pub use stamp::*;
pub use word::*;
