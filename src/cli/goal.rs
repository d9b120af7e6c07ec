//! `goal`

use anyhow::Result;

use super::Context;

#[derive(clap::Args)]
pub struct Goal {}

impl Goal {
    pub async fn run(self, _: &Context) -> Result<()> {
        todo!()
    }
}
