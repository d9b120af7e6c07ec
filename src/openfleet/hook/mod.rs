//! Claude Code's side of OpenFleet, run from its hooks.

mod call;
mod owns;

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use call::Call;
pub use call::Help;
use serde_json::{Value, json};

use super::admit::{Berth, Refusal, Start};
use super::seat::{Kind, Ours, Seat};
use super::{Fleet, Home, SYSOP, Turn};
use crate::host::{self, file, process};
use crate::model::{EndState, Farewell, text};

pub const EVENTS: [&str; 5] =
    ["SessionStart", "UserPromptSubmit", "PreToolUse", "Stop", "SessionEnd"];
/// `hooks.log` starts again beyond this size.
const LONGEST_LOG: u64 = 1 << 20;
/// Long enough for a marker whose writer died to count as abandoned.
const PATIENCE: Duration = Duration::from_millis(2500);

#[derive(Debug, PartialEq)]
pub enum Answer {
    Nothing,
    Print(String),
    /// The prompt is not to run.
    Block(String),
}

/// Whatever goes wrong is logged, and lets the agent carry on.
pub fn run(home: &Home, event: &str, payload: &[u8], help: Help) -> Answer {
    let redact = help.redact.clone();
    let handle = || {
        anyhow::ensure!(EVENTS.contains(&event), "that is not one of the five events");
        let Some(call) = Call::read(home, payload, help)? else { return Ok(Answer::Nothing) };
        match event {
            "PreToolUse" => Ok(call.before_edit()),
            _ if call.is_from_subagent() => Ok(Answer::Nothing),
            "SessionStart" => call.session_start(),
            "UserPromptSubmit" => call.prompt(),
            "Stop" => call.stop().map(|()| Answer::Nothing),
            _ => call.session_end().map(|()| Answer::Nothing),
        }
    };
    handle().unwrap_or_else(|error| {
        let _ = log(&home.dir, &redact(&format!("{event}: {error:#}")));
        Answer::Nothing
    })
}

fn log(dir: &Path, message: &str) -> std::io::Result<()> {
    let path = dir.join("hooks.log");
    file::private_dir(dir)?;
    if path.metadata().is_ok_and(|log| log.len() > LONGEST_LOG) {
        std::fs::rename(&path, dir.join("hooks.log.old"))?;
    }
    let mut log =
        file::open_with(std::fs::File::options().append(true).create(true).mode(0o600), path)?;
    log.write_all(format!("{} {}\n", super::stamp(host::now()), text::one_line(message)).as_bytes())
}

impl Call<'_> {
    fn seat(&self) -> Option<Seat> {
        Seat::read(self.home, &self.arrival.conversation)
    }

    fn fleet_of(&self, seat: &Seat) -> Result<Fleet> {
        let mut fleet = self.home.fleet(&seat.fleet)?;
        seat.record.iter().for_each(|record| fleet.learn(record));
        fleet.focus_on([super::home::checked(&seat.member)?.to_owned()])?;
        Ok(fleet)
    }

    fn session_start(&self) -> Result<Answer> {
        // Both hooks would write a swarm of one, which has no marker.
        if self.has_rival() {
            return Ok(Answer::Nothing);
        }
        let before = self.process.and_then(|id| Seat::of_process(self.home, id));
        let mut seat = before.or_else(|| self.seat()).unwrap_or_default();
        seat.ours.env_file.clone_from(&self.env_file);
        let line = match self.enrol(&mut seat)? {
            Err(refusal) => format!("start refused, {}", self.refuse(&mut seat, &refusal)?),
            Ok(Berth { record, .. }) => {
                let facts = record.facts();
                let title = facts.title.map(|title| format!(", piece {title}"));
                let owns =
                    (!facts.owns.is_empty()).then(|| format!(", owns {}", facts.owns.join(", ")));
                let piece: String = title.into_iter().chain(owns).collect();
                format!("you are member {} of fleet {}{piece}", seat.member, seat.fleet)
            }
        };
        seat.write(self.home, &self.arrival.conversation)?;
        self.export(&seat)?;
        Ok(Answer::Print(format!("OpenFleet: {}", text::one_line(&line))))
    }

    /// A refusal is not final: each prompt asks again, so lifting the ceiling is enough.
    fn prompt(&self) -> Result<Answer> {
        let mut seat = self.seat().unwrap_or_default();
        let before = seat.clone();
        let refusal = self.admit(&mut seat)?;
        seat.ours.answered = false;
        let reason = refusal.map(|refusal| self.refuse(&mut seat, &refusal)).transpose()?;
        if seat != before {
            seat.write(self.home, &self.arrival.conversation)?;
        }
        if seat.record_path != before.record_path {
            self.export(&seat)?;
        }
        Ok(reason.map_or(Answer::Nothing, |why| {
            Answer::Block(format!("OpenFleet refused the start: {why}"))
        }))
    }

    fn admit(&self, seat: &mut Seat) -> Result<Option<Refusal>> {
        if seat.ours.admitted && seat.ours.process == self.process {
            let is_bolder = Some(self.arrival.approvals) > seat.approvals;
            let ended = format!("member.end.{}", super::home::checked(&seat.member)?);
            if !is_bolder && !self.home.fleet(&seat.fleet)?.marks_dir().join(ended).exists() {
                return Ok(None);
            }
            let mut fleet = self.fleet_of(seat)?;
            if !fleet.is_over(&seat.member) {
                // A running session can be switched to bypassing its approvals.
                let mut facts = fleet.facts(&seat.member);
                facts.approvals = Some(self.arrival.approvals);
                let refusal = self.arrival.check(&mut fleet, &seat.member, &facts, false)?;
                return Ok(refusal.filter(|refusal| refusal.excess.key == "approvals"));
            }
        }
        for _ in 0..3 {
            let mut berth = match self.enrol(seat)? {
                Ok(berth) => berth,
                Err(refusal) => return Ok(Some(refusal)),
            };
            let start =
                if seat.ours.admitted { Start::Started } else { self.arrival.start(&mut berth)? };
            seat.record = Some(berth.record);
            match start {
                Start::Refused(refusal) => return Ok(Some(*refusal)),
                Start::Taken => seat.record = None,
                Start::Started => {
                    (seat.ours.admitted, seat.ours.refused) = (true, None);
                    seat.approvals = Some(self.arrival.approvals);
                    seat.others.shift_remove("refused");
                    return Ok(None);
                }
            }
        }
        anyhow::bail!("other sessions keep claiming its record")
    }

    /// Leaves the seat with the record that it has, if that is still good, or else with a new one.
    fn enrol(&self, seat: &mut Seat) -> Result<Result<Berth, Refusal>> {
        let mut held = None;
        if let Some((record, path)) = seat.record.clone().zip(seat.record_path.clone()) {
            let (kind, mut fleet) = (seat.kind.unwrap_or(Kind::Claim), self.fleet_of(seat)?);
            held = self.may_keep(seat, &mut fleet)?.then_some(Berth { kind, record, path, fleet });
        }
        let berth = match held {
            Some(berth) => Ok(berth),
            _ => {
                let Ours { env_file, refused, .. } = seat.ours.clone();
                *seat =
                    Seat { ours: Ours { env_file, refused, ..Ours::default() }, ..Seat::default() };
                self.arrival.berth(self.home)?
            }
        };
        (seat.ours.process, seat.ours.transcript) = (self.process, self.transcript());
        match &berth {
            Ok(Berth { kind, record, path, .. }) => {
                (seat.fleet, seat.member) = (record.fleet().into(), record.member().into());
                (seat.kind, seat.swarm) = (Some(*kind), record.facts().swarm);
                (seat.record, seat.record_path) = (Some(record.clone()), Some(path.clone()));
                seat.approvals = seat.approvals.or(Some(self.arrival.approvals));
            }
            Err(refusal) => {
                (seat.fleet, seat.member) = (refusal.fleet.clone(), refusal.member.clone())
            }
        }
        Ok(berth)
    }

    fn may_keep(&self, seat: &Seat, fleet: &mut Fleet) -> Result<bool> {
        let member = &seat.member;
        if !fleet.has_started(member) {
            // A fleet that was opened since the session came up is the one that its work joins.
            let moves = seat.kind == Some(Kind::Root)
                && self.arrival.root_fleet(self.home) != fleet.id
                && !self.has_rival();
            if moves {
                let _ = std::fs::remove_file(fleet.record_path(member));
            }
            return Ok(!moves);
        }
        if fleet.is_over(member) || seat.ours.process.is_none_or(|id| Some(id) == self.process) {
            return Ok(!fleet.is_over(member));
        }
        // Its process was killed, and the conversation has been resumed.
        let facts = fleet.facts(member);
        let may_go_on = self.arrival.check(fleet, member, &facts, false)?.is_none();
        let is_gone = seat.ours.process.is_some_and(|id| matches!(process::same(id), Ok(None)));
        if !may_go_on && is_gone {
            self.end(fleet, seat, EndState::Lost, SYSOP)?;
        }
        Ok(may_go_on)
    }

    /// Enters it in the ledger, unless it is the same as the last time, and returns its words.
    fn refuse(&self, seat: &mut Seat, refusal: &Refusal) -> Result<String> {
        let same = format!("{} {} {}", refusal.fleet, refusal.excess.key, refusal.excess.allowed);
        if seat.ours.refused.replace(same) != seat.ours.refused && !self.has_rival() {
            refusal.enter(self.home)?;
        }
        Ok(format!("{}. {}", refusal.excess, refusal.advice))
    }

    /// Variables reach the session's tools this way, and not its later hooks.
    fn export(&self, seat: &Seat) -> Result<()> {
        let (Some(path), Some(record)) = (&seat.ours.env_file, &seat.record_path) else {
            return Ok(());
        };
        let variables = [
            ("HOME", self.home.dir.to_str()),
            ("RECORD", record.to_str()),
            ("FLEET", Some(&seat.fleet)),
            ("MEMBER", Some(&seat.member)),
            ("SWARM", seat.swarm.as_deref()),
        ];
        let line = |(name, value): (&str, Option<&str>)| match value {
            Some(value) => format!("export OPENFLEET_{name}='{}'\n", value.replace('\'', r"'\''")),
            None if name == "SWARM" && self.arrival.swarm.is_some() => {
                "unset OPENFLEET_SWARM\n".into()
            }
            None => String::new(),
        };
        let mut file =
            file::open_with(std::fs::File::options().append(true).create(true).mode(0o600), path)?;
        Ok(file.write_all(variables.map(line).concat().as_bytes())?)
    }

    fn before_edit(&self) -> Answer {
        let denial = || {
            let (record, path) = (self.seat()?.record?, self.edited_path()?);
            let facts = record.facts();
            let cwd = facts.cwd.as_ref().or(self.arrival.cwd.as_ref())?;
            let shown = owns::outside(&facts.owns, Path::new(cwd), Path::new(path))?;
            let (member, owns) = (record.member(), facts.owns.join(", "));
            let reason = format!("outside piece.owns: {shown} (member {member} owns {owns})");
            let decision = json!({"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason});
            Some(json!({"hookSpecificOutput": decision}).to_string())
        };
        denial().map_or(Answer::Nothing, Answer::Print)
    }

    /// A finished turn ends nothing: a background job can be woken again.
    fn stop(&self) -> Result<()> {
        let Some(mut seat) = self.seat() else { return Ok(()) };
        seat.last_message = self.last_message().or(seat.last_message);
        seat.ours.answered = true;
        Ok(seat.write(self.home, &self.arrival.conversation)?)
    }

    fn session_end(&self) -> Result<()> {
        let is_ours = |seat: &Seat| seat.ours.process.zip(self.process).is_none_or(|(a, b)| a == b);
        let Some(seat) = self.seat().filter(is_ours).filter(|_| self.is_exit()) else {
            return Ok(());
        };
        seat.vacate(self.home);
        let (mut fleet, member) = (self.fleet_of(&seat)?, &seat.member);
        let is_member = seat.record.is_some()
            && (seat.kind != Some(Kind::Claim) || seat.ours.admitted || self.has_rival());
        if fleet.has_started(member) && is_member {
            let state = if seat.ours.answered { EndState::Done } else { self.unanswered_state() };
            return self.end(&mut fleet, &seat, state, member);
        }
        // It never ran a prompt.
        match (seat.kind, &seat.swarm) {
            (Some(Kind::Root), _) if seat.ours.refused.is_none() && !self.has_rival() => {
                std::fs::remove_file(fleet.record_path(member))?;
                Seat::default().write(self.home, &self.arrival.conversation)?;
            }
            (Some(Kind::Derive), Some(swarm)) if fleet.sole_member(swarm) == Some(member) => {
                fleet.close(swarm, member)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&self, fleet: &mut Fleet, seat: &Seat, state: EndState, by: &str) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        let mark = loop {
            match fleet.end_turn(&seat.member, state)? {
                Turn::Ours(mark) => break mark,
                Turn::Contested if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(5))
                }
                _ => return Ok(()),
            }
        };
        let (total, links) = self.job_results();
        let summary = seat.last_message.as_deref().map(|words| self.summary(words));
        // A total in the engine's own unit must not replace one that a budget counts.
        let total = total.filter(|total| {
            let governs = fleet.member_terms(&fleet.facts(&seat.member)).budget();
            fleet.spend(&seat.member).is_none()
                && governs.is_none_or(|budget| budget.unit == total.unit)
        });
        let farewell = Farewell { place: fleet.place(&seat.member), state, total, summary };
        fleet.end_member(mark, &farewell, by, links.map_or(Value::Null, Value::from))
    }
}
