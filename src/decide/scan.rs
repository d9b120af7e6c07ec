//! The order in which the rules see an observation. A new rule is one more line here.

use std::collections::BTreeSet;

use super::brain::{heartbeat, restart, setup};
use super::ceiling::alerts;
use super::needs::{activity, dialog, escalate, go_on, reconcile, thread};
use super::notify::{chat, fallback, inbox, lost_taps, outbox, problems, push, remedies, report};
use super::openfleet::{ledger, member_stop};
use super::pass::Pass;
use super::queue::item;
use super::recovery::{context, errors, hang, incident, loops, outage, plan, stagger};
use super::send::{confirm, mailbox};
use super::session::rest::Resting;
use super::session::{clock, lineage, liveness, presence, quota, sleep, track};
use super::want::Wants;
use super::{ceiling, hub, queue, recovery, restore, work};
use crate::model::{Gauged, Heard, Memory, NeedKind, Seen};

/// Brings the sessions and their memberships up to date, and judges nothing.
pub fn identify(pass: &mut Pass, memory: &mut Memory, sightings: &[Seen]) {
    hub::configure(pass, memory);
    context::update(memory);
    let sightings = recovery::restart::observed(pass, memory, sightings);
    track::track(pass, memory, &sightings);
    quota::update(pass, memory, &sightings);
    ledger::enrol(memory, pass.observation);
}

/// Applies every rule. Returns the ceilings in force.
pub fn all(
    pass: &mut Pass,
    memory: &mut Memory,
    resting: &mut Resting,
    heard: &[Heard],
) -> Vec<Gauged> {
    resting.wake(pass, memory);
    if let Some(slept_at) = sleep::update(pass, memory) {
        lost_taps::unheard_since(pass, memory, slept_at);
    }
    clock::remembered(pass, memory);
    let sightings = clock::observed(pass, memory, &pass.observation.sightings);
    identify(pass, memory, &sightings);
    hub::update(pass, memory);
    quota::share(pass, memory);
    setup::bind(pass, memory);
    presence::update(pass, memory);
    // A send is counted against its error before a newer error can take that one's place.
    for (mail, outcome) in confirm::settle(pass, memory, heard) {
        work::settled(pass, memory, &mail, &outcome);
        chat::report(pass, memory, &mail, &outcome);
    }
    incident::update(pass, memory);

    // A ceiling outranks every send.
    let (ceilings, reached) = ceiling::impose(pass, memory, ledger::ceilings(pass.observation));
    member_stop::hold(pass, memory, &reached);
    ceiling::enforce(pass, memory, &reached);
    member_stop::dispatch(pass, memory, &reached);
    ledger::report(pass, memory);

    restart::update(pass, memory);
    liveness::revive(pass, memory);
    queue::update(pass, memory);
    loops::update(pass, memory);
    hang::update(pass, memory);
    outage::update(pass, memory);
    plan::update(pass, memory);
    go_on::update(pass, memory);
    work::update(pass, memory);
    problems::update(pass, memory);

    dialog::update(pass, memory);
    escalate::update(pass, memory);
    push::tell(pass, memory);
    let mut wanted = wants(pass, memory);
    remedies::drop_dismissed(memory, &mut wanted);
    reconcile::update(pass, memory, wanted);
    remedies::update(pass, memory);
    thread::update(pass, memory);
    heartbeat::update(pass, memory);
    mailbox::dispatch(pass, memory, &mut stagger::Stagger::default());

    push::tell(pass, memory);
    inbox::update(pass, memory);
    chat::update(pass, memory);
    report::update(pass, memory);
    push::update(pass, memory);
    lost_taps::update(pass, memory);
    fallback::update(pass, memory);
    outbox::update(pass, memory);
    pass.out.stay_awake = sleep::must_stay_awake(pass, memory);
    resting.settle(pass, memory);
    ceilings
}

/// All that needs a person now.
fn wants(pass: &mut Pass, memory: &Memory) -> Wants {
    let pressing = memory.needs.values().filter(|it| it.fields.kind != NeedKind::Idle);
    let open = BTreeSet::from_iter(pressing.map(|need| &need.cause));
    let mut wants = Wants::new();
    activity::wants(pass, memory, &open, &mut wants);
    lineage::wants(pass, memory, &mut wants);
    liveness::wants(pass, memory, &open, &mut wants);
    errors::wants(pass, memory, &mut wants);
    hang::wants(pass, memory, &open, &mut wants);
    loops::wants(pass, memory, &mut wants);
    work::wants(pass, memory, &mut wants);
    quota::wants(pass, memory, &mut wants);
    alerts::wants(pass, memory, &open, &mut wants);
    escalate::wants(memory, &mut wants);
    item::wants(pass, memory, &mut wants);
    hub::silence::wants(pass, memory, &open, &mut wants);
    restore::wants(memory, &mut wants);
    wants
}
