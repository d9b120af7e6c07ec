//! `away` and `back`

use anyhow::Result;

use super::{Context, client};
use crate::model::{Command, Span};

/// Say that you are leaving, so that questions are pushed
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc away")]
pub struct Away {}

/// Say that you are here, so that only urgent needs are pushed
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc back --for 4h")]
pub struct Back {
    /// After this, your use of tmux tells whether you are here
    #[arg(long = "for", value_name = "DURATION", default_value = "30m")]
    span: Span,
}

impl Away {
    pub async fn run(self, context: &Context) -> Result<()> {
        client::change(context, Command::Away).await
    }
}

impl Back {
    pub async fn run(self, context: &Context) -> Result<()> {
        client::change(context, Command::Back { span: self.span }).await
    }
}
