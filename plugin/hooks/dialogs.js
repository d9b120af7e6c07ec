// Reports the open dialogs, and puts the daemon's answer into one. The CLI shows each as usual, and
// whoever answers first wins.

import { leadIn } from './lead-in.js'
import { link, publish, report } from './report.js'

/** @typedef {import('claude-code').EngineInterface} Engine */
/** @typedef {import('claude-code').PermissionRequestDecision} Decision */
/** @typedef {import('./report.js').Dialog} Dialog */

/**
 * A tool call that somebody may be asked about.
 * @typedef {object} Call
 * @property {string | undefined} agent
 * @property {Dialog} [dialog] Set from its permission check until its permission request.
 * @property {(decision?: Decision) => void} close
 * @property {Promise<Decision | undefined>} closed
 * @property {Decision} [decision] The daemon's, while a subagent's call is made again with it.
 * @property {boolean} [hasRun]
 */

/** A dialog that is going to be shown is up within this many milliseconds. */
const SHOWN_WITHIN = 1000

const nothing = () => undefined

/** @type {Map<string, Call>} */
const calls = new Map()
/** @type {(() => void) | undefined} */
let limitMenu

/**
 * @param {string} id
 * @param {string | undefined} agent
 */
function track(id, agent) {
  /** @type {Call['close']} */
  let close = nothing
  /** @type {Call['closed']} */
  const closed = new Promise((resolve) => (close = resolve))
  /** @type {Call} */
  const call = calls.get(id) ?? { agent, close, closed }
  calls.set(id, call)
  return call
}

/**
 * Whether that dialog was still open.
 * @param {string} id
 * @param {Decision} decision
 */
export function answer(id, decision) {
  const isOpen = report.dialogs.some(({ call }) => call === id)
  if (isOpen) calls.get(id)?.close(decision)
  return isOpen
}

/**
 * Whether a call that has been allowed is to run. A subagent's can be allowed twice.
 * @param {string} id
 */
export function admit(id) {
  const call = calls.get(id)
  if (call === undefined) return true
  if (call.decision && (call.hasRun || call.decision.behavior === 'deny')) return false
  call.hasRun = true
  call.close()
  return true
}

/** A prompt would wait behind it. */
export function closeLimitMenu() {
  limitMenu?.()
}

/**
 * No event says that a person has answered, but the call then runs or ends.
 * @param {string} id
 */
function forget(id) {
  calls.get(id)?.close()
  calls.delete(id)
}

/** By the main conversation's next request, or the end of its turn, none of its calls waits. */
export function forgetMain() {
  for (const [id, { agent }] of calls) if (agent === undefined) forget(id)
}

/**
 * @param {Engine} $
 * @param {Call} call
 * @param {Dialog} dialog
 */
function list($, call, dialog) {
  report.dialogs.push(dialog)
  publish($)
  void call.closed.then(() => {
    report.dialogs = report.dialogs.filter((each) => each !== dialog)
    publish($)
  })
}

/** @param {Engine} $ */
async function isShown($) {
  const registry = await $.fs.read(`${link.folder}/../sessions/${parseInt(link.name, 10)}.json`)
  return /** @type {{status?: string}} */ (JSON.parse(registry)).status === 'waiting'
}

/**
 * Keeps a permission request's hook waiting until its dialog has closed. A hook has only seconds of
 * its own, but the time in which it waits for a child is free.
 * @param {Engine} $
 * @param {Call} call
 */
async function hold($, call) {
  // Where the CLI waits for its hooks before it asks anybody, holding on would hide the dialog.
  const check = async () => (await isShown($).catch(() => false)) || call.close()
  const timer = $.clock.after(SHOWN_WITHIN, () => void check())
  const closed = call.closed.then(() => true)
  try {
    for (let isClosed = false; !isClosed;) {
      const child = $.process.spawn({ argv: ['sleep', '3600'] })
      isClosed = await Promise.race([closed, child.next().then(() => false)])
      child.return({ code: null, signal: null }).catch(() => {})
    }
  } finally {
    timer.cancel()
    call.close()
  }
  return call.closed
}

/** @param {import('claude-code').On} on */
export function watchDialogs(on) {
  // A permission request does not name its call, but the check before it does.
  on('tool.check', async (_, e, next) => {
    const verdict = await next(e)
    const id = e.tool_use_id
    if (verdict.decision === 'ask' && id !== undefined && e.approver !== undefined && link.name) {
      track(id, e.agentId).dialog = { call: id, tool: e.tool, input: e.input, words: leadIn(id) }
    }
    return verdict
  })

  on('classic.PermissionRequest', async ($, e, next) => {
    const alike = [...calls.values()].filter(
      ({ agent, dialog }) => agent === e.agent_id && dialog?.tool === e.tool_name,
    )
    const input = JSON.stringify(e.tool_input)
    const same = alike.find(({ dialog }) => JSON.stringify(dialog?.input) === input)
    const call = same ?? (alike.length === 1 ? alike[0] : undefined)
    if (call?.dialog === undefined) return next(e)
    const dialog = { ...call.dialog, input: e.tool_input }
    call.dialog = undefined
    if (call.decision) return { decision: call.decision }
    list($, call, dialog)
    // The user's own hooks run meanwhile, and one of them may answer first.
    const beneath = next(e)
    beneath.then(({ decision }) => decision && call.close()).catch(() => {})
    // A subagent's dialog opens only once the hooks have returned.
    if (call.agent !== undefined) return beneath
    next.signal.addEventListener('abort', () => call.close())
    const decision = await hold($, call).catch(() => undefined)
    return decision ? { decision } : beneath
  })

  // So its answer goes into a second try at the call, and the dialog closes when that is over.
  on('tool.call', { agentId: /./ }, async ($, e, next) => {
    const call = track(e.tool_use_id, e.agentId)
    try {
      const first = next(e)
      call.decision = await Promise.race([first.then(nothing, nothing), call.closed])
      if (!call.decision) return await first
      report.answered += 1
      return await next(e).finally(() => (report.answered -= 1))
    } finally {
      forget(e.tool_use_id)
      if (call.decision) publish($)
    }
  })

  on('command.run', { command: 'rate-limit-options' }, (_, e, next) => {
    /** @type {Promise<{text: string}>} */
    const closed = new Promise((close) => (limitMenu = () => close({ text: '' })))
    return Promise.race([next(e), closed])
  })
}
