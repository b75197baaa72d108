// Opens a room's page in Chromium, has a member sell, and prints what was seen: `node page_story.js PAGE SELLER`.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { chromium } from "playwright-core";

const [url, seller] = process.argv.slice(2);
const { origin } = new URL(url);
const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
const page = await browser.newPage({ viewport: { width: 820, height: 600 }, deviceScaleFactor: 1.5 });
const shoot = (name) => process.env.SCREENSHOTS && page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png`, fullPage: name !== "reference" });

const seen = { loads: 0, faults: [] };
page.on("load", () => (seen.loads += page.url() === url));
page.on("dialog", (dialog) => seen.faults.push(`a script ran: ${dialog.message()}`));
page.on("pageerror", (error) => seen.faults.push(error.message));
page.on("console", (message) => message.type() === "error" && seen.faults.push(message.text()));
await page.route("**", async (route) => {
  const request = route.request();
  if (request.headers().referer) seen.faults.push(`${request.url()} was sent a referrer`);
  if (request.url().startsWith(origin)) return route.continue();
  seen.faults.push(`it asked for ${request.url()}`);
  return route.abort();
});

await page.goto(url);
await page.locator("#members li").nth(2).waitFor();
seen.rule = await page.innerText("#rule");
seen.before = await page.innerText("#members");

execFileSync("anteroom", ["sandbox", "sell", seller]);
await page.getByText("was ejected").waitFor();
await page.locator("#members li").nth(2).waitFor({ state: "detached" });
seen.after = await page.innerText("#members");
seen.events = await page.innerText("#events");
await shoot("room");

const [download] = await Promise.all([page.waitForEvent("download"), page.click("#download")]);
seen.receipts = JSON.parse(readFileSync(await download.path(), "utf8")).agents.filter((it) => it.attestation.jwt).length;

await page.setViewportSize({ width: 340, height: 700 });
seen.overflow = await page.evaluate("document.documentElement.scrollWidth - innerWidth");
await shoot("phone");

await page.setViewportSize({ width: 1000, height: 1000 });
await page.goto(origin);
await page.getByText("Open a room").waitFor();
seen.reference = (await page.innerText("body")).replaceAll("\u200b", "");
await shoot("reference");

console.log(JSON.stringify(seen));
await browser.close();
