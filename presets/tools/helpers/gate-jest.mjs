// Keeps Jest loaded between mutants. Its arguments are Jest's. Each test file gets a new context and loads its modules again.
import { createRequire } from "node:module";
import { join, relative } from "node:path";
import { serve } from "./gate-channel.mjs";

const fromJest = createRequire(createRequire(join(process.cwd(), "package.json")).resolve("jest"));
const { runCLI } = fromJest("jest");
process.env.NODE_ENV ??= "test";
const given = await fromJest("jest-cli").buildArgv(process.argv.slice(2));
// With `bail`, Jest would end this process.
const overruled = { ci: true, bail: 0, coverage: false, collectCoverage: false, watchman: false, silent: true, runInBand: true };
const projects = given.projects ?? [process.cwd()];

await serve({ sharesState: false }, async (test) => {
  const selection = { _: [test], runTestsByPath: true, passWithNoTests: true };
  const { results } = await runCLI({ ...given, ...overruled, ...selection, maxWorkers: undefined, reporters: ["summary"] }, projects);
  const shown = relative(process.cwd(), test);
  for (const file of results.testResults) {
    const failed = file.testResults.find((/** @type {any} */ result) => result.status === "failed");
    if (failed) return { name: [shown, ...failed.ancestorTitles, failed.title].join(" > ") };
    if (file.testExecError) return { name: shown, unloadable: file.failureMessage };
  }
});
