//! The vocabulary that every other module speaks. Nothing here does I/O.

mod action;
mod alert;
mod amount;
mod budget;
mod ceiling;
mod command;
mod ids;
mod mail;
mod member;
mod memory;
mod need;
pub mod prose;
mod sighting;
mod span;
mod spend;
mod stamp;
pub mod text;
pub mod when;
mod word;

pub use action::{Action, Decision, Entry, Job};
pub use alert::{Alert, ChannelHealth, Delivery, Notice, Posted};
pub use amount::{Amount, Gauge};
pub use budget::Budget;
pub use ceiling::{Ceiling, Ending, Enforced, Launch, Order, Restraint, Scope};
pub use command::{Caller, Command, Denial, Done, Effect, Exit, Target};
pub use ids::{
    ChannelId, DeliveryId, MailId, NeedId, PaneId, PaneRef, ProcessId, SessionId, SessionKey,
};
pub use mail::{Hold, Mail, Obstacle, Outcome, Purpose, Report, Stage};
pub use member::{
    Bound, Chore, EndState, Expulsion, Farewell, Life, Means, Member, Membership, Roll, Stint,
    Stints, Warrant,
};
pub use memory::{
    Departure, Fleet, Incident, Memory, Outage, Pause, Plan, Presence, Revival, Session,
};
pub use need::{Need, NeedFields, NeedKind};
pub use sighting::{
    Account, Activity, Billing, EngineName, Failure, Fault, Heard, Loss, Observation, OwnResume,
    Question, Rest, Route, Sighting, State,
};
pub use span::Span;
pub use spend::{Charge, Conversation, Particulars, Spend, Tallies, Tally, Tariff, Usage, dollars};
pub use stamp::Stamp;
pub use word::nearest;
pub(crate) use word::words;
