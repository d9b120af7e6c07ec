//! `phone setup` and `phone test`

pub mod entry;
mod ntfy;
mod telegram;
mod trial;

use std::io::IsTerminal;

use anyhow::{Result, bail};
use entry::Entry;
use futures_util::future::try_join_all;
use qrcode::QrCode;
use qrcode::render::unicode::Dense1x2;
use serde_json::json;
pub use trial::Sender;

use super::{Context, look, output};
use crate::model::Exit;
use crate::policy::{ChannelKind, web_address};

/// Get alerts on your phone, and answer from there
#[derive(clap::Subcommand)]
#[command(after_help = "Example: fleet-atc phone setup ntfy")]
pub enum Phone {
    /// Add a channel to the policy, and send a test through it
    ///
    /// ntfy and Telegram take answers. On an iPhone choose Telegram, since ntfy's iOS app cannot
    /// update or clear a message. A secret is asked for, or read from standard input.
    #[command(subcommand, after_help = "Example: fleet-atc phone setup ntfy")]
    Setup(Setup),
    /// Send a test through every channel
    #[command(after_help = "Example: fleet-atc phone test")]
    Test,
}

#[derive(clap::Subcommand)]
pub enum Setup {
    Ntfy(ntfy::Ntfy),
    Telegram(telegram::Telegram),
    /// An incoming webhook; alerts only
    #[command(after_help = "Example: fleet-atc phone setup slack")]
    Slack,
    /// A channel's webhook; alerts only
    #[command(after_help = "Example: fleet-atc phone setup discord")]
    Discord,
    /// An application's token and your user key; alerts only
    #[command(after_help = "Example: fleet-atc phone setup pushover")]
    Pushover,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Service {
    Ntfy,
    Telegram,
    Slack,
    Discord,
    Pushover,
}

impl Service {
    /// `url` is that of an ntfy or a Telegram server.
    pub fn setup(self, url: Option<String>) -> Phone {
        Phone::Setup(match self {
            Service::Ntfy => Setup::Ntfy(ntfy::Ntfy::at(url)),
            Service::Telegram => Setup::Telegram(telegram::Telegram::at(url)),
            Service::Slack => Setup::Slack,
            Service::Discord => Setup::Discord,
            Service::Pushover => Setup::Pushover,
        })
    }
}

impl Phone {
    pub async fn run(self, context: &Context) -> Result<()> {
        look::refuse_agents(context).await?;
        let Phone::Setup(setup) = self else { return test(context).await };
        let webhook = || secret(context, "The webhook's URL");
        let entry = match setup {
            Setup::Ntfy(ntfy) => return ntfy.run(context).await,
            Setup::Telegram(telegram) => return telegram.run(context).await,
            Setup::Slack => Entry::new(ChannelKind::Slack).secret("url", webhook()?),
            Setup::Discord => Entry::new(ChannelKind::Discord).secret("url", webhook()?),
            Setup::Pushover => Entry::new(ChannelKind::Pushover)
                .secret("token", secret(context, "The application's API token")?)
                .secret("user", secret(context, "Your user key")?),
        };
        let (_, saved) = entry.save(context).await?;
        context.out.done(&saved)
    }
}

/// A secret on a command line would be in the shell's history and in `ps`.
fn secret(context: &Context, what: &str) -> Result<String> {
    let line = if std::io::stdin().is_terminal() {
        let terminal = console::Term::stderr();
        terminal.write_str(&format!("{what} (not shown): "))?;
        Some(terminal.read_secure_line()?.trim().to_owned())
    } else {
        context.out.ask(&format!("{what}: "))?
    };
    let nothing = || Exit::Usage.because(format!("nothing was given for: {what}"));
    Ok(line.filter(|line| !line.is_empty()).ok_or_else(nothing)?)
}

pub fn address(written: &str) -> Result<String, &'static str> {
    Ok(web_address(written)?.as_str().trim_end_matches('/').to_owned())
}

/// Black on white whatever the terminal's colours, since not every camera reads the reverse.
fn show_code(context: &Context, link: &str) -> Result<()> {
    if context.out.json {
        return Ok(());
    }
    let code = QrCode::new(link)?.render::<Dense1x2>().build();
    let paint = |line| console::style(line).color256(16).on_color256(231).to_string();
    context.out.pretty(&code.lines().map(paint).collect::<Vec<_>>().join("\n"))
}

/// The channels are those that the daemon has in force, if there is one.
async fn test(context: &Context) -> Result<()> {
    let view = look::quietly(context, crate::view::Select::None).await?;
    let policy = view.policy(context)?;
    if !policy.reaches_beyond_the_desktop() {
        bail!(Exit::Missing.because("there is no channel; `fleet-atc phone setup` adds one"));
    }
    let sender = if view.health().is_some() { Sender::Daemon } else { Sender::Terminal };
    view.absence().iter().for_each(|absence| context.out.note(absence));
    let tests = policy.channels().map(async |channel| {
        let failure = sender.test(context, channel, &policy).await?.failure().map(str::to_owned);
        anyhow::Ok((!channel.is_optional()).then(|| (channel.label(), failure)))
    });
    let results: Vec<_> = try_join_all(tests).await?.into_iter().flatten().collect();
    if context.out.json {
        let rows =
            results.iter().map(|(channel, error)| json!({"channel": channel, "error": error}));
        context.out.value(&json!({"channels": rows.collect::<Vec<_>>()}))?;
    } else {
        for (name, failure) in &results {
            let outcome =
                failure.as_ref().map_or("sent".into(), |why| format!("failed, since {why}"));
            context.out.text(&format!("{name}: {outcome}"))?;
        }
    }
    let all_sent = results.iter().all(|(_, failure)| failure.is_none());
    if all_sent { Ok(()) } else { Err(output::Reported(Exit::Missing).into()) }
}
