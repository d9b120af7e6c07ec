//! Gives a budget that is used up a quarter more, and a deadline that has passed another hour. Each
//! makes a new ceiling in place of the old, whose need then closes, so one alert raises it only once.
//! A fleet's ceilings are in its ledgers, where only `fleet cap` changes them.

use rust_decimal::Decimal;

use super::limit;
use super::scope::{self, Spending};
use super::shared::{self, Edit};
use crate::decide::pass::Pass;
use crate::model::{Budget, Ceiling, CeilingId, Event, Memory, Span};

const ANOTHER: Span = Span::hours(1);

/// The ceiling with a quarter more, unless that much has been spent too.
pub fn raised(pass: &Pass, memory: &Memory, id: &CeilingId) -> Option<Ceiling> {
    let mut in_force = scope::in_force(memory, pass.policy, pass.now).into_iter();
    let ceiling = in_force.find(|it| it.id == *id && pass.now < it.ends)?;
    let budget = match ceiling.budget? {
        Budget::Usd(usd) => Budget::Usd(usd.checked_mul(Decimal::new(125, 2))?),
        Budget::Tokens(tokens) => Budget::Tokens(tokens.checked_add(tokens.div_ceil(4))?),
    };
    let spending = Spending::new(memory, &pass.observation.tallies, pass.policy);
    let raised = Ceiling { budget: Some(budget), ..ceiling };
    let gauge = shared::gauge(&memory.hub, &raised, spending.under(&raised).unwrap_or_default())?;
    (!gauge.is_reached(100)).then_some(raised)
}

/// Puts what `raised` gave in force. What has been spent still counts.
pub fn budget(pass: &mut Pass, memory: &mut Memory, ceiling: Ceiling) -> String {
    let subject = scope::subject(&ceiling.scope, memory, pass.policy);
    let terms = limit::terms(pass, &ceiling);
    let period = if ceiling.is_daily() { " until midnight" } else { "" };
    match (&ceiling.id, ceiling.budget) {
        (CeilingId::Daily(scope, day, before), Some(budget)) => {
            let raised = &mut memory.ceilings.raised;
            raised.retain(|id, _| matches!(id, CeilingId::Daily(_, its, _) if its == day));
            let is_earlier = |(id, to): &(&CeilingId, &Budget)| {
                *to == before && matches!(id, CeilingId::Daily(its, ..) if its == scope)
            };
            let earlier = Vec::from_iter(raised.iter().filter(is_earlier).map(|it| it.0.clone()));
            raised.extend(earlier.into_iter().chain([ceiling.id.clone()]).map(|id| (id, budget)));
        }
        _ => renew(pass, memory, ceiling),
    }
    let done = format!("The budget for {subject} is now {terms}{period}.");
    pass.log(None, Event::Limit(&done));
    done
}

/// The limit that ended at this deadline, with an hour from now, unless another has taken its place.
pub fn extended(pass: &Pass, memory: &Memory, id: &CeilingId) -> Option<Ceiling> {
    let lapsed = memory.ceilings.lapsed.iter().find(|it| it.id == *id)?;
    let is_replaced = memory.ceilings.limits.iter().any(|it| it.scope == lapsed.scope);
    let ends = pass.now + ANOTHER;
    (!is_replaced).then(|| Ceiling { deadline: Some(ends), ends, ..lapsed.clone() })
}

/// Puts what `extended` gave in force, with any budget that it had, and frees its sessions.
pub fn deadline(pass: &mut Pass, memory: &mut Memory, ceiling: Ceiling) -> String {
    let subject = scope::subject(&ceiling.scope, memory, pass.policy);
    let done = format!("The deadline for {subject} is now {}.", pass.clock(ceiling.ends));
    pass.log(None, Event::Limit(&done));
    limit::lift(pass, memory, |it| it.hold().is_some_and(|hold| hold.ceiling == ceiling.id));
    memory.ceilings.lapsed.retain(|it| it.id != ceiling.id);
    renew(pass, memory, ceiling);
    done
}

fn renew(pass: &Pass, memory: &mut Memory, limit: Ceiling) {
    memory.ceilings.limits.retain(|it| it.scope != limit.scope);
    shared::note(pass, &mut memory.hub, &limit.scope, Edit::Raised);
    let id = CeilingId::Limit(limit.scope.clone(), pass.now);
    memory.ceilings.limits.push(Ceiling { id, ..limit });
}
