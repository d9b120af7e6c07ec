//! Carries out the daemon's actions on the simulated agents.

use super::*;

impl Night {
    /// False if leave was refused or the daemon has just been killed. A restart goes through the
    /// stored form, and ends the other actions of the turn, whose reports are then not taken.
    pub(super) fn report(&mut self, job: &SendOrder, report: SendStep) -> bool {
        if !self.memory().mailbox.get(&job.mail).is_some_and(|mail| mail.busy) {
            return false;
        }
        let before = (self.crash_in == Some(1)).then(|| self.memory().clone());
        let granted = self.ask(Request::Send(job.mail, report)) == Verdict::Leave(true);
        // Odd counts die before the report is recorded, and even ones after.
        self.crash_in = match self.crash_in {
            Some(0..=1) => {
                let stored = store::encode(0, before.as_ref().unwrap_or(self.memory())).unwrap();
                (self.core, self.crash_in) = (Core::new(store::decode(&stored).unwrap().1), None);
                return false;
            }
            steps => steps.map(|steps| steps - 2),
        };
        granted
    }

    pub(super) fn spent(&self, since: Timestamp) -> u64 {
        self.turns.iter().filter(|&&at| at >= since).count() as u64
    }

    pub(super) fn is_over_budget(&self) -> bool {
        self.ceiling.is_some_and(|(since, budget, _)| self.spent(since) >= budget)
    }

    pub(super) fn stop(&mut self, order: &StopOrder) {
        let (end, whom) = (order.step != StopStep::Interrupt, StopSubject::Session(order.key));
        let (over_budget, now) = (self.is_over_budget(), self.now);
        // The world keeps no books on these.
        let has_other = self.policy.has_reserve() || self.comparisons.is_some();
        let agent = self.agent(&order.to);
        assert!(
            over_budget || agent.past_deadline || has_other,
            "a stop with no ceiling behind it"
        );
        // One that cannot be seen may be at work.
        assert!((agent.is_working() || agent.blind) && (agent.stubborn || !end), "a needless stop");

        let agent = &mut self.agents[order.to.process.pid as usize];
        if end {
            agent.undergo(Happening::Exits(0), now);
            self.tell(Input::Stopped(whom, StopResult::Ended(End::Exited { draft: None })));
        } else {
            if !agent.stubborn {
                agent.undergo(Happening::Interrupted(0), now);
            }
            self.tell(Input::Stopped(whom, StopResult::Interrupted));
        }
    }

    pub(super) fn run_check(&mut self, order: Box<CheckOrder>) {
        let agent = &mut self.agents[order.agent.pid as usize];
        let Activity::Idle(Rest::Finished { words, .. }) = &agent.seen.activity else {
            panic!("a check in a turn that has not finished")
        };
        assert!(matches!(words, LastWords::Statement(_)) && !agent.paused && !agent.past_deadline);
        let end = if agent.failing_checks > 0 { CheckEnd::Failed(1) } else { CheckEnd::Passed };
        agent.failing_checks = agent.failing_checks.saturating_sub(1);
        self.tell(Input::Work(WorkResult::Checked(order, end.into())));
    }

    pub(super) fn agent(&mut self, to: &Recipient) -> &mut Agent {
        &mut self.agents[to.process.pid as usize]
    }

    pub(super) fn send(&mut self, job: &SendOrder) -> Option<()> {
        let purpose = self.memory().mailbox.get(&job.mail)?.purpose;
        if self.agent(&job.to).draft || self.agent(&job.to).pasted {
            self.report(job, SendStep::Refused(Obstacle::Blocked("a draft".into())));
            return None;
        }
        self.report(job, SendStep::Ready).then_some(())?;
        self.longest_text = self.longest_text.max(job.text.len());
        assert!(
            !self.is_over_budget() && !self.agent(&job.to).past_deadline,
            "a send past a ceiling"
        );
        let (now, limit) = (self.now, &self.policy.settings.recover);
        self.agents[job.to.process.pid as usize].paste(
            job,
            purpose,
            now,
            (limit.max_retries, limit.max_per_day),
        );
        self.submit(job)
    }

    pub(super) fn submit(&mut self, job: &SendOrder) -> Option<()> {
        if !self.agent(&job.to).pasted || self.agent(&job.to).draft {
            self.report(job, SendStep::Stuck("not in the box".into()));
            return None;
        }
        self.report(job, SendStep::Pasted).then_some(())?;
        let now = self.now;
        let agent = self.agent(&job.to);
        let is_notice = job.text.starts_with(Repetition::NOTICE);
        let is_ready =
            if is_notice { agent.is_working() } else { agent.seen.activity.is_at_prompt() };
        assert!(is_ready && !agent.paused && !agent.blind, "an unsafe Enter");
        agent.pasted = false;
        if job.text == "/compact" {
            agent.compact(now);
            return self.report(job, SendStep::Submitted).then_some(());
        }
        if !is_notice || agent.heeds == Some(true) {
            agent.work(now);
            agent.seen.prompted_at = Some(now);
        }
        self.heard.push(Heard {
            process: job.to.process,
            at: now,
            text: job.text.clone(),
            framed: false,
        });
        self.report(job, SendStep::Submitted).then_some(())
    }

    pub(super) fn post(&mut self, id: DeliveryId) {
        let Some(delivery) =
            self.memory().outbox.get(&id).filter(|delivery| delivery.busy).cloned()
        else {
            return;
        };
        let result = if self.receiver_down {
            Posted::Failed { reason: "down".into(), retry_after: None }
        } else {
            let repeat = self
                .received
                .values()
                .any(|alert| alert.need().is_some() && *alert == delivery.alert);
            assert!(!repeat, "one need came under two ids");
            self.received.insert(delivery.message_id.clone(), delivery.alert.clone());
            Posted::Delivered
        };
        self.tell(Input::Pushed(id, result));
    }
}
