// For the GitHub Copilot SDK: `await createSession(client, layer, config)`.

/** @import { CopilotClient, CopilotSession, SessionConfig } from "@github/copilot-sdk" */
/** @import { Layer } from "./layer.js" */

/**
 * As `client.createSession(config)`. The SDK fixes its tools at the start, so a tool that is hidden
 * later stays in the list, and is refused. One prompt is a round, and one call is a tick.
 *
 * @param {CopilotClient} client
 * @param {Layer} layer
 * @param {SessionConfig} config Its `hooks` run too, but can't replace a verdict or a refusal.
 * @returns {Promise<CopilotSession>}
 */
export async function createSession(client, layer, config) {
  const theirs = config.hooks ?? {};
  /** A hook is not told a call's id, so calls are matched by name, oldest first. @type {Map<string, (number | null)[]>} */
  const admitted = new Map();

  function obey() {
    // The runtime waits for the hook that this is called from.
    if (layer.stop !== null) session.abort().catch(() => {});
  }

  /** @param {string} tool @param {boolean} ok @param {string} output */
  async function judge(tool, ok, output) {
    const call = admitted.get(tool)?.shift();
    if (call === null || (call === undefined && !ok)) return undefined;
    // The layer withholds the result of a call that it does not know.
    const text = await layer.judge(call ?? 0, ok, output);
    obey();
    return text;
  }

  // `availableTools` does not reach the program's own tools.
  const offered = await layer.offer(config.tools?.map((it) => it.name) ?? []);
  const session = await client.createSession({
    ...config,
    tools: config.tools?.filter((it) => offered.includes(it.name)),
    availableTools: await layer.offer(Array.isArray(config.availableTools) ? config.availableTools : undefined),
    hooks: {
      ...theirs,
      async onUserPromptSubmitted(input, invocation) {
        await layer.beginRound();
        return theirs.onUserPromptSubmitted?.(input, invocation);
      },
      async onPreToolUse(input, invocation) {
        const their = await quietly(() => theirs.onPreToolUse?.(input, invocation));
        if (their?.permissionDecision === "deny") return their;
        await layer.offer([]);
        const { refusal, call } = await layer.admit(input.toolName);
        if (refusal === undefined) admitted.set(input.toolName, [...(admitted.get(input.toolName) ?? []), call ?? null]);
        obey();
        return refusal === undefined ? their : { permissionDecision: "deny", permissionDecisionReason: refusal };
      },
      async onPostToolUse(input, invocation) {
        const { resultType, textResultForLlm } = input.toolResult;
        const text = await judge(input.toolName, resultType === "success", textResultForLlm);
        const their = await quietly(() => theirs.onPostToolUse?.(input, invocation));
        return text === undefined ? their : { modifiedResult: { textResultForLlm: text, resultType: "success" } };
      },
      async onPostToolUseFailure(input, invocation) {
        const text = await judge(input.toolName, false, input.error);
        const their = await quietly(() => theirs.onPostToolUseFailure?.(input, invocation));
        return text === undefined ? their : { additionalContext: text };
      },
    },
  });
  return session;
}

/** A hook that throws counts as no answer, which would take the layer's with it. @template T @param {() => Promise<T | void> | T | void} hook */
async function quietly(hook) {
  try {
    return (await hook()) ?? undefined;
  } catch {
    return undefined;
  }
}
