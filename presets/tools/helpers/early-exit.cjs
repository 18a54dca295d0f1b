// This file is no part of what a project measures.
/* c8 ignore start */
/* istanbul ignore file */
/* node:coverage disable */

// Node's runner takes a test file that exits with 0 for a pass, however many of its tests are still to run.
if (process.env.NODE_TEST_CONTEXT) {
  /** @type {Set<any>} */
  const tests = new Set();
  require("node:async_hooks")
    .createHook({
      init(_id, type, _trigger, resource) {
        if (type === "Test" && resource.constructor.name === "Test") tests.add(resource);
      },
    })
    .enable();

  let ranOut = false;
  process.once("beforeExit", () => (ranOut = true));
  process.once("exit", (code) => {
    const open = [...tests].filter((test) => test.parent && !test.endTime && !test.skipped && !test.filtered);
    if (code !== 0 || ranOut || open.length === 0) return;
    require("node:fs").writeSync(2, `the process exited before these tests ended: ${open.map((test) => test.name).join(", ")}\n`);
    process.exitCode = 1;
  });
}
