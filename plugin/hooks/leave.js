// Asks the daemon's leave for each request to the model. The daemon names its socket only while
// some ceiling is in force, and any failure to hear from it counts as leave.

import { link } from './report.js'

/** @typedef {import('claude-code').EngineInterface} Engine */

/** How long a request waits for the daemon, in milliseconds. */
const PATIENCE = 2000
/** The longest that the CLI lets a fetch take. */
const LONGEST_FETCH = 600_000
/** One stop can bring an interrupt, and the refusal of a turn or two, within this time. */
const ONE_STOP = 5000

/** Empty while the daemon does not want to be asked. */
let socket = Promise.resolve('')
/** While a frozen daemon owes an answer, it is not asked again. */
let isOwed = false
let isQuotaNew = false
let explained = { reason: '', at: 0 }
/** The replies since the daemon was last asked, and when the request for the latest was made. */
let unreported = { since: 0, replies: /** @type {import('claude-code').TurnUsage[]} */ ([]) }

/**
 * The daemon says through the pipe when that file has changed, so no request has to read it.
 * @param {Engine} $
 */
export function findSocket($) {
  socket = $.fs.read(`${link.folder}/ask`).catch(() => '')
}

/**
 * The transcript has a reply only after the next request would have gone out.
 * @param {number} since
 * @param {import('claude-code').TurnUsage} usage
 */
export function noteReply(since, usage) {
  unreported = { since, replies: [...unreported.replies, usage] }
}

/** The daemon then has to read the report before it answers. */
export function noteQuota() {
  isQuotaNew = true
}

/**
 * Shows the reason once for each stop.
 * @param {Engine} $
 * @param {string | undefined} reason
 */
export function explain($, reason) {
  const at = Date.now()
  if (reason === undefined || (reason === explained.reason && at < explained.at + ONE_STOP)) return
  explained = { reason, at }
  $.ui.log(reason)
}

/**
 * Why the next request may not be made, if the daemon says so.
 * @param {Engine} $
 * @returns {Promise<string | undefined>}
 */
export async function refusal($) {
  const spent = { ...unreported, isQuotaNew }
  isQuotaNew = false
  unreported = { since: 0, replies: [] }
  const socketPath = await socket
  if (isOwed || !link.name || !socketPath) return undefined
  await link.written
  const query = encodeURIComponent(JSON.stringify(spent))
  const options = { socketPath, timeoutMs: LONGEST_FETCH }
  const asked = $.http.fetch(`http://fleet-atc/leave?spent=${query}`, options)
  return new Promise((resolve) => {
    const timer = $.clock.after(PATIENCE, () => {
      isOwed = true
      resolve(undefined)
    })
    /** @param {{status?: number, text?: string}} response */
    const hear = ({ status, text }) => {
      timer.cancel()
      isOwed = false
      resolve(status === 403 ? text : undefined)
    }
    asked.then(hear, () => hear({}))
  })
}
