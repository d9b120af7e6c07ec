//! Sends the short form of the report on the policy's schedule. A time that was missed, asleep or
//! with the daemon down, is made up for once.

use super::{Pass, notice};
use crate::model::{Action, Bulletin, Memory};

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let (settings, now) = (&pass.policy.settings.report, pass.now);
    let Some(schedule) = &settings.schedule else {
        memory.fleet.bulletin = None;
        return;
    };
    let bulletin = memory.fleet.bulletin.get_or_insert(Bulletin { after: now, busy: false });
    bulletin.after = bulletin.after.min(now);
    let due = schedule.next(bulletin.after, &pass.policy.zone);
    if let Some(due) = due.filter(|&due| !bulletin.busy && pass.reached(due)) {
        bulletin.busy = true;
        // One that is late still starts where it would have, so the night is in it.
        pass.out.actions.push(Action::Report { since: due - settings.covers });
    }
}

pub fn written(pass: &mut Pass, memory: &mut Memory, text: String) {
    memory.fleet.bulletin = Some(Bulletin { after: pass.now, busy: false });
    notice(pass, memory, text);
}
