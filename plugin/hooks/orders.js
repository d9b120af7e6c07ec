// Carries out the daemon's orders, which come through a pipe. Each gets its reply in a file.

import { answer, closeLimitMenu } from './dialogs.js'
import { explain, findSocket, refusal } from './leave.js'
import { link, publish } from './report.js'

/** @typedef {import('claude-code').EngineInterface} Engine */
/**
 * @typedef {{id: string, expires: number} & (
 *   | {do: 'send', text: string, mayJoinTurn: boolean}
 *   | {do: 'command', name: string, rest: string}
 *   | {do: 'answer', call: string, decision: import('claude-code').PermissionRequestDecision}
 *   | {do: 'check' | 'interrupt' | 'unstick' | 'draft'}
 * )} Order
 */

/** A refusal comes within this many milliseconds, even for work that takes minutes. */
const REFUSED_WITHIN = 200

/** A tool that is told to stop has done so within this many milliseconds. */
const STOPS_WITHIN = 300

export const turn = {
  /** That of the main conversation, while it has one. @type {string | undefined} */
  id: undefined,
  /** The one that is being interrupted. @type {string | undefined} */
  doomed: undefined,
  /** How to stop each of its tools that is running. @type {Set<() => void>} */
  tools: new Set(),
}

/**
 * It returns when the session ends, when the plugin is removed, or if no pipe can be made.
 * @param {Engine} $
 * @param {() => void} ready
 */
export async function listen($, ready) {
  const argv = ['/bin/sh', `${$.plugin.root}/hooks/listen.sh`, link.folder]
  let rest = ''
  for await (const { stream, text } of $.process.spawn({ argv })) {
    if (stream !== 'stdout') continue
    const lines = (rest + text).split('\n')
    rest = lines.pop() ?? ''
    for (const line of lines.filter(Boolean)) {
      if (line === 'quit') return
      if (line === 'ask') {
        findSocket($)
      } else if (link.name) {
        obey($, line).catch(() => {})
      } else {
        link.name = line
        findSocket($)
        publish($)
        ready()
      }
    }
  }
}

/**
 * @param {Engine} $
 * @param {string} line
 */
async function obey($, line) {
  const order = /** @type {Order} */ (JSON.parse(line))
  // It was written while this process stood still, and the daemon has given it up.
  if (Date.now() > order.expires) return
  const reply = await carryOut($, order).catch((error) => ({ error: cause(error) }))
  await link.written
  await $.fs.write(`${link.folder}/${link.name}.${order.id}.reply`, JSON.stringify(reply))
}

/**
 * The CLI puts the names of the plugin and of the call before it.
 * @param {unknown} error
 */
function cause(error) {
  return String(error).replace(/^.*?fleet-atc: \S+: /, '')
}

/**
 * `isLate` says that the session has moved on, and nothing was done.
 * @param {Engine} $
 * @param {Order} order
 * @returns {Promise<{error?: string, isLate?: boolean, text?: string}>}
 */
async function carryOut($, order) {
  switch (order.do) {
    case 'check':
      return {}
    case 'send': {
      if (turn.id !== undefined) {
        if (!order.mayJoinTurn) return { isLate: true }
        return begin($, $.prompt.submit({ text: order.text, wait: false }))
      }
      closeLimitMenu()
      const { drop } = await $.prompt.submit({ text: order.text, asUser: true })
      return { error: drop }
    }
    case 'command':
      closeLimitMenu()
      return begin($, $.command.run({ command: order.name, args: order.rest }))
    case 'answer':
      return { isLate: !answer(order.call, order.decision) }
    case 'interrupt':
      await interrupt($)
      return {}
    case 'unstick':
      if (turn.id === undefined || turn.tools.size > 0) return { isLate: true }
      await $.turn.abort({ turnId: turn.id })
      return {}
    case 'draft':
      return { text: (await $.prompt.read()).text }
  }
}

/**
 * @param {Engine} $
 * @param {Promise<unknown>} work
 */
async function begin($, work) {
  await Promise.race([work, $.clock.sleep(REFUSED_WITHIN)])
  return {}
}

/**
 * An abort alone would move a running command to the background, and leave subagents there.
 * @param {Engine} $
 */
async function interrupt($) {
  const turnId = (turn.doomed = turn.id)
  if (turn.tools.size > 0) {
    turn.tools.forEach((stop) => stop())
    await $.clock.sleep(STOPS_WITHIN)
  }
  if (turnId !== undefined) {
    await Promise.allSettled([$.turn.abort({ turnId })])
    refusal($)
      .then((reason) => explain($, reason))
      .catch(() => {})
  }
  const running = (await $.agent.list()).filter((it) => it.status === 'running' && !it.teammateId)
  await Promise.allSettled(running.map(({ id }) => $.tool.call({ tool: 'TaskStop', task_id: id })))
}
