//! Makes a new member of a session that works on after its member has ended.

use anyhow::Result;
use serde_json::{Value, json};

use super::home::is_safe;
use super::json::{self, present, stamp};
use super::record::VERSION;
use super::{Approvals, Facts, Fleet, MarkerState};
use crate::model::{Successor, is_ahead};
use crate::{engine, host};

impl Fleet {
    /// It is already at work, so no ceiling can refuse it; rule 6 ends it instead. Returns whether
    /// this call started it.
    pub fn start_successor(&mut self, successor: &Successor, by: &str) -> Result<bool> {
        let Successor { continues, conversation, beside, .. } = successor;
        let Some(_lock) = self.lock()? else { return Ok(false) };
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
                (true, until) if is_its && until.is_none_or(covers) => return Ok(false),
                // A record with no start line is ours, from a try that failed, or else a hook's.
                (false, None) if is_its || !self.has_record(&member) => break,
                _ => {}
            }
        }
        let MarkerState::Ours(marker) = self.start_marker(&member)? else { return Ok(false) };

        beside.as_ref().and_then(|id| self.read_record(id));
        let Facts { swarm, parent, depth, approvals, .. } =
            beside.as_ref().map(|id| self.facts(id)).unwrap_or_default();
        let approvals = approvals.max(Some(Approvals::bypassed(successor.bypasses)));
        let mut facts = Facts { swarm, parent, depth, approvals, ..Facts::default() };
        facts.session = Some(conversation.0.clone());
        facts.engine = Some(engine::member_word(successor.engine, successor.one_shot).into());
        facts.cwd = Some(successor.cwd.to_string_lossy().into());
        let mut line = facts.start_line(&member);
        line.insert("continues".into(), json!(continues));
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
        marker.keep();
        Ok(true)
    }
}
