//! Nested swarms first: no member is stopped while one in a swarm below its own has yet to be.

use std::collections::HashSet;

use crate::model::Membership;

/// The places above the members that have yet to be stopped.
#[derive(Default)]
pub struct Pending<'a>(HashSet<(&'a str, &'a [String])>);

impl<'a> Pending<'a> {
    pub fn add(&mut self, place: &'a Membership) {
        self.0.extend((0..place.swarms.len()).map(|depth| (&*place.fleet, &place.swarms[..depth])));
    }

    pub fn is_below(&self, place: &Membership) -> bool {
        self.0.contains(&(&*place.fleet, &place.swarms[..]))
    }
}
