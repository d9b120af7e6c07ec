//! Runs the checks of goals beside the loop.

use super::Daemon;
use crate::model::WorkAction;

impl Daemon {
    pub(super) fn perform_work(&mut self, action: WorkAction) {
        match action {}
    }

    pub(super) fn rehearse_work(&mut self, action: WorkAction) {
        match action {}
    }
}
