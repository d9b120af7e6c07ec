//! Which sessions there are, who started them, and whether they, the person and the machine are there.

pub mod clock;
pub mod lineage;
pub mod liveness;
pub mod presence;
pub mod quota;
pub mod sleep;
pub mod track;
