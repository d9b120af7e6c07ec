//! `phone setup ntfy`

use anyhow::{Result, ensure};
use serde_json::json;

use super::entry::{self, Entry};
use super::{address, secret, show_code};
use crate::channel::ntfy::Server;
use crate::cli::Context;
use crate::policy::{ChannelKind, Endpoint, Policy};

/// Buttons, with no account; text and commands too, on protected topics
#[derive(clap::Args, Default)]
#[command(after_help = "Example: fleet-atc phone setup ntfy --url https://ntfy.example --token")]
pub struct Ntfy {
    /// The server [default: the one in the policy, or else https://ntfy.sh]
    #[arg(long, alias = "server", value_parser = address)]
    url: Option<String>,
    /// An access token; with no value it is asked for, which keeps it out of your history
    #[arg(long, num_args = 0..=1, default_missing_value = "")]
    token: Option<String>,
    /// One that can only write to topics named replies-*. Without it, the buttons hold --token
    #[arg(long, num_args = 0..=1, default_missing_value = "", requires = "token")]
    reply_token: Option<String>,
}

impl Ntfy {
    pub fn at(url: Option<String>) -> Ntfy {
        Ntfy { url, ..Ntfy::default() }
    }

    pub async fn run(self, context: &Context) -> Result<()> {
        let policy = entry::policy(context)?;
        let (server, outcome) = match self.existing(context, &policy).await? {
            Some(found) => found,
            None => {
                let (channel, outcome) = self.entry(context)?.save(context).await?;
                let Endpoint::Ntfy(ntfy) = &channel.endpoint else {
                    unreachable!("it was written as ntfy")
                };
                (Server::of(ntfy, &policy).await.map_err(anyhow::Error::msg)?, outcome)
            }
        };
        let Server { url, topic, reply_topic, .. } = &server;
        let base = url.as_str().trim_end_matches('/');
        let place = base.split_once("://").map_or(base, |(_, place)| place);
        let options = if url.scheme() == "http" { "?secure=false" } else { "" };
        let link = format!("ntfy://{place}/{topic}{options}");
        let takes_text = server.exposure().await.is_ok_and(|exposure| exposure.is_private());
        if context.out.json {
            return context.out.value(&json!({
                "message": outcome, "url": base, "topic": topic, "reply_topic": reply_topic,
                "link": link, "takes_text": takes_text,
            }));
        }
        show_code(context, &link)?;
        let replies = match reply_topic {
            Some(replies) if takes_text => format!("Buttons work. To type answers and commands, also subscribe to {replies} and write there."),
            Some(_) => "Whoever knows that name can read the alerts and press their buttons, so keep it to yourself.\nTyped answers and commands need protected topics (--token), or Telegram.".into(),
            None => "It has no reply_topic, and so no buttons.".into(),
        };
        context.out.text(&format!(
            "Install the ntfy app, and scan this with the phone's camera, or subscribe by hand:\n  server  {base}\n  topic   {topic}\n{replies}\nOn an iPhone, prefer `fleet-atc phone setup telegram`: ntfy's iOS app cannot clear a message.\n\n{outcome}"
        ))
    }

    /// A second run shows the same topics again, for a second phone.
    async fn existing(
        &self,
        context: &Context,
        policy: &Policy,
    ) -> Result<Option<(Server, String)>> {
        for channel in policy.channels() {
            let Endpoint::Ntfy(ntfy) = &channel.endpoint else { continue };
            let server = Server::of(ntfy, policy).await.map_err(anyhow::Error::msg)?;
            let known = server.url.as_str().trim_end_matches('/');
            if self.url.as_ref().is_none_or(|url| url == known) {
                ensure!(
                    self.token.is_none() || ntfy.token.is_some(),
                    "{} is in the policy already, with no token; add `token` to that entry, or remove the entry and run this again",
                    channel.label()
                );
                return Ok(Some((server, entry::confirm(context, channel, policy).await?)));
            }
        }
        Ok(None)
    }

    fn entry(&self, context: &Context) -> Result<Entry> {
        let name = |prefix: &str| {
            let mut random = [0; 16];
            getrandom::fill(&mut random).map(|()| format!("{prefix}-{}", hex::encode(random)))
        };
        let url = self.url.as_deref().or(ChannelKind::Ntfy.usual_url()).unwrap_or_default();
        let entry = Entry::new(ChannelKind::Ntfy).key("url", url);
        let entry = entry.key("topic", name("alerts")?).key("reply_topic", name("replies")?);
        let tokens = [
            ("token", &self.token, "The access token"),
            ("reply_token", &self.reply_token, "The buttons' token"),
        ];
        tokens.into_iter().try_fold(entry, |entry, (key, given, what)| {
            Ok(match given.as_deref().map(str::trim) {
                None => entry,
                Some("") => entry.secret(key, secret(context, what)?),
                Some(token) => entry.secret(key, token.into()),
            })
        })
    }
}
