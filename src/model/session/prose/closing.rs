//! Finds what the end of a reply asks of the person, and the list that it offers.

use super::intent::{self, Intent};
use super::layout::{self, Block, Kind};
use super::phrases::*;
use super::sentence::{self, Sentence};

/// Only so many blocks at the end are read, and only so many bytes and sentences at the end of each.
const BLOCKS: usize = 60;
const BYTES: usize = 2000;
const SENTENCES: usize = 12;
/// Paragraphs of explanation that may follow a question, or stand between it and its list.
const REMARKS: usize = 2;
const MOST_OPTIONS: usize = 12;

pub struct Closing<'a> {
    reply: &'a str,
    pub blocks: &'a [Block<'a>],
    lists: Vec<Vec<usize>>,
}

pub struct Found {
    /// The first block that the person needs to see.
    pub start: usize,
    /// The blocks that are its options.
    pub options: Vec<usize>,
    pub asks_leave: bool,
    /// Such as "step 3", if it names one.
    pub step: Option<String>,
}

/// A sentence that waits for an answer.
struct Ask {
    block: usize,
    words: String,
    is_leave: bool,
}

impl<'a> Closing<'a> {
    pub fn of(reply: &'a str, blocks: &'a [Block<'a>]) -> Closing<'a> {
        let blocks = &blocks[blocks.len().saturating_sub(BLOCKS)..];
        Closing { reply, blocks, lists: layout::lists(blocks) }
    }

    pub fn find(&self) -> Option<Found> {
        let asks = self.asks();
        let (last, first) = (asks.first()?, asks.last()?);
        let options = asks.iter().find_map(|ask| self.options(ask)).unwrap_or_default();
        let is_leave = |ask: &Ask| ask.is_leave;
        let asks_leave = options.is_empty() && asks.iter().all(is_leave);
        // A list just above a question is what that question is about.
        let above = || self.list_before(first.block, 0).filter(|_| !self.opens_list(first.block));
        let listed = options.first().or_else(|| above()?.first());
        let start = listed.map_or(last.block, |&item| self.introduction(item).unwrap_or(item));
        let mut start = start.min(first.block);
        // So is code, with the paragraph that brings it in.
        if start == first.block && start > 0 && self.blocks[start - 1].kind == Kind::Code {
            start = self.introduction(start - 1).unwrap_or(start - 1);
        }
        let mut pairs = last.words.split(' ').zip(last.words.split(' ').skip(1));
        let step = pairs.find(|(_, it)| it.parse::<u8>().is_ok()).map(|(a, b)| format!("{a} {b}"));
        Some(Found { start, options: options.to_vec(), asks_leave, step })
    }

    fn sentences(&self, index: usize) -> Vec<Sentence> {
        let text = match self.blocks[index].kind {
            Kind::Paragraph => &self.reply[self.blocks[index].span.clone()],
            Kind::Item(item) => item.words,
            Kind::Code | Kind::Shown => "",
        };
        let mut all =
            sentence::split(&text[text.ceil_char_boundary(text.len().saturating_sub(BYTES))..]);
        all.split_off(all.len().saturating_sub(SENTENCES))
    }

    fn introduction(&self, index: usize) -> Option<usize> {
        index.checked_sub(1).filter(|&before| self.blocks[before].kind == Kind::Paragraph)
    }

    /// The last sentence before this list.
    fn heading(&self, list: &[usize]) -> String {
        let last = self.introduction(list[0]).and_then(|it| self.sentences(it).pop());
        last.map(|it| it.words).unwrap_or_default()
    }

    fn opens_list(&self, index: usize) -> bool {
        self.lists.iter().any(|list| list[0] == index + 1)
    }

    fn list_around(&self, index: usize) -> Option<&[usize]> {
        let holds = |list: &&Vec<usize>| list[0] <= index && list.last() >= Some(&index);
        self.lists.iter().find(holds).map(Vec::as_slice)
    }

    /// With at most so many paragraphs between, beyond those that each of its items has.
    fn list_before(&self, index: usize, remarks: usize) -> Option<&[usize]> {
        let mut earlier = self.lists.iter().rev().filter(|list| list.last() < Some(&index));
        let nearest = earlier.next()?;
        // Bullets below the last item of a numbered list are that item's.
        let is_bulleted = |list: &[usize]| self.item(list[0]).is_some_and(|it| it.sign.is_empty());
        let is_owner = |list: &&Vec<usize>| {
            is_bulleted(nearest) && list[list.len() - 1] + own_blocks(list) >= nearest[0]
        };
        let list = earlier.find(|list| !is_bulleted(list)).filter(is_owner).unwrap_or(nearest);
        (index - list.last()? <= 1 + own_blocks(list) + remarks).then_some(list)
    }

    fn item(&self, index: usize) -> Option<layout::Item<'a>> {
        self.blocks[index].item()
    }

    /// From the last one back.
    fn asks(&self) -> Vec<Ask> {
        let (mut asks, mut remarks) = (Vec::new(), 0);
        // The statement that comes next, unless a list or another question does.
        let mut sequel: Option<String> = None;
        for block in (0..self.blocks.len()).rev() {
            if let Some(list) = self.list_around(block) {
                asks.extend(self.in_item(block, list, remarks));
                sequel = None;
                continue;
            }
            let (mut opens_list, mut tells, found) = (self.opens_list(block), false, asks.len());
            for sentence in self.sentences(block).into_iter().rev() {
                let intent = intent::of(&sentence, opens_list);
                let is_answered = sequel.as_deref().is_some_and(|it| ANSWERS.begin(it));
                let waits = match intent {
                    Intent::Tells | Intent::Courtesy => false,
                    Intent::Leave => true,
                    Intent::Asks => !(sentence.is_question && is_answered && is_musing(&sentence)),
                    Intent::Wonders if opens_list => !RHETORICAL.begin(&sentence.words),
                    Intent::Wonders => !is_answered && is_meant(&sentence, &sequel, remarks),
                };
                tells |= intent == Intent::Tells;
                opens_list &= intent == Intent::Tells && !sentence.is_open;
                if waits {
                    let is_leave = intent == Intent::Leave;
                    asks.push(Ask { block, words: sentence.words, is_leave });
                    sequel = None;
                } else if intent == Intent::Tells {
                    sequel = Some(sentence.words);
                }
            }
            let is_an_items = self.list_before(block, 0).is_some_and(|it| own_blocks(it) > 0);
            remarks += usize::from(tells && asks.len() == found && !is_an_items);
            if remarks > REMARKS {
                break;
            }
        }
        asks
    }

    /// An item that ends in a question, in a list of questions for the person.
    fn in_item(&self, block: usize, list: &[usize], remarks: usize) -> Option<Ask> {
        let sentences = self.sentences(block);
        let is_last = |index: usize| index + 1 == sentences.len();
        let asks = |(index, it): (usize, &Sentence)| match intent::of(it, false) {
            Intent::Asks | Intent::Leave => it.is_question,
            Intent::Wonders => is_last(index) && remarks <= 1 && self.item(block).is_some(),
            Intent::Tells | Intent::Courtesy => false,
        };
        let is_asked = sentences.iter().enumerate().any(asks);
        // A bold question with its answer indented below it is a heading.
        let has_body = self.reply[self.blocks[block].span.clone()].contains('\n');
        let is_heading = has_body && sentences.iter().all(|it| RHETORICAL.begin(&it.words));
        (is_asked && !is_heading && !AUTHORED.are_in(&self.heading(list))).then(|| Ask {
            block: self.introduction(list[0]).unwrap_or(list[0]),
            words: String::new(),
            is_leave: false,
        })
    }

    fn options(&self, ask: &Ask) -> Option<&[usize]> {
        let words = &ask.words;
        let below = self.lists.iter().find(|list| list[0] == ask.block + 1);
        let below = below.filter(|_| {
            !words.is_empty() && (PICKS.are_in(words) || OR.are_in(words) || !ALL_OF.are_in(words))
        });
        let is_offered = |list: &&[usize]| {
            let is_titled = self.item(list[0]).is_some_and(|it| it.is_option);
            let is_offer = is_titled || OFFERS.are_in(&self.heading(list));
            let is_report = list.iter().all(|&item| self.begins(item, sentence::is_past));
            (PICKS.are_in(words) && !is_report)
                || (is_offer && (ask.is_leave || CONSULTS.are_in(words)))
        };
        let above = || self.list_before(ask.block, REMARKS).filter(is_offered);
        let list = below.map(Vec::as_slice).or_else(above)?;
        let is_own_question = |&item: &usize| {
            self.sentences(item).iter().any(|it| it.is_question && INTERROGATIVES.begin(&it.words))
        };
        // `answer` counts options from one, so a list that does not would be misread.
        let starts_at_one = self.item(list[0])?.place().is_none_or(|place| place == 1);
        let is_choice = starts_at_one && !list.iter().all(is_own_question);
        (is_choice && (2..=MOST_OPTIONS).contains(&list.len())).then_some(list)
    }

    fn begins(&self, item: usize, test: impl Fn(&str) -> bool) -> bool {
        self.sentences(item).first().and_then(|it| it.words.split(' ').next()).is_some_and(test)
    }
}

/// How many blocks of its own an item of this list may have.
fn own_blocks(list: &[usize]) -> usize {
    list.windows(2).map(|pair| pair[1] - pair[0] - 1).max().unwrap_or(0)
}

/// "Should we worry?" and "Do you need to restart?" are as often answered by their author.
fn is_musing(question: &Sentence) -> bool {
    !["me to", "shall i", "should i", "you want", "you like", "prefer"]
        .iter()
        .any(|it| question.words.contains(it))
}

/// Whether a question that names nobody is left for the person.
fn is_meant(question: &Sentence, sequel: &Option<String>, remarks: usize) -> bool {
    let (words, Some(sequel)) = (&question.words, sequel) else { return true };
    let is_past = words.split(' ').any(|it| matches!(it, "was" | "were" | "did"));
    if RHETORICAL.begin(words) {
        false
    } else if STILL_OPEN.are_in(sequel) || (UNDECIDED.are_in(words) && remarks == 0) {
        true
    } else {
        !MOSTLY_RHETORICAL.begin(words) && !is_past && (remarks == 0 || words.starts_with("which"))
    }
}
