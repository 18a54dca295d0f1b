// The part of Vitest and Jest in test selection. It follows gate's request, and reports in the trail beside it.
// Every Node process of the step loads this file, and only those of the two runners are changed.
const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const url = require("node:url");

/** Names the test file in the environment of the programs that it starts. */
const TEST_VARIABLE = "GATE_TEST";
/** It ends the flags that gate adds, which a test that parses the command line must not see. */
const LAST_JEST_FLAG = "--testLocationInResults";
const CODE = /\.([cm]?[jt]sx?|vue|svelte)$/;
const LOADER = /\/node_modules\/(vite|vitest|@vitest|jest-[\w-]+|@jest)\/(?!.*node_modules)/;

const { existsSync, openSync, readFileSync, realpathSync, writeSync } = fs;
const program = existsSync(process.argv[1] ?? "") ? realpathSync(process.argv[1]) : "";
const isActive = !process.env[TEST_VARIABLE] && existsSync(`${__dirname}/request.json`);
/** @type {{ root: string, skip: string[], first: string[], records: boolean, stops: boolean, coverage: string }} */
const request = isActive && JSON.parse(readFileSync(`${__dirname}/request.json`, "utf8"));
let trail = 0;
let unwritten = "";

/**
 * A test may mock the file system, as mock-fs does. What cannot be written then waits for the next report.
 * @param {string} event
 * @param {object} [facts]
 */
function report(event, facts) {
  unwritten += JSON.stringify({ event, ...facts }) + "\n";
  try {
    trail = trail || openSync(`${__dirname}/trail`, "a");
    writeSync(trail, unwritten);
    unwritten = "";
  } catch {
    // If it is never written, the test has no recording and runs again next time. The runner reports a failure itself.
  }
}

/** @param {unknown} given */
function ownPath(given) {
  const name = given instanceof URL || String(given).startsWith("file:") ? url.fileURLToPath(String(given)) : given;
  const whole = typeof name === "string" && name ? path.resolve(name) : "";
  return `${whole}/`.startsWith(`${request.root}/`) && !whole.includes("/node_modules/") ? whole : undefined;
}

/** The file whose code called `fs`. Undefined while a stack trace is being formatted, since V8 then gives no frames. @param {Function} wrapper */
function callerOf(wrapper) {
  const [holder, usual] = [{ stack: /** @type {any} */ ([]) }, Error.prepareStackTrace];
  Error.prepareStackTrace = (_, sites) => sites;
  Error.captureStackTrace(holder, wrapper);
  const sites = holder.stack;
  Error.prepareStackTrace = usual;
  if (!Array.isArray(sites)) return undefined;
  const files = sites.map((site) => site.getFileName() ?? "");
  return files.find((file) => !file.includes("/graceful-fs/")) ?? "";
}

/** The files and folders that the present test file has read itself. @type {Set<string> | undefined} */
let read;
let children = 0;
let isWatching = false;

/** Accounts for the reads of the runner's loader and of the repository's own code. gate takes any other to serve all tests. */
function watchReads() {
  if (isWatching) return;
  isWatching = true;
  for (const holder of /** @type {any[]} */ ([fs, fs.promises])) {
    for (const name of ["readFileSync", "readFile", "readdirSync", "readdir"].filter((name) => holder[name])) {
      const usual = holder[name];
      holder[name] = function watched(/** @type {any[]} */ ...given) {
        const file = ownPath(given[0]);
        const caller = file ? callerOf(watched) : "";
        const isOwn = read && caller && path.isAbsolute(caller.replace("file://", "")) && ownPath(caller);
        // A stack trace reads a module only for its source map.
        const isLoader = caller === undefined || LOADER.test(caller);
        if (file && isOwn) read?.add(file);
        if (file && (isOwn || (isLoader && CODE.test(file)))) report("opened", { counts: { [file]: 1 } });
        return usual.apply(this, given);
      };
    }
  }
  Module.syncBuiltinESMExports();
}

/** @type {import("node:inspector").Session | undefined} */
let session;
let countsCalls = false;
let hasBegun = false;
let isOnlyFile = false;

/**
 * Counting calls turns off V8's optimiser. Without counts V8 reports each function only once, which is enough where a
 * process runs one test file.
 * @param {boolean} needsCounts
 */
function startCoverage(needsCounts) {
  if (session && (countsCalls || !needsCounts)) return;
  if (!session) {
    session = new (require("node:inspector").Session)();
    session.connect();
    session.post("Profiler.enable");
  }
  countsCalls = needsCounts;
  session.post("Profiler.startPreciseCoverage", { callCount: countsCalls, detailed: false });
}

/** For each module of the repository that ran, the names of the functions that did not. */
function takeCoverage() {
  /** @type {Map<string, { ran: Set<string>, unrun: string[] }>} */
  const modules = new Map();
  session?.post("Profiler.takePreciseCoverage", (_, { result }) => {
    for (const script of result) {
      const [name, query] = script.url.split(/\?|%3F/);
      const file = /^(file:|\/)/.test(name) && ownPath(name);
      if (!file) continue;
      if (query) read?.add(file);
      const known = modules.get(file) ?? { ran: new Set(), unrun: [] };
      const unrun = [];
      for (const { functionName, ranges } of script.functions) {
        const short = functionName.split(/[. ]/).pop() ?? "";
        if (ranges[0].count > 0) known.ran.add(short);
        else unrun.push(short);
      }
      modules.set(file, { ran: known.ran, unrun: known.unrun.length > unrun.length ? known.unrun : unrun });
    }
  });
  return Object.fromEntries([...modules].map(([file, { ran, unrun }]) => [file, unrun.filter((name) => !ran.has(name))]));
}

/** Records one test file. @param {string} test */
function begin(test) {
  startCoverage(hasBegun);
  hasBegun = true;
  watchReads();
  read = new Set();
  process.env[TEST_VARIABLE] = test;
  return () => {
    report("unrun", { test, unrun: takeCoverage() });
    report("used", { test, used: Object.fromEntries([...(read ?? [])].map((file) => [file, ["*"]])) });
    // A program that is still running may serve later tests.
    if (children > 0) report("used", { test: null, used: { [test]: ["&"] } });
    read = undefined;
    delete process.env[TEST_VARIABLE];
  };
}

/**
 * Leaves out and orders the test files. One always stays, since both runners fail without any.
 * @template T
 * @param {T[]} tests
 * @param {(test: T) => string | undefined} fileOf
 */
function choose(tests, fileOf) {
  const [skip, first] = [new Set(request.skip), new Set(request.first)];
  const due = tests.filter((test) => !skip.has(fileOf(test) ?? ""));
  const chosen = new Set(due.length > 0 ? due : tests.slice(-1));
  for (const test of tests) report(chosen.has(test) ? "ran" : "left_out", { test: fileOf(test) });
  const rank = (/** @type {T} */ test) => Number(!first.has(fileOf(test) ?? ""));
  return [...chosen].sort((one, other) => rank(one) - rank(other));
}

/** @param {unknown} thresholds */
const hasFloor = (thresholds) => /:-?[1-9]|:true/.test(JSON.stringify(thresholds ?? {}));

/** @param {any} vitest */
function vitestNeedsAllTests({ config }) {
  const isRead = request.coverage === "read" || hasFloor(config.coverage.thresholds);
  return config.coverage.enabled && request.coverage !== "joined" && isRead;
}

/** @param {any} vitest */
function recordVitest(vitest) {
  Object.defineProperty(vitest, "coverageProvider", { value: null });
  for (const { config } of [vitest, ...vitest.projects]) config.coverage.enabled = false;
  for (const { config, vite, server } of vitest.projects) {
    // Vite refuses to load a file from outside the project, as the setup file is.
    (vite ?? server).config.server.fs.allow.push(__dirname);
    const isIsolated = config.isolate !== false && config.poolOptions?.[config.pool]?.isolate !== false;
    if (isIsolated && ["forks", "threads"].includes(config.pool) && !config.browser?.enabled) {
      config.setupFiles.unshift(`${__dirname}/gate-vitest-setup.mjs`);
    }
  }
  watchReads();
}

/** @param {any} vitest */
function followVitest(vitest) {
  vitest.reporters.push({
    onTestModuleEnd(/** @type {any} */ module) {
      const [test, times] = [module.moduleId, module.diagnostic()];
      const seconds = (times.duration + times.collectDuration + times.prepareDuration) / 1000 || 0;
      report("ran", { test, seconds, passes: [...module.children.allTests("passed")].length });
      if (module.ok()) return;
      const [failed] = module.children.allTests("failed");
      report("failed", { test, name: [path.relative(request.root, test), failed?.fullName].filter(Boolean).join(" > ") });
      if (!request.stops) return;
      report("stopped");
      vitest.cancelCurrentRun("test-failure");
    },
  });
}

async function joinVitest() {
  const entry = url.pathToFileURL(path.join(path.dirname(program), "dist/node.js")).href;
  const { prototype } = (await import(entry)).BaseSequencer;
  const usual = prototype.sort;
  prototype.sort = async function (/** @type {any[]} */ specifications) {
    const sorted = await usual.call(this, specifications);
    followVitest(this.ctx);
    if (vitestNeedsAllTests(this.ctx)) {
      report("measures_coverage");
      request.skip = [];
    } else if (request.records) {
      recordVitest(this.ctx);
    }
    return choose(sorted, (/** @type {any} */ specification) => specification.moduleId);
  };
}

/** @param {any} settings */
function jestNeedsAllTests(settings) {
  const isRead = request.coverage === "read" || hasFloor(settings.coverageThreshold) || settings.coverageProvider === "v8";
  return settings.collectCoverage && request.coverage !== "joined" && isRead;
}

/** @param {any} Sequencer */
function joinJestSequencer({ prototype }) {
  const usual = prototype.sort;
  prototype.sort = function (/** @type {any[]} */ tests) {
    // An earlier attempt may have left it.
    if (existsSync(`${__dirname}/failed`)) fs.unlinkSync(`${__dirname}/failed`);
    if (jestNeedsAllTests(jestSettings)) {
      report("measures_coverage");
      request.skip = [];
    }
    const chosen = choose(usual.call(this, tests), (/** @type {any} */ test) => test.path);
    isOnlyFile = chosen.length === 1;
    return chosen;
  };
}

/** @param {(...given: any[]) => Promise<any>} usual */
function jestAdapter(usual) {
  const { prototype } = require("node:child_process").ChildProcess;
  const spawn = /** @type {any} */ (prototype).spawn;
  /** @type {any} */ (prototype).spawn = function (/** @type {any} */ options) {
    children += 1;
    this.once("exit", () => (children -= 1));
    return spawn.call(this, options);
  };
  // With `await`, this function would be in the stack trace of every failure.
  return (/** @type {any[]} */ ...[settings, config, environment, runtime, test, ...rest]) => {
    const isStopped = request.stops && existsSync(`${__dirname}/failed`);
    const end = request.records && !jestNeedsAllTests(settings) ? begin(test) : undefined;
    const { argv, env } = environment.global.process;
    env[TEST_VARIABLE] = test;
    argv.splice(2, argv.indexOf(LAST_JEST_FLAG) - 1);
    if (isStopped) report("stopped");
    const start = performance.now();
    const running = usual(isStopped ? { ...settings, testNamePattern: "(?!)" } : settings, config, environment, runtime, test, ...rest);
    return running.finally(end).then((result) => reportJestResult(test, result, start));
  };
}

/**
 * @param {string} test
 * @param {any} result
 * @param {number} start
 */
function reportJestResult(test, result, start) {
  report("ran", { test, seconds: (performance.now() - start) / 1000, passes: result.numPassingTests });
  const failed = result.testResults.find((/** @type {any} */ one) => one.status === "failed");
  if (failed) {
    report("failed", { test, name: [path.relative(request.root, test), ...failed.ancestorTitles, failed.title].join(" > ") });
    if (existsSync(__dirname)) openSync(`${__dirname}/failed`, "a");
  }
  return result;
}

/** Jest's global configuration. Until that is known, all tests are needed. @type {any} */
let jestSettings = { collectCoverage: true, coverageProvider: "v8" };

function joinJest() {
  const loader = /** @type {any} */ (Module);
  const [load, changed] = [loader._load, new WeakMap()];
  if (request.records) watchReads();
  loader._load = function (/** @type {string} */ name, /** @type {any[]} */ ...rest) {
    const loaded = load.call(this, name, ...rest);
    if (changed.has(loaded)) return changed.get(loaded);
    if (name === "jest-config" && loaded.readConfigs) {
      const readConfigs = async (/** @type {any[]} */ ...given) => {
        const configs = await loaded.readConfigs(...given);
        jestSettings = configs.globalConfig;
        return configs;
      };
      changed.set(loaded, Object.create(loaded, { readConfigs: { value: readConfigs } }));
    } else if (name.endsWith("/@jest/test-sequencer/build/index.js")) {
      joinJestSequencer(loaded.default);
      changed.set(loaded, loaded);
    } else if (/\/jest-circus\/(build\/)?runner\.js$/.test(name)) {
      if (request.records) startCoverage(!isOnlyFile);
      changed.set(loaded, jestAdapter(loaded.default ?? loaded));
    }
    return changed.get(loaded) ?? loaded;
  };
}

const isMainThread = isActive && require("node:worker_threads").isMainThread;
if (isMainThread && program.endsWith("/vitest/vitest.mjs")) {
  process.env.GATE_VITEST = "1";
  joinVitest().catch(() => undefined);
} else if (isActive && process.env.GATE_VITEST && /\/(tsc|tsgo|vue-tsc)(\.js)?$/.test(program)) {
  // Vitest's type tests always run, so what their checker reads concerns no other test.
  const env = { ...process.env, [TEST_VARIABLE]: "type tests" };
  process.exit(require("node:child_process").spawnSync(process.execPath, process.argv.slice(1), { env, stdio: "inherit" }).status ?? 1);
} else if (isActive && /\/node_modules\/(jest|jest-cli|jest-worker)\//.test(program)) {
  joinJest();
}

module.exports = { begin };
