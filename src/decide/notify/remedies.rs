//! Remedies.

use crate::decide::pass::Pass;
use crate::decide::want::Wants;
use crate::model::Memory;

pub fn update(_: &mut Pass, _: &mut Memory) {}

pub fn drop_dismissed(_: &mut Memory, _: &mut Wants) {}
