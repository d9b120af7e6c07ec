//! Says which sessions rest: those for which no rule has anything to do until they change. A rule that
//! walks only the sessions that are awake must find nothing in one that `is_quiet`.

use std::collections::HashMap;

use jiff::Timestamp;

use super::track;
use crate::decide::pass::Pass;
use crate::model::prose::LastWords;
use crate::model::{Activity, Memory, Metering, Rest, Seen, Session, SessionKey, State};

#[derive(Default)]
pub struct Resting {
    /// Those that the last scan found quiet, each with its sighting unless it has exited.
    drowsy: HashMap<SessionKey, Option<Seen>>,
    /// The digest of the last scan's policy, and its time.
    last: Option<([u8; 32], Timestamp)>,
}

impl Resting {
    /// Before a scan, wakes those that something outside them has made of concern.
    pub fn wake(&mut self, pass: &Pass, memory: &mut Memory) {
        let policy = pass.policy.digest();
        if self.last.replace((policy, pass.now)).is_none_or(|it| it.0 != policy || it.1 > pass.now)
        {
            memory.sessions.wake_all();
        }
        memory.sessions.wake_due(pass.now);
        let dismissed = memory.dismissed.iter().filter_map(|it| it.key);
        let concerned = memory.mailbox.values().map(|it| it.session).chain(dismissed);
        concerned.for_each(|key| memory.sessions.wake(key));
    }

    /// After a scan, puts to rest those that two in a row have found quiet and the same.
    pub fn settle(&mut self, pass: &Pass, memory: &mut Memory) {
        let before = std::mem::take(&mut self.drowsy);
        // Any session can become a queue's worker, by files that are not its own.
        let may_rest = pass.policy.settings.queues.is_empty();
        let quiet = memory.awake_where(|it| may_rest && is_quiet(it));
        let tracked = pass.tracked.iter().filter(|_| !quiet.is_empty());
        let sightings: HashMap<_, _> = tracked.map(|seen| (seen.process, seen)).collect();
        for key in quiet {
            let session = &memory.sessions[&key];
            let seen = sightings.get(&session.seen.process).map(|&it| it.clone());
            if seen.is_some() != session.is_live() {
                continue;
            }
            let until = track::next_milestone(session, pass.now);
            match before.get(&key) == Some(&seen) {
                true => memory.sessions.rest(key, seen, until),
                false => drop(self.drowsy.insert(key, seen)),
            }
        }
    }
}

/// Every field is named, so that a new one has to be thought about.
fn is_quiet(session: &Session) -> bool {
    let Session {
        incident: None,
        plan: None,
        restart: None,
        stop: None,
        pause: None,
        loss_report: None,
        worker: None,
        brain: None,
        looping: None,
        work: None,
        awaits_reset: None,
        summary_at: None,
        in_overage: false,
        metering: Metering::Counted,
        state: State::Idle | State::Ended,
        seen,
        since,
        contact,
        owner,
        owned,
        membership,
        go_ons,
        runs,
        key: _,
        short_name: _,
        dated: _,
        ignored: _,
        exempt: _,
        sends: _,
        conversations: _,
        replied_at: _,
        last_known: _,
        revivals: _,
        near_limit_at: _,
    } = session
    else {
        return false;
    };
    let is_alone = owner.is_none() && membership.is_none() && seen.lead().is_none();
    let is_done = match &seen.activity {
        Activity::Ended(None) => !session.may_go_on(),
        Activity::Idle(Rest::Finished {
            words: LastWords::Question(_) | LastWords::Waiting(_),
            ..
        }) => false,
        Activity::Idle(_) => is_alone && !seen.is_one_shot() && !seen.details.strange_layout,
        _ => false,
    };
    is_done
        && owned.is_empty()
        && go_ons.last() < Some(since)
        && runs.as_ref().is_none_or(|it| it.is_over && it.failing.is_none())
        && (contact.undelivered.is_none() && contact.awaited.is_none())
        && (seen.details.detached_wait.is_none() && seen.details.repetition.is_none())
}
