// Holds bodies to the project's Zod schemas. TypeScript is compiled by the project's own compiler.
import fs from "node:fs";
import { createRequire, register } from "node:module";
import path from "node:path";
import { pathToFileURL } from "node:url";

/** @type {{ export: string, body: unknown }[]} */
const cases = JSON.parse(fs.readFileSync(process.argv[2], "utf8"));

/** @param {unknown} value @returns {never} */
function answer(value) {
  fs.writeFileSync(process.argv[3], JSON.stringify(value));
  process.exit(0);
}

/** @param {string} compiler */
const hooks = (compiler) => `
import fs from "node:fs";
import ts from ${JSON.stringify(pathToFileURL(compiler).href)};
export async function resolve(name, context, next) {
  const stem = name.replace(/\\.js$/, "");
  for (const other of name.startsWith(".") ? [stem + ".ts", stem + ".tsx", stem + "/index.ts"] : []) {
    if (fs.existsSync(new URL(other, context.parentURL))) return next(other, context);
  }
  return next(name, context);
}
export async function load(url, context, next) {
  if (!/\\.[cm]?tsx?$/.test(url)) return next(url, context);
  const compilerOptions = { module: "esnext", target: "es2022" };
  const source = ts.transpileModule(fs.readFileSync(new URL(url), "utf8"), { compilerOptions }).outputText;
  return { format: "module", source, shortCircuit: true };
}`;

if (cases.some((one) => /\.[cm]?tsx?(#|$)/.test(one.export))) {
  try {
    const compiler = createRequire(path.resolve("package.json")).resolve("typescript");
    register(`data:text/javascript,${encodeURIComponent(hooks(compiler))}`);
  } catch {
    // A recent Node strips the types by itself.
  }
}

const all = [];
for (const { export: written, body } of cases) {
  const [file, name = "default"] = written.split("#");
  const loaded = await import(pathToFileURL(file).href).catch((error) =>
    answer({ unverified: `${file} cannot be loaded: ${error.message.split("\n")[0]}`, fix: "install the project's packages, with zod and typescript" }),
  );
  const schema = loaded[name] ?? loaded.default?.[name];
  if (!schema?.safeParseAsync) answer({ unverified: `${file} exports no Zod schema ${name}`, fix: "correct the name" });
  /** @type {{ path: PropertyKey[], message: string }[]} */
  const issues = (await schema.safeParseAsync(body)).error?.issues ?? [];
  all.push(issues.slice(0, 10).map((issue) => `${["body", ...issue.path.map(String)].join(".")}: ${issue.message}`));
}
answer(all);
