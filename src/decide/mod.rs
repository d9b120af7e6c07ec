//! Every decision. Observations, memory, the policy and the time go in; changes to the memory,
//! actions with their reasons and the next wake-up come out. Nothing here reads a clock, a file or
//! a socket, so a test can play a whole night in milliseconds.

mod answer;
pub mod brain;
pub mod bulletin;
mod buttons;
pub mod ceiling;
mod chat;
mod clock;
mod command;
mod damage;

mod escalate;

mod fallback;
mod heartbeat;

mod inbox;
mod incident;

mod lineage;
mod liveness;
mod lost_taps;
mod mailbox;
pub mod members;
mod notice;
mod outage;
mod outbox;
mod pass;
mod plea;
mod presence;
mod progress;
mod push;
pub mod queue;
mod recover;
mod sleep;

mod thread;
mod track;
mod usage_limit;

pub use answer::{answer_ended, answer_step};
pub use command::{command, refusal};
pub use damage::{absorb, after_bad_rows, after_damage};

pub use inbox::{listening, received};
pub use incident::after_downtime;
pub use liveness::revival_failed;
pub use lost_taps::unheard_since;
pub use notice::notice;
pub use outbox::{posted, tested};
pub use pass::Pass;
pub use progress::report;

pub use track::track;

use std::collections::BTreeSet;

use crate::model::{Memory, Observation, Session, State};

/// The sessions whose next lines some rule waits for, even in the middle of a turn.
pub fn awaited(memory: &Memory) -> impl Iterator<Item = &Session> {
    let attempts =
        memory.threads.values().filter(|it| it.attempt.is_some()).filter_map(|it| it.key);
    let addressed: BTreeSet<_> =
        memory.mailbox.values().map(|mail| mail.session).chain(attempts).collect();
    memory.sessions.values().filter(move |it| {
        addressed.contains(&it.key)
            || it.incident.is_some()
            || it.stop.is_some()
            || it.state != State::Working
    })
}

/// Applies every rule to one observation.
pub fn scan(pass: &mut Pass, memory: &mut Memory, observation: &Observation) {
    sleep::update(pass, memory, observation);
    clock::remembered(pass, memory);
    let observation = &*clock::observed(pass, memory, observation);
    track(pass, memory, observation);
    brain::bind(pass, memory);
    members::enrol(memory, observation);
    presence::update(pass, memory, observation);
    // A send is counted against its error before a newer error can take that one's place.
    progress::settle(pass, memory, &observation.heard);
    incident::update(pass, memory);
    // A ceiling outranks every send.
    ceiling::update(pass, memory, observation);
    members::report(pass, memory, observation);
    brain::restart(pass, memory);
    liveness::revive(pass, memory);
    queue::update(pass, memory, observation);
    outage::update(pass, memory);
    let wishes = recover::wishes(pass, memory);
    mailbox::sync(pass, memory, wishes);
    notice::blind_spots(pass, memory, observation);
    answer::update(pass, memory);
    plea::update(pass, memory);
    escalate::update(pass, memory);
    thread::update(pass, memory);
    heartbeat::update(pass, memory);
    mailbox::dispatch(pass, memory);
    inbox::update(pass, memory);
    chat::update(pass, memory);
    bulletin::update(pass, memory);
    push::update(pass, memory);
    lost_taps::update(pass, memory);
    fallback::update(pass, memory);
    outbox::update(pass, memory);
    pass.out.stay_awake = sleep::must_stay_awake(pass, memory);
}
