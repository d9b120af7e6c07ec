//! `explain`

use anyhow::{Context as _, Result};
use serde_json::{Value, json};

use super::{Context, look, output, spend};
use crate::view::explain::Page;
use crate::view::{Select, need};

/// Say what a session is doing, on what evidence, and what happens next
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc explain api")]
pub struct Explain {
    /// A key, a name, a pane id, a session id or the start of one
    session: String,
}

impl Explain {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (words, value) = explain(context, &self.session).await?;
        context.out.either(&words, &value)
    }
}

/// For a person, and for a script.
pub async fn explain(context: &Context, wanted: &str) -> Result<(String, Value)> {
    let mut view = look::at(context, Select::One(wanted.into())).await?;
    spend::add_to(context, &mut view);
    let found = view.sessions.first().and_then(|it| Some((it, it.detail.as_ref()?)));
    let (session, detail) = found.context("the daemon has sent no session")?;
    let entries = look::log_of_one(context, &view)?;
    let open =
        Vec::from_iter(view.needs.iter().filter(|need| need.full_key() == Some(session.key)));
    let mut value = json!(session.status);
    value["daemon"] = view.daemon_json();
    value["transcript"] = json!(session.transcript);
    value["account"] = json!(session.account);
    value["provider"] = json!(detail.provider);
    value["route"] = json!(detail.route);
    value["quota"] = json!(detail.quota);
    value["evidence"] = json!(detail.evidence);
    value["mailbox"] = json!(detail.mailbox);
    value["needs"] = open.iter().map(|it| need::json(it, view.own_host())).collect();
    value["log"] = json!(entries);

    let page = Page { session, detail, needs: &open, log: &entries, now: view.now };
    Ok((page.text(&output::local), value))
}
