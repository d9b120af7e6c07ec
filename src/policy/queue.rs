//! `[[queue]]` entries, and what each kind of worker is told.

use std::collections::HashMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Policy;
use super::settings::FullPath;
use crate::model::{QueueId, QueueKind, Span, is_plain_name};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields, expecting = "a [[queue]] section")]
pub struct Queue {
    pub kind: QueueKind,
    #[serde(default)]
    pub command: Vec<String>,
    pub repo: Option<String>,
    pub project: Option<String>,
    /// Where its command runs.
    pub dir: Option<FullPath>,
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
        let (kind, repo) = (self.kind, self.repo.as_deref());
        let is_whole = is_set(&self.repo) && is_set(&self.project) && !self.command.is_empty();
        match kind {
            QueueKind::Kraken if !is_whole => {
                return Err(r#"a kraken queue needs command = ["python3", "~/…/kraken.py"], repo = "owner/name" and project = "name""#.into());
            }
            QueueKind::Kraken if repo.is_some_and(|repo| repo.split('/').count() != 2) => {
                return Err(r#"write a kraken queue's repo as "owner/name""#.into());
            }
            QueueKind::Kraken => {}
            QueueKind::Spur if repo.is_none() && self.dir.is_none() => {
                self.dir = self.project.take().map(FullPath::try_from).transpose()?;
            }
            _ if repo.is_some() || self.project.is_some() => {
                return Err(format!(
                    "a {kind} queue takes no repo or project; its `dir` says where it is"
                ));
            }
            QueueKind::Spur | QueueKind::Barkpark => {}
        }
        if self.command.is_empty() {
            self.command.push(if kind == QueueKind::Spur { "spur" } else { "bp" }.into());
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

    /// One of this kind's texts in `policy/queues.toml`, filled in.
    fn text(&self, key: &str, worker: &str) -> String {
        let texts: HashMap<QueueKind, HashMap<String, String>> =
            toml::from_str(include_str!("../../policy/queues.toml"))
                .expect("the built-in texts are valid");
        let [repo, project] = self.repo_and_project();
        let next = format!("`{} next-action {repo} {project} {worker}`", self.command.join(" "));
        texts[&self.kind][key].replace("{worker}", worker).replace("{next}", &next)
    }

    /// Only a kraken queue has them.
    pub fn repo_and_project(&self) -> [&str; 2] {
        [&self.repo, &self.project].map(|it| it.as_deref().unwrap_or_default())
    }

    pub fn wake_text(&self, worker: &str) -> String {
        format!("[fleet-atc] {}", self.text("wake", worker))
    }

    /// In place of "continue", which would carry on with work that may be another's by now.
    pub fn retry_text(&self, worker: &str) -> String {
        format!("[fleet-atc] An error stopped your turn. {}", self.text("retry", worker))
    }
}

impl Policy {
    /// The site of an entry that names its own directory, or needs none.
    pub fn queue_id(&self, queue: &Queue) -> QueueId {
        QueueId { name: queue.name(), dir: queue.dir.as_ref().map(|dir| self.path(&dir.0)) }
    }

    /// The first entry for a queue that an earlier one has, after that one. It would have no say.
    pub(super) fn repeated_queue(&self) -> Option<[usize; 2]> {
        let mut seen = HashMap::new();
        self.settings.queues.iter().enumerate().find_map(|(index, queue)| {
            let QueueId { name, dir } = self.queue_id(queue);
            let dir = dir.map(|dir| dir.canonicalize().unwrap_or(dir));
            Some([seen.insert((name.to_lowercase(), dir), index)?, index])
        })
    }

    pub fn queue(&self, queue_id: &QueueId) -> Option<&Queue> {
        self.settings.queues.iter().find(|queue| {
            let own = self.queue_id(queue);
            let is_anywhere = own.dir.is_none() && queue.kind == QueueKind::Spur;
            own == *queue_id || (is_anywhere && own.name == queue_id.name)
        })
    }

    /// The queue that a rule's `worker` belongs to, if only one fits.
    pub fn queue_of_rule(&self, named: Option<&str>) -> Option<&Queue> {
        let is_named = |queue: &&Queue| {
            let Some(named) = named.map(str::trim) else { return true };
            let own = [queue.kind.to_string(), queue.name()];
            let mut names = own.iter().chain(&queue.project).chain(&queue.repo);
            names.any(|it| it.eq_ignore_ascii_case(named))
        };
        let queues = self.settings.queues.iter().filter(|it| it.kind != QueueKind::Spur);
        queues.filter(is_named).exactly_one().ok()
    }
}
