// Visits pages, for a screenshot or for axe-core.
const axe = request.tags && fs.readFileSync(installed("axe-core"), "utf8");
/** @type {Identity | undefined} */
const identity = JSON.parse(process.env.GATE_SECRETS ?? "null") ?? undefined;

/** Runs in the page, and marks each element that shows one of the texts. @param {string[]} texts */
function markCredentials(texts) {
  for (const element of document.querySelectorAll("body *")) {
    const own = [...element.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE).map((node) => node.textContent);
    const shown = own.join("") + (element instanceof HTMLInputElement ? element.value : "");
    if (texts.some((text) => shown.includes(text))) element.setAttribute("data-gate-credential", "");
  }
}

/** @param {import("playwright-core").Page} page @param {string} file */
async function screenshot(page, file) {
  // A shorter one, such as "admin", is a word that a page may well use.
  await page.evaluate(markCredentials, identity?.entered.filter((text) => text.length >= 8) ?? []);
  const mask = [...request.mask, "[data-gate-credential]"].map((selector) => page.locator(selector));
  const take = () => page.screenshot({ fullPage: true, animations: "disabled", caret: "hide", mask });
  // A script may still be moving things, so it takes two alike in a row.
  let [before, image] = [await take(), await take()];
  for (let tries = 0; tries < 5 && !image.equals(before); tries++) [before, image] = [image, await take()];
  fs.writeFileSync(file, image);
  return {};
}

/** @param {import("playwright-core").Page} page */
async function audit(page) {
  await page.evaluate(axe);
  /** @type {import("axe-core").AxeResults} */
  const { violations } = await page.evaluate(`axe.run(${JSON.stringify({ runOnly: request.tags, preload: false })})`);
  const each = violations.flatMap(({ id, help, helpUrl, impact, nodes }) =>
    nodes.map(({ html, target, failureSummary }) => ({ id, help, helpUrl, impact, html, target, fix: failureSummary?.split("\n")[1]?.trim() })),
  );
  return { violations: each };
}

/** Where a visit ended, unless that is the page that was asked for. @param {URL} asked @param {URL} shown */
function elsewhere(asked, shown) {
  const route = (/** @type {URL} */ url) => (url.pathname.replace(/\/$/, "") + (asked.hash && url.hash.split("?")[0])) || "/";
  if (shown.origin !== asked.origin) return shown.origin + shown.pathname;
  return route(shown) === route(asked) ? undefined : route(shown);
}

/** @param {import("playwright-core").Page} page @param {string} url @param {string | undefined} image @param {Map<string, string>} refused */
async function visit(page, url, image, refused) {
  const fault = await open(page, url).then(() => null, firstLine);
  const led = [...refused].find(([, kind]) => kind === "document")?.[0];
  if (fault) return led && fault.includes("ERR_BLOCKED_BY_CLIENT") ? { elsewhere: led } : { fault };
  if (led && page.url().startsWith("chrome-error:")) return { elsewhere: led };
  const ended = elsewhere(new URL(url), new URL(page.url()));
  if (ended) return { elsewhere: ended };
  return { ...(await (image ? screenshot(page, image) : audit(page))), refused: Object.fromEntries(refused) };
}

const browser = await launch();
/** @type {unknown[]} */
const seen = [];
const waiting = request.visits.entries();
async function visitAll() {
  for (const [at, { url, width, image, guest }] of waiting) {
    const refused = new Map();
    const page = await newPage(browser, width, refused, guest ? undefined : identity);
    seen[at] = await visit(page, url, image, refused);
    await page.context().close();
  }
}
// Much of a visit is spent waiting for the network to rest.
await Promise.all([visitAll(), visitAll()]);
await browser.close();
answer(seen);
