//! How an engine words its errors and lays out its screen. Both drift, so both are data.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::{Pattern, Policy, Settings, Wording};
use crate::model::{EngineName, Span};

macro_rules! engines {
    ($($word:literal => $_engine:path,)+) => {
        &[$(concat!(
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/policy/", $word, ".toml")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/policy/wordings/", $word, ".toml")),
        )),+]
    };
}
const BUILT_IN: &[&str] = include!("../../policy/engines.in");

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dialect {
    /// The newest version of the engine that this data has been checked against.
    pub tested: String,
    /// An Enter that follows a paste sooner than this is taken as part of it.
    #[serde(default)]
    pub enter_after: Span,
    /// It can lose a paste, which is then made once more.
    #[serde(default)]
    pub drops_pastes: bool,
    /// Pasted after a command, so that no list of commands opens to take the Enter.
    pub command_ending: Option<String>,
    /// The command that makes room in a full context.
    pub compact: String,
    /// How long that may take, for a CLI whose files show nothing until it is done.
    #[serde(default)]
    pub compacts_unseen_for: Span,
    /// What its screen advises at a full context, if its transcript leaves that out.
    pub context_advice: Option<String>,
    /// An interrupt puts a prompt back only into a box that is empty.
    #[serde(default)]
    pub draft_keeps_prompt: bool,
    /// How its quota comes to be known, if it can.
    pub quota_advice: Option<String>,
    /// The file from which it takes a folder's instructions. Set for the engine that brains run in.
    instructions: Option<String>,
    /// Barkpark's word for it, if Barkpark has its costs from the CLI and does not estimate them.
    pub barkpark_agent: Option<String>,
    #[serde(rename = "wording")]
    pub(super) wordings: Vec<Wording>,
    #[serde(rename = "layout")]
    pub layouts: Vec<Layout>,
}

/// The first data file in `policy/` to use a key says what it is for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [[layout]] section")]
pub struct Layout {
    engine: Option<EngineName>,
    pub prompt: String,
    pub other_prompts: Vec<String>,
    pub rule: String,
    pub corners: Vec<String>,
    pub flat: bool,
    pub overflows: bool,
    pub modes: Vec<String>,
    pub mode_feet: Vec<Pattern>,
    pub placeholders: Vec<String>,
    pub sparkles: Vec<Pattern>,
    pub empty_if: Vec<Pattern>,
    pub pasted: Vec<Pattern>,
    pub asides: Vec<Pattern>,
    pub takes_escape: Vec<Pattern>,
    pub ignores_paste: Vec<Pattern>,
    pub blockers: Vec<Pattern>,
    pub above_box: Vec<Pattern>,
    pub dialogs: Vec<Pattern>,
    pub views: Vec<Pattern>,
    pub limit_menu: Vec<Pattern>,
    pub banners: Vec<Pattern>,
    pub approve: Vec<Pattern>,
    pub approve_plan: Vec<Pattern>,
    pub refuse: Vec<Pattern>,
    pub free_text: Vec<Pattern>,
    pub amend: Vec<Pattern>,
    pub submit: Vec<Pattern>,
    pub trust: Vec<Pattern>,
    pub working: Vec<Pattern>,
    pub slow_request: Vec<Pattern>,
    pub streamed: Vec<Pattern>,
    pub overage: Vec<Pattern>,
    pub waits_for_lead: Vec<Pattern>,
    pub pointer: String,
    pub heads: Vec<Pattern>,
    pub elided: Vec<Pattern>,
    pub start_up: Vec<Pattern>,
    pub escape_again: Vec<Pattern>,
    pub busy_title: Vec<Pattern>,
    pub ready_title: Vec<Pattern>,
}

impl Dialect {
    pub fn matches(&self, kind: fn(&Layout) -> &Vec<Pattern>, text: &str) -> bool {
        self.patterns(kind).any(|pattern| pattern.is_match(text))
    }

    /// Whether the text of an input box has a token that stands for a long paste.
    pub fn has_pasted_token(&self, text: &str) -> bool {
        let mut tokens = text.split_inclusive(']').filter_map(|it| Some(&it[it.rfind('[')?..]));
        tokens.any(|it| self.matches(|layout| &layout.pasted, it))
    }

    /// One kind of pattern, from every layout.
    pub fn patterns(&self, kind: fn(&Layout) -> &Vec<Pattern>) -> impl Iterator<Item = &Pattern> {
        self.layouts.iter().flat_map(kind)
    }
}

/// Each is made when it is first wanted: its patterns take milliseconds to compile, and most verbs
/// and most daemons meet no more than one engine.
pub type Dialects = [OnceLock<Dialect>; EngineName::ALL.len()];

/// The engine's built-in dialect, behind the user's additions.
fn merged(engine: EngineName, settings: &Settings) -> Dialect {
    let data = BUILT_IN[engine.index()];
    let mut dialect: Dialect = toml::from_str(data).expect("the built-in dialects are valid");
    let applies = |named: Option<EngineName>| named.is_none_or(|named| named == engine);
    let wordings = settings.wordings.iter().filter(|wording| applies(wording.engine));
    let layouts = settings.layouts.iter().filter(|layout| applies(layout.engine));
    dialect.wordings.splice(0..0, wordings.cloned());
    super::wording::complete(&mut dialect.wordings);
    dialect.layouts.splice(0..0, layouts.cloned());
    dialect
}

impl Policy {
    pub fn dialect(&self, engine: EngineName) -> &Dialect {
        self.dialects[engine.index()].get_or_init(|| merged(engine, &self.settings))
    }

    /// The name of the file in a brain's folder that holds its instructions.
    pub fn brain_instructions(&self) -> &str {
        let of = |engine| self.dialect(engine).instructions.as_deref();
        EngineName::ALL.into_iter().find_map(of).unwrap_or_default()
    }
}
