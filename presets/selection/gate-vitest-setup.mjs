// The first setup file of each test file that gate records.
import { createRequire } from "node:module";
import { afterAll, expect } from "vitest";

const { begin } = createRequire(import.meta.url)("./gate-tests.cjs");
afterAll(begin(expect.getState().testPath));
