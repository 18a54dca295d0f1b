// Opens a browser that reaches only the app and the origins that are allowed. gate puts this before the script that uses it.
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";

const request = JSON.parse(fs.readFileSync(process.argv[2], "utf8"));
const origin = new URL(request.origin);
/** @type {URL[]} */
const reachable = [origin, ...(request.allow ?? []).map((/** @type {string} */ other) => new URL(other))];
const homes = [process.cwd(), request.packages.folder].filter(Boolean).map((folder) => createRequire(path.join(folder, "package.json")));

/** @typedef {{ name: string, value: string, httpOnly: boolean }} Cookie */
/** @typedef {{ cookies: Cookie[], authorization?: string, local: object, session: object, entered: string[] }} Identity */

/** @param {unknown} value */
function answer(value) {
  fs.writeFileSync(process.argv[3], JSON.stringify(value));
}

/** @param {string} unverified @param {string} fix @returns {never} */
function giveUp(unverified, fix) {
  answer({ unverified, fix });
  process.exit(0);
}

/** The path of the first of these packages that the project has, else gate's cache. @param {string[]} names */
function installed(...names) {
  for (const home of homes) {
    for (const name of names) {
      try {
        return home.resolve(name);
      } catch {
        // The next one may be there.
      }
    }
  }
  return giveUp(`${names[0]} is not installed`, `run \`gate setup release\`, or \`npm install --save-dev ${names[0]}\``);
}

/** @param {unknown} error */
const firstLine = (error) => String(error instanceof Error ? error.message : error).split("\n")[0];

/** @returns {Promise<import("playwright-core").Browser>} */
async function launch() {
  const { chromium } = homes[0](installed("playwright", "playwright-core", "@playwright/test"));
  const folders = (process.env.PATH ?? "").split(path.delimiter);
  const onPath = request.packages.browsers.flatMap((/** @type {string} */ name) => folders.map((folder) => path.join(folder, name)));
  const executablePath = [chromium.executablePath(), ...onPath].find((file) => fs.existsSync(file));
  const install = "run `npx playwright install chromium`, or put chromium on PATH";
  if (!executablePath) giveUp("no browser is installed", install);
  const hosts = reachable.map(({ hostname }) => `EXCLUDE ${hostname.replace(/[[\]]/g, "")}`);
  const args = ["--disable-gpu", "--disable-quic", `--host-resolver-rules=MAP * ~NOTFOUND, ${hosts.join(", ")}`];
  return chromium.launch({ executablePath, args }).catch((/** @type {unknown} */ error) => giveUp(`the browser does not start: ${firstLine(error)}`, install));
}

/** Makes a browser's context that of the account. @param {import("playwright-core").BrowserContext} context @param {Identity} identity */
async function assume(context, identity) {
  const cookies = identity.cookies.map((cookie) => ({ ...cookie, domain: origin.hostname, path: "/", secure: /^__(Host|Secure)-/.test(cookie.name) }));
  await context.addCookies(cookies);
  const stored = { home: origin.origin, local: identity.local, session: identity.session };
  await context.addInitScript(({ home, local, session }) => {
    if (location.origin !== home) return;
    for (const [key, value] of Object.entries(local)) if (localStorage.getItem(key) === null) localStorage.setItem(key, value);
    for (const [key, value] of Object.entries(session)) if (sessionStorage.getItem(key) === null) sessionStorage.setItem(key, value);
  }, stored);
}

/**
 * @param {import("playwright-core").Browser} browser
 * @param {number} width
 * @param {Map<string, string>} refused Gets the kind of each resource that was kept from loading, by its URL.
 * @param {Identity} [identity]
 */
async function newPage(browser, width, refused = new Map(), identity = undefined) {
  const context = await browser.newContext({ viewport: { width, height: 900 }, reducedMotion: "reduce", serviceWorkers: "block", bypassCSP: true, locale: "en-US", timezoneId: "UTC" });
  if (identity) await assume(context, identity);
  const mayLoad = (/** @type {URL} */ url) => reachable.some((allowed) => allowed.origin === url.origin);
  const refuse = (/** @type {URL} */ url, /** @type {string} */ kind) => refused.set(url.origin + url.pathname, kind.toLowerCase());
  await context.routeWebSocket(
    (url) => reachable.every((allowed) => allowed.host !== url.host),
    (socket) => (refuse(new URL(socket.url()), "websocket"), socket.close()),
  );
  const page = await context.newPage();
  context.on("page", (popup) => popup.close());
  await context.route(
    (url) => !mayLoad(url),
    (route) => (refuse(new URL(route.request().url()), route.request().resourceType()), route.abort("blockedbyclient")),
  );
  // Playwright's routes do not see where a redirect leads, and the browser's own protocol does.
  const protocol = await context.newCDPSession(page);
  protocol.on("Fetch.requestPaused", ({ requestId, request, resourceType }) => {
    const url = new URL(request.url);
    if (!mayLoad(url)) {
      refuse(url, resourceType);
      protocol.send("Fetch.failRequest", { requestId, errorReason: "BlockedByClient" }).catch(() => {});
      return;
    }
    // A header that is set here does not follow a redirect, so the token stays with the app.
    const own = Object.entries(request.headers).map(([name, value]) => ({ name, value }));
    const token = url.origin === origin.origin && !own.some(({ name }) => /^authorization$/i.test(name)) && identity?.authorization;
    const headers = token ? [...own, { name: "Authorization", value: token }] : undefined;
    protocol.send("Fetch.continueRequest", { requestId, headers }).catch(() => {});
  });
  await protocol.send("Fetch.enable");
  return page;
}

/** Loads a page and lets it come to rest. @param {import("playwright-core").Page} page @param {string} url */
async function open(page, url) {
  // Chromium shows no page for an error with an empty body, so the status is taken from the response itself.
  let status = 0;
  /** @param {import("playwright-core").Response} response */
  const note = (response) => {
    if (response.request().isNavigationRequest() && response.frame() === page.mainFrame()) status = response.status();
  };
  page.on("response", note);
  try {
    await page.goto(url, { waitUntil: "load" });
  } catch (error) {
    if (status < 400) throw error;
  } finally {
    page.off("response", note);
  }
  if (status >= 400) throw new Error(`it answers with status ${status}`);
  // A page that polls is never idle.
  await page.waitForLoadState("networkidle", { timeout: 5000 }).catch(() => {});
  await page.evaluate("document.fonts.ready.then(() => {})");
}
