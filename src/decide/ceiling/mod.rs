//! Budgets and deadlines: whom each covers, when it is reached, and how its sessions are stopped.

pub mod alerts;
pub mod fate;
pub mod hold;
pub mod leak;
pub mod leave;
pub mod limit;
pub mod raise;
pub mod reserve;
pub mod scope;
pub mod shared;
pub mod stop;
pub mod stop_result;
pub mod unmetered;
pub mod warn;

use crate::decide::pass::Pass;
use crate::model::{Ceiling, Gauged, Hold, Memory};
use scope::{Spending, in_force};

/// Warns of the ceilings that are near, and holds the sessions under those that are reached. Returns
/// all that are in force, `others` among them, and a hold for each that is reached.
pub fn impose(
    pass: &mut Pass,
    memory: &mut Memory,
    others: Vec<Gauged>,
) -> (Vec<Gauged>, Vec<Hold>) {
    limit::rebase(pass, memory);
    if memory.hub.is_joined() {
        let spending = Spending::new(memory, &pass.observation.tallies, pass.policy);
        let own = shared::limit(memory).and_then(|limit| spending.on_this_host(limit));
        shared::update(pass, memory, own);
    }
    let spending = Spending::new(memory, &pass.observation.tallies, pass.policy);
    let gauged = |ceiling: Ceiling| {
        let gauge =
            spending.under(&ceiling).and_then(|it| shared::gauge(&memory.hub, &ceiling, it));
        (ceiling, gauge)
    };
    let own = in_force(memory, pass.policy, pass.now).into_iter().map(gauged);
    let ceilings: Vec<_> = own.chain(others).collect();
    let silent = unmetered::find(&spending, &ceilings);
    unmetered::update(pass, memory, &silent);
    warn::update(pass, memory, &ceilings);
    let reached = hold::update(pass, memory, &ceilings);
    reserve::update(pass, memory);
    (ceilings, reached)
}

/// Stops whatever spends under a hold.
pub fn enforce(pass: &mut Pass, memory: &mut Memory, reached: &[Hold]) {
    hold::inherit(pass, memory);
    limit::expire(pass, memory);
    leak::update(pass, memory, reached);
    stop::update(pass, memory);
    reserve::carry_on(pass, memory);
}
