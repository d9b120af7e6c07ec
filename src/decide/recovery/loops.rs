//! Loops.

use crate::decide::pass::Pass;
use crate::decide::want::Wants;
use crate::model::Memory;

pub fn update(_: &mut Pass, _: &mut Memory) {}

pub fn wants(_: &mut Pass, _: &Memory, _: &mut Wants) {}
