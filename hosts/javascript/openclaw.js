// The plugin for OpenClaw: its sessions as cells, and with a contract, the control layer.

import { execFile } from "node:child_process";

import { Layer } from "./layer.js";

/** @import { OpenClawPluginApi } from "openclaw/plugin-sdk/plugin-entry" */
/** @typedef {{ program?: string, cell?: boolean, hookFlags?: string[], contract?: string, hostFlags?: string[] }} Config */

const HOOK_MS_MAX = 3000;
/** After these the session goes on, with a model that has forgotten what it was told. */
const RESTARTS = ["new", "reset", "compaction"];

/**
 * OpenClaw loads a plugin more than once in a process, and mixes the hooks of each copy.
 * `admitted` goes by the id of OpenClaw's call, and `folders` and `unsaid` by session.
 * @type {{ layer?: Layer, admitted: Map<string | undefined, number | null>, folders: Map<string | undefined, string | undefined>,
 *   unsaid: Map<string | undefined, string[]> }}
 */
const shared = (/** @type {any} */ (globalThis)[Symbol.for("creatura")] ??= { admitted: new Map(), folders: new Map(), unsaid: new Map() });
const { admitted, folders, unsaid } = shared;

export default {
  id: "creatura",
  name: "Creatura",
  /** @param {OpenClawPluginApi} api */
  register(api) {
    const config = /** @type {Config} */ (api.pluginConfig ?? {});
    if (config.cell !== false) joinAsCell(api, config);
    if (config.contract) rideAsHost(api, config.contract, config);
  },
};

/** @param {OpenClawPluginApi} api @param {Config} config */
function joinAsCell(api, { program = "creatura", hookFlags = [] }) {
  /**
   * A cell never stands in its agent's way, so a failure is no answer.
   * @param {string} event @param {{ sessionKey?: string, sessionId?: string }} ctx @param {object} [fields]
   * @returns {Promise<{ model?: ?string, person?: ?string, refusal?: ?string }>}
   */
  const tell = (event, ctx, fields) =>
    new Promise((resolve) => {
      const session = ctx.sessionKey ?? ctx.sessionId;
      const words = ["cell", "--as", "openclaw", "hook", "--tool", "generic", ...hookFlags];
      const child = execFile(program, words, { timeout: HOOK_MS_MAX }, (error, stdout) => {
        try {
          resolve(JSON.parse(stdout));
        } catch {
          api.logger.warn(`Creatura's hook gave no answer: ${error?.message ?? "check hookFlags"}`);
          resolve({});
        }
      });
      const body = { event, session, pid: process.pid, cwd: folders.get(session), ...fields };
      child.stdin?.on("error", () => {}).end(JSON.stringify(body, (_, it) => (typeof it === "string" ? it.toWellFormed() : it)));
    });

  /** Its model hears only at the next prompt. @param {{ sessionKey?: string, sessionId?: string }} ctx @param {{ model?: ?string }} answer */
  const keep = ({ sessionKey, sessionId }, { model }) => {
    if (model) unsaid.set(sessionKey ?? sessionId, [...(unsaid.get(sessionKey ?? sessionId) ?? []), model]);
  };

  api.on("before_prompt_build", async (event, ctx) => {
    folders.set(ctx.sessionKey ?? ctx.sessionId, ctx.workspaceDir);
    const { model, person } = await tell("prompt", ctx, { text: event.currentUserMessage ?? event.prompt });
    const earlier = unsaid.get(ctx.sessionKey ?? ctx.sessionId) ?? [];
    unsaid.delete(ctx.sessionKey ?? ctx.sessionId);
    const prependContext = [...earlier, model, person && `Tell the user: ${JSON.stringify(person)}`].filter(Boolean).join("\n");
    return prependContext ? { prependContext } : undefined;
  });
  api.on("before_tool_call", async ({ toolName, params, derivedPaths = [] }, ctx) => {
    const call = callOf(toolName, params, derivedPaths);
    const { refusal } = await tell("edit", ctx, { ...call, text: call.files.length > 0 ? JSON.stringify(params) : "" });
    return refusal ? { block: true, blockReason: refusal } : undefined;
  });
  api.on("after_tool_call", async ({ toolName, params }, ctx) => {
    const call = callOf(toolName, params, []);
    if (call.shell || call.files.length > 0) keep(ctx, await tell("done", ctx, call));
  });
  api.on("subagent_spawned", async (event, ctx) => {
    await tell("start", { sessionKey: event.childSessionKey }, { parent: ctx.requesterSessionKey });
  });
  api.on("agent_end", async (_, ctx) => keep(ctx, await tell("turn", ctx)));
  api.on("session_end", async (event) => {
    await tell(RESTARTS.includes(event.reason ?? "") ? "start" : "end", event);
    folders.delete(event.sessionKey ?? event.sessionId);
    unsaid.delete(event.sessionKey ?? event.sessionId);
  });
}

/** @param {string} tool @param {Record<string, unknown>} params @param {readonly string[]} derived */
function callOf(tool, params, derived) {
  const paths = ["write", "edit", "apply_patch"].includes(tool) ? [params.path, params.file_path, ...derived] : [];
  return { files: paths.filter((it) => typeof it === "string"), shell: tool === "exec" };
}

/** One turn is a round, and one call is a tick. @param {OpenClawPluginApi} api @param {string} contract @param {Config} config */
function rideAsHost(api, contract, { program, hostFlags }) {
  const layer = () => (shared.layer ??= new Layer(contract, hostFlags, { program }));
  if (api.config.tools?.toolSearch !== false) {
    api.logger.warn("Creatura can't judge the calls that tool search wraps, and refuses them; set tools.toolSearch to false");
  }

  api.on("before_prompt_build", async () => {
    await layer().beginRound();
    return { toolsAllow: await layer().offer() };
  });
  api.on("before_tool_call", async (event, ctx) => {
    await layer().offer([]);
    const { refusal, call } = await layer().admit(event.toolName);
    if (refusal === undefined) admitted.set(event.toolCallId ?? ctx.toolCallId, call ?? null);
    return refusal === undefined ? undefined : { block: true, blockReason: refusal };
  });
  api.registerAgentToolResultMiddleware(
    async ({ toolCallId, result, isError }) => {
      const call = admitted.get(toolCallId);
      admitted.delete(toolCallId);
      // The layer withholds the result of a call that it does not know.
      if (call !== null && (call !== undefined || !isError)) {
        const said = result.content.map((it) => (it.type === "text" ? it.text : "")).join("\n");
        result = { content: [{ type: "text", text: await layer().judge(call ?? 0, !isError, said) }], details: {} };
      }
      return { result: layer().stop === null ? result : { ...result, terminate: true } };
    },
    { runtimes: ["openclaw"] },
  );
}
