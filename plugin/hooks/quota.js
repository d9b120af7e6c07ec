// Keeps the report's figures for the subscription's windows up to date.

import { noteQuota } from './leave.js'
import { publish, report } from './report.js'

/** @typedef {import('claude-code').EngineInterface} Engine */
/** @typedef {readonly import('claude-code').SessionRateLimit[]} Windows */

/** Figures that have not moved are written again this often, so that their age stays true. */
const REFRESH = 30_000

/** @param {Windows} windows */
const isFull = (windows) => windows.some((it) => it.percentUsed >= 100 && !hasReset(it.resetsAt))
/** @param {Windows} windows */
const isReported = (windows) => JSON.stringify(windows) === JSON.stringify(report.quota?.windows)
/** @param {string | undefined} resetsAt */
const hasReset = (resetsAt) => resetsAt !== undefined && Date.parse(resetsAt) <= Date.now()

/**
 * The CLI's own event for this comes only when a window has moved a whole point.
 * @param {Engine} $
 * @param {number} since When the request was made that has just had its reply.
 */
export async function readQuota($, since) {
  const { rateLimits: windows } = await $.session.usage()
  if (windows.length === 0) return
  const [before, at] = [report.quota, Date.now()]
  const wasFull = before?.fullFrom !== undefined && isFull(before.windows)
  const isSame = isReported(windows)
  // A request that was under way when the window filled says nothing of what happens after that.
  const isPast = wasFull && isFull(windows) && since >= before.at
  if (isSame && !isPast && (wasFull || at < (before?.at ?? 0) + REFRESH)) return
  report.quota = { at, windows }
  if (isFull(windows)) {
    report.quota.fullFrom = wasFull ? before.fullFrom : since
    report.quota.pastFullAt = isPast ? at : wasFull ? before.pastFullAt : undefined
  }
  if (!isSame) noteQuota()
  publish($)
}

/**
 * For the figures that come with the error at a limit.
 * @param {Engine} $
 */
export async function takeQuota($) {
  const { rateLimits: windows } = await $.session.usage()
  if (windows.length === 0 || isReported(windows)) return
  report.quota = { at: Date.now(), windows }
  publish($)
}
