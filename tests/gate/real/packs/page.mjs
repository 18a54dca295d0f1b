// Opens a report with the network off, in light and dark, and prints what axe and the filters say.
import fs from "node:fs";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: process.argv[2] });
const seen = { violations: [], errors: [], backgrounds: [] };
for (const colorScheme of ["light", "dark"]) {
  const page = await browser.newPage({ colorScheme, offline: true });
  page.on("pageerror", (error) => seen.errors.push(error.message));
  page.on("request", (request) => /^(file|data):/.test(request.url()) || seen.errors.push(request.url()));
  await page.goto(pathToFileURL("report.html").href);
  await page.evaluate(fs.readFileSync("node_modules/axe-core/axe.min.js", "utf8"));
  seen.violations.push(...(await page.evaluate("axe.run()")).violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`));
  seen.backgrounds.push(await page.evaluate("getComputedStyle(document.body).backgroundColor"));
  seen.first = await page.textContent("#count");
  await page.click("#more");
  seen.more = await page.textContent("#count");
  await page.selectOption("#severity", "high");
  await page.fill("#text", "PLANTED");
  seen.filtered = await page.locator("#rows tr").allTextContents();
  seen.critical = await page.locator(".critical td:first-child").allTextContents();
  seen.metrics = await page.locator(".metrics tbody tr").allTextContents();
  seen.images = await page.evaluate("[...document.images].map((image) => image.naturalWidth)");
}
await browser.close();
console.log(JSON.stringify(seen));
