//! Sessions that come due together would be throttled together, so they take turns. The turns come
//! faster for as long as those that have gone get their replies.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::Timestamp;

use super::case::Case;
use super::usage_limit::{Payer, last_replies, lifted_at, payer};
use crate::decide::pass::Pass;
use crate::decide::send::mailbox::Turns;
use crate::model::{Handling, Mail, Memory, Purpose, Session, SessionKey, Span, Stage, State};

/// How long the others wait for the first session's first reply.
const LEAD: Span = Span::mins(5);
/// A reply counts for this long after its send, and an error for this long after it came.
const SUCCESS_COUNTS: Span = Span::mins(10);
const FAILURE_COUNTS: Span = Span::mins(1);
/// Each time that so many have had a reply, one more goes in each `stagger`.
const WIDENS_AFTER: usize = 3;
const GATE_TAKES: Span = Span::millis(500);

#[derive(Default)]
pub struct Stagger {
    /// Made when the first mail of a pass asks for its turn.
    standing: Option<Standing>,
}

struct Standing {
    wait: Span,
    /// How many more may go to the gate now. Once the wait is shorter than the gate takes, several go together.
    room: usize,
    /// The last reply of each account.
    output_at: HashMap<Payer, Option<Timestamp>>,
    /// The sessions of each account that have been resumed, and have yet to show that its limit is over.
    leaders: HashMap<Payer, Vec<(SessionKey, String)>>,
}

fn is_at_gate(mail: &Mail) -> bool {
    mail.staggered && mail.busy && mail.stage == Stage::Waiting
}

impl Standing {
    fn of(pass: &mut Pass, memory: &Memory) -> Standing {
        let leaders = memory.sessions.awake().filter(|it| leads(pass, memory, it));
        let leaders =
            leaders.map(|it| (payer(it), (it.key, it.seen.name.clone()))).into_group_map();
        let wait = wait(pass, memory);
        let width =
            if pass.policy.settings.has_own_stagger { 1 } else { GATE_TAKES.steps(wait).max(1) };
        let room =
            width.saturating_sub(memory.mailbox.values().filter(|it| is_at_gate(it)).count());
        Standing { wait, room, output_at: last_replies(memory), leaders }
    }
}

fn leads(pass: &mut Pass, memory: &Memory, session: &Session) -> bool {
    let handling = session.incident.as_deref().map(|incident| incident.handling);
    memory
        .mail_for(session.key)
        .any(|mail| mail.purpose == Purpose::Resume && mail.stage == Stage::Intended)
        || (matches!(session.state, State::Working | State::Limited)
            && matches!(handling, Some(Handling::Answered(Purpose::Resume, at)) if !pass.reached(at + LEAD)))
}

fn wait(pass: &Pass, memory: &Memory) -> Span {
    let settings = &pass.policy.settings;
    let sent = || {
        memory.live().filter_map(|it| {
            Some((it, it.contact.own_prompt_at.filter(|&at| pass.now < at + SUCCESS_COUNTS)?))
        })
    };
    // A send is confirmed a moment after it arrives, and a quick reply or error can come before that.
    let is_since = |at: Timestamp, sent_at: Timestamp| at > sent_at - Span::secs(2);
    let has_failed = |(session, sent_at): (&Session, Timestamp)| {
        let error = session.seen.activity.failure().filter(|it| is_since(it.at, sent_at));
        error.is_some_and(|it| pass.now < it.at + FAILURE_COUNTS)
    };
    if settings.has_own_stagger || sent().any(has_failed) {
        return settings.usage_limit.stagger;
    }
    let answered = sent().filter(|(it, sent_at)| {
        it.incident.is_none() && it.seen.output_at.is_some_and(|at| is_since(at, *sent_at))
    });
    settings.usage_limit.stagger.times(1.0 / (1 + answered.count() / WIDENS_AFTER) as f64)
}

impl Turns for Stagger {
    fn objection(&mut self, pass: &mut Pass, memory: &Memory, mail: &Mail) -> Option<String> {
        if !mail.staggered || mail.retry_at() > Some(pass.now) {
            return None;
        }
        let standing = self.standing.get_or_insert_with(|| Standing::of(pass, memory));
        let case = memory
            .session(mail.session)
            .and_then(Case::of)
            .filter(|_| mail.purpose == Purpose::Resume);
        if let Some(case) = case
            && let account = payer(case.session)
            && standing.output_at[&account] <= Some(lifted_at(case))
            && let Some((_, name)) =
                standing.leaders.get(&account).into_iter().flatten().find(|it| it.0 != mail.session)
        {
            return Some(format!("{name} goes first, to show that the limit is over"));
        }
        let too_soon = memory.clock.released_at.is_some_and(|at| !pass.reached(at + standing.wait));
        (too_soon || standing.room == 0).then(|| "sessions resume one by one".into())
    }

    fn note(&mut self, mail: &Mail) {
        self.standing
            .iter_mut()
            .for_each(|it| it.room = it.room.saturating_sub(is_at_gate(mail).into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn the_wait_shrinks_with_each_few_replies_until_one_fails_or_if_the_policy_sets_none() {
        let (usual, own, mut memory) =
            (policy(""), policy("usage_limit.stagger = '10s'"), memory(vec![IDLE; 14]));
        let wait_at =
            |policy, memory: &Memory, second| wait(&Pass::new(policy, at(second)), memory);
        assert_eq!(wait_at(&usual, &memory, 30), Span::secs(10));
        for session in memory.sessions.values_mut() {
            (session.contact.own_prompt_at, session.seen.output_at) = (Some(at(10)), Some(at(20)));
        }
        assert_eq!([&usual, &own].map(|it| wait_at(it, &memory, 30)), [2, 10].map(Span::secs));
        first(&mut memory).seen.activity = failed("e", Fault::Transient, at(25));
        assert_eq!(
            [30, 90, 700].map(|it| wait_at(&usual, &memory, it)),
            [10, 2, 10].map(Span::secs)
        );
    }
}
