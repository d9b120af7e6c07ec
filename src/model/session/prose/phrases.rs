//! The wordings by which a sentence is known. English has the most; the other languages have the
//! commonest, and otherwise go by their question marks.

use super::sentence::Phrases;

/// It is put to the person, if it is a question or opens a list.
pub const ADDRESSED: Phrases = Phrases(
    "shall i|should i|may i|can i|could i|do i|shall we|should we|do we|want me|like me|need me|\
     for me to|do you|did you|would you|could you|can you|will you|are you|have you|you want|\
     you'd like|you prefer|your preference|soll ich|sollen wir|möchtest du|möchten sie|willst du|\
     voulez vous|veux tu|souhaitez vous|dois je|quieres|quiere que|prefieres|deseas|você quer|\
     vuoi che|хотите|要我|需要我|您希望|你希望|你想",
);

/// It asks for something, with or without a question mark.
pub const REQUESTS: Phrases = Phrases(
    "let me know which|let me know whether|let me know what|let me know where|let me know who|\
     let me know how|let me know your|let me know if i should|please confirm|please provide|\
     please choose|please pick|please select|please share|please send|please paste|\
     please specify|please clarify|please advise|please tell|please decide|please approve|\
     i need your|i need you to|i'll need your|i need to know|waiting for your|waiting on your|\
     awaiting your|wait for your|bitte wähle*|bitte bestätig*|sag mir welche*|veuillez choisir|\
     veuillez confirmer|dime cuál|por favor confirma|请选择|请确认|请提供|選んでください|選択してください|выберите|\
     подтвердите|let me know if you approve|let me know if you agree|pick whichever|\
     choose whichever|please reply|please let me know which",
);

/// The same, where these words open the sentence.
pub const ORDERS: Phrases = Phrases(
    "pick one|choose one|select one|your call|up to you|pick a|tell me|just tell me|reply with|\
     just reply|say which|let me know the name|let me know the answer",
);

/// It closes finished work politely, and nothing waits on a reply.
pub const COURTESIES: Phrases = Phrases(
    "anything else|something else i can|any questions|any other questions|any further questions|\
     how can i help|what can i help|what else can i|how it goes|how that goes|how you get on|\
     know what you think|sonst noch|noch etwas|autre chose|algo más|mais alguma coisa|\
     qualcos'altro|что нибудь ещё|他に何か|还有什么|还有其他|what else you",
);

pub const INVITES: Phrases = Phrases("let me know|just say|say the word|tell me");

pub const CARRY_ON: Phrases = Phrases(
    "continue|proceed|go on|go ahead|carry on|keep going|keep at it|keep working|move on|press on|\
     push on|move ahead|move forward|move to the next|resume|do the rest|do the next|\
     do the remaining|finish the rest|finish the remaining|start on|start the next|start step|\
     start phase|start with step|begin step|begin phase|do step|implement step|tackle the next|\
     get started",
);

/// What comes before [`CARRY_ON`] when the agent asks leave for itself.
pub const MAY_I: Phrases = Phrases(
    "shall i|should i|may i|can i|shall we|should we|can we|me to|ok to|okay to|alright to|\
     ready to|good to|fine to|safe to|if i|i should|go ahead to|approval to|permission to|\
     confirmation to|you like to|you want to|you'd like to",
);

/// The same in a statement, if that also has a [`CONDITIONS`].
pub const I_WILL: Phrases = Phrases("i'll|i will|i can|happy to|ready to|before i");

pub const CONDITIONS: Phrases = Phrases(
    "if you want|if you'd like|if you like|if you would like|if you agree|if you approve|\
     if you're happy|let me know|tell me|say|reply|confirm|when you're ready|once you|\
     give me the|awaiting your|waiting for your",
);

/// With one of [`UNTIL_TOLD`], it asks leave without naming the verb.
pub const PAUSES: Phrases = Phrases(
    "pause here|pausing here|stop here|stopping here|ready for phase|ready for step|ready for the next",
);

pub const UNTIL_TOLD: Phrases = Phrases(
    "when you are|when you're ready|whenever you|before moving on|before continuing|before proceeding",
);

pub const CARRY_ON_ABROAD: Phrases = Phrases(
    "fortfahren|weitermachen|je continue|continuer|je poursuive|continúe|continúo|continuar|\
     prosseguir|continui|procedo|doorgaan|продолжить|продолжать|продолжаем|続け|続行|進めても|继续|\
     繼續|계속",
);

/// Yes is no answer to a question that has one of these.
pub const OPEN_ENDED: Phrases = Phrases(
    "how|which|what|where|who|why|wie|welche*|womit|comment|quel*|cómo|cuál|qué|как*|どの|どちら|\
     どう|哪|如何|怎么",
);

pub const OR: Phrases = Phrases("or|oder|ou|или|还是|それとも");

/// A question that starts so, and is followed by a statement, is the agent's way to explain.
pub const RHETORICAL: Phrases = Phrases(
    "why|but why|and why|who knew|who would|how come|what changed|what happened|what's next|\
     what's left|what's new|q|you might|you may|curious|wondering|remember|guess what|warum|\
     wieso|pourquoi|por qué|por que|perché|почему|为什么|なぜ|왜",
);

/// The same, unless what follows is [`STILL_OPEN`].
pub const MOSTLY_RHETORICAL: Phrases =
    Phrases("so|the|was|were|did|how|what|what's|where|who|result|root cause|want to|need to");

/// It is about what is to be done, or about something that the agent cannot look up.
pub const UNDECIDED: Phrases = Phrases("should|shall|must|or|your");

/// The agent answers its own question.
pub const ANSWERS: Phrases = Phrases(
    "yes|no|nope|yep|because|i think so|i don't think so|it is|it does|it was|it can|it isn't|\
     it doesn't|it turns out|turns out|absolutely|answer|short answer|ja|nein|oui|non|sí|да|нет|\
     perhaps|maybe|probably|not|nothing|none|never|mostly|partly|sort of|kind of|apparently|\
     definitely|sadly|unfortunately|luckily|in short|it did|it didn't|it will|it won't|\
     it wasn't|they are|they do|you don't|you do|only if|only when|only on|barely|hardly",
);

/// What follows a question shows that its answer is still wanted.
pub const STILL_OPEN: Phrases = Phrases(
    "if so|if not|if yes|once i know|once you|i couldn't|not sure|i can't|i don't know|\
     i don't see|i didn't find|i need|i'll|i can|i'd|i would|i'm assuming|i assume|unclear|\
     until i|hold off",
);

/// It can only be asking for one of a list.
pub const PICKS: Phrases = Phrases(
    "which one|which of|which option|which approach|which way|which do|which would|which should|\
     which shall|which you|which is|which works|which sounds|prefer*|rather|pick|choose|option|\
     your call|up to you|1 or 2|2 or 3|a or b|b or c|welche option|welche variante|bevorzug*|\
     préf*|lequel|laquelle|prefier*|вариант|哪一个|哪个|哪种|选择|どちら|どれ",
);

/// It asks for one of a list, if one has been offered.
pub const CONSULTS: Phrases = Phrases(
    "which|or|proceed|what do you think|thoughts|what would you like|what should i|how should i|\
     how would you|how do you want|go with|direction|let me know",
);

/// The list that follows holds alternatives.
pub const OFFERS: Phrases = Phrases(
    "options|ways|alternatives|approaches|choices|candidates|possibilities|paths|either|\
     one of|i could|we could|i can|we can|optionen|möglichkeiten|opciones|方案|選択肢|варианта",
);

/// The list that follows is wanted whole, so it is no choice.
pub const ALL_OF: Phrases = Phrases(
    "provide|share|send|paste|confirm|clarify|verify|check|you tell me|give me|need you to|\
     need to know|following steps|these steps|this plan|the plan|with these|with the following|\
     remaining",
);

/// The questions in the list that follows are something that the agent has written or looked into.
pub const AUTHORED: Phrases = Phrases(
    "added|wrote|written|created|drafted|generated|now has|now asks|now shows|includes|contains|\
     covers|answers|checked|faq|checklist|template",
);

/// A question that stands by itself, as opposed to the end of "Would you like me to".
pub const INTERROGATIVES: Phrases =
    Phrases("what|which|where|when|who|how|why|is|are|does|do you|do we|should|can|will|would");

/// "If you want to try it:" opens instructions, though it names the person.
pub const INSTRUCTS: Phrases = Phrases(
    "if|when|whenever|to|here|here's|should you|in case|you can|things|what|a few|some|note|\
     notes",
);

/// It offers to change what is done already.
pub const AMENDS: Phrases = Phrases("different*|another|otherwise|instead|change*|other");
