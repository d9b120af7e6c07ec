// What the daemon is told. It is a file, so neither side waits for the other to be running.

/** @typedef {import('claude-code').EngineInterface} Engine */
/** @typedef {{call: string, tool: string, input: unknown, words: string}} Dialog */

export const report = {
  protocol: 1,
  /** When a person last gave a prompt. @type {number | undefined} */
  promptedAt: undefined,
  /** The start of the main conversation's turn, or its end. @type {{at: number, reason?: string} | undefined} */
  turn: undefined,
  /** @type {{kind: string, text: string} | undefined} */
  error: undefined,
  /**
   * `fullFrom` is when the request was made that first found a window used up, and `pastFullAt` the
   * last reply to a later one.
   * @type {{at: number, windows: readonly import('claude-code').SessionRateLimit[], fullFrom?: number, pastFullAt?: number} | undefined}
   */
  quota: undefined,
  /** @type {Dialog[]} */
  dialogs: [],
  /** How many dialogs stay on the screen, though the daemon has answered them. */
  answered: 0,
}

export const link = {
  folder: '',
  /** That of this session's files, which starts with its pid. Empty until orders can be heard. */
  name: '',
  /** Settles when the file has all that was published. */
  written: Promise.resolve(),
}

/** @param {Engine} $ */
export function publish($) {
  const write = () => $.fs.write(`${link.folder}/${link.name}.json`, JSON.stringify(report))
  if (link.name) link.written = link.written.then(write).catch(() => {})
}
