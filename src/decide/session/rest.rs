//! Says which sessions rest: those for which no rule has anything to do until they change. A rule that
//! walks only the sessions that are awake must find nothing in one that `is_quiet`.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{lineage, track};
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
        let between = memory.sessions.resting_between_runs();
        let left = between.filter(|it| lineage::has_other_launcher(pass, it)).map(|it| it.key);
        Vec::from_iter(concerned.chain(left)).into_iter().for_each(|key| memory.sessions.wake(key));
    }

    /// After a scan, puts to rest those that two in a row have found quiet and the same.
    pub fn settle(&mut self, pass: &Pass, memory: &mut Memory) {
        let before = std::mem::take(&mut self.drowsy);
        // Any session can become a queue's worker, by files that are not its own.
        let may_rest = pass.policy.settings.queues.is_empty();
        let quiet = memory.awake_where(|it| may_rest && is_quiet(it, pass.now));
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
fn is_quiet(session: &Session, now: Timestamp) -> bool {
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
        Activity::Ended(None) if session.may_go_on() => {
            is_alone && !session.is_loop() && now >= *since + lineage::PROMPT_RETURNS
        }
        Activity::Ended(None) => true,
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
        && runs.as_ref().is_none_or(|it| (it.is_over || !session.is_live()) && it.failing.is_none())
        && (contact.undelivered.is_none() && contact.awaited.is_none())
        && (seen.details.detached_wait.is_none() && seen.details.repetition.is_none())
}

#[cfg(test)]
mod tests {
    use crate::decide::testing::*;
    use crate::decide::{Core, Scan, Turn};

    /// A script's run in `/src` ends at 10 s. Each scan has a time, the kind of that run's launcher if it is
    /// still there, and any run that is under way. Gives whether the first rested after each, and how it ends.
    fn after_a_run(scans: &[(i64, Option<AncestorKind>, Option<u64>)]) -> (Vec<bool>, Runs) {
        let (policy, script) = (policy(""), Some(AncestorKind::Script));
        let (process, kind) = (ProcessId::new(99, 1), AncestorKind::Script);
        let ancestors = vec![Ancestor { process, kind, label: "bash loop.sh".into() }];
        let origin = Origin { ancestors, ..Origin::default() };
        let (mut core, mut rested) = (Core::new(Memory::default()), Vec::new());
        let start = [(1, None, Some(1)), (10, script, None), (11, script, None)];
        for &(second, launcher, run) in start.iter().chain(scans) {
            let run = run.map(|number| session(number, WORKING).seen.copy());
            let run = run.map(|seen| Sighting { kind: SessionKind::OneShot, ..seen });
            let observation = Observation {
                origins: run.iter().map(|it| (it.process, origin.clone())).collect(),
                launchers: (second > 1).then_some((S1, launcher)).into_iter().collect(),
                sightings: run.into_iter().map(Into::into).collect(),
                ..Observation::default()
            };
            let turn = || Turn::new(&policy, at(second), Scan::All(&observation));
            let mut all_awake = core.memory().clone();
            all_awake.sessions.wake_all();
            let mut all_awake = Core::new(all_awake);
            assert_eq!(format!("{:?}", core.turn(turn())), format!("{:?}", all_awake.turn(turn())));
            assert_eq!(core.memory(), all_awake.memory());
            rested.push(core.memory().sessions.is_resting(S1));
        }
        (rested.split_off(start.len()), *core.memory().sessions[&S1].runs.clone().unwrap())
    }

    #[test]
    fn a_finished_run_rests_until_the_next_comes_or_none_can() {
        let [script, program] = [AncestorKind::Script, AncestorKind::Program].map(Some);
        let (rested, runs) = after_a_run(&[(12, script, None), (20, script, Some(2))]);
        assert_eq!((rested, runs.count), (vec![true, false], 2));
        let (rested, runs) = after_a_run(&[(12, script, None), (20, None, None)]);
        assert!(rested[0] && runs.is_over);
        let (rested, runs) = after_a_run(&[(12, script, None), (20, program, None)]);
        assert!(rested[0] && !runs.is_over && Some(runs.waits_on) == program);
        let (rested, runs) = after_a_run(&[(20, program, None), (1000, program, None)]);
        assert!(rested[0] && runs.is_over);
    }
}
