//! Reaches a session through its engine's server or queue, with no key pressed.

use async_trait::async_trait;
use jiff::Timestamp;

use super::driver::{CHANGED, Driver, Halted, Permit, Unsent, running};
use super::pane::Pane;
use crate::engine::{self, Request};
use crate::model::{AnswerOrder, Form, Obstacle, Recipient, Route, SendStep};
use crate::policy::Policy;

pub struct Served<'a> {
    pub to: &'a Recipient,
    pub route: &'a Route,
    /// Of its conversation.
    pub id: &'a str,
    pub policy: &'a Policy,
}

impl Served<'_> {
    async fn request(&self, request: Request) -> Result<(), String> {
        let (engine, process, route) = (self.to.engine, self.to.process, self.route.clone());
        let call = move || engine::named(engine).request(process, &route, request);
        tokio::task::spawn_blocking(call).await.map_err(|error| error.to_string())?
    }

    fn pane<'a>(&'a self, viewer: &'a Option<Recipient>) -> Option<Pane<'a>> {
        Some(Pane { to: viewer.as_ref()?, pane: &self.to.viewer.as_ref()?.1, policy: self.policy })
    }
}

#[async_trait]
impl Driver for Served<'_> {
    async fn check(&self) -> Result<(), Obstacle> {
        running(self.to)?;
        self.request(Request::Check).await.map_err(Obstacle::Blocked)
    }

    async fn send(&self, text: &str, permit: &Permit) -> Result<SendStep, Unsent> {
        self.check().await?;
        permit.ask(SendStep::Ready).await?;
        let sent = self.request(Request::Send(text.into())).await;
        Ok(sent.map_or_else(SendStep::Stuck, |()| SendStep::Submitted))
    }

    async fn answer(&self, order: &AnswerOrder, permit: &Permit) -> Result<(), String> {
        // Only a viewer knows of the menu that follows a plan.
        if order.dialog.form == Form::Plan {
            let viewer = self.to.viewer();
            let pane = self.pane(&viewer).ok_or("it is in no tmux pane")?;
            return pane.press_answer(order, Some(self.id), permit).await;
        }
        permit.ask(SendStep::Submitted).await.map_err(|_| CHANGED)?;
        self.request(Request::Answer(order.dialog.clone().into(), order.choices.clone())).await
    }

    async fn interrupt(&self) -> Result<(), String> {
        self.request(Request::Halt).await
    }

    async fn unstick(&self) -> Result<(), String> {
        self.request(Request::Interrupt).await
    }

    async fn halt(&self) -> Result<Halted, String> {
        self.interrupt().await?;
        let viewer = self.to.viewer();
        let Some(pane) = self.pane(&viewer) else { return Ok(Halted::InServer(None)) };
        let shows_it = pane.inspect().await.is_ok_and(|checked| checked.shows(self.id));
        Ok(Halted::InServer(viewer.filter(|_| shows_it).map(Box::new)))
    }

    async fn wait_for_pause(&self, until: Timestamp) {
        if let Some(pane) = self.pane(&self.to.viewer()) {
            pane.wait_for_pause(until).await;
        }
    }
}
