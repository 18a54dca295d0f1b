// Opens the overview with the network off, wide in light and narrow in dark, and prints what it holds and what axe says.
import fs from "node:fs";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: process.argv[2] });
const seen = { violations: [], errors: [], overflows: [] };
for (const [colorScheme, width] of [["light", 1280], ["dark", 390]]) {
  const page = await browser.newPage({ colorScheme, offline: true, viewport: { width, height: 900 } });
  page.on("request", (request) => request.url().endsWith("/overview.html") || seen.errors.push(request.url()));
  await page.goto(pathToFileURL("overview.html").href);
  await page.evaluate(fs.readFileSync("node_modules/axe-core/axe.min.js", "utf8"));
  seen.violations.push(...(await page.evaluate("axe.run()")).violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`));
  seen.overflows.push(await page.evaluate("document.documentElement.scrollWidth > innerWidth"));
  seen.names = await page.locator("#verdicts tbody th").allTextContents();
  seen.plots = await page.locator(".plots svg:visible").count();
  seen.planted = await page.locator("img, b").count();
}
await browser.close();
console.log(JSON.stringify(seen));
