//! A session's side of OpenFleet, run from its CLI's hooks.

mod admit;
mod call;
mod owns;

use std::io::Write;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use admit::{Enrolled, Refusal, SessionRecord, Start};
use anyhow::Result;
use call::{Call, Redact};

use super::ledger::open_to_append;
use super::session_file::{Ours, RecordKind, SessionFile};
use super::{Approvals, Fleet, Home, MarkerState, SYSOP, checked, herd};
use crate::engine::HOOKS;
use crate::engine::hooks::HookEvent;
use crate::host::{self, file, process};
use crate::model::{Amount, Budget, EndLine, EndState, text};

/// `hooks.log` starts again beyond this size.
const LONGEST_LOG: u64 = 1 << 20;
/// Long enough for a marker whose writer died to count as abandoned.
const PATIENCE: Duration = Duration::from_millis(2500);

#[derive(Default)]
pub enum Answer {
    #[default]
    Nothing,
    Print(String),
    /// The prompt is not to run.
    Block(String),
}

/// Whatever goes wrong is logged, and lets the agent carry on.
pub fn run(home: &Home, event: &str, payload: &[u8], settings: &Path, redact: Redact) -> Answer {
    let handle = || {
        let read = HOOKS.read(event, payload)?;
        let Some((event, session)) = read else { return Ok(Answer::Nothing) };
        checked(&session.conversation)?;
        let bypasses = session.bypasses.unwrap_or_else(|| herd::bypasses(&session.flags));
        let process = session.pid.and_then(|pid| Some(process::facts(pid).ok()??.id));
        let approvals = Approvals::bypassed(bypasses);
        let call = Call { home, session, approvals, process, redact, settings };
        match event {
            HookEvent::Start => call.session_start(),
            HookEvent::Prompt => call.prompt(),
            HookEvent::Edit(path) => Ok(call.edit_denial(&path).unwrap_or_default()),
            HookEvent::Reply(words) => call.reply(words).map(|()| Answer::Nothing),
            HookEvent::Exit(unanswered) => call.session_end(unanswered).map(|()| Answer::Nothing),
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
    let line = format!("{} {}\n", super::stamp(host::now()), text::one_line(message));
    open_to_append(&path)?.write_all(line.as_bytes())
}

impl Call<'_> {
    fn file(&self) -> Option<SessionFile> {
        SessionFile::read(self.home, &self.session.conversation)
    }

    fn fleet_of(&self, file: &SessionFile) -> Result<Fleet> {
        let mut fleet = self.home.fleet(&file.fleet)?;
        file.record.iter().for_each(|record| fleet.learn(record));
        fleet.focus_on([checked(&file.member)?.to_owned()])?;
        Ok(fleet)
    }

    fn session_start(&self) -> Result<Answer> {
        // Both hooks would write a swarm of one, which has no marker.
        if self.has_rival() {
            return Ok(Answer::Nothing);
        }
        let before = self.process.and_then(|id| SessionFile::of_process(self.home, id));
        let mut file = before.or_else(|| self.file()).unwrap_or_default();
        file.ours.env_file.clone_from(&self.session.env_file);
        let line = match self.enrol(&mut file)? {
            Err(refusal) => format!("start refused, {}", self.refuse(&mut file, &refusal)?),
            Ok(SessionRecord { record, .. }) => {
                let facts = record.facts();
                let title = facts.title.map(|title| format!(", piece {title}"));
                let owns =
                    (!facts.owns.is_empty()).then(|| format!(", owns {}", facts.owns.join(", ")));
                let piece: String = title.into_iter().chain(owns).collect();
                format!("you are member {} of fleet {}{piece}", file.member, file.fleet)
            }
        };
        file.write(self.home, &self.session.conversation)?;
        self.export(&file)?;
        Ok(Answer::Print(format!("OpenFleet: {}", text::one_line(&line))))
    }

    /// A refusal is not final: each prompt asks again, so lifting the ceiling is enough.
    fn prompt(&self) -> Result<Answer> {
        let mut file = self.file().unwrap_or_default();
        let before = file.clone();
        let refusal = self.admit(&mut file)?;
        file.ours.answered = false;
        let reason = refusal.map(|refusal| self.refuse(&mut file, &refusal)).transpose()?;
        if file != before {
            file.write(self.home, &self.session.conversation)?;
        }
        if file.record_path != before.record_path {
            self.export(&file)?;
        }
        let block = |why| Answer::Block(format!("OpenFleet refused the start: {why}"));
        Ok(reason.map_or(Answer::Nothing, block))
    }

    fn admit(&self, file: &mut SessionFile) -> Result<Option<Refusal>> {
        if file.ours.admitted && file.ours.process == self.process {
            let is_bolder = Some(self.approvals) > file.approvals;
            let ended = format!("member.end.{}", checked(&file.member)?);
            if !is_bolder && !self.home.fleet(&file.fleet)?.marks_dir().join(ended).exists() {
                return Ok(None);
            }
            let mut fleet = self.fleet_of(file)?;
            if !fleet.is_over(&file.member) {
                // A running session can be switched to bypassing its approvals.
                let mut facts = fleet.facts(&file.member);
                facts.approvals = Some(self.approvals);
                let refusal = self.check(&mut fleet, &file.member, &facts, false)?;
                return Ok(refusal.filter(|refusal| refusal.excess.key == "approvals"));
            }
        }
        for _ in 0..3 {
            let mut held = match self.enrol(file)? {
                Ok(held) => held,
                Err(refusal) => return Ok(Some(refusal)),
            };
            let start = if file.ours.admitted { Start::Started } else { self.start(&mut held)? };
            file.record = Some(held.record);
            match start {
                Start::Refused(refusal) => return Ok(Some(*refusal)),
                Start::Taken => file.record = None,
                Start::Started => {
                    (file.ours.admitted, file.ours.refused) = (true, None);
                    file.approvals = Some(self.approvals);
                    file.others.shift_remove("refused");
                    return Ok(None);
                }
            }
        }
        anyhow::bail!("other sessions keep claiming its record")
    }

    /// Leaves the file with the record that it has, if that is still good, or else with a new one.
    fn enrol(&self, file: &mut SessionFile) -> Result<Enrolled> {
        let mut kept = None;
        if let Some((record, path)) = file.record.clone().zip(file.record_path.clone()) {
            let (kind, mut fleet) = (file.kind.unwrap_or(RecordKind::Claim), self.fleet_of(file)?);
            let is_good = self.may_keep(file, &mut fleet)?;
            kept = is_good.then_some(SessionRecord { kind, record, path, fleet });
        }
        if kept.is_none() {
            let Ours { env_file, refused, .. } = std::mem::take(file).ours;
            file.ours = Ours { env_file, refused, ..Ours::default() };
        }
        let held = kept.map_or_else(|| self.new_record(), |kept| Ok(Ok(kept)))?;
        (file.ours.process, file.ours.transcript) = (self.process, self.session.transcript.clone());
        match &held {
            Ok(SessionRecord { kind, record, path, .. }) => {
                (file.fleet, file.member) = (record.fleet().into(), record.member().into());
                (file.kind, file.swarm) = (Some(*kind), record.facts().swarm);
                (file.record, file.record_path) = (Some(record.clone()), Some(path.clone()));
                file.approvals = file.approvals.or(Some(self.approvals));
            }
            Err(refusal) => {
                (file.fleet, file.member) = (refusal.fleet.clone(), refusal.member.clone())
            }
        }
        Ok(held)
    }

    fn may_keep(&self, file: &SessionFile, fleet: &mut Fleet) -> Result<bool> {
        let member = &file.member;
        if !fleet.has_started(member) {
            // A fleet that was opened since the session came up is the one that its work joins.
            let moves = file.kind == Some(RecordKind::Root)
                && self.root_fleet() != fleet.id
                && !self.has_rival();
            if moves {
                let _ = std::fs::remove_file(fleet.record_path(member));
            }
            return Ok(!moves);
        }
        if fleet.is_over(member) || file.ours.process.is_none_or(|id| Some(id) == self.process) {
            return Ok(!fleet.is_over(member));
        }
        // Its process was killed, and the conversation has been resumed.
        let facts = fleet.facts(member);
        let may_go_on = self.check(fleet, member, &facts, false)?.is_none();
        let is_gone = file.ours.process.is_some_and(|id| matches!(process::same(id), Ok(None)));
        if !may_go_on && is_gone {
            self.end(fleet, file, EndState::Lost, SYSOP)?;
        }
        Ok(may_go_on)
    }

    /// Enters it in the ledger, unless it is the same as the last time, and returns its words.
    fn refuse(&self, file: &mut SessionFile, refusal: &Refusal) -> Result<String> {
        let same = format!("{} {} {}", refusal.fleet, refusal.excess.key, refusal.excess.allowed);
        if file.ours.refused.replace(same) != file.ours.refused && !self.has_rival() {
            refusal.enter(self.home)?;
        }
        Ok(format!("{}. {}", refusal.excess, refusal.advice))
    }

    /// Variables reach the session's tools this way, and not its later hooks.
    fn export(&self, file: &SessionFile) -> Result<()> {
        let paths = file.ours.env_file.as_ref().zip(file.record_path.as_ref());
        let Some((path, record)) = paths else { return Ok(()) };
        let variables = [
            ("HOME", self.home.dir.to_str()),
            ("RECORD", record.to_str()),
            ("FLEET", Some(&file.fleet)),
            ("MEMBER", Some(&file.member)),
            ("SWARM", file.swarm.as_deref()),
        ];
        let has_swarm = admit::named_swarm().is_some();
        let line = |(name, value): (&str, Option<&str>)| match value {
            Some(value) => format!("export OPENFLEET_{name}='{}'\n", value.replace('\'', r"'\''")),
            None if name == "SWARM" && has_swarm => "unset OPENFLEET_SWARM\n".into(),
            None => String::new(),
        };
        Ok(open_to_append(path)?.write_all(variables.map(line).concat().as_bytes())?)
    }

    fn edit_denial(&self, path: &Path) -> Option<Answer> {
        let record = self.file()?.record?;
        let facts = record.facts();
        let cwd = facts.cwd.as_ref().or(self.session.cwd.as_ref())?;
        let shown = owns::outside(&facts.owns, Path::new(cwd), path)?;
        let (member, owns) = (record.member(), facts.owns.join(", "));
        let reason = format!("outside piece.owns: {shown} (member {member} owns {owns})");
        Some(Answer::Print(HOOKS.edit_denial(&reason)))
    }

    /// A finished turn ends nothing: a background job can be woken again.
    fn reply(&self, words: Option<String>) -> Result<()> {
        let Some(mut file) = self.file() else { return Ok(()) };
        let words = words.filter(|words| !words.trim().is_empty());
        file.last_message = words.as_deref().map(self.redact).or(file.last_message);
        file.ours.answered = true;
        Ok(file.write(self.home, &self.session.conversation)?)
    }

    fn session_end(&self, unanswered: impl Fn() -> EndState) -> Result<()> {
        let is_ours =
            |it: &SessionFile| it.ours.process.zip(self.process).is_none_or(|(a, b)| a == b);
        let Some(file) = self.file().filter(is_ours) else { return Ok(()) };
        file.vacate(self.home);
        let (mut fleet, member) = (self.fleet_of(&file)?, &file.member);
        let is_member = file.record.is_some()
            && (file.kind != Some(RecordKind::Claim) || file.ours.admitted || self.has_rival());
        if fleet.has_started(member) && is_member {
            let state = if file.ours.answered { EndState::Done } else { unanswered() };
            return self.end(&mut fleet, &file, state, member);
        }
        // It never ran a prompt.
        match (file.kind, &file.swarm) {
            (Some(RecordKind::Root), _) if file.ours.refused.is_none() && !self.has_rival() => {
                std::fs::remove_file(fleet.record_path(member))?;
                SessionFile::default().write(self.home, &self.session.conversation)?;
            }
            (Some(RecordKind::Derive), Some(swarm)) if fleet.sole_member(swarm) == Some(member) => {
                fleet.close(swarm, member)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&self, fleet: &mut Fleet, file: &SessionFile, state: EndState, by: &str) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        let marker = loop {
            match fleet.end_turn(&file.member, state)? {
                MarkerState::Ours(marker) => break marker,
                MarkerState::Contested if Instant::now() < deadline => {
                    sleep(Duration::from_millis(5))
                }
                _ => return Ok(()),
            }
        };
        let summary = file.last_message.as_deref().map(|words| self.summary(words));
        // A total in the engine's own unit must not replace one that a budget counts.
        let governs = fleet.member_terms(&fleet.facts(&file.member)).budget();
        let tokens = self.session.tokens.filter(|_| fleet.spend(&file.member).is_none());
        let total = tokens.map(|tokens| Amount::from(Budget::Tokens(tokens)));
        let total = total.filter(|total| governs.is_none_or(|budget| budget.unit == total.unit));
        let end_line = EndLine { place: fleet.place(&file.member), state, total, summary };
        let links = Vec::from_iter(self.session.links.iter().map(|link| (self.redact)(link)));
        fleet.end_member(marker, &end_line, by, (!links.is_empty()).then_some(links).into())
    }
}
