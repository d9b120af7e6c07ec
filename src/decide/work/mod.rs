//! Goals and sequences.

use crate::decide::pass::Pass;
use crate::decide::want::Wants;
use crate::model::{Caller, Denial, Effect, Mail, Memory, Outcome, WorkCommand, WorkResult};

pub fn command(
    _: &mut Pass,
    _: &mut Memory,
    _: Caller,
    command: WorkCommand,
) -> Result<Effect, Denial> {
    match command {}
}

pub fn result(_: &mut Pass, _: &mut Memory, result: WorkResult) {
    match result {}
}

pub fn settled(_: &mut Pass, _: &mut Memory, _: &Mail, _: &Outcome) {}

pub fn update(_: &mut Pass, _: &mut Memory) {}

pub fn wants(_: &mut Pass, _: &Memory, _: &mut Wants) {}
