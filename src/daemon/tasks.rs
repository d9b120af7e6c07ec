//! The work that runs beside the loop.

use std::time::{Duration, Instant};

use tokio::task::{AbortHandle, JoinSet};

use super::guard::guarded;
use super::message::{Message, Messages};
use crate::decide::{self, Input};
use crate::model::{Memory, SessionKey, StopResult, StopStep, StopSubject};

pub struct Tasks {
    pub all: JoinSet<()>,
    /// Those that are steps of stops.
    pub stops: Vec<(SessionKey, StopStep, AbortHandle)>,
    /// Those that run the checks of goals.
    pub checks: Vec<(SessionKey, AbortHandle)>,
    messages: Messages,
}

impl Tasks {
    pub fn new(messages: Messages) -> Tasks {
        Tasks { all: JoinSet::new(), stops: Vec::new(), checks: Vec::new(), messages }
    }

    /// For a result that is there at once. The next turn takes it in.
    pub fn tell(&self, input: Input) {
        let _ = self.messages.send(Message::Input(input));
    }

    /// What a task works on is busy until the loop has its result, so `report` has to make one of a
    /// panic too.
    pub fn start<T: Send>(
        &mut self,
        work: impl Future<Output = T> + Send + 'static,
        report: impl FnOnce(Result<T, String>) -> Option<Message> + Send + 'static,
    ) -> AbortHandle {
        let messages = self.messages.clone();
        self.all.spawn(async move {
            let _ = report(guarded(work).await).map(|message| messages.send(message));
        })
    }

    /// The same, for work that always has a result for the core.
    pub fn run<T: Send>(
        &mut self,
        work: impl Future<Output = T> + Send + 'static,
        input: impl FnOnce(Result<T, String>) -> Input + Send + 'static,
    ) -> AbortHandle {
        self.start(work, |result| Some(Message::Input(input(result))))
    }

    /// Ends the checks of these sessions, which then have no result.
    pub fn end_checks(&mut self, is_meant: impl Fn(SessionKey) -> bool) {
        let ended = self.checks.extract_if(.., |(key, task)| is_meant(*key) || task.is_finished());
        ended.for_each(|(_, task)| task.abort());
    }

    /// Tasks run only between turns, and a stop takes several steps. On an overloaded machine, one
    /// slow turn after another would let it take just one step for each.
    pub async fn give_way_to_stops(&self, turn_took: Duration) {
        let until = Instant::now() + (turn_took * 4).min(Duration::from_secs(5));
        let is_stopping = |(_, step, task): &(_, StopStep, AbortHandle)| {
            !matches!(step, StopStep::HoldLoop { .. }) && !task.is_finished()
        };
        while Instant::now() < until && self.stops.iter().any(is_stopping) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// An order can wait a long time, for a pause in a person's typing or for a loop's next run.
    pub fn call_off_stops(&mut self, memory: &Memory, is_exiting: bool) {
        while self.all.try_join_next().is_some() {}
        self.stops.retain(|(key, step, task)| {
            let is_moot = is_exiting && matches!(step, StopStep::HoldLoop { .. })
                || !memory.session(*key).is_some_and(|it| decide::is_stop_wanted(it, step));
            if is_moot && !task.is_finished() {
                task.abort();
                let stopped = Input::Stopped(StopSubject::Session(*key), StopResult::NoRun);
                let _ = self.messages.send(Message::Input(stopped));
            }
            !is_moot && !task.is_finished()
        });
    }
}
