//! `setup`

use std::io::IsTerminal;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use itertools::Itertools;
use serde_json::json;

use super::doctor::Doctor;
use super::output::{Closed, Output, Reported};
use super::phone::{self, Service};
use super::plugin::{self, Plugin};
use super::{Context, look, service};
use crate::engine::plugin::install::{self, Standing};
use crate::model::{Exit, text, words};
use crate::policy::ChannelKind;
use crate::service::{Manager, Native};

/// Set up the service, the plugin and your phone, and check it all
///
/// It asks before each change, and can be run again: what is in place already is left alone.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet-atc setup\n  fleet-atc setup --yes --phone ntfy")]
pub struct Setup {
    /// Ask nothing. A phone is set up only if --phone names its service
    #[arg(long, short)]
    yes: bool,
    /// Say what it would do, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Where alerts are to go
    #[arg(long, value_enum, ignore_case = true, value_name = "SERVICE")]
    phone: Option<Service>,
    /// An ntfy server or a Telegram Bot API server of your own
    #[arg(long, requires = "phone", value_parser = phone::address)]
    url: Option<String>,
}

words! {
    Outcome {
        Done = "done",
        InPlace = "in-place",
        Skipped = "skipped",
        Planned = "planned",
        Failed = "failed",
    }
}

/// The input has ended, so no further question can be put.
#[derive(Debug, thiserror::Error)]
#[error("a question got no answer; run this in a terminal, or with --yes")]
struct Unanswered;

const STEPS: [&str; 4] = ["service", "plugin", "phone", "doctor"];
const PHONES: &str = "\
An alert quotes what an agent asks, with secrets blanked, and passes through the service that you choose.
  ntfy      answer with a tap; needs no account; best on Android
  telegram  answer with a tap or in words; needs a bot of your own; best on an iPhone
  slack, discord, pushover  alerts only
  none      desktop notifications only";

impl Setup {
    pub async fn run(self, outer: &Context) -> Result<()> {
        let has_server = matches!(self.phone, Some(Service::Ntfy | Service::Telegram));
        ensure!(
            self.url.is_none() || has_server,
            Exit::Usage.because("--url is for ntfy and telegram")
        );
        if !self.dry_run {
            look::refuse_agents(outer).await?;
        }
        // A mistake in the policy would fail every step in turn.
        phone::entry::policy(outer)?;
        let out = Output { json: false, is_aside: outer.out.json, ..outer.out };
        let (context, mut steps) = (&Context { out, ..outer.clone() }, Vec::new());
        for (step, number) in STEPS.into_iter().zip(1..) {
            out.text(&format!(
                "{}[{number}/{}] {}",
                if number > 1 { "\n" } else { "" },
                STEPS.len(),
                text::sentence(step)
            ))?;
            let result = match step {
                "service" => self.service(context).await,
                "plugin" => self.plugin(context).await,
                "phone" => self.phone(context).await,
                _ if self.dry_run => {
                    out.text("It would check everything.").map(|()| Outcome::Planned)
                }
                _ => Doctor::default().run(context).await.map(|()| Outcome::Done),
            };
            steps.push(match result {
                Ok(outcome) => (step, outcome, None),
                Err(error) if error.is::<Closed>() => return Err(error),
                Err(error) if error.is::<Unanswered>() => {
                    bail!(Exit::Usage.because(error.to_string()))
                }
                Err(error) if error.is::<Reported>() => (step, Outcome::Failed, None),
                Err(error) => {
                    out.text(&format!("That failed: {error:#}"))?;
                    (step, Outcome::Failed, Some(format!("{error:#}")))
                }
            });
        }

        let failed = steps.iter().filter(|it| it.1 == Outcome::Failed).map(|it| it.0).join(", ");
        let has_service = steps[0].1 != Outcome::Skipped;
        let words = match failed.as_str() {
            _ if self.dry_run => "Nothing was changed.".into(),
            "" if has_service => "Start your agents as usual. `fleet-atc top` shows them, and in the morning `fleet-atc report` tells what happened.".into(),
            "" => "With no service, keep `fleet-atc run` running in a terminal.".into(),
            _ => format!("Not everything is in place ({failed}). See above for why, and then run `fleet-atc setup` again."),
        };
        let rows = steps.iter().map(
            |(step, outcome, error)| json!({"step": step, "outcome": outcome, "error": error}),
        );
        let value =
            json!({"ok": failed.is_empty(), "message": words, "steps": Vec::from_iter(rows)});
        outer.out.either(&format!("\n{words}"), &value)?;
        ensure!(failed.is_empty() || self.dry_run, Reported(Exit::Failed));
        Ok(())
    }

    async fn service(&self, context: &Context) -> Result<Outcome> {
        let manager = Native::find(&context.dirs).await;
        if let Err(why) = manager.check() {
            context.out.text(&format!("It cannot be installed here: {why:#}"))?;
            return Ok(Outcome::Skipped);
        }
        if service::is_current(context, &manager).await? {
            return in_place(context, "It is installed, and running.");
        }
        let change = match manager.is_installed() {
            true => {
                "renew and restart the service, since it is not running this binary with this shell's settings, such as PATH"
            }
            false => {
                "run fleet-atc in the background from now on, also after a logout or a restart"
            }
        };
        self.with_leave(
            context,
            change,
            manager.paths(),
            service::install(context, &manager, false, false),
        )
        .await
    }

    async fn plugin(&self, context: &Context) -> Result<Outcome> {
        let mut configs = plugin::places(context).await?;
        configs
            .retain(|it| matches!(install::standing(it), Standing::Missing | Standing::Outdated));
        if configs.is_empty() {
            return in_place(context, "It is installed, and up to date.");
        }
        let change = "add the plugin that reaches an agent in any terminal and any permission mode";
        let places = configs.iter().map(|it| install::place(it)).collect();
        self.with_leave(context, change, places, Plugin::Install.run(context)).await
    }

    async fn phone(&self, context: &Context) -> Result<Outcome> {
        let policy = phone::entry::policy(context)?;
        let known =
            Vec::from_iter(policy.channels().filter(|it| it.kind() != ChannelKind::Desktop));
        let name = |it: Service| it.to_possible_value().map(|it| it.get_name().to_owned());
        let is_wanted =
            |kind: ChannelKind| self.phone.is_none_or(|it| name(it) == Some(kind.to_string()));
        if known.iter().any(|it| is_wanted(it.kind()))
            && (self.url.is_none() || self.phone != Some(Service::Ntfy))
        {
            let has_code = known.iter().any(|it| it.kind() == ChannelKind::Ntfy);
            let again = if has_code {
                " `fleet-atc phone setup ntfy` shows the QR code again."
            } else {
                ""
            };
            let labels = known.iter().map(|it| it.label()).join(", ");
            return in_place(
                context,
                &format!("Alerts go to {labels}. `fleet-atc phone test` sends one.{again}"),
            );
        }
        if let Some(service) = self.phone {
            let change = format!(
                "send alerts through {}, beginning with a test",
                name(service).unwrap_or_default()
            );
            let setup = self.connect(context, service, self.url.clone());
            return self
                .with_leave(context, &change, vec![context.source.path.clone()], setup)
                .await;
        }
        if self.dry_run && !self.yes {
            return context
                .out
                .text("It would ask where alerts are to go, and send a test.")
                .map(|()| Outcome::Planned);
        }
        // Which service gets the agents' words is not a choice to make for anyone.
        let Some((service, url)) = (if self.yes { None } else { choose_phone(context)? }) else {
            context.out.text("No alert leaves this machine. `fleet-atc setup --phone ntfy` (or telegram) changes that.")?;
            return Ok(Outcome::Skipped);
        };
        self.connect(context, service, url).await.map(|()| Outcome::Done)
    }

    async fn connect(
        &self,
        context: &Context,
        service: Service,
        url: Option<String>,
    ) -> Result<()> {
        service.setup(url).run(context).await?;
        // What follows would push the QR code off the screen.
        if service == Service::Ntfy && !self.yes && std::io::stdin().is_terminal() {
            context.out.ask(
                "Press Enter once your phone has subscribed; the test is waiting for it there. ",
            )?;
        }
        Ok(())
    }

    /// `change` completes "This will".
    async fn with_leave(
        &self,
        context: &Context,
        change: &str,
        paths: Vec<std::path::PathBuf>,
        make: impl Future<Output = Result<()>>,
    ) -> Result<Outcome> {
        let paths = paths.iter().map(|it| text::short_path(it, &context.dirs.home)).join("\n  ");
        let (will, writes) =
            if self.dry_run { ("would", "would write") } else { ("will", "writes") };
        context.out.text(&format!("This {will} {change}. It {writes}:\n  {paths}"))?;
        let read = |answer: &str| match answer.to_lowercase().as_str() {
            "" | "y" | "yes" => Ok(true),
            "n" | "no" => Ok(false),
            _ => Err("answer y or n"),
        };
        if self.dry_run {
            Ok(Outcome::Planned)
        } else if self.yes || ask(context, "Go ahead? [Y/n] ", read)? {
            make.await.map(|()| Outcome::Done)
        } else {
            Ok(Outcome::Skipped)
        }
    }
}

fn in_place(context: &Context, words: &str) -> Result<Outcome> {
    context.out.text(words).map(|()| Outcome::InPlace)
}

/// Asks again until `read` takes the answer.
fn ask<T>(
    context: &Context,
    prompt: &str,
    read: impl Fn(&str) -> Result<T, &'static str>,
) -> Result<T> {
    loop {
        match read(&context.out.ask(prompt)?.ok_or(Unanswered)?) {
            Ok(answer) => return Ok(answer),
            Err(why) => context.out.note(&format!("{}.", text::sentence(why))),
        }
    }
}

fn choose_phone(context: &Context) -> Result<Option<(Service, Option<String>)>> {
    context.out.text(PHONES)?;
    let service = ask(context, "Where should alerts go? [ntfy] ", |answer| {
        match answer.to_lowercase().as_str() {
            "" | "y" | "yes" => Ok(Some(Service::Ntfy)),
            "none" | "n" | "no" => Ok(None),
            name => Service::from_str(name, true).map(Some).map_err(|_| "name one of those above"),
        }
    })?;
    if service != Some(Service::Ntfy) {
        return Ok(service.map(|it| (it, None)));
    }
    let prompt =
        format!("Which ntfy server? [{}] ", ChannelKind::Ntfy.usual_url().unwrap_or_default());
    let url = ask(context, &prompt, |answer| match answer.to_lowercase().as_str() {
        "" | "y" | "yes" => Ok(None),
        _ => phone::address(answer).map(Some),
    })?;
    Ok(Some((Service::Ntfy, url)))
}
