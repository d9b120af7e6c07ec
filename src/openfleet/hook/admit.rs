//! Gives a starting session its record, by claiming, deriving or writing a root's, and starts it if
//! its ceiling allows that.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::json;

use super::call::Call;
use crate::engine::hooks::variable;
use crate::host::json::{self, present, stamp};
use crate::host::{self, file};
use crate::openfleet::record::{Record, VERSION};
use crate::openfleet::session_file::RecordKind;
use crate::openfleet::terms::Excess;
use crate::openfleet::{Facts, Fleet, Home, MarkerState, SYSOP, Terms};

const PATIENCE: Duration = Duration::from_secs(3);

/// A record that a session is to run under.
pub struct SessionRecord {
    pub kind: RecordKind,
    pub record: Record,
    pub path: PathBuf,
    /// Read as far as it bears on this record.
    pub fleet: Fleet,
}

pub struct Refusal {
    pub fleet: String,
    pub member: String,
    pub excess: Excess,
    /// Whose ceiling it is, and how to lift it.
    pub advice: String,
    by: String,
}

pub type Enrolled = Result<SessionRecord, Refusal>;

pub enum Start {
    Started,
    /// Another session has become that member meanwhile.
    Taken,
    Refused(Box<Refusal>),
}

/// The swarm that the session's environment names.
pub fn named_swarm() -> Option<String> {
    variable("OPENFLEET_SWARM")
}

impl Call<'_> {
    /// The fleet that it joins if it is a root.
    pub fn root_fleet(&self) -> String {
        let wanted = variable("OPENFLEET_FLEET");
        wanted.map_or_else(|| self.home.current(), |wanted| self.home.meant(wanted.trim()))
    }

    pub fn new_record(&self) -> Result<Enrolled> {
        let inherited = variable("OPENFLEET_RECORD").map(PathBuf::from);
        if let Some(path) = &inherited
            && let Some(record) = Record::read(path)
        {
            let mut fleet = self.home.fleet(record.fleet())?;
            fleet.learn(&record);
            let ids = [record.member(), &self.session.name].map(str::to_owned);
            fleet.focus_on(ids.into_iter().chain(named_swarm()))?;
            if !fleet.has_started(record.member()) {
                let (kind, path) = (RecordKind::Claim, path.clone());
                return Ok(Ok(SessionRecord { kind, record, path, fleet }));
            }
            // A tmux server that an agent once started hands that agent's record to every shell in
            // it for ever after. With no ceiling set, that must not keep a person out.
            let is_unbound = fleet.is_implicit() && fleet.state.caps.is_empty();
            if self.session.one_shot || !is_unbound || fleet.end(record.member()).is_none() {
                return self.derive(fleet, &record);
            }
        }
        let mut fleet = self.home.fleet(&self.root_fleet())?;
        fleet.focus_on([self.session.name.clone()])?;
        let orphan = self.is_started_by_agent() && inherited.is_none();
        let facts = Facts { orphan, approvals: Some(self.approvals), ..Facts::default() };
        self.record(fleet, None, &facts)
    }

    /// A conversation that is resumed after its member has ended is another member.
    fn free_id(&self, fleet: &Fleet) -> String {
        let numbered = (2..).map(|number| format!("{}.{number}", self.session.name));
        let is_free = |id: &String| !fleet.has_started(id) && fleet.end(id).is_none();
        [self.session.name.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
    }

    fn derive(&self, mut fleet: Fleet, parent: &Record) -> Result<Enrolled> {
        // This can be slow, and siblings wait for the lock.
        let task = self.task();
        let _lock = fleet.lock()?;
        let (by, above) = (parent.member(), fleet.facts(parent.member()));
        let is_own = |swarm: &String| {
            Some(swarm) != above.swarm.as_ref() && fleet.spawn(swarm).is_some_and(|s| s.by == by)
        };
        let joined = named_swarm().filter(is_own);
        // A swarm of one narrows nothing, so until it exists its parent's stands for it.
        let mut facts = Facts {
            parent: Some(by.to_owned()),
            depth: Some(above.depth.unwrap_or(0).saturating_add(1)),
            swarm: joined.clone().or(above.swarm.clone()),
            ..Facts::default()
        };
        let member = self.free_id(&fleet);
        if let Some(refusal) = self.check(&mut fleet, &member, &facts, joined.is_some())? {
            return Ok(Err(refusal));
        }
        if let Some(swarm) = &joined {
            facts.task = fleet.spawn(swarm).and_then(|spawn| spawn.task.clone());
        } else {
            let number = |id: &String| id.strip_prefix(by)?.strip_prefix('-')?.parse::<u32>().ok();
            let highest = fleet.state.swarms.keys().filter_map(number).max().unwrap_or(0);
            let swarm = format!("{by}-{}", u64::from(highest) + 1);
            let pieces = [json!({"member": member})];
            let line = json!({"swarm": swarm, "parent_swarm": above.swarm, "task": task, "ceiling": {}, "pieces": pieces});
            fleet.append("swarm.spawn", by, line)?;
            (facts.swarm, facts.task) = (Some(swarm), Some(task));
        }
        self.record(fleet, Some(parent), &facts)
    }

    fn record(&self, mut fleet: Fleet, parent: Option<&Record>, facts: &Facts) -> Result<Enrolled> {
        let kind = if parent.is_some() { RecordKind::Derive } else { RecordKind::Root };
        let sysop = parent.and_then(|parent| json::text(&parent.0, "sysop"));
        let member = self.free_id(&fleet);
        let pid = self.session.pid.filter(|_| self.session.one_shot || kind == RecordKind::Derive);
        let record = Record(present(json!({
            "openfleet": VERSION,
            "fleet": fleet.id,
            "sysop": sysop.as_deref().unwrap_or(fleet.sysop()),
            "member": member,
            "parent": facts.parent,
            "orphan": facts.orphan.then_some(true),
            "swarm": facts.swarm,
            "task": facts.task,
            "depth": facts.depth.unwrap_or(0),
            "engine": self.engine(),
            "session": pid.map(|pid| pid.to_string()),
            "host": fleet.home.host,
            "cwd": self.session.cwd,
            "started": stamp(host::now()),
            "approvals": self.approvals,
            "ceiling": fleet.member_terms(facts),
        })));
        let path = fleet.record_path(&member);
        json::write(&path, &record)?;
        fleet.learn(&record);
        Ok(Ok(SessionRecord { kind, record, path, fleet }))
    }

    /// Rule 5, and the budget too: a member that rule 6 would stop at once is not started.
    /// `joins` says that it would be one more in its swarm.
    pub fn check(
        &self,
        fleet: &mut Fleet,
        member: &str,
        facts: &Facts,
        joins: bool,
    ) -> Result<Option<Refusal>> {
        let (terms, path) = (fleet.member_terms(facts), fleet.path(facts.swarm.as_ref()));
        let counts_siblings = joins && terms.fan_out().is_some();
        if counts_siblings || terms.budget().is_some() {
            fleet.look_at(None)?;
        }
        let is_sibling = |id: &&String| {
            fleet.has_started(id) && fleet.end(id).is_none() && fleet.facts(id).swarm == facts.swarm
        };
        let wanted = Terms::of(json!({
            "approvals": self.approvals,
            "depth": facts.depth.unwrap_or(0),
            "fan_out": counts_siblings.then(|| fleet.state.members.keys().filter(is_sibling).count() + 1),
            "hosts": [fleet.home.host],
            "until": host::now(),
        }));
        let found = match terms.excess(&wanted) {
            Some(mut excess) => {
                let is_source = |it: &(_, &Terms)| it.1.0.get(excess.key) == Some(&excess.allowed);
                let source = fleet.narrowings(&path).into_iter().rfind(is_source);
                if excess.key == "until" {
                    excess.wanted = stamp(host::now()).into();
                }
                Some((excess, source.map(|(id, _)| id.clone())))
            }
            None => terms.budget().and_then(|_| fleet.used_up(&path)),
        };
        Ok(found.map(|(excess, swarm)| {
            let remedy = fleet.remedy(swarm.as_ref(), excess.key, Some(&excess.wanted));
            let orphan = facts.orphan.then(|| member.to_owned());
            let why = match (facts.orphan, &facts.parent) {
                (true, _) => ", which this session joins as an orphan, since its environment says that an agent started it".into(),
                (_, Some(parent)) => format!(", which this session joins under the member {parent}"),
                _ => String::new(),
            };
            Refusal {
                advice: format!("That is a ceiling in the fleet {}{why}. {remedy}", fleet.id),
                by: facts.parent.clone().or(variable("OPENFLEET_MEMBER")).or(orphan).unwrap_or(SYSOP.into()),
                fleet: fleet.id.clone(),
                member: member.to_owned(),
                excess,
            }
        }))
    }

    /// Writes the start line, which claims the record and freezes it.
    pub fn start(&self, held: &mut SessionRecord) -> Result<Start> {
        let SessionRecord { kind, record, path, fleet } = held;
        let member = record.member().to_owned();
        let _lock = fleet.lock()?;
        let mut facts = record.facts();
        let session = facts.session.clone().unwrap_or(self.session.name.clone());
        let claim = fleet.marks_dir().join(format!("claim.{member}"));
        let conversation = &self.session.conversation;
        let deadline = Instant::now() + PATIENCE;
        let marker = loop {
            if fleet.has_started(&member) {
                // The reference's hook may have written it, for this very session.
                let started = fleet.state.members[&member].start.as_ref();
                let named = started.and_then(|start| start.fact.session.as_ref());
                let is_other = named.is_some_and(|id| *id != session && id != conversation)
                    || file::read_text(&claim).is_ok_and(|id| id != *conversation);
                return Ok(if is_other { Start::Taken } else { Start::Started });
            }
            // The command line gave only a guess at its approvals.
            if *kind != RecordKind::Claim && facts.approvals() != self.approvals {
                facts.approvals = Some(self.approvals);
                record.0.insert("approvals".into(), json!(self.approvals));
                record.0.insert("ceiling".into(), json!(fleet.member_terms(&facts)));
                json::write(path, record)?;
            }
            if let Some(refusal) = self.check(fleet, &member, &facts, facts.swarm.is_some())? {
                return Ok(Start::Refused(refusal.into()));
            }
            match fleet.start_marker(&member)? {
                MarkerState::Ours(marker) => break marker,
                MarkerState::Written => {}
                _ if Instant::now() > deadline => bail!("member.start.{member} stays taken"),
                _ => std::thread::sleep(Duration::from_millis(5)),
            }
        };
        if *kind == RecordKind::Claim {
            // A start line does not say which session wrote it, if the record has a handle.
            file::replace(&claim, conversation.as_bytes())?;
        }
        facts.engine.get_or_insert(self.engine().into());
        facts.cwd = facts.cwd.or(self.session.cwd.clone());
        (facts.session, facts.approvals) = (Some(session), Some(self.approvals));
        let mut line = facts.start_line(&member);
        line.insert("piece".into(), json!(record.0.get("piece")));
        fleet.append("member.start", &member, line.into())?;
        marker.keep();
        Ok(Start::Started)
    }
}

impl Refusal {
    pub fn enter(&self, home: &Home) -> Result<()> {
        let Excess { key, wanted, allowed } = &self.excess;
        let line = json!({"member": self.member, "action": "start", "key": key, "wanted": wanted, "allowed": allowed});
        let mut fleet = home.fleet(&self.fleet)?;
        fleet.focus_on([])?;
        fleet.append("ceiling.refuse", &self.by, line)
    }
}

impl Fleet {
    /// The first budget on this path that is spent, and the swarm whose it is.
    fn used_up(&self, path: &[String]) -> Option<(Excess, Option<String>)> {
        let (whole, swarms) = self.groups();
        let own = self.terms().budget().map(|budget| (whole.spend.gauge(budget), None));
        let of_swarm = |id: &String| {
            let (budget, none) = (self.swarm_terms(id).budget()?, Default::default());
            Some((swarms.get(id).unwrap_or(&none).spend.gauge(budget), Some(id.clone())))
        };
        let mut gauges = own.into_iter().chain(path.iter().filter_map(of_swarm));
        let (gauge, swarm) = gauges.find(|(gauge, _)| gauge.is_reached(100))?;
        let wanted = gauge.budget.with(gauge.spent).to_string().into();
        Some((Excess { key: "budget", wanted, allowed: gauge.budget.to_string().into() }, swarm))
    }
}
