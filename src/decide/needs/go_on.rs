//! Go on.

use crate::decide::pass::Pass;
use crate::model::Memory;

pub fn update(_: &mut Pass, _: &mut Memory) {}
