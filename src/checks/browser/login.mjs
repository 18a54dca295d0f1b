// Fills in a login form, and answers with what the browser holds afterwards.
/** @type {Record<string, unknown>} */
const values = JSON.parse(process.env.GATE_SECRETS ?? "{}");
const browser = await launch();
const refused = new Map();
const page = await newPage(browser, 1280, refused);

/** @param {string} unverified @param {string} fix */
async function fail(unverified, fix) {
  await browser.close();
  const script = [...refused].find(([, kind]) => kind === "script")?.[0];
  return script ? giveUp(`${unverified}; gate refused to load ${script}`, `allow that origin, or ${fix}`) : giveUp(unverified, fix);
}

/** The visible field with this name, id, label or placeholder. @param {string} name */
async function field(name) {
  const quoted = JSON.stringify(name);
  const named = page.locator(`:is(input, select, textarea):is([name=${quoted}], [id=${quoted}])`);
  for (const choice of [named, page.getByLabel(name), page.getByPlaceholder(name)]) {
    const found = choice.filter({ visible: true }).first();
    if (await found.count()) return found;
  }
  return fail(`the page ${request.page} has no field \`${name}\``, "name each field as its `name`, `id` or label does");
}

// That of the first POST after the form is sent.
let status = 0;
/** @type {string | undefined} */
let authorization;
/** The app's answers to POST requests, if they are JSON. @type {Promise<string>[]} */
const answers = [];
page.on("response", (response) => {
  const asked = response.request();
  if (new URL(asked.url()).origin !== origin.origin) return;
  authorization = asked.headers().authorization ?? authorization;
  if (asked.method() !== "POST") return;
  status ||= response.status();
  if (response.headers()["content-type"]?.includes("json")) answers.push(response.text().catch(() => ""));
});

await open(page, request.url).catch((error) => fail(`the page ${request.page} cannot be shown: ${firstLine(error)}`, "correct its path"));
let last;
for (const [name, value] of Object.entries(values)) {
  const found = await field(name);
  if (typeof value === "boolean") await found.setChecked(value);
  else if (await found.evaluate((element) => element.tagName === "SELECT")) await found.selectOption(String(value));
  else await (last = found).fill(String(value));
}
if (!last) throw new Error("the login has no field to type in");
status = answers.length = 0;
const typedIn = await last.elementHandle();
const button = last.locator("xpath=ancestor::form[1]").locator("[type=submit], button:not([type])").filter({ visible: true }).first();
await ((await button.count()) ? button.click() : last.press("Enter"));

// The field goes when the page is replaced or redrawn. An app that refuses the account shows it again.
for (let waited = 0; waited < 15000 && status < 400 && (await typedIn?.isVisible().catch(() => false)); waited += 100) {
  await page.waitForTimeout(100);
}
await page.waitForLoadState("networkidle", { timeout: 5000 }).catch(() => {});
const isAsked = await last.isVisible();
if (status < 500 && (isAsked || status >= 400)) {
  await fail(`the form at ${request.page} does not let the account in`, "check the credentials, and that the account exists or is seeded");
}
const answered = (await Promise.all(answers)).filter((text) => text.length < 48 * 1024);
// Only a request shows the scheme that goes before a token, and most apps ask who is logged in when a page loads.
if (!authorization && answered.length > 0 && status < 500) {
  const reloaded = await page.context().newPage();
  reloaded.on("request", (asked) => {
    if (new URL(asked.url()).origin === origin.origin) authorization = asked.headers().authorization ?? authorization;
  });
  await reloaded.goto(page.url(), { waitUntil: "networkidle", timeout: 5000 }).catch(() => {});
}
const cookies = await page.context().cookies();
const stored = await page.evaluate(() => ({ local: { ...localStorage }, session: { ...sessionStorage } })).catch(() => ({}));
await browser.close();
answer(status >= 500 ? { Err: status } : { Ok: { cookies: cookies.filter(({ domain }) => domain === origin.hostname), authorization, answered, ...stored } });
