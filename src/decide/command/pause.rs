//! `pause` and `resume`.

use crate::decide::ceiling::{limit, stop};
use crate::decide::pass::Pass;
use crate::model::{Caller, Denial, Event, Memory, Pause, Session, Span, text};

pub fn pause(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    session: Option<String>,
    span: Option<Span>,
) -> Result<String, Denial> {
    let key = session.map(|wanted| memory.find(&wanted).map(|found| found.key)).transpose()?;
    let pause = Pause { until: span.map(|span| pass.now + span) };
    let who = match memory.session_mut(key) {
        Some(session) => {
            session.pause = Some(pause);
            session.seen.name.clone()
        }
        None => {
            memory.pause = Some(pause);
            memory.sessions.values_mut().for_each(|session| session.exempt = false);
            "all sessions".to_owned()
        }
    };
    let by_hand = if caller == Caller::Phone { "you write resume" } else { "`fleet-atc resume`" };
    let until = pause.until.map_or(by_hand.into(), |until| pass.clock(until));
    let done = format!("Paused {who} until {until}.");
    pass.log(memory.session(key), Event::Paused(&done));
    Ok(done)
}

pub fn resume(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    session: Option<String>,
) -> Result<String, Denial> {
    let key = session.map(|wanted| memory.find(&wanted).map(|found| found.key)).transpose()?;
    let is_meant = |it: &Session| key.is_none_or(|key| key == it.key);
    // A word in a chat lifts no ceiling.
    let may_lift = |it: &Session| caller == Caller::Person && is_meant(it);
    let freed = limit::lift(pass, memory, may_lift);
    let meant = memory.sessions.values_mut().filter(|it| may_lift(it));
    let loops = meant.filter_map(|session| stop::take_back(pass, session).then_some(())).count();
    let held = memory.keys_where(|it| is_meant(it) && it.may_go_on() && it.is_held()).len();
    let sessions = |count: usize| text::counted(count, "session", "sessions");
    let ceilings = [
        (freed > 0).then(|| format!(" Freed {} from a past deadline.", sessions(freed))),
        (loops > 0).then(|| {
            format!(" Let {} go on.", text::counted(loops, "stopped loop", "stopped loops"))
        }),
        (held > 0)
            .then(|| format!(" A ceiling still holds {}; see `fleet-atc limit`.", sessions(held))),
    ];
    let ceilings: String = ceilings.into_iter().flatten().collect();
    let Some(key) = key else {
        (memory.pause, memory.damage, memory.forgotten_before) = Default::default();
        memory.sessions.values_mut().for_each(|session| session.pause = None);
        pass.log(None, Event::Unpaused { is_all: true, by_hand: true });
        return Ok(format!("No session is paused now.{ceilings}"));
    };
    let others = memory.pause;
    memory.sessions.change(key, |session| (session.pause, session.exempt) = (None, true));
    let session = &memory.sessions[&key];
    pass.log(Some(session), Event::Unpaused { is_all: false, by_hand: true });
    let rest = others.map_or("", |_| " All other sessions stay paused.");
    Ok(format!("{} is not paused now.{rest}{ceilings}", session.seen.name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn one_session_can_be_taken_out_of_a_pause_on_all_until_the_next() {
        let (policy, mut memory) = (policy(""), memory([IDLE, IDLE]));
        let pass = &mut Pass::new(&policy, at(0));
        let paused = |memory: &Memory| memory.keys_where(|it| memory.is_paused(it)).len();
        for _ in 0..2 {
            pause(pass, &mut memory, Caller::Person, None, None).unwrap();
            assert_eq!(paused(&memory), 2);
            resume(pass, &mut memory, Caller::Person, Some("agent1".into())).unwrap();
            assert_eq!(paused(&memory), 1);
        }
    }
}
