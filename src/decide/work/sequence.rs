//! Gives a session its next step when the turn of the last has ended.

use super::lined_up::{self, TURN_SHOWS};
use super::readiness::{self, Standing};
use crate::decide::pass::Pass;
use crate::decide::send::message;
use crate::model::{
    Caller, Denial, Event, Halt, Mail, Memory, Outcome, Purpose, Sequence, SequenceEnd,
    SequenceOrder, Session, SessionKey, Stage, StepStage, WorkEvent, text, turn_down,
};

const MOST_STEPS: usize = 1000;
/// Bytes, of all the steps together.
const LONGEST: usize = 1_000_000;
/// Sequences that may wait for one session, the running one included.
const MOST_WAITING: usize = 20;

pub fn start(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    order: &SequenceOrder,
) -> Result<String, Denial> {
    let total = order.steps.len();
    if total == 0 || order.steps.iter().any(|step| text::squeezed(step).is_empty()) {
        turn_down!(Usage, "one of the steps is empty");
    }
    if total > MOST_STEPS || order.steps.iter().map(String::len).sum::<usize>() > LONGEST {
        turn_down!(Usage, "a sequence holds up to {MOST_STEPS} steps, and {LONGEST} bytes in all");
    }
    let sessions = || order.keys.iter().filter_map(|&key| memory.session(key));
    let is_full = |session: &&Session| {
        let all = session.work.iter().flat_map(|work| &work.sequences);
        all.filter(|it| it.end().is_none()).count() >= MOST_WAITING
    };
    if let Some(Session { seen, .. }) = sessions().find(is_full) {
        turn_down!(Missing, "not started: {MOST_WAITING} sequences already wait for {}", seen.name);
    }
    let sender = message::sender(memory, caller);
    let is_by_hand = !order.is_detached && !caller.is_agent();
    let begin = |session: &Session| {
        let event = WorkEvent::SequenceBegun { sender: &sender, steps: total };
        pass.log(Some(session), Event::Work(event));
        let sequence = Sequence {
            id: order.id,
            by: if let Caller::Agent(key) = caller { Some(key) } else { None },
            steps: order.steps.iter().cloned().collect(),
            total,
            sent: 0,
            done: 0,
            raw: order.raw,
            timeout: order.timeout,
            is_detached: order.is_detached,
            despite_pause: is_by_hand && memory.is_paused(session),
            rest: session.since,
            earlier_error: None,
            timed_from: None,
            delay: None,
            stage: StepStage::Waiting,
        };
        (session.key, sequence)
    };
    for (key, sequence) in Vec::from_iter(sessions().map(begin)) {
        lined_up::change(memory, key, |_, work| {
            // The new one takes the place of those that have stopped.
            work.sequences.retain(|it| !it.end().is_some_and(|end| end.is_told && it.is_detached));
            work.sequences.push(sequence);
        });
    }
    Ok("The sequence has begun.".into())
}

pub fn update(pass: &mut Pass, memory: &mut Memory, key: SessionKey, all: &mut [Sequence]) {
    let mut is_first = true;
    for sequence in all.iter_mut().filter(|it| it.end().is_none()) {
        if !is_first {
            sequence.delay.get_or_insert_with(|| "an earlier sequence goes first".into());
            continue;
        }
        if let Err(halt) = advance(pass, memory, key, sequence) {
            finish(pass, memory, key, sequence, Some(halt));
        }
        is_first = sequence.end().is_some();
    }
}

fn advance(
    pass: &mut Pass,
    memory: &mut Memory,
    key: SessionKey,
    sequence: &mut Sequence,
) -> Result<(), Halt> {
    match sequence.stage {
        StepStage::Sending(id) if lined_up::is_past_recall(memory, id) => return Ok(()),
        StepStage::Sending(id) if !memory.mailbox.contains_key(&id) => {
            return Err(Halt::Because("the record of its step is lost".into()));
        }
        _ => {}
    }
    let session = &memory.sessions[&key];
    sequence.despite_pause &= memory.is_paused(session);
    sequence.delay = None;
    match readiness::for_steps(pass, memory, session, sequence) {
        Standing::Halted(halt) => return Err(halt),
        Standing::HeldUp(why) => {
            hold_up(memory, sequence, why);
            return Ok(());
        }
        Standing::Busy => return keep_time(pass, memory, sequence),
        Standing::AtRest => {}
    }
    if has_ended(pass, session, sequence) {
        pass.log(Some(session), Event::Work(WorkEvent::StepDone(sequence)));
        (sequence.done, sequence.rest) = (sequence.done + 1, session.since);
        (sequence.stage, sequence.timed_from) = (StepStage::Waiting, None);
        if sequence.steps.is_empty() {
            finish(pass, memory, key, sequence, None);
            return Ok(());
        }
        // A daemon that is started again next week must not restart this week's work.
        if session.dated {
            let why =
                "the step before ended longer ago than recover.max_age, with no daemon running";
            return Err(Halt::Because(why.into()));
        }
    }
    let is_unsent = !matches!(sequence.stage, StepStage::Sent(_));
    if is_unsent && readiness::steps_are_paused(memory, session, sequence) {
        // An agent's command must not hang on a pause that only a person can lift.
        let is_timed = sequence.by.is_some() && !sequence.is_detached;
        let timed_from = sequence.timed_from;
        hold_up(memory, sequence, "it is paused");
        if !is_timed {
            return Ok(());
        }
        sequence.timed_from = timed_from;
    } else if sequence.stage == StepStage::Waiting {
        post(pass, memory, key, sequence)?;
    }
    keep_time(pass, memory, sequence)
}

/// For a session at rest: whether the step that was sent has had its turn.
fn has_ended(pass: &mut Pass, session: &Session, sequence: &mut Sequence) -> bool {
    let StepStage::Sent(at) = &mut sequence.stage else { return false };
    *at = pass.now.min(*at);
    let has_moved = session.since != sequence.rest;
    // A slash command may start no turn.
    (has_moved && session.since >= *at)
        || ((has_moved || sequence.raw)
            && !lined_up::may_be_starting(pass, session)
            && pass.reached(*at + TURN_SHOWS))
}

fn post(
    pass: &mut Pass,
    memory: &mut Memory,
    key: SessionKey,
    sequence: &mut Sequence,
) -> Result<(), Halt> {
    let session = &memory.sessions[&key];
    let (rest, error) = (session.since, session.incident.as_deref().map(|it| it.error.clone()));
    let caller = sequence.by.map_or(Caller::Person, Caller::Agent);
    let step = sequence.steps.front().map_or("", String::as_str);
    let id = message::post(pass, memory, caller, key, step, sequence.raw)
        .map_err(|denial| Halt::Because(denial.message))?;
    // A step that goes with nobody there is no person's prompt, which would lift a deadline's hold.
    let is_by_hand = sequence.despite_pause || (sequence.sent == 0 && !sequence.is_detached);
    memory.mailbox.get_mut(&id).into_iter().for_each(|mail| {
        mail.purpose = if is_by_hand { mail.purpose } else { Purpose::Agent };
        (mail.rest, mail.is_followed, mail.expires) = (Some(rest), true, None);
    });
    (sequence.rest, sequence.earlier_error, sequence.stage) = (rest, error, StepStage::Sending(id));
    Ok(())
}

/// The step has its whole time again afterwards.
fn hold_up(memory: &mut Memory, sequence: &mut Sequence, why: &str) {
    if let StepStage::Sending(id) = sequence.stage {
        lined_up::recall(memory, id);
        sequence.stage = StepStage::Waiting;
    }
    (sequence.delay, sequence.timed_from) = (Some(why.into()), None);
}

/// Time in which the machine slept does not count.
fn keep_time(pass: &mut Pass, memory: &Memory, sequence: &mut Sequence) -> Result<(), Halt> {
    let from = sequence.timed_from.map_or(pass.now, |at| at.min(pass.now));
    sequence.timed_from = Some(from);
    let from = memory.clock.woke_at.map_or(from, |at| at.max(from));
    if !pass.reached(from + sequence.timeout) {
        return Ok(());
    }
    let mail =
        if let StepStage::Sending(id) = sequence.stage { memory.mailbox.get(&id) } else { None };
    let delay = mail.and_then(|it| Some(&it.delay.as_ref()?.reason)).or(sequence.delay.as_ref());
    let why = delay.map_or(String::new(), |why| format!(" before it could go, since {why}"));
    Err(Halt::Because(format!("it timed out{why}")))
}

/// A step that has not been typed by now never will be.
pub fn finish(
    pass: &mut Pass,
    memory: &mut Memory,
    key: SessionKey,
    sequence: &mut Sequence,
    halt: Option<Halt>,
) {
    if let StepStage::Sending(id) = sequence.stage {
        lined_up::recall(memory, id);
    }
    let is_told = halt == Some(Halt::Cancelled);
    sequence.stage = StepStage::Over(SequenceEnd { at: pass.now, halt, is_told });
    (sequence.steps, sequence.delay) = Default::default();
    pass.log(memory.session(key), Event::Work(WorkEvent::SequenceOver(sequence)));
}

pub fn settled(
    pass: &mut Pass,
    memory: &mut Memory,
    sequence: &mut Sequence,
    mail: &Mail,
    outcome: &Outcome,
) {
    let StepStage::Sending(id) = sequence.stage else { return };
    if !mail.is_followed || memory.mailbox.contains_key(&id) {
        return;
    }
    match outcome {
        Outcome::Confirmed => {
            sequence.steps.pop_front();
            sequence.sent += 1;
            sequence.stage = StepStage::Sent(mail.intended_at.unwrap_or(pass.now));
        }
        // The session moved on before any of it was typed, so it waits for the next rest.
        Outcome::Failed(_) if mail.stage == Stage::Waiting => sequence.stage = StepStage::Waiting,
        Outcome::Failed(why) => {
            let halt = Halt::Because(format!("the step did not arrive: {why}"));
            finish(pass, memory, mail.session, sequence, Some(halt));
        }
    }
}
