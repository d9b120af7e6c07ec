//! Carries out what the core decides for the `fleet` verbs, which may work on another directory
//! than the daemon does.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use futures_util::future::join_all;

use super::{Local, effect, own_pid};
use crate::act::members;
use crate::decide::{self, Input, Request, Scan};
use crate::model::{
    Action, Denial, Effect, EndState, LedgerWrite, Liveness, MemberEnd, MemberStopOrder,
    MemberStopRequest, Observation, Selection, StopResult, StopSubject, Successor, Wave,
};
use crate::observe::meter::Meter;
use crate::openfleet::{Fleet, SYSOP, Shared};
use crate::view::members::{MemberRow, Outcome, SwarmRow};

impl Local {
    /// Finds the sessions and the members, and judges none.
    pub async fn find_members(&mut self) {
        let periods = self.observation.periods.clone();
        self.observation = Observation { periods, ..self.runner.observe(None).await };
        self.runner.turn(Scan::Sessions(&self.observation), Vec::new(), Vec::new());
        decide::widen_periods(self.runner.core.memory(), &mut self.observation);
    }

    /// The member that is asking; unset for a person.
    pub fn asking_member(&self) -> Option<String> {
        let named = std::env::var("OPENFLEET_MEMBER").ok().filter(|id| !id.trim().is_empty());
        named.or_else(|| {
            let process = self.runner.agent_of(own_pid())?;
            let session = self.runner.core.memory().live().find(|it| it.seen.process == process);
            // What a goal's check has left running can outlast its session, and is still no person.
            let Some(session) = session else { return Some(format!("pid-{}", process.pid)) };
            let member = session.membership.as_ref().map(|place| place.member.clone());
            member.or(session.seen.id.clone().map(|id| id.0)).or(Some(session.key.to_string()))
        })
    }

    pub fn person_only(&self, what: &str) -> Result<(), Denial> {
        decide::person_only(self.asking_member().as_deref(), what)
    }

    /// Whether each member of this fleet is alive, where that is known.
    pub fn alive(&self, fleet: &str) -> BTreeMap<String, bool> {
        let members = self.observation.members().filter(|member| member.place.fleet == fleet);
        let known =
            members.filter(|it| it.liveness != Liveness::Unknown || it.end == Some(EndState::Lost));
        known.map(|it| (it.place.member.clone(), it.liveness == Liveness::Alive)).collect()
    }

    /// Brings the members' spend up to date. The meter is opened only if any could have some.
    pub fn count(&mut self, meter: impl FnOnce(&Local) -> Result<Meter>) -> Result<()> {
        let periods = self.observation.members().map(|member| member.period.clone());
        let periods = Vec::from_iter(periods.filter(|period| !period.conversations.is_empty()));
        if !periods.is_empty() {
            self.observation.periods =
                meter(self)?.periods(&periods, &HashMap::new(), self.policy())?.into();
        }
        Ok(())
    }

    /// A session that works on after its member ended has to be a member before it can be stopped.
    /// Returns why any cannot.
    pub async fn start_successors(&mut self) -> Vec<String> {
        let (by, states) = (self.asking_member(), &self.observation.fleet_states);
        let start = |it: &Successor| {
            let fleet = self.runner.observer.members.fleet(&it.fleet)?;
            let error = fleet.get().start_successor(it, by.as_deref().unwrap_or(SYSOP)).err()?;
            Some(format!("{} works on after its end: {error:#}", it.continues))
        };
        let failures = states.iter().flat_map(|it| &it.successors).filter_map(start).collect();
        if states.iter().any(|it| !it.successors.is_empty()) {
            self.find_members().await;
        }
        failures
    }

    pub async fn stop_members(&mut self, fleet: Fleet, selection: Selection) -> Result<Outcome> {
        let agent = self.asking_member();
        let by = agent.clone().unwrap_or(SYSOP.into());
        let outline = fleet.outline(agent.as_deref(), crate::host::now());
        let is_open = |swarm: &String| fleet.swarm_state(swarm).is_none();
        let open: BTreeSet<String> = fleet.swarm_ids().into_iter().filter(is_open).collect();
        let request = Request::StopMembers(MemberStopRequest { agent, outline, selection }.into());
        let mut decision =
            self.runner.turn(Scan::Sessions(&self.observation), Vec::new(), vec![request]);
        let (fleet, mut outcome) = (&Shared::new(fleet), Outcome::default());
        let Effect::Stopping(waves) = effect(decision.verdicts.pop())? else { return Ok(outcome) };
        for Wave { members, swarms } in waves {
            for row in join_all(members.into_iter().map(|end| self.end(fleet, end, &by))).await {
                outcome.members.push(row?);
            }
            for swarm in swarms {
                if open.contains(&swarm) {
                    fleet.get().close(&swarm, &by)?;
                }
                let ended = open.contains(&swarm) && fleet.get().swarm_state(&swarm).is_some();
                outcome.swarms.push(SwarmRow::of(fleet, &swarm, ended));
            }
        }
        Ok(outcome)
    }

    async fn end(&self, fleet: &Shared, end: MemberEnd, by: &str) -> Result<MemberRow> {
        if let Some(order) = &end.order {
            let (row, result) = self.carry_out(fleet, order, by).await;
            if end.lost.is_none() || !matches!(result, StopResult::Failed(_)) {
                return Ok(row);
            }
        }
        let Some(end_line) = end.lost else { return Ok(MemberRow::skipped(fleet, &end.member)) };
        members::write_line(fleet, &LedgerWrite::End { end_line, tell: false }, by)?;
        Ok(MemberRow::lost(fleet, &end.member))
    }

    async fn carry_out(
        &self,
        fleet: &Shared,
        order: &MemberStopOrder,
        by: &str,
    ) -> (MemberRow, StopResult) {
        let (result, written) = self.runner.stopper().end_member(fleet, order, by).await;
        (MemberRow::after_stop(fleet, &order.end_line, &result, written), result)
    }

    /// Takes the daemon's turns, and its actions on these fleets, until none is left. An agent's
    /// call stops nobody.
    pub async fn enforce(&mut self, only: Option<&String>, marks_lost: bool) -> Outcome {
        let agent = self.asking_member();
        let (by, mut outcome) = (agent.as_deref().unwrap_or(SYSOP), Outcome::default());
        let (mut inputs, mut tried, mut written) =
            (vec![Input::ForgetStops], BTreeSet::new(), Vec::new());
        loop {
            let scan = Scan::All(&self.observation);
            let decision = self.runner.turn(scan, std::mem::take(&mut inputs), Vec::new());
            let shared = |id: &str| {
                self.runner.observer.members.fleet(id).filter(|_| only.is_none_or(|it| it == id))
            };
            let (mut orders, before) = (Vec::new(), written.len());
            for action in decision.actions {
                match action {
                    Action::EndMember(order)
                        if agent.is_none() && tried.insert(order.end_line.place.id()) =>
                    {
                        orders.extend(shared(&order.end_line.place.fleet).zip(Some(order)));
                    }
                    Action::WriteLedger(LedgerWrite::End { .. }) if !marks_lost => {}
                    Action::WriteLedger(LedgerWrite::Close { .. }) if agent.is_some() => {}
                    Action::WriteLedger(write) if !written.contains(&write) => {
                        let Some(fleet) = shared(write.fleet()) else { continue };
                        match (members::write_line(&fleet, &write, by), &write) {
                            (Ok(true), LedgerWrite::Close { swarm, .. }) => {
                                outcome.swarms.push(SwarmRow::of(&fleet, swarm, true))
                            }
                            (Err(error), _) => outcome.notes.push(format!("{error:#}")),
                            _ => {}
                        }
                        written.push(write);
                    }
                    _ => {}
                }
            }
            if orders.is_empty() && written.len() == before {
                return outcome;
            }
            let stops = orders.iter().map(|(fleet, order)| self.carry_out(fleet, order, by));
            for ((row, result), (fleet, order)) in join_all(stops).await.into_iter().zip(&orders) {
                let place = &order.end_line.place;
                let own = place.swarms.last().filter(|it| fleet.get().sole_member(it).is_some());
                let own = own.filter(|swarm| fleet.get().swarm_state(swarm).is_some());
                outcome.swarms.extend(own.map(|swarm| SwarmRow::of(fleet, swarm, true)));
                outcome.members.push(row);
                inputs.push(Input::Stopped(StopSubject::Member(place.clone()), result));
            }
            self.runner.turn(Scan::None, std::mem::take(&mut inputs), Vec::new());
            self.find_members().await;
        }
    }
}
