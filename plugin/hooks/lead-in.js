// Remembers the words that led to each tool call. They are taken from the reply as it streams, since a
// call can be asked about before its reply is over.

/** @typedef {import('claude-code').TurnStepChunk} Chunk */

/** How many calls are remembered, and how many characters for each. */
const CALLS = 64
const LONGEST = 20_000

/** @type {Map<string, string>} */
const leadIns = new Map()

/** @param {string} call */
export const leadIn = (call) => leadIns.get(call) ?? ''

/**
 * Passes a reply on unchanged.
 * @template Result
 * @param {AsyncGenerator<Chunk, Result>} reply
 * @returns {AsyncIterable<Chunk, Result>}
 */
export function noteLeadIns(reply) {
  let [block, words] = [-1, '']
  /** @param {IteratorResult<Chunk, Result>} step */
  const note = (step) => {
    const chunk = step.done ? undefined : step.value
    if (chunk?.kind === 'text') {
      words = (chunk.index === block ? words : '') + chunk.text
      block = chunk.index
    } else if (chunk?.kind === 'tool') {
      // Half of a character would make the whole report unreadable.
      leadIns.set(chunk.id, words.slice(-LONGEST).replace(/\p{Surrogate}/gu, ''))
      if (leadIns.size > CALLS) leadIns.delete(leadIns.keys().next().value ?? '')
    }
    return step
  }
  return {
    [Symbol.asyncIterator]: () => ({
      next: () => reply.next().then(note),
      return: (value) => reply.return(/** @type {Result} */ (value)),
      throw: (error) => reply.throw(error).then(note),
    }),
  }
}
