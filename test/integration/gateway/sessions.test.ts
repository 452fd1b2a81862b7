import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { load } from 'cheerio';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import {
  clickButton,
  clickLink,
  expectAccessible,
  expectText,
  getHitTitles,
  getSignInLink,
  launchBrowser,
  signIn,
} from '../../support/browser.ts';
import { KACHI_BIN, startCluster } from '../../support/cluster.ts';
import { sendRequest } from '../../support/gateway.ts';
import { renderPage, serveSite } from '../../support/servers/site.ts';
import { serveTlsProxy } from '../../support/servers/tls-proxy.js';
import { waitUntil } from '../../support/wait.ts';

const PRIVATE_PAGES = [
  { url: 'https://payroll.example/', title: 'Salaries', text: 'The report on zorblat bonuses.', collection: 'payroll' },
  { url: 'https://legal.example/', title: 'Lawsuit', text: 'The report on a dispute.', collection: 'private' },
];
const PUBLIC_PAGE = { url: 'https://news.example/', title: 'Weather', text: 'The report says rain.' };
const MAX_FAILURES = 8;

let cluster;
let proxy;
let key;
let token;
let homePages;
let addressCount = 0;

/** A request as the proxy forwards it. Each comes from a new address, unless `headers` name one. */
const sendProxiedRequest = (path, headers, body) =>
  sendRequest(cluster.info.http + path, {
    body,
    headers: { 'x-forwarded-for': `2001:db8:${++addressCount}::1`, ...headers },
  });
const toBearer = (credential) => ({ authorization: `Bearer ${credential}` });
const toBasic = (userAndPassword) => ({ authorization: `Basic ${btoa(userAndPassword)}` });
const searchTitles = async (headers, fields = '') =>
  JSON.parse((await sendProxiedRequest(`/search?q=report&format=json${fields}`, headers)).body)
    .results.map(({ title }) => title)
    .sort();
const createKey = async (name) => (await cluster.client.createKey({ name, collections: ['payroll'] })).key;

beforeAll(async () => {
  proxy = await serveTlsProxy('search.test');
  cluster = await startCluster({
    crawl: { delay: 0 },
    collections: { payroll: { access: 'private' } },
    http: {
      publicUrl: proxy.origin,
      behindProxy: true,
      limits: { requests: 300, authenticationFailures: MAX_FAILURES },
    },
  });
  proxy.upstream = cluster.info.http;
  token = new URL(getSignInLink(cluster)).searchParams.get('token');
  key = await createKey('accounts');
  await waitUntil(async () => (await sendProxiedRequest('/readyz')).status === 200);
  const empty = (await sendProxiedRequest('/')).body;
  await cluster.client.importPages({ pages: PRIVATE_PAGES });
  await waitUntil(async () => (await sendProxiedRequest('/', toBearer(token))).body.includes('Search 2 pages'));
  homePages = { empty, privateOnly: (await sendProxiedRequest('/')).body };
  await cluster.client.importPages({ pages: [PUBLIC_PAGE] });
});

describe('keys over HTTP', () => {
  test('the home page counts only what its caller reads', async () => {
    expect(homePages.privateOnly).toBe(homePages.empty);
    const getHint = async (headers) =>
      load((await sendProxiedRequest('/', headers)).body)('[name=q]').attr('placeholder');
    await expect
      .poll(() => Promise.all([{}, toBearer(key), toBearer(token)].map(getHint)))
      .toEqual(['Search 1 page', 'Search 2 pages', 'Search 3 pages']);
  });

  test("a key is a bearer token or a Basic password, and a proxy's own Basic credentials are ignored", async () => {
    for (const headers of [toBearer(key), toBasic(`apikey:${key}`), toBasic(`anyone:${key}`), toBasic(`${key}:`)])
      expect(await searchTitles(headers)).toEqual(['Salaries', 'Weather']);
    expect(await searchTitles(toBasic('alice:secret'))).toEqual(['Weather']);
    expect(await searchTitles(toBearer(token))).toEqual(['Lawsuit', 'Salaries', 'Weather']);
    const { body, headers } = await sendProxiedRequest('/api/query', {}, JSON.stringify({ query: 'report', key }));
    expect([JSON.parse(body).total, headers['cache-control']]).toEqual([2, 'private, no-store']);
    const complete = async (headers) =>
      JSON.parse((await sendProxiedRequest('/autocompleter?q=zorb', headers)).body)[1];
    expect([await complete(toBearer(key)), await complete()]).toEqual([['zorblat'], []]);
  });

  test('a wrong or revoked key gets a 401', async () => {
    const revokedKey = await createKey('revoked');
    expect(await searchTitles(toBearer(revokedKey))).toContain('Salaries');
    await cluster.client.revokeKey({ name: 'revoked' });
    for (const credential of [revokedKey, `${key}x`, 'wrong', '']) {
      const responses = await Promise.all([
        ...['/', '/search?q=report&format=atom', '/autocompleter?q=rep'].map((path) =>
          sendProxiedRequest(path, toBearer(credential)),
        ),
        sendProxiedRequest('/search?q=report&format=json', toBasic(`apikey:${credential}`)),
        sendProxiedRequest('/mcp', toBearer(credential), '{}'),
        sendProxiedRequest('/api/query', {}, JSON.stringify({ query: 'report', key: credential })),
        sendProxiedRequest('/api/readPage', toBearer(key), JSON.stringify({ url: PUBLIC_PAGE.url, key: credential })),
      ]);
      expect(responses.map(({ status }) => status)).toEqual(Array(7).fill(401));
    }
  });

  test('a key has no access to operator routes, and is rejected in a URL', async () => {
    for (const path of ['/api/queryAsOperator', '/api/overview', '/api/listKeys', '/cluster/keys/rotate'])
      expect((await sendProxiedRequest(path, toBearer(key), '{"query":"report"}')).status, path).toBe(401);
    for (const path of [`/signin?token=${key}`, `/search?q=report&format=json&key=${key}`]) {
      const { status, body, headers } = await sendProxiedRequest(path);
      expect([status, body.includes(key), headers['set-cookie']]).toEqual([400, false, undefined]);
    }
  });

  test("a key holder's feed link has no key, and answers with a Basic challenge", async () => {
    const path = load((await sendProxiedRequest('/search?q=report', toBearer(key))).body)('link[rel=alternate]').attr(
      'href',
    );
    expect(await sendProxiedRequest(path)).toMatchObject({
      status: 401,
      headers: { 'www-authenticate': expect.stringMatching(/^Basic /) },
    });
    const { body } = await sendProxiedRequest(path, toBasic(`apikey:${key}`));
    expect(body).toContain('Salaries');
    expect(load(body, { xml: true })('link[rel=self]').attr('href')).toBe(proxy.origin + path);
    expect(path + body).not.toContain(key);
  });

  test.each([
    [
      'HTTP',
      () =>
        new StreamableHTTPClientTransport(new URL('/mcp', cluster.info.http), {
          requestInit: { headers: toBearer(key) },
        }),
    ],
    [
      'stdio',
      () =>
        new StdioClientTransport({
          command: process.execPath,
          args: [KACHI_BIN, 'mcp', '--key', key],
          cwd: cluster.directory,
        }),
    ],
  ])("MCP over %s reads the key's collections", async (_transport, createTransport) => {
    const client = new Client({ name: 'test', version: '1' });
    await client.connect(createTransport());
    try {
      const { hits } = (await client.callTool({ name: 'search', arguments: { query: 'report' } })).structuredContent;
      expect(hits.map(({ title }) => title).sort()).toEqual(['Salaries', 'Weather']);
      const [own, other] = await Promise.all(
        PRIVATE_PAGES.map(({ url }) => client.callTool({ name: 'read_page', arguments: { url } })),
      );
      expect([own.structuredContent.title, other.isError]).toEqual(['Salaries', true]);
    } finally {
      await client.close();
    }
  });
});

describe('limits behind a proxy', () => {
  const getStatuses = async (count, getHeaders) => {
    const statuses = [];
    for (let index = 0; index < count; index++)
      statuses.push((await sendProxiedRequest('/robots.txt', getHeaders(index))).status);
    return statuses;
  };

  test('wrong credentials are limited by address, and callers who share it keep their access', async () => {
    const address = { 'x-forwarded-for': '192.0.2.7' };
    const unusedKey = await createKey('unused');
    await searchTitles(toBearer(key));
    expect(await getStatuses(MAX_FAILURES + 1, (index) => ({ ...address, ...toBearer(`wrong${index}`) }))).toEqual([
      ...Array(MAX_FAILURES).fill(401),
      429,
    ]);
    const credentials = [unusedKey, key, token];
    expect(await getStatuses(3, (index) => ({ ...address, ...toBearer(credentials[index]) }))).toEqual([429, 200, 200]);
    expect((await sendProxiedRequest('/robots.txt', toBearer(unusedKey))).status).toBe(200);
  });

  test('each address has a rate limit that a forged X-Forwarded-For does not bypass; the operator has none', async () => {
    // 1,000 rows cost 10 more requests.
    const isLimited = async (getHeaders) => {
      for (let index = 0; index < 40; index++)
        if ((await sendProxiedRequest('/api/listEngines', getHeaders(index), '{"limit":1000}')).status === 429)
          return true;
      return false;
    };
    expect(await isLimited((index) => ({ 'x-forwarded-for': `198.51.100.${index}, 192.0.2.1` }))).toBe(true);
    expect(await isLimited((index) => ({ 'x-forwarded-for': `2001:db8::${index}` }))).toBe(true);
    expect(await isLimited((index) => ({ 'x-forwarded-for': `198.51.100.${index}` }))).toBe(false);
    expect(await isLimited(() => ({ 'x-forwarded-for': '192.0.2.1', ...toBearer(token) }))).toBe(false);
  });

  test('a request without a forwarding header does not count as local', async () => {
    expect((await sendRequest(`${cluster.info.http}/metrics`)).status).toBe(401);
    expect((await sendRequest(`${cluster.info.http}/metrics`, { headers: toBearer(token) })).status).toBe(200);
  });
});

describe('in Chromium, behind a TLS proxy', () => {
  let browser;
  const openPage = (options) => browser.openPage({ ignoreHTTPSErrors: true, ...options });
  const getSessionCookie = async (page) =>
    (await page.context().cookies()).find(({ name }) => name.startsWith('kachi-session'));

  beforeAll(async () => {
    browser = await launchBrowser(proxy.origin);
  });
  afterEach(() => expect(browser.pageErrors.splice(0)).toEqual([]));

  test('after signing out, neither Back nor the old cookie shows a private page', async () => {
    const page = await openPage();
    await signIn(page, key);
    const cookie = await getSessionCookie(page);
    expect(cookie).toMatchObject({ secure: true, httpOnly: true, sameSite: 'Lax' });
    expect(cookie.value).not.toContain(key);
    await page.getByRole('combobox').fill('report');
    await page.keyboard.press('Enter');
    await expectText(page, /Salaries/);
    await clickLink(page, 'payroll');
    await expect.poll(() => getHitTitles(page)).toEqual(['Salaries']);
    expect(await page.locator('.hits .badge').allTextContents()).toEqual(['payroll']);
    expect(await page.content()).not.toMatch(/Lawsuit|collection=private/);
    await expectAccessible(page);
    await clickLink(page, 'Text copy');
    await expectText(page, /zorblat/);

    await clickButton(page, 'Sign out');
    await page.waitForURL('/');
    for (const expectedText of [/Nothing is here/, /No page matches/, /Weather/]) {
      await page.goBack();
      await expectText(page, expectedText);
      expect(await page.content()).not.toMatch(/Salaries|zorblat/);
    }

    await page.context().addCookies([cookie]);
    expect((await page.goto('/search?q=report')).status()).toBe(401);
    await expectText(page, /Your session has ended/);
    expect(await getSessionCookie(page)).toBeUndefined();
    await clickLink(page, 'Continue without signing in');
    await expect.poll(() => getHitTitles(page)).toEqual(['Weather']);
    await page.close();
  });

  test("the operator's old cookie cannot pause a site", async () => {
    const site = await serveSite({ '/': renderPage('Rookery') }, '127.0.18.5');
    await cluster.client.crawl({ sites: [{ seed: site.origin }] });
    const page = await openPage();
    await page.goto(`/signin?token=${token}`);
    expect(page.url()).toBe(`${proxy.origin}/cluster`);
    const { name, value } = await getSessionCookie(page);
    const post = async (path) =>
      (await sendProxiedRequest(path, { cookie: `${name}=${value}` }, `site=${site.host}`)).status;
    expect(await post('/cluster/resume')).toBe(303);
    await clickButton(page, 'Sign out');
    await page.waitForURL('/');
    expect(await post('/cluster/pause')).toBe(401);
    expect((await cluster.client.listSites({})).sites.map(({ state }) => state)).not.toContain('paused');
    await page.close();
  });

  test('the operator creates and revokes a key, and rotates the token', async () => {
    const [operator, reader] = await Promise.all([openPage(), openPage()]);
    await signIn(operator, token);
    await operator.goto('/cluster/keys?done=removed');
    expect(await operator.locator('.notice').count()).toBe(0);
    await operator.getByLabel('Name').fill('accounts');
    await operator.getByLabel('private').check();
    await clickButton(operator, 'Create a key');
    await expectText(operator, /A key named "accounts" exists/);
    await expectAccessible(operator);
    await operator.getByLabel('Name').fill('법무팀');
    await clickButton(operator, 'Create a key');
    await signIn(reader, await operator.locator('.secret').innerText());
    await reader.goto('/search?q=report');
    expect((await getHitTitles(reader)).sort()).toEqual(['Lawsuit', 'Weather']);

    await clickLink(operator, 'Back to the keys');
    await operator.getByRole('row', { name: '법무팀' }).getByRole('link', { name: 'Revoke' }).click();
    await clickButton(operator, 'Revoke');
    await expectText(operator, /The key “법무팀” is revoked/);
    await operator.reload();
    expect(await operator.content()).not.toContain('법무팀');
    await reader.reload();
    await expectText(reader, /Your session has ended/);

    await signIn(reader, token);
    await clickLink(operator, 'Rotate the token');
    await clickButton(operator, 'Rotate the token');
    const newToken = await operator.locator('.secret').innerText();
    const getStatus = async (credential) => (await sendProxiedRequest('/api/status', toBearer(credential))).status;
    expect([await getStatus(token), await getStatus(newToken)]).toEqual([401, 200]);
    expect([(await operator.goto('/cluster')).status(), (await reader.reload()).status()]).toEqual([200, 401]);
  });
});
