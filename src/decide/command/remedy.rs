//! Says which remedies would work for a need, and carries one out.

use super::{retry, revive};
use crate::decide::ceiling::{fate, raise};
use crate::decide::needs::thread;
use crate::decide::pass::Pass;
use crate::decide::send::message;
use crate::model::{
    Ability, Caller, Cause, CeilingId, ChannelId, Denial, Dismissal, Effect, End, Event, Exit,
    Memory, Need, NeedId, NeedKind, Offer, Remedy, RemedyEvent, Session, SessionKey, Stop,
    turn_down,
};

pub fn offers(pass: &mut Pass, memory: &Memory, need: &Need) -> Vec<Offer> {
    let mut offers = Vec::new();
    match &need.cause {
        Cause::Ceiling(NeedKind::Budget, id) => {
            let budget = raise::raised(pass, memory, id).and_then(|it| it.budget);
            let effect = |to| format!("raises the budget to {to}, and lets the work carry on");
            offers.extend(budget.map(|to| Offer::new(Remedy::Raise, "+25% budget", effect(to))));
        }
        Cause::Ceiling(_, id) if raise::extended(pass, memory, id).is_some() => {
            offers.push(Offer::new(
                Remedy::Extend,
                "+1 hour",
                "lets the work carry on for an hour",
            ));
        }
        _ if matches!(need.fields.kind, NeedKind::Err | NeedKind::Stall) => {
            let whom = retry::targets(pass, memory, need).ok().map(|keys| match keys.len() {
                1 if need.fields.key.is_some() => "it".into(),
                1 => "one session".into(),
                count => format!("{count} sessions"),
            });
            let effect = |whom: String| format!("tells {whom} to continue, once");
            offers.extend(whom.map(|whom| Offer::new(Remedy::Retry, "Retry", effect(whom))));
        }
        _ => {}
    }
    let gone = gone(pass, memory, &need.cause).into_iter();
    let (label, whom) = match gone.filter(|it| revive::is_possible(pass, memory, it)).count() {
        0 => return offers,
        1 => ("Revive", "the session again, in a new tmux window".into()),
        count => ("Revive all", format!("{count} sessions again, in new tmux windows")),
    };
    let held = if need.fields.kind == NeedKind::Lost { "" } else { ", still held" };
    offers.push(Offer::new(Remedy::Revive, label, format!("starts {whom}{held}")));
    offers
}

/// The sessions of a need that have been lost, or that its ceiling has ended.
fn gone<'a>(pass: &Pass, memory: &'a Memory, cause: &Cause) -> Vec<&'a Session> {
    if !matches!(cause, Cause::Lost(..) | Cause::Ceiling(..)) {
        return Vec::new();
    }
    let is_its = |it: &&Session| match cause {
        Cause::Ceiling(_, id) => was_stopped_by(it, id) && was_ended(it),
        _ => it.loss_report.as_ref().is_some_and(|report| report.cause == *cause),
    };
    memory.reported(pass.now).filter(is_its).collect()
}

fn was_stopped_by(session: &Session, id: &CeilingId) -> bool {
    session.hold().is_some_and(|it| it.ceiling == *id && it.affected)
        && !session.is_stopped_by_hand()
}

fn was_ended(session: &Session) -> bool {
    matches!(session.stop.as_deref().and_then(Stop::end), Some(End::Exited { .. }))
}

/// `origin` is the channel that is told how each send and each revival goes.
pub fn take(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    (id, remedy): (NeedId, Remedy),
    origin: Option<&ChannelId>,
) -> Result<Effect, Denial> {
    let Some(need) = memory.needs.get(&id).cloned() else {
        turn_down!(Missing, "{id} is no longer open, so nothing was done");
    };
    let moot = |why: &str| Exit::Missing.because(format!("nothing was done for {id}, since {why}"));
    let effect = match (remedy, &need.cause) {
        (Remedy::Retry, _) => {
            let keys = retry::targets(pass, memory, &need).map_err(|why| moot(&why))?;
            let sent =
                Vec::from_iter(keys.iter().map(|&key| retry::send(pass, memory, key, origin)));
            match sent[..] {
                [only] => Effect::Queued(only),
                _ => format!("Retrying {} sessions.", sent.len()).into(),
            }
        }
        (Remedy::Revive, cause) => {
            let keys = Vec::from_iter(gone(pass, memory, cause).iter().map(|it| it.key));
            let begin = |&key| revive::begin(pass, memory, caller, key, origin);
            let begun = Vec::from_iter(keys.iter().map(begin));
            let words = begun.iter().map(|it| it.clone().unwrap_or_else(|denial| denial.message));
            match Vec::from_iter(words).join("\n") {
                words if begun.iter().any(Result::is_ok) => words.into(),
                words if words.is_empty() => return Err(moot("no session of it has exited")),
                words => return Err(Exit::Refused.because(words)),
            }
        }
        (Remedy::Raise, Cause::Ceiling(NeedKind::Budget, old)) => {
            let why = "a quarter more is spent already, or that budget has ended";
            let ceiling = raise::raised(pass, memory, old).ok_or_else(|| moot(why))?;
            let rest = carry_on(pass, memory, caller, old, origin);
            (raise::budget(pass, memory, ceiling) + &rest).into()
        }
        (Remedy::Extend, Cause::Ceiling(NeedKind::Deadline, old)) => {
            let why = "that deadline is not one that can be moved now";
            let ceiling = raise::extended(pass, memory, old).ok_or_else(|| moot(why))?;
            let rest = carry_on(pass, memory, caller, old, origin);
            (raise::deadline(pass, memory, ceiling) + &rest).into()
        }
        (Remedy::Raise | Remedy::Extend, _) => return Err(moot("it is about no such ceiling")),
        (Remedy::Dismiss, cause) => {
            thread::open(memory, id)?;
            memory.dismissed.push(Dismissal { cause: cause.clone(), key: need.fields.key });
            format!("Dismissed {id}. It stays away while its cause stands, and nothing is lifted.")
                .into()
        }
    };
    let sender = &message::sender(memory, caller);
    let taken = RemedyEvent::Taken { need: id, remedy, sender };
    pass.log(memory.session(need.fields.key), Event::Remedy(taken));
    Ok(effect)
}

/// Sets going what a ceiling has stopped, for when its hold is gone. Returns a line for each.
/// A restart loop, an error's retry and a dialog go on by themselves.
pub fn carry_on(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    ceiling: &CeilingId,
    origin: Option<&ChannelId>,
) -> String {
    let is_meant =
        |it: &Session| was_stopped_by(it, ceiling) && it.owner.is_none() && it.is_listed(pass.now);
    let keys: Vec<SessionKey> = memory.keys_where(is_meant);
    let line = |key| {
        let session = &memory.sessions[&key];
        let (name, end) = (session.seen.name.clone(), session.stop.as_deref().and_then(Stop::end));
        if matches!(end, Some(End::Suspended | End::LoopBroken)) {
            Some(format!("\n{name} {}.", fate::of(session)))
        } else if was_ended(session) && !session.is_loop() {
            let begun = revive::begin(pass, memory, caller, key, origin);
            Some(format!("\n{}", begun.unwrap_or_else(|denial| denial.message)))
        } else if !session.is_cut_short() {
            None
        } else if session.seen.routes.can(Ability::Send) {
            retry::send(pass, memory, key, origin);
            Some(format!("\n{name} is told to carry on."))
        } else {
            Some(format!("\n{name} cannot be sent any text, so prompt it yourself."))
        }
    };
    keys.into_iter().filter_map(line).collect()
}
