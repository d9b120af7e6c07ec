//! `[[queue]]` entries, and what each kind of worker is told.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::Policy;
use super::settings::Place;
use crate::model::{QueueKind, Site, Span, is_plain_name};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields, expecting = "a [[queue]] section")]
pub struct Queue {
    pub kind: QueueKind,
    #[serde(default)]
    pub command: Vec<String>,
    pub repo: Option<String>,
    pub project: Option<String>,
    /// Where its command runs.
    pub dir: Option<Place>,
    #[serde(default = "minute")]
    pub every: Span,
    #[serde(default = "minute")]
    pub timeout: Span,
    /// Unset, it is on for all but Barkpark, where a release takes the order from its worker.
    release: Option<bool>,
    #[serde(default = "count::<3>")]
    pub max_losses: u32,
    #[serde(default = "count::<3>")]
    pub max_wakes: u32,
    #[serde(default = "count::<50>")]
    pub max_wakes_per_day: u32,
    #[serde(default = "half_hour")]
    pub old_after: Span,
}

fn minute() -> Span {
    Span::mins(1)
}

fn half_hour() -> Span {
    Span::mins(30)
}

fn count<const N: u32>() -> u32 {
    N
}

impl Serialize for Queue {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Queue::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Queue {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Queue, D::Error> {
        Queue::deserialize(deserializer)?.checked().map_err(serde::de::Error::custom)
    }
}

impl Queue {
    fn checked(mut self) -> Result<Queue, String> {
        for name in [&mut self.repo, &mut self.project].into_iter().flatten() {
            *name = name.trim().to_owned();
        }
        let is_set = |name: &Option<String>| name.as_deref().is_some_and(is_plain_name);
        let program = match self.kind {
            QueueKind::Kraken
                if !is_set(&self.repo) || !is_set(&self.project) || self.command.is_empty() =>
            {
                return Err(r#"a kraken queue needs command = ["python3", "~/…/kraken.py"], repo = "owner/name" and project = "name""#.into());
            }
            QueueKind::Kraken
                if self.repo.as_ref().is_some_and(|repo| repo.split('/').count() != 2) =>
            {
                return Err(r#"write a kraken queue's repo as "owner/name""#.into());
            }
            QueueKind::Kraken => "",
            QueueKind::Spur if self.repo.is_none() && self.dir.is_none() => {
                self.dir = self.project.take().map(Place::try_from).transpose()?;
                "spur"
            }
            _ if self.repo.is_some() || self.project.is_some() => {
                return Err(format!(
                    "a {} queue takes no repo or project; its `dir` says where it is",
                    self.kind
                ));
            }
            QueueKind::Spur => "spur",
            QueueKind::Barkpark => "bp",
        };
        if self.command.is_empty() {
            self.command.push(program.into());
        }
        if self.timeout == Span::ZERO {
            return Err(
                r#"a queue's timeout leaves its command no time; write one like "1m""#.into()
            );
        }
        self.every = self.every.max(Span::secs(1));
        Ok(self)
    }

    pub fn name(&self) -> String {
        match (&self.repo, &self.project) {
            (Some(repo), Some(project)) => format!("{} {repo} {project}", self.kind),
            _ => self.kind.to_string(),
        }
    }

    pub fn releases(&self) -> bool {
        self.release.unwrap_or(self.kind != QueueKind::Barkpark)
    }

    fn next_action(&self, worker: &str) -> String {
        let [repo, project] =
            [&self.repo, &self.project].map(|it| it.as_deref().unwrap_or_default());
        format!("`{} next-action {repo} {project} {worker}`", self.command.join(" "))
    }

    /// It holds no word of any task, since those are nobody's instructions.
    pub fn wake_text(&self, worker: &str) -> String {
        let words = match self.kind {
            QueueKind::Kraken => format!(
                "A kraken task is startable. Run {} and do what it says.",
                self.next_action(worker)
            ),
            QueueKind::Barkpark => format!(
                "A Barkpark order is ready for {worker}. Run `bp task ready --all -o json`, and claim the one that names you."
            ),
            QueueKind::Spur => format!(
                "Mail is queued for spur guest {worker}. Resume your loop with `spur agent wait --inbox {worker}`, and rejoin first if your lease has lapsed."
            ),
        };
        format!("[fleet-atc] {words}")
    }

    /// In place of "continue", which would carry on with work that may be another's by now.
    pub fn retry_text(&self, worker: &str) -> String {
        let words = match self.kind {
            QueueKind::Kraken => format!(
                "Your lease may have gone. Before you continue, prove it with {} and do what it says.",
                self.next_action(worker)
            ),
            QueueKind::Barkpark => format!(
                "Before you continue, reread your claim with `bp task get`: go on only if {worker} still holds it, and use its present epoch."
            ),
            QueueKind::Spur => format!(
                "If your spur lease has lapsed, rejoin as {worker} with `spur agent join`. Then continue."
            ),
        };
        format!("[fleet-atc] An error stopped your turn. {words}")
    }
}

impl Policy {
    /// The site of an entry that names its own directory, or needs none.
    pub fn site(&self, queue: &Queue) -> Site {
        Site { name: queue.name(), dir: queue.dir.as_ref().map(|dir| self.path(&dir.0)) }
    }

    /// The first entry for a queue that an earlier one has, after that one. It would have no say.
    pub(super) fn repeated_queue(&self) -> Option<[usize; 2]> {
        let mut seen = HashMap::new();
        self.settings.queues.iter().enumerate().find_map(|(index, queue)| {
            let Site { name, dir } = self.site(queue);
            let dir = dir.map(|dir| dir.canonicalize().unwrap_or(dir));
            Some([seen.insert((name.to_lowercase(), dir), index)?, index])
        })
    }

    pub fn queue(&self, site: &Site) -> Option<&Queue> {
        self.settings.queues.iter().find(|queue| {
            let own = self.site(queue);
            own == *site
                || (own.name == site.name && own.dir.is_none() && queue.kind == QueueKind::Spur)
        })
    }

    /// The queue that a rule's `worker` belongs to, if only one fits.
    pub fn queue_of_rule(&self, named: Option<&str>) -> Option<&Queue> {
        let is_named = |queue: &&Queue| {
            let names = [
                Some(queue.kind.to_string()),
                queue.project.clone(),
                queue.repo.clone(),
                Some(queue.name()),
            ];
            named.is_none_or(|named| {
                names.into_iter().flatten().any(|it| it.eq_ignore_ascii_case(named.trim()))
            })
        };
        let queues = self.settings.queues.iter().filter(|it| it.kind != QueueKind::Spur);
        let mut fitting = queues.filter(is_named);
        fitting.next().filter(|_| fitting.next().is_none())
    }
}
