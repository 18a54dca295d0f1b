// A vitest runner that stays in its worker and runs each test file that it is sent, with the project's modules loaded again.
import { createRequire } from "node:module";
import { connect } from "node:net";
import { dirname, join } from "node:path";
import { channel, failureIn } from "./gate-channel.mjs";

const manifest = String(process.env.GATE_VITEST);
const { TestRunner, vi } = await import(join(dirname(manifest), "dist/index.js"));
const Base = TestRunner ?? (await import(join(dirname(manifest), "dist/runners.js"))).VitestTestRunner;
const { startTests } = await import(createRequire(manifest).resolve("@vitest/runner"));
/** @type {any} */
const globals = globalThis;

function reset() {
  vi.useRealTimers().unstubAllGlobals().unstubAllEnvs().restoreAllMocks().resetModules().resetConfig();
  globals.__vitest_mocker__.reset();
}

/**
 * Drops the code of these files, and of the mocks.
 * @param {string[]} files
 */
function forget(files) {
  const state = globals.__vitest_worker__;
  const modules = state.evaluatedModules ?? state.moduleCache;
  for (const [id, module] of modules.idToModuleMap ?? modules) {
    if (id.startsWith("mock:") || files.includes(module.file)) modules.invalidateModule(module);
  }
}

export default class extends Base {
  /** @type {"new" | "serving" | "done"} */
  #phase = "new";
  #hasFailed = false;

  /** @param {string[]} paths */
  async onBeforeCollect(paths) {
    if (this.#phase !== "new") return super.onBeforeCollect?.(paths);
    this.#phase = "serving";
    const main = channel(connect(String(process.env.GATE_WORKER_SOCKET)));
    for (let request; (request = await main.receive()); ) {
      this.#hasFailed = false;
      forget(request.stale);
      globals.__vitest_worker__.filepath = request.file;
      const [file] = await startTests([{ filepath: request.file }], this);
      reset();
      main.send({ failure: failureIn(file) });
    }
    this.#phase = "done";
  }

  /**
   * The file that the worker was started for need not run.
   * @param {unknown[]} given
   */
  importFile(...given) {
    return this.#phase === "done" ? undefined : super.importFile(...given);
  }

  /** @param {any} test */
  onBeforeRunTask(test) {
    if (this.#hasFailed) test.mode = "skip";
    return super.onBeforeRunTask(test);
  }

  /** @param {any} test */
  onAfterRunTask(test) {
    this.#hasFailed ||= test.result?.state === "fail";
    return super.onAfterRunTask(test);
  }
}
