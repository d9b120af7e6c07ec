//! A start with no memory, because the database was damaged. What was paused, and how many retries
//! each session has had, is not known, so nothing is typed until a person says so.

use std::path::Path;

use super::ceiling::subject;
use super::{Pass, notice};
use crate::model::{Memory, Pause, Scope};

/// `before` is the memory as it was when a limit last changed, if that is known.
pub fn after_damage(pass: &mut Pass, memory: &mut Memory, wreck: &Path, before: Option<Memory>) {
    memory.fleet.pause = Some(Pause { until: None });
    let limits = before.map_or("Any limit that `fleet-atc limit` gave is lost.".into(), |before| {
        let (mut kept, mut lost) = (Vec::new(), Vec::new());
        for limit in before.fleet.limits.iter().filter(|limit| limit.ends > pass.now) {
            let words = format!(
                "{} ({})",
                subject(&limit.scope, &before, pass.policy),
                super::ceiling::limit::terms(pass, limit)
            );
            // Sessions get new keys.
            if matches!(limit.scope, Scope::Session(_)) {
                lost.push(words);
            } else {
                kept.push(words);
                memory.fleet.limits.push(limit.clone());
            }
        }
        let list =
            |words: Vec<String>| if words.is_empty() { "none".into() } else { words.join("; ") };
        format!("Limits that are lost: {}. Limits that still hold: {}.", list(lost), list(kept))
    });
    let text = format!(
        "The database was damaged or missing; anything that was left of it is now {}. All sessions are paused until `fleet-atc resume`. {limits} \
         Retry counts, pauses, waiting messages and brains are lost too; the policy's budgets and OpenFleet's ceilings hold.",
        wreck.display()
    );
    memory.fleet.damage = Some(text.clone());
    notice(pass, memory, text);
}
