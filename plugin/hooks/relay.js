// Relays between this session and the fleet-atc daemon, which makes every decision.

import { admit, forgetMain, watchDialogs } from './dialogs.js'
import { noteLeadIns } from './lead-in.js'
import { explain, noteReply, refusal } from './leave.js'
import { listen, turn } from './orders.js'
import { readQuota, takeQuota } from './quota.js'
import { link, publish, report } from './report.js'

/** Where a person's own prompts come from: the terminal, Remote Control, or an editor. */
const PERSON = ['composer', 'bridge', 'sdk']

/** @type {import('claude-code').Register} */
export const register = (on) => {
  on('session.start', async ($, e, next) => {
    const config = (await $.env.get('CLAUDE_CONFIG_DIR')) || `${await $.env.get('HOME')}/.claude`
    link.folder = `${config}/fleet-atc`
    await new Promise((resolve) => {
      const ready = () => resolve(undefined)
      void Promise.allSettled([listen($, ready)]).then(() => {
        link.name = ''
        ready()
      })
    })
    return next(e)
  })

  on('prompt.submit', ($, e, next) => {
    if (PERSON.includes(e.origin.kind)) {
      report.promptedAt = Date.now()
      publish($)
    }
    return next(e)
  })

  on('turn.start', ($, e, next) => {
    if (e.agentId === undefined) {
      turn.id = e.turnId
      report.turn = { at: Date.now() }
      report.error = undefined
      publish($)
    }
    return next(e)
  })

  on('turn.step', async function* ($, e, next) {
    const { turnId, index, agentId } = e
    if (agentId === undefined) {
      // The turn may have begun before this module was loaded.
      turn.id = turnId
      forgetMain()
    }
    const reason = await refusal($).catch(() => undefined)
    if (reason !== undefined || turn.doomed === turnId) {
      explain($, reason)
      if (agentId === undefined) await Promise.allSettled([$.turn.abort({ turnId })])
      return { turnId, index, answer: '', toolUses: [], stopReason: null, usage: null }
    }
    const since = Date.now()
    const result = yield* noteLeadIns(next(e))
    if (result.usage) {
      noteReply(since, result.usage)
      await readQuota($, since).catch(() => {})
    }
    return result
  })

  // A hook on the two web tools would keep them from being moved to the background.
  on('tool.run', { tool: /^(?!Web(Fetch|Search)$)/ }, (_, e, next) => {
    if (!admit(e.tool_use_id)) return { deny: 'This call has been answered through fleet-atc.' }
    if (e.agentId !== undefined) return next(e)
    return new Promise((resolve, reject) => {
      const stop = () => resolve({ deny: 'fleet-atc has interrupted this call.' })
      turn.tools.add(stop)
      void next(e)
        .then(resolve, reject)
        .finally(() => turn.tools.delete(stop))
    })
  })

  on('classic.StopFailure', ($, e, next) => {
    if (e.agent_id === undefined) {
      report.error = { kind: e.error, text: e.last_assistant_message ?? '' }
      publish($)
      takeQuota($).catch(() => {})
    }
    return next(e)
  })

  on('turn.complete', ($, e, next) => {
    if (e.agentId === undefined) {
      turn.id = undefined
      report.turn = { at: Date.now(), reason: e.reason }
      forgetMain()
      publish($)
    }
    return next(e)
  })

  watchDialogs(on)
}
