// Next.js writes each page's manifest as a program. This runs those, and answers with the URLs that each page loads first.
import fs from "node:fs";
import vm from "node:vm";

/** @typedef {{ clientModules?: Record<string, { chunks: string[] }>, entryJSFiles?: object, entryCSSFiles?: object }} Manifest */

/** @param {Manifest} manifest @returns {string[]} */
function loadedBy({ clientModules, entryJSFiles, entryCSSFiles }) {
  // Turbopack lists the scripts by entry, and webpack by module.
  const scripts = entryJSFiles ? Object.values(entryJSFiles) : Object.values(clientModules ?? {}).map(({ chunks }) => chunks);
  const styles = Object.values(entryCSSFiles ?? {}).flat();
  return [...scripts.flat(), ...styles.map((style) => style.path ?? style)];
}

const scope = vm.createContext({ __RSC_MANIFEST: {}, process: { env: {} } });
for (const file of JSON.parse(fs.readFileSync(process.argv[2], "utf8"))) {
  vm.runInContext(fs.readFileSync(file, "utf8"), scope, { filename: file });
}
fs.writeFileSync(process.argv[3], JSON.stringify(Object.values(scope.__RSC_MANIFEST).map(loadedBy)));
