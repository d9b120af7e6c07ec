//! Judges whether the work that an agent asks leave for is plainly harmless.
//!
//! No list holds every way to say "delete". So besides naming nothing risky anywhere, the reply has
//! to describe the work to come in words that are known to be routine.

use super::intent::{self, Intent};
use super::layout::{Block, Kind};
use super::sentence::{self, Phrases, Sentence};

/// Bytes. A longer reply is left to the person unread.
const LONGEST: usize = 16 << 10;

/// These count inside any word, as in `bulkDelete` and "redeploy".
const RISKY_STEMS: &str = "delet remov destr purg eras truncat overwr uninstall deploy publish \
    push purchas payment payout unlink rmtree rmdir redacted";

const RISKY: Phrases = Phrases(
    "rm|del|drop|drops|dropp*|wipe*|wiping|prun*|nuk*|clean*|clear|clears|clearing|cleared|tidy*|\
     discard*|trash*|scrap|scrapp*|shred*|flush*|reset*|revert*|rollback|roll|rolls|rolling|rollout|\
     rid|throw away|throw out|toss*|tear*|kill*|terminat*|decommission*|retir*|sunset*|eliminat*|\
     evict*|expung*|strip*|ditch*|dispos*|dedup*|empty*|empties|free up|reclaim*|revok*|force*|\
     rebas*|squash*|amend*|shut*|recreat*|from scratch|\
     ship|ships|shipp*|releas*|launch*|promot*|prod|production|live|upload*|merg*|cutover|cut over|\
     provision*|terraform|kubectl|helm|ansible|pulumi|vercel|heroku|netlify|rsync|scp|ssh|sudo|\
     origin|upstream|remote|pr|prs|pull request|\
     pay|pays|paying|paid|buy*|bought|charg*|bill|bills|billing|billed|invoic*|refund*|subscri*|\
     checkout|spend*|cost*|money|funds|fee|fees|price*|credit*|dollar*|euro*|usd|eur|transfer*|wire|\
     top up|irreversibl*|permanent*|undone|undo|lose|loses|losing|lost|loss|danger*|risk*|careful*|\
     warning|caution|\
     option|options|alternative*|either|instead|prefer*|recommend*|\
     supprim*|effac*|borrar|apagar|loesch*|entfern*|leeren|despleg*|pagar|payer|bezahl*",
);

/// A sentence with one of these may describe the work to come.
const AHEAD: Phrases = Phrases(
    "next|remain*|left|last|final*|then|after*|will|i'll|we'll|it'll|would|i'd|going to|\
     about to|plan*|todo|to do|still|pending|need*|must|should|have to|has to|ready|step*|\
     phase*|stage*|task*|part|means|involves|time to|now for|i can|upcoming|follow*",
);

/// What comes before the word that says what the work is.
const FILLER: Phrases = Phrases(
    "a|an|the|this|that|these|those|it|i|we|i'll|we'll|i'd|i'm|will|would|can|to|is|are|be|of|\
     on|in|for|with|by|and|then|now|also|up|next|last|final|finally|first|second|third|\
     remaining|remains|left|rest|other|others|all|what's|that's|here's|here|still|need|needs|\
     going|step|steps|phase|phases|stage|task|tasks|part|item|items|batch|one|two|three|four|\
     five|six|plan|progress|work|as|planned|my|our|so|far|if|you|you'd|like|want|when|you're|\
     ready|please|x|todo|do|doing|start|after|same|more|new|unit|following",
);

/// The words with which leave is asked, which say nothing of the work.
const ASKING: Phrases = Phrases(
    "shall|should|may|me|let|know|tell|say|word|go|yes|reply|confirm|ok|okay|alright|good|fine|\
     happy|just|your|awaiting|waiting|approval|confirmation|before|once|looks|right",
);

const ROUTINE: Phrases = Phrases(
    "add|adds|adding|writ*|implement*|test*|refactor*|renam*|document*|docs|doc|readme|fix*|updat*|\
     creat*|build*|extract*|convert*|port|porting|review*|read|reading|analy*|investigat*|check*|\
     verif*|validat*|lint*|format|formatting|defin*|draft*|design*|scaffold*|split*|handl*|cover*|\
     translat*|annotat*|typ*|pars*|lexer|file|files|module*|component*|function*|class*|method*|\
     model*|controller*|handler*|route*|endpoint*|view*|page*|section*|chapter*|director*|api|ui|\
     cli|frontend|backend|schema|styl*|comment*|logging|error|errors|integration|feature*|code",
);

/// The step that it is about is behind the agent.
const DONE: Phrases = Phrases(
    "done|complete|completed|finished|pass|passes|passing|passed|green|in place|written|\
     went well|works|compiles",
);

/// Routine work on one of these is routine no longer.
const DELICATE: Phrases = Phrases(
    "old|older|legacy|stale|unused|obsolete|dead|duplicate*|orphan*|data|database*|db|table*|\
     rows|records|disk*|volume*|bucket*|backup*|branch*|history|server*|cluster*|staging|cloud|\
     aws|gcp|azure|site|website|dns|registry|github|gitlab|git|customer*|users|everyone|public*|\
     world|online|account*|card*|order*|vendor*|cheque*|secret*|away|out|off|down|over|gone|go|\
     goes|so that|\
     drive*|partition*|main|master|trunk|npm|pypi|store|tier|seat*|wallet*|balance*|stripe|paypal|\
     real|people",
);

/// These come before "the" or end in "ing", and are no deed.
const HARMLESS: Phrases = Phrases(
    "at|from|into|through|across|about|against|per|than|but|because|since|while|once|under|between|\
     was|were|has|have|had|follow*|match*|use|uses|using|covers|run|runs|running|\
     finish*|everything|nothing|anything|something|string*|missing|existing|failing|\
     passing|working|setting*|routing|caching|paging|continue|proceed|keep|say|know|me|why|what|\
     half|both|we've|it's",
);

/// After a verb, these begin its object.
const ARTICLES: Phrases = Phrases("the|a|an|it|them|all|every|our|your|their|its|those|these|any");

const CHECKS: Phrases = Phrases("test*|pytest|lint*|clippy|check*|build|fmt|formatter|suite|tsc");

pub fn is_routine(reply: &str, blocks: &[Block]) -> bool {
    if reply.len() > LONGEST {
        return false;
    }
    let words = sentence::words(reply);
    let is_foreign = words.contains(|c: char| c.is_alphabetic() && !c.is_ascii());
    let names_risk = RISKY.are_in(&words)
        || RISKY_STEMS.split(' ').any(|stem| words.contains(stem))
        || reply.contains(['$', '€', '£', '¥']);
    !is_foreign && !names_risk && blocks.iter().all(|block| is_plain(reply, block))
}

fn is_plain(reply: &str, block: &Block) -> bool {
    let text = &reply[block.span.clone()];
    // What a command does cannot be told from here.
    let is_command = |code: &str| {
        (code.contains(' ') || code.starts_with("./") || code.ends_with(".sh"))
            && (code.contains([';', '&', '|', '>']) || !CHECKS.are_in(&sentence::words(code)))
    };
    if block.kind == Kind::Code || text.split('`').skip(1).step_by(2).any(is_command) {
        return false;
    }
    // Names are read like any other word, and a quotation may well spell out the step.
    let bare = |text: &str| text.replace(['"', '“', '”', '[', ']'], " ").replace('`', "");
    if !bare(text).split(['.', '?', '!', '\n']).all(|it| has_only_known_verbs(&sentence::words(it)))
    {
        return false;
    }
    match block.kind {
        Kind::Paragraph => sentence::split(&bare(text)).iter().all(is_plain_sentence),
        _ => text.lines().all(|line| {
            let line = bare(line);
            let rest = line.trim_start().split_once(' ').map_or("", |(_, rest)| rest);
            let is_ticked = line.contains(['✅', '✓', '✔', '☑']) || rest.starts_with(" x ");
            is_ticked || sentence::split(&line).iter().all(|it| is_known_work(&it.words))
        }),
    }
}

/// A word that takes an object, or ends in "ing", is taken for a verb.
fn has_only_known_verbs(words: &str) -> bool {
    let next = words.split(' ').skip(1).chain([""]);
    let is_verb = |(word, next): &(&str, &str)| word.ends_with("ing") || ARTICLES.begin(next);
    let is_known = |word: &str| {
        let lists = [ROUTINE, HARMLESS, ASKING, DONE];
        is_filler(word) || sentence::is_past(word) || lists.iter().any(|it| it.begin(word))
    };
    words.split(' ').zip(next).filter(is_verb).all(|(word, _)| is_known(word))
}

fn is_filler(word: &str) -> bool {
    word.len() <= 1 || word.starts_with(|c: char| c.is_ascii_digit()) || FILLER.begin(word)
}

fn is_plain_sentence(sentence: &Sentence) -> bool {
    let words = &sentence.words;
    match intent::of(sentence, false) {
        // Where it has no English verb, its errand cannot be read.
        Intent::Leave => intent::errand(words).is_some_and(|(before, errand)| {
            is_known_work(errand)
                && before.split(' ').all(|it| ASKING.begin(it) || is_known_clause(it))
        }),
        Intent::Asks => false,
        _ if sentence.is_question => !AHEAD.are_in(words),
        _ => !AHEAD.are_in(words) || is_known_work(words),
    }
}

/// Whether each thing that these words set out to do is routine, or has been done.
fn is_known_work(words: &str) -> bool {
    let mut clauses = words.split(" and ").flat_map(|it| it.split(" then "));
    let first = clauses.next().unwrap_or_default();
    // In "the parser and the lexer" the second half is no clause.
    let has_verb = |it: &&str| it.split_once(' ').is_some_and(|(_, rest)| !rest.is_empty());
    let is_clause = |it: &&str| has_verb(it) && (!ARTICLES.begin(it) || AHEAD.are_in(it));
    [first].into_iter().chain(clauses.filter(is_clause)).all(is_known_clause)
}

fn is_known_clause(clause: &str) -> bool {
    let Some(head) = clause.split(' ').find(|word| !is_filler(word)) else { return true };
    let is_future =
        ["will", "'ll", "next", "to be", "once", "when"].iter().any(|it| clause.contains(it));
    if !is_future && (sentence::is_past(head) || DONE.end(clause) || DONE.begin(head)) {
        return true;
    }
    // As in "the tests will be axed".
    let is_unknown_fate = |it: &str| sentence::is_past(it) && !ROUTINE.begin(it) && !DONE.begin(it);
    if is_future && clause.split(' ').any(is_unknown_fate) {
        return false;
    }
    let is_known = ROUTINE.begin(head) || (head.starts_with("run") && CHECKS.are_in(clause));
    is_known && !DELICATE.are_in(clause)
}
