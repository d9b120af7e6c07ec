//! What the verbs see: read models, made from the memory without changing it. The JSON that scripts
//! rely on is defined here.

pub mod chat;
pub mod cost;
pub mod explain;
pub mod hosts;
mod limits;
pub mod members;
pub mod need;
mod overview;
pub mod pages;
mod quota;
pub mod report;
mod session;
mod source;

pub use limits::*;
pub use overview::*;
pub use quota::{QuotaView, describe_quotas};
pub use session::*;
pub use source::{Source, stamp};
