//! What a key sets going. Each is what the verb of the same name does.

use std::sync::mpsc::Sender;

use anyhow::Result;

use super::app::News;
use super::{Context, beside};
use crate::cli::{client, explain, revive, send, stop};
use crate::host::tmux;
use crate::model::{Command, OnHost, PaneRef, SessionKey};

#[derive(Clone)]
pub enum Task {
    /// A send, an answer or a remedy.
    Deliver(Command),
    /// A pause, its end, or a stop.
    Change(Command),
    Explain(OnHost<SessionKey>),
    Revive(OnHost<SessionKey>),
    Switch(PaneRef),
}

impl Task {
    pub fn start(self, context: &Context, post: &Sender<News>) {
        let context = context.clone();
        beside(post, async move |post| {
            let news = self.run(&context).await;
            post.send(news.unwrap_or_else(|error| News::Outcome(Err(format!("{error:#}"))))).ok()
        });
    }

    async fn run(self, context: &Context) -> Result<News> {
        let words = match self {
            Task::Deliver(command) => send::outcome(context, command).await?.0,
            Task::Change(command) => {
                stop::outcome(context, client::carry_out(context, command).await?).await?
            }
            Task::Explain(key) => {
                return Ok(News::Page(explain::explain(context, &key.to_string()).await?.0));
            }
            Task::Revive(key) => revive::outcome(context, key.to_string()).await?,
            Task::Switch(pane) => {
                tmux::switch_to(&pane).await?;
                format!("Switched to pane {}.", pane.id)
            }
        };
        Ok(News::Outcome(Ok(words)))
    }
}
