//! What waits for a person: opening and closing it, escalating it, and answering it.

pub mod activity;
pub mod answer;
pub mod dialog;
pub mod escalate;
pub mod go_on;
mod lead_in;
pub mod reconcile;
pub mod thread;
