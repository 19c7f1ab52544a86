// One `creatura host` process. Every rule is in there.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

/** A request's line has a limit, and the layer keeps only the end of a tool's output. */
const OUTPUT_CHARS_MAX = 4096;
const GONE = "the control layer has ended, or does not answer";

/** @typedef {{ error?: string, stop?: ?string, goal?: boolean, tools?: string[], admit?: boolean, call?: ?number, text?: string, verdict?: string }} Answer */

/** The control layer on a contract. No method throws: a failure is a refusal, and sets `stop`. */
export class Layer {
  /** Why the loop must end, as of the last answer. @type {?string} */
  stop = null;
  /** Whether the goal's facts hold, as of the last answer. */
  goal = false;
  #child;
  #timeoutMs;
  #hasBegun = false;
  /** @type {((answer: Answer) => void)[]} */
  #waiting = [];
  /** Set once the process has ended. @type {string | undefined} */
  #failure;
  /** @type {Promise<void>} */
  #closed;

  /**
   * @param {string} contract
   * @param {string[]} [flags] Those of `creatura host`, such as `["--claim", "release-1.2"]`.
   * @param {{ program?: string, timeoutMs?: number }} [options] A layer that takes longer to answer has failed.
   */
  constructor(contract, flags = [], { program = "creatura", timeoutMs = 600_000 } = {}) {
    const child = spawn(program, ["--json", "host", `--contract=${contract}`, ...flags], { stdio: ["pipe", "pipe", "inherit"] });
    this.#child = child;
    this.#timeoutMs = timeoutMs;
    let cause = GONE;
    child.on("error", (error) => (cause = `can't run ${program} (${error.message}); install Creatura`));
    child.stdin.on("error", () => {});
    createInterface({ input: child.stdout }).on("line", (line) => {
      try {
        const answer = /** @type {Answer} */ (JSON.parse(line));
        // Only a layer that can't start answers with no `stop`.
        if (answer.stop === undefined) cause = answer.error ?? GONE;
        else this.#waiting.shift()?.(answer);
      } catch {
        child.kill("SIGKILL");
      }
    });
    this.#closed = new Promise((resolve) => {
      child.on("close", () => {
        this.#failure = cause;
        this.#waiting.splice(0).forEach((settle) => settle({ error: cause }));
        resolve();
      });
    });
    // It ends with this process, and does not keep that alive. A request's timer does.
    child.unref();
    /** @type {import("node:net").Socket} */ (child.stdout).unref();
  }

  /** Call before each turn of the agent. */
  async beginRound() {
    if (this.#hasBegun) await this.#ask({ op: "round" });
    this.#hasBegun = true;
  }

  /** Call before each request to the model. Gives those of `tools` that it may see, or else of the contract's. @param {string[]} [tools] */
  async offer(tools) {
    return (await this.#ask({ op: "offer", tools })).tools ?? [];
  }

  /**
   * Call before a tool runs. It may run unless there is a `refusal`, and must be judged if there is a `call`.
   * @param {string} tool
   * @returns {Promise<{ refusal?: string, call?: number }>}
   */
  async admit(tool) {
    const { admit, call, text, error } = await this.#ask({ op: "admit", tool });
    return admit ? { call: call ?? undefined } : { refusal: text ?? `Creatura refused this call: ${error}.` };
  }

  /** Call with what a tool says of itself. Gives what the model is to read. @param {number} call @param {boolean} ok @param {string} [output] */
  async judge(call, ok, output = "") {
    const { text, verdict, error } = await this.#ask({ op: "judge", call, ok, output: output.slice(-OUTPUT_CHARS_MAX).toWellFormed() });
    if (ok && output && verdict === "landed") return `${text}\n${output}`;
    return text ?? `Creatura can't tell if it worked: ${error}.`;
  }

  /** Ends the layer, which releases its claim if the goal holds and else hands it off. */
  async close() {
    this.#child.stdin.end();
    await this.#inTime(this.#closed);
  }

  /** @param {object} request */
  async #ask(request) {
    /** @type {Promise<Answer>} */
    const answered = new Promise((resolve) => (this.#failure ? resolve({ error: this.#failure }) : this.#waiting.push(resolve)));
    if (!this.#failure) this.#child.stdin.write(`${JSON.stringify(request)}\n`);
    const answer = await this.#inTime(answered);
    [this.stop, this.goal] = [answer.error ?? answer.stop ?? null, answer.goal === true];
    return answer;
  }

  /** @template T @param {Promise<T>} work It must settle when the process ends. */
  async #inTime(work) {
    const watchdog = setInterval(() => this.#child.kill("SIGKILL"), this.#timeoutMs);
    return work.finally(() => clearInterval(watchdog));
  }
}
