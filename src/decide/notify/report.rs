//! Sends the short form of the report on the policy's schedule. A time that was missed, asleep or
//! with the daemon down, is made up for once.

use crate::decide::pass::{Pass, notice_once};
use crate::model::{Action, Memory, ReportSchedule, WriteUp};

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let (settings, now) = (&pass.policy.settings.report, pass.now);
    let Some(cadence) = &settings.schedule else {
        memory.notify.report = None;
        return;
    };
    let schedule = memory.notify.report.get_or_insert(ReportSchedule { after: now, busy: false });
    schedule.after = schedule.after.min(now);
    let due = cadence.next(schedule.after, &pass.policy.zone);
    if let Some(due) = due.filter(|&due| !schedule.busy && pass.reached(due)) {
        schedule.busy = true;
        // One that is late still starts where it would have, so the night is in it.
        pass.act(Action::Report(WriteUp::Scheduled { since: due - settings.covers }));
    }
}

pub fn written(pass: &mut Pass, memory: &mut Memory, text: String) {
    let before = memory.notify.report.replace(ReportSchedule { after: pass.now, busy: false });
    let cadence = pass.policy.settings.report.schedule.as_ref();
    let due = cadence.zip(before).and_then(|(it, before)| it.next(before.after, &pass.policy.zone));
    notice_once(pass, memory, text, due.map(|due| format!("report {due}")));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn times_that_were_missed_are_made_up_for_once() {
        let (policy, mut memory) = (policy("report.schedule = '1h'"), memory([]));
        for (now, reports) in [(0, 0), (3599, 0), (20_000, 1), (20_001, 0)] {
            let mut pass = Pass::new(&policy, at(now));
            update(&mut pass, &mut memory);
            assert_eq!(pass.out.actions.len(), reports, "{now}");
        }
    }
}
