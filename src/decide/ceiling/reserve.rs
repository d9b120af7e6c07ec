//! A reserve holds the sessions of a subscription once one of its windows has no more than that
//! left. Unlike any other ceiling, it continues what it has interrupted when the window resets.

use super::scope::covers;
use super::{hold, shared, warn};
use crate::decide::pass::{Pass, notice_once};
use crate::decide::send::mailbox;
use crate::model::{
    AwaitedReset, Breach, CeilingId, Event, Hold, Lift, Memory, NeedKind, Purpose, Quota, Reserve,
    Scope, Session, SessionKey, Stage, State, Warned, WindowUse, text,
};
use crate::policy::Policy;

/// The largest that is asked of this session.
pub fn of(memory: &Memory, policy: &Policy, session: &Session) -> Option<Reserve> {
    let limits = memory.ceilings.limits.iter().filter(|it| it.keep.is_some());
    let given = limits.filter(|it| covers(&it.scope, session, memory, policy)).map(|it| it.keep);
    let largest = given.fold(policy.terms(&session.seen).keep, Option::max);
    largest.filter(|it| !it.is_nothing() && !session.ignored)
}

/// A window that has come to some share of what a reserve leaves of it.
struct Mark<'a> {
    quota: &'a Quota,
    window: &'a WindowUse,
    keep: Reserve,
}

impl Mark<'_> {
    fn id(&self) -> CeilingId {
        let (account, window) = (self.quota.dir.clone(), self.window.latest.window.clone());
        CeilingId::Reserve { account, window, period: self.window.period, keep: self.keep }
    }

    fn standing(&self, pass: &Pass) -> String {
        let (latest, account) =
            (&self.window.latest, text::short_path(&self.quota.dir, &pass.policy.home));
        format!("{}% of the {} of {account} is used", latest.used, latest.noun())
    }
}

/// Of those that have, the one that resets last.
fn mark<'a>(pass: &Pass, memory: &'a Memory, session: &Session, share: f64) -> Option<Mark<'a>> {
    let (quota, keep) = (memory.quota_of(session)?, of(memory, pass.policy, session)?);
    let reached = quota.windows.values().filter(|it| it.latest.used >= keep.usable() * share);
    reached.max_by_key(|it| it.latest.ends()).map(|window| Mark { quota, window, keep })
}

/// It comes after the other ceilings, so that it can take over from one in the same pass.
pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let keeps_any =
        pass.policy.has_reserve() || memory.ceilings.limits.iter().any(|it| it.keep.is_some());
    if memory.quotas.is_empty()
        || !(keeps_any || memory.sessions.awake().any(Session::is_held_by_reserve))
    {
        return;
    }
    for key in memory.keys_where(|it| it.may_go_on() || it.is_held_by_reserve()) {
        let session = &memory.sessions[&key];
        let own = mark(pass, memory, session, 1.0);
        let inherited = || memory.owners(session).find_map(|it| mark(pass, memory, it, 1.0));
        let reached = own.or_else(|| inherited().filter(|_| !session.ignored));
        let reached = reached.map(|it| (new_hold(pass, memory, &it), it.window.latest.ends()));
        match &reached {
            Some((hold, _)) => {
                let breach = Breach { at: hold.at, ..Breach::default() };
                memory.ceilings.breaches.entry(hold.ceiling.clone()).or_insert(breach);
            }
            None => warn_of_it(pass, memory, key),
        }
        let is_persons = |at| hold::person_at(memory, &memory.sessions[&key]) > Some(at);
        let is_taken_up = reached.as_ref().is_some_and(|(hold, _)| is_persons(hold.at));
        if reached.is_none() && !memory.sessions[&key].is_held_by_reserve() {
            continue;
        }
        let Some(session) = memory.sessions.get_mut(&key) else { continue };
        let Some((hold, ends)) = reached else {
            // The provider may have reset the window before its time.
            let has_reset =
                session.hold().is_some_and(|it| !it.ceiling.is_open_reserve(&memory.quotas));
            let awaited = session.awaits_reset.iter_mut().filter(|_| has_reset);
            awaited.for_each(|it| it.at = it.at.min(pass.now));
            hold::lift(pass, session, Lift::NotBinding);
            continue;
        };
        put(pass, session, hold);
        let is_affected =
            session.is_held_by_reserve() && session.hold().is_some_and(|it| it.affected);
        if is_affected && !is_taken_up && session.is_cut_short() && session.owner.is_none() {
            let awaited = AwaitedReset { at: ends, rest: session.since, is_queued: false };
            session.awaits_reset = Some(awaited.into());
        }
        session.awaits_reset.iter_mut().for_each(|it| it.at = ends);
    }
}

fn new_hold(pass: &Pass, memory: &Memory, mark: &Mark) -> Hold {
    let (ceiling, resets) = (mark.id(), pass.clock(mark.window.latest.ends()));
    Hold {
        at: memory.ceilings.breaches.get(&ceiling).map_or(pass.now, |it| it.at),
        ceiling,
        scope: Scope::Account(mark.quota.dir.clone()),
        kind: NeedKind::Budget,
        reason: format!("{}, and {} is kept in reserve.", mark.standing(pass), mark.keep),
        remedy: format!(
            "What was interrupted carries on by itself at {resets}. Your own prompts may use the reserve."
        ),
        lasts_from: None,
        affected: false,
    }
}

/// Any other ceiling's hold stays. One for another window takes over what this one had stopped.
fn put(pass: &mut Pass, session: &mut Session, hold: Hold) {
    let may_go_on = session.may_go_on();
    match session.stop.as_deref_mut().and_then(|stop| stop.hold.as_mut()) {
        Some(held) if held.ceiling.is_reserve() => {
            *held = Hold { affected: held.affected, at: held.at.min(hold.at), ..hold }
        }
        None if may_go_on => hold::put(pass, session, &hold),
        _ => {}
    }
}

fn warn_of_it(pass: &mut Pass, memory: &mut Memory, key: SessionKey) {
    let share = f64::from(pass.policy.settings.ceiling.warn_at) / 100.0;
    let session = &memory.sessions[&key];
    let near = mark(pass, memory, session, share).filter(|_| session.state == State::Working);
    let Some(near) = near else { return };
    let (id, standing, usable) = (near.id(), near.standing(pass), near.keep.usable());
    if memory.ceilings.warned.entry(id.clone()).or_default().insert(Warned::Person) {
        let text = format!("{standing}. Its sessions will be held at {usable}%.");
        let topic = shared::topic(memory, &id, "near");
        notice_once(pass, memory, text, topic);
    }
    let text = format!(
        "{standing}, and you will be stopped at {usable}%. Save your work at the next good point, and carry on if there is more to do."
    );
    warn::ask_to_wrap_up(pass, memory, &id, &Scope::Session(key), NeedKind::Budget, &text);
}

/// Continues each session whose reset has come, once, unless another ceiling holds it by then.
pub fn carry_on(pass: &mut Pass, memory: &mut Memory) {
    for key in memory.awake_where(|it| it.awaits_reset.is_some()) {
        let Some(session) = memory.sessions.get_mut(&key) else { continue };
        let Some(mut awaited) = session.awaits_reset.take() else { continue };
        let has_moved_on = session.since != awaited.rest && session.state != State::Unknown;
        let is_due = pass.reached(awaited.at);
        let is_forbidden = is_due && session.is_held() && !session.is_held_by_reserve();
        let is_over = has_moved_on || is_forbidden || !session.is_supervised();
        let is_wanted = is_due && !is_over && !session.is_held();
        let text = pass.retry_text(session);
        if is_wanted && !std::mem::replace(&mut awaited.is_queued, true) {
            pass.log(memory.session(key), Event::CarryingOn);
            let id = mailbox::queue(pass, memory, key, text, Purpose::CarryOn);
            memory.mailbox.get_mut(&id).into_iter().for_each(|mail| {
                (mail.staggered, mail.rest, mail.expires) = (true, Some(awaited.rest), None);
            });
        } else if !is_wanted {
            let before = memory.mailbox.len();
            memory.mailbox.retain(|_, mail| {
                (mail.session, mail.purpose, mail.stage) != (key, Purpose::CarryOn, Stage::Waiting)
                    || mail.busy
            });
            awaited.is_queued &= memory.mailbox.len() == before;
        }
        memory.sessions.change(key, |it| it.awaits_reset = (!is_over).then_some(awaited));
    }
}
