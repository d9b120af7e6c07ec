//! Which sessions there are, who started them, and whether they, the person and the machine are there.

pub mod clock;
pub mod lineage;
pub mod liveness;
mod names;
pub mod presence;
pub mod quota;
pub mod rest;
pub mod sleep;
pub mod track;
