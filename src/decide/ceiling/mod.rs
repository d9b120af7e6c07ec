//! Budgets and deadlines: whom each covers, when it is reached, and how its sessions are stopped.

pub mod alerts;
mod hold;
mod leak;
pub mod limit;
pub mod members;
mod scope;
pub mod stop;
mod unmetered;
mod warn;

pub use leak::WINDOW;
pub use scope::{Spending, covered, covers, headroom, in_force, scope, starts, subject};

use super::Pass;
use crate::model::{Ceiling, Gauge, Memory, Observation};

pub fn update(pass: &mut Pass, memory: &mut Memory, observation: &Observation) {
    limit::rebase(pass, memory, observation);
    let spending = Spending::new(memory, &observation.tallies, pass.policy);
    let gauged = |ceiling: Ceiling| {
        let spend = spending.under(&ceiling);
        let gauge = ceiling.budget.zip(spend).map(|(budget, spend)| Gauge::new(budget, spend));
        (ceiling, gauge)
    };
    let own = in_force(memory, pass.policy, pass.now).into_iter().map(gauged);
    let ceilings: Vec<_> = own.chain(super::members::ceilings(observation)).collect();
    let silent = unmetered::find(pass, memory, &spending, &ceilings);
    unmetered::update(pass, memory, &silent, observation.counting);
    warn::update(pass, memory, &ceilings);
    let reached = hold::update(pass, memory, &ceilings, observation.counting);
    members::hold(pass, memory, observation, &reached);
    hold::inherit(pass, memory);
    limit::expire(pass, memory);
    leak::update(pass, memory, observation, &reached);
    stop::update(pass, memory, observation);
    members::dispatch(pass, memory, observation, &reached);
    pass.out.ceilings = ceilings;
}
