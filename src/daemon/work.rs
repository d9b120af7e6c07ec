//! Runs the checks of goals beside the loop.

use super::Daemon;
use crate::act::check;
use crate::decide::Input;
use crate::model::{CheckEnd, WorkAction, WorkResult};

impl Daemon {
    pub(super) fn perform_work(&mut self, action: WorkAction) {
        match action {
            WorkAction::EndCheck(key) => self.tasks.end_checks(|it| it == key),
            WorkAction::Check(order) => {
                let (key, dirs, own) = (order.key, self.runner.dirs.clone(), order.clone());
                self.tasks.end_checks(|it| it == key);
                self.tasks.tell(Input::Work(WorkResult::Began(order.clone())));
                let run = async move { check::run(&own, &dirs).await };
                let task = self.tasks.run(run, |result| {
                    let result = result.unwrap_or_else(|why| CheckEnd::Unrunnable(why).into());
                    Input::Work(WorkResult::Checked(order, result))
                });
                self.tasks.checks.push((key, task));
            }
        }
    }

    pub(super) fn rehearse_work(&mut self, action: WorkAction) {
        if let WorkAction::Check(order) = action {
            let name = self.memory().session(order.key).map_or("", |session| &session.seen.name);
            let command = self.runner.policy.redactor.name(&order.command);
            tracing::info!("{name} ({}) would-check: {command}", order.key);
        }
    }
}
