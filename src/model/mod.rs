//! The vocabulary that every other module speaks. Nothing here does I/O.

mod action;
mod alert;
mod amount;
mod brain;
mod budget;
mod cadence;
mod ceiling;
pub mod choose;
mod command;
mod damage;
mod dialog;
mod hours;
mod ids;
mod lineage;
mod lookup;
mod mail;
mod member;
mod memory;
mod need;
pub mod prose;
mod queue;
mod session;
mod sighting;
mod span;
mod spend;
mod stamp;
mod stop;
pub mod text;
mod thread;
pub mod when;
mod word;

pub use action::{Action, Decision, Entry, Errand, Job};
pub use alert::{Alert, ChannelHealth, Delivery, Dress, Label, Manner, Notice, Posted, Trial};
pub use amount::{Amount, Gauge};
pub use brain::{Brain, Charter, Pacer, Plea, Tidings};
pub use budget::Budget;
pub use cadence::Cadence;
pub use ceiling::{Breach, Ceiling, Launch, Leak, Rebase, Scope};
pub use command::{Caller, Command, Denial, Done, Effect, Exit, Target};
pub use damage::{BadRow, RowKind};
pub use dialog::{Choice, Dialog, Form, Mark, Part, Question, Resolution};
pub use hours::Hours;
pub use ids::{
    ChannelId, DeliveryId, MailId, NeedId, PaneId, PaneRef, ProcessId, SessionId, SessionKey,
};
pub use lineage::{Ancestor, AncestorKind, Origin, Runs};
pub use mail::{Delay, Mail, Obstacle, Outcome, Purpose, Queued, Report, Stage};
pub use member::{
    Bound, Chore, EndState, Farewell, Life, Means, Member, Membership, Roll, Stint, Stints,
    Stretch, Successor, Warrant, is_ahead,
};
pub use memory::{Bulletin, Fleet, Memory, Outage, Pause, Presence};
pub use need::{Need, NeedFields, NeedKind};
pub use queue::{
    Board, Comment, Desk, Handed, Handing, Holder, Matter, Post, QueueJob, QueueKind, QueueState,
    Site, Tie, is_plain_name,
};
pub use session::{Departure, Incident, Metering, Plan, Revival, Session};
pub use sighting::{
    Account, Activity, Address, Billing, Bookmarks, EngineName, Failure, Fault, Heard, Loss,
    Observation, OwnResume, Rest, Route, Sighting, State, Tags,
};
pub use span::Span;
pub use spend::{
    Charge, Conversation, Particulars, Reply, Spend, Tallies, Tally, Tariff, Usage, dollars, float,
};
pub use stamp::Stamp;
pub use stop::{
    End, EndReason, Hold, MemberStop, Stop, StopOrder, StopResult, StopStage, StopStep, Stopped,
};
pub use thread::{Attempt, Body, Button, Inbox, Incoming, Thread};
pub use word::nearest;
pub(crate) use word::words;
