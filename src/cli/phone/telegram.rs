//! `phone setup telegram`

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::entry::{self, Entry};
use super::{address, secret, show_code};
use crate::channel::reveal;
use crate::channel::telegram::{Bot, FIRST_POLL, offset_after};
use crate::cli::Context;
use crate::model::{Denial, Exit};
use crate::policy::{ChannelKind, Endpoint, Secret};

const PATIENCE: Duration = Duration::from_secs(600);

/// Buttons, text and commands, through a bot of your own; the best choice on an iPhone
#[derive(clap::Args, Default)]
#[command(after_help = "Example: fleet-atc phone setup telegram")]
pub struct Telegram {
    /// Your numeric user id, if you know it and have already written to the bot
    #[arg(long)]
    user_id: Option<i64>,
    /// A Bot API server of your own
    #[arg(long, value_parser = address)]
    url: Option<String>,
}

fn failed(why: String) -> Denial {
    Exit::Missing.because(format!("nothing was saved: {why}"))
}

impl Telegram {
    pub fn at(url: Option<String>) -> Telegram {
        Telegram { url, ..Telegram::default() }
    }

    pub async fn run(self, context: &Context) -> Result<()> {
        let policy = entry::policy(context)?;
        let how =
            "In Telegram, write /newbot to @BotFather. Machines that share no hub need a bot each.";
        context.out.note(how);
        let token = secret(context, "The bot's token")?;
        for channel in policy.channels() {
            if let Endpoint::Telegram(known) = &channel.endpoint
                && reveal(&known.token, &policy).await.as_ref() == Ok(&token)
            {
                return context.out.done(&entry::confirm(context, channel, &policy).await?);
            }
        }
        let url = self.url.as_deref().or(ChannelKind::Telegram.usual_url()).unwrap_or_default();
        let [url, key] = [url, &token].map(|text| Secret::Literal(text.into()));
        let bot = Bot::of(&url, &key, &policy).await.map_err(|why| Exit::Usage.because(why))?;
        let me = bot.call("getMe", &json!({})).await.map_err(failed)?;
        context.out.note("Checking that nothing else uses this bot…");
        // A poll ends any other, and the program behind that one then ends ours.
        let offset = drain(&bot).await.map_err(failed)?;
        let user = match self.user_id {
            Some(user) => user,
            None => pair(context, &bot, &me, offset).await?,
        };
        let entry = Entry::new(ChannelKind::Telegram).secret("token", token).key("user_id", user);
        let entry = self.url.into_iter().fold(entry, |entry, url| entry.key("url", url));
        let (_, saved) = entry.save(context).await?;
        context.out.done(&format!("{saved} Write help to the bot to see what it takes."))
    }
}

/// Holds polls open until one has run its full time. Returns the offset after what was waiting.
async fn drain(bot: &Bot) -> Result<Option<i64>, String> {
    let mut offset = None;
    for _ in 0..20 {
        let Some(next) = offset_after(&bot.updates(offset, FIRST_POLL).await?) else { break };
        offset = Some(next);
    }
    Ok(offset)
}

/// The user is whoever sends a code that only this terminal has shown.
async fn pair(context: &Context, bot: &Bot, me: &Value, mut offset: Option<i64>) -> Result<i64> {
    let code = format!("{:016x}", getrandom::u64()?);
    let name = me["username"].as_str().unwrap_or_default();
    let link = format!("https://t.me/{name}?start={code}");
    show_code(context, &link)?;
    context.out.note(&format!("Scan this, or open {link} and press Start. Waiting…"));
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        for update in bot.updates(offset, 25).await.map_err(failed)? {
            offset = update["update_id"].as_i64().map(|id| id + 1);
            let message = &update["message"];
            let has_code = message["text"].as_str().is_some_and(|text| text.contains(&code));
            let sender = message["from"]["id"].as_i64();
            if let Some(user) = sender.filter(|&id| has_code && message["chat"]["id"] == id) {
                bot.updates(offset, 0).await.map_err(failed)?;
                return Ok(user);
            }
        }
    }
    Err(failed("nobody pressed Start within ten minutes".into()).into())
}
