import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import axe from 'axe-core';
import { chromium } from 'playwright-core';
import { expect } from 'vitest';
import { registerCleanup } from './temporary.ts';

// The headless shell uses a third of the full browser's CPU time for each page.
const EXECUTABLE_NAMES = ['chromium-headless-shell', 'chromium', 'chromium-browser', 'google-chrome'];

function findChromium() {
  const directories = process.env.PATH.split(delimiter);
  const paths = EXECUTABLE_NAMES.flatMap((name) => directories.map((directory) => join(directory, name)));
  const path = paths.find(existsSync);
  if (!path) throw new Error(`The browser tests need one of these programs on PATH: ${EXECUTABLE_NAMES.join(', ')}`);
  return path;
}

/**
 * Starts Chromium until the test file ends. It reaches only loopback, to which `*.test` resolves. Each page of
 * `openPage` has its own cookies. `pageErrors` collects dialogs, script errors, CSP violations and cross-origin requests.
 */
export async function launchBrowser(defaultBaseUrl) {
  const browser = await chromium.launch({
    executablePath: findChromium(),
    args: ['--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.*'],
  });
  registerCleanup(() => browser.close());
  const pageErrors = [];

  async function openPage({ baseURL = defaultBaseUrl, ...options } = {}) {
    const page = await browser.newPage({ baseURL, ...options });
    page.setDefaultTimeout(60_000);
    page.on('dialog', (dialog) => pageErrors.push(`dialog ${dialog.message()}`) && dialog.dismiss());
    page.on('pageerror', (error) => pageErrors.push(error.message));
    page.on('console', (message) => /Content Security Policy/.test(message.text()) && pageErrors.push(message.text()));
    page.on('request', (request) => request.url().startsWith(baseURL) || pageErrors.push(request.url()));
    return page;
  }

  return { openPage, pageErrors };
}

/** The operator's sign-in link, as `kachi up` printed it. */
export function getSignInLink(cluster) {
  return /http\S+\/signin\?token=\S+/.exec(cluster.output.stderr)[0];
}

/** Signs in through the form, with a key, the operator's token or `getSignInLink(cluster)`. */
export async function signIn(page, credential) {
  await page.goto('/signin');
  await page.locator('input[name=token]').fill(credential);
  await page.keyboard.press('Enter');
  await page.waitForURL(({ pathname }) => pathname !== '/signin');
}

export const getHitTitles = (page) => page.locator('.hits h2:visible').allTextContents();
export const getMainText = (page) => page.locator('main').innerText();
export const clickButton = (page, name) => page.getByRole('button', { name, exact: true }).click();
export const clickLink = (page, name) => page.getByRole('link', { name }).first().click();
/** Waits until the text of `<main>` matches `pattern`. */
export const expectText = (page, pattern) => expect.poll(() => getMainText(page)).toMatch(pattern);

/** Expects that `page` has no axe violation and no horizontal overflow. */
export async function expectAccessible(page) {
  await page.evaluate(`window.axe || (() => { ${axe.source} })(); 0`);
  const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ['violations'] }));
  expect(
    violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
    page.url(),
  ).toEqual([]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth), page.url()).toBe(0);
}
