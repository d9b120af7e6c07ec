//! Makes a new member of a session that works on after its member has ended.

use anyhow::Result;
use serde_json::{Value, json};

use super::admit::VERSION;
use super::home::is_safe;
use super::json::{self, present, stamp};
use super::{Approvals, Facts, Fleet, Turn};
use crate::host;
use crate::model::{EngineName, Successor, is_ahead};

impl Fleet {
    /// It is already at work, so no ceiling can refuse it; rule 6 ends it instead. Returns whether
    /// this call started it.
    pub fn start_successor(&mut self, successor: &Successor, by: &str) -> Result<bool> {
        let Successor { continues, conversation, beside, .. } = successor;
        let _lock = self.lock()?;
        let first = match continues.rsplit_once('.') {
            Some((first, number)) if number.parse::<u32>().is_ok() => first,
            _ => continues,
        };
        let first = if is_safe(&format!("{first}.{}", u32::MAX)) { first } else { "member" };
        let covers = |until| until > successor.from && !is_ahead(until, host::now());
        let mut member = String::new();
        for number in 2u32.. {
            member = format!("{first}.{number}");
            self.read_record(&member);
            let is_its = self.facts(&member).session.as_ref() == Some(&conversation.0);
            match (self.has_started(&member), self.until(&member)) {
                (true, until) if is_its && until.is_none_or(covers) => {
                    return Ok(false);
                }
                // A record with no start line is ours, from a try that failed, or else a hook's.
                (false, None) if is_its || !self.has_record(&member) => break,
                _ => {}
            }
        }
        let marker = format!("member.start.{member}");
        let Turn::Ours(mark) = self.turn(&marker, |fleet| fleet.has_started(&member))? else {
            return Ok(false);
        };

        beside.iter().for_each(|id| self.read_record(id));
        let Facts { swarm, parent, depth, approvals, .. } =
            beside.as_ref().map(|id| self.facts(id)).unwrap_or_default();
        let approvals = approvals.max(Some(Approvals::bypassed(successor.bypasses)));
        let facts = Facts { swarm, parent, depth, approvals, ..Facts::default() };
        let engine = match successor.engine {
            EngineName::ClaudeCode if successor.one_shot => "claude-p".into(),
            engine => engine.to_string(),
        };
        let line = present(json!({
            "member": member,
            "session": conversation,
            "swarm": facts.swarm,
            "parent": facts.parent,
            "depth": facts.depth.unwrap_or(0),
            "engine": engine,
            "cwd": successor.cwd.to_string_lossy(),
            "approvals": facts.approvals,
            "continues": continues,
        }));
        let mut record =
            present(json!({"openfleet": VERSION, "fleet": self.id, "sysop": self.sysop()}));
        record.extend(line.clone());
        record.extend(present(json!({
            "host": self.home.host,
            "started": stamp(successor.from),
            "ceiling": self.member_terms(&facts),
        })));
        json::write(&self.record_path(&member), &record)?;
        self.append_at(successor.from, "member.start", by, Value::Object(line))?;
        mark.keep();
        Ok(true)
    }
}
