//! Gets a fleet of unattended coding agents through the night.
//!
//! One loop owns the state: [`observe`], [`decide`], record in the [`store`], then [`act`].
//! `docs/architecture.md` says which module may import which.

pub mod act;
pub mod channel;
pub mod cli;
pub mod control;
pub mod daemon;
pub mod decide;
pub mod engine;
pub mod host;
pub mod hub;
pub mod model;
pub mod observe;
pub mod openfleet;
pub mod policy;
pub mod queue;
pub mod service;
pub mod store;
pub mod view;
