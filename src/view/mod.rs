//! What the verbs see: read models, made from the memory without changing it. The JSON that scripts
//! rely on is defined here.

mod limits;
pub mod members;
mod overview;
pub mod report;
mod session;
mod source;

pub use limits::*;
pub use overview::*;
pub use session::*;
pub use source::{Source, stamp};
