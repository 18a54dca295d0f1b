// What the runners that stay loaded between mutants share: lines of JSON over a socket.
import { connect } from "node:net";
import { resolve } from "node:path";
import { createInterface } from "node:readline";

/**
 * @typedef {{ name: string, unloadable?: string }} Failure
 * @typedef {{ tests: string[], edited: string[], anew: boolean }} Request
 */

/** @param {import("node:net").Socket} socket */
export function channel(socket) {
  socket.on("error", () => socket.destroy());
  const reader = createInterface({ input: socket }).on("error", () => reader.close());
  const lines = reader[Symbol.asyncIterator]();
  return {
    /** @param {unknown} message */
    send: (message) => socket.write(JSON.stringify(message) + "\n"),
    /** Undefined once the other side has gone. */
    async receive() {
      const line = await lines.next().catch(() => undefined);
      return line?.value && JSON.parse(line.value);
    },
    close: () => socket.end(),
  };
}

/**
 * Answers gate until it goes. The test files of a request run in turn, up to the first that fails.
 * @param {{ sharesState: boolean, prepare?: (request: Request) => void }} runner
 * @param {(file: string, request: Request) => Promise<Failure | undefined>} run
 */
export async function serve({ sharesState, prepare }, run) {
  const folder = process.cwd();
  const gate = channel(connect(String(process.env.GATE_SOCKET)));
  await gate.receive();
  gate.send({ reloads: true, shares_state: sharesState });
  for (let request; (request = await gate.receive()); ) {
    try {
      prepare?.(request);
      let failure;
      for (const test of request.tests) {
        const found = await run(resolve(folder, test), request);
        failure = found && { ...found, test };
        if (failure) break;
      }
      gate.send({ failure });
    } catch (error) {
      gate.send({ declined: String(error) });
    }
  }
  process.exit(0);
}

/**
 * The first failure among a test file's tasks, as vitest has them.
 * @param {any} task
 * @param {string[]} titles
 * @returns {Failure | undefined}
 */
export function failureIn(task, titles = [task.name]) {
  if (task.result?.state !== "fail") return undefined;
  for (const inner of task.tasks ?? []) {
    const failure = failureIn(inner, [...titles, inner.name]);
    if (failure) return failure;
  }
  const errors = (task.result.errors ?? []).map((/** @type {Error} */ error) => `${error.name}: ${error.message}`);
  return { name: titles.join(" > "), unloadable: task.filepath && errors.join("\n") };
}
