// Keeps vitest loaded between mutants. Its arguments are those of `vitest run`.
//
// A test file runs as vitest would run it where gate asks for that. Otherwise it runs in a worker that is kept,
// with its modules loaded again, which costs a fraction of starting one.
import { once } from "node:events";
import { readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { createServer } from "node:net";
import { join, relative } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { channel, failureIn, serve } from "./gate-channel.mjs";

const LOOP = fileURLToPath(new URL("gate-vitest-worker.mjs", import.meta.url));
const address = `${process.env.GATE_SOCKET}w`;
const manifest = createRequire(join(process.cwd(), "package.json")).resolve("vitest/package.json");
const { createVitest, parseCLI } = await import(pathToFileURL(createRequire(manifest).resolve("vitest/node")).href);

Object.assign(process.env, { TEST: "true", VITEST: "true", GATE_VITEST: manifest, GATE_WORKER_SOCKET: address });
process.env.NODE_ENV ??= "test";
const { options } = parseCLI(["vitest", "run", ...process.argv.slice(2)]);
const overruled = { run: true, watch: false, bail: 0, cache: false, reporter: undefined, reporters: [{}], silent: true };
// On the command line, `--exclude` adds to the project's list.
const excluded = { cliExclude: options.exclude };
delete options.exclude;
const switchedOff = { coverage: { enabled: false }, typecheck: { enabled: false } };
const vitest = await createVitest("test", { ...options, ...excluded, ...overruled, ...switchedOff }, { server: { fs: { strict: false } } });
/** @type {any[]} */
const specifications = await vitest.globTestSpecifications();
await vitest.initializeGlobalSetup?.(specifications);

rmSync(address, { force: true });
const workers = createServer().listen(address);
/** @type {{ kind: string, channel: ReturnType<typeof channel>, ended: Promise<undefined> } | undefined} */
let kept;
/** @type {string[]} */
let edited = [];
/** The files that have changed since a kept worker was last told. */
const stale = new Set();

/**
 * Test files of one kind can run in the same worker. Undefined for one that cannot run in a kept worker at all.
 * @param {any} specification
 */
function kindOf({ project, pool, moduleId }) {
  const { config } = project;
  if (!["forks", "threads"].includes(pool) || config.runner) return undefined;
  const hasOwnEnvironment = config.environmentMatchGlobs?.length || /@(vitest|jest)-environment/.test(readFileSync(moduleId, "utf8"));
  return JSON.stringify([project.name, pool, hasOwnEnvironment ? moduleId : ""]);
}

async function dismiss() {
  kept?.channel.close();
  await kept?.ended;
  kept = undefined;
}

/**
 * @param {any} specification
 * @param {string} kind
 */
async function keep(specification, kind) {
  await dismiss();
  specification.project.config.runner = LOOP;
  const ended = vitest.runTestSpecifications([specification]).then(() => undefined);
  const connected = await Promise.race([once(workers, "connection"), ended]);
  specification.project.config.runner = undefined;
  if (!connected) throw new Error(`no worker can be kept: ${vitest.state.getUnhandledErrors()[0]?.message}`);
  return (kept = { kind, channel: channel(connected[0]), ended });
}

/**
 * @param {any} specification
 * @param {string} kind
 */
async function runInKeptWorker(specification, kind) {
  const worker = kept?.kind === kind ? kept : await keep(specification, kind);
  worker.channel.send({ file: specification.moduleId, stale: [...stale] });
  stale.clear();
  const answer = await Promise.race([worker.channel.receive(), worker.ended]);
  if (answer) return answer.failure;
  await dismiss();
  throw new Error("the kept worker has ended");
}

/** @param {any} specification */
async function runAnew(specification) {
  await dismiss();
  await vitest.runTestSpecifications([specification]);
  const test = specification.moduleId;
  const results = vitest.state.getFiles([test]).filter((/** @type {any} */ file) => (file.projectName ?? "") === specification.project.name);
  const failure = results.map((/** @type {any} */ file) => failureIn(file)).find(Boolean);
  const isUnhandled = vitest.state.getUnhandledErrors().length > 0 && !vitest.config.dangerouslyIgnoreUnhandledErrors;
  return failure ?? (isUnhandled ? { name: `${relative(process.cwd(), test)}, by an unhandled error` } : undefined);
}

/** @param {import("./gate-channel.mjs").Request} request */
function prepare(request) {
  for (const file of new Set([...edited, ...request.edited])) {
    vitest.invalidateFile(file);
    stale.add(file);
  }
  edited = request.edited;
}

await serve({ sharesState: specifications.some(kindOf), prepare }, async (file, { anew }) => {
  for (const specification of specifications.filter(({ moduleId }) => moduleId === file)) {
    const kind = anew ? undefined : kindOf(specification);
    const failure = await (kind ? runInKeptWorker(specification, kind) : runAnew(specification));
    if (failure) return failure;
  }
});
