//! Gets a session past an error, or says that a person has to.

pub mod case;
pub mod context;
pub mod elsewhere;
pub mod errors;
pub mod hang;
pub mod incident;
pub mod loops;
pub mod outage;
pub mod plan;
pub mod resend;
pub mod restart;
pub mod retry;
pub mod stagger;
pub mod usage_limit;
