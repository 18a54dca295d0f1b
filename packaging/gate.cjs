#!/usr/bin/env node
// Starts the binary of this machine's package.
const { spawn } = require("node:child_process");

const platform = `${process.platform}-${process.arch}`;
let binary;
try {
  binary = require.resolve(`gate-cli-${platform}/gate`);
} catch {
  console.error(`gate's package for ${platform} is not installed. There may be none, or optional dependencies were left out.`);
  process.exit(3);
}

const gate = spawn(binary, process.argv.slice(2), { stdio: "inherit" });
// A terminal sends Ctrl-C to gate as well, and a second one would make it kill its commands at once.
process.on("SIGINT", () => process.stderr.isTTY || gate.kill("SIGINT"));
for (const signal of ["SIGTERM", "SIGHUP"]) process.on(signal, () => gate.kill(signal));
gate.on("error", (error) => {
  console.error(`gate cannot be started: ${error.message}`);
  process.exit(3);
});
gate.on("exit", (code, signal) => process.exit(code ?? 128 + require("node:os").constants.signals[signal]));
