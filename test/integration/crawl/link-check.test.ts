import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  clickButton,
  clickLink,
  expectAccessible,
  expectText,
  getMainText,
  getSignInLink,
  launchBrowser,
} from '../../support/browser.ts';
import { runKachi, runKachiJson, startCluster } from '../../support/cluster.ts';
import { createRedirect, createTypedResponse } from '../../support/crawling.ts';
import { renderPage, serveSite } from '../../support/servers/site.ts';

const SECRET = 'header-s3cret';
const AUTHORIZATION = `Basic ${btoa('me:password')}`;

let cluster;
let intranet;
let hostCount = 0;
const startSite = (routes) => serveSite(routes, `127.0.41.${++hostCount}`);
const crawl = ({ origin }) => cluster.client.crawl({ sites: [{ seed: origin }] });

beforeAll(async () => {
  intranet = await startSite({ '*': renderPage('Intranet') });
  cluster = await startCluster({
    crawl: { delay: 0, allowAddresses: ['127.0.41.0/24'] },
    domains: [{ seed: intranet.origin, auth: { user: 'me', password: 'password' }, headers: { 'X-Key': SECRET } }],
  });
});

test('pages that need Accept, Cloudflare mail links and links in <template> are not dead', async () => {
  const htmlOnly = ({ headers }, response) =>
    response.writeHead(headers.accept?.includes('text/html') ? 200 : 404).end();
  const externalSite = await startSite({ '/app': htmlOnly, '/old': createRedirect('/app') });
  const site = await startSite({
    '/': `<template><template></template><a href="/item/{{id}}">item</a><img src="/{{image}}"></template>
      <template shadowrootmode=open><a href=/shadow>rendered</a></template>
      ${renderPage('Home', '', ['/app', `${externalSite.origin}/old`, '/cdn-cgi/l/email-protection#1a2b', '/gone'])}`,
    '/app': htmlOnly,
  });
  const links = await runKachiJson(cluster.directory, 'deadlinks', site.origin);
  expect(links.map(({ url }) => url)).toEqual([`${site.origin}/gone`, `${site.origin}/shadow`]);
  expect([...new Set(site.paths())].filter((path) => !path.includes('sitemap')).sort()).toEqual([
    '/',
    '/app',
    '/gone',
    '/shadow',
  ]);
});

test('deadlinks fails if the site cannot be recrawled, and the last report stays', async () => {
  const site = await startSite({ '/': renderPage('Home') });
  const runCheck = () => runKachi(cluster.directory, 'deadlinks', site.origin);
  expect(await runCheck()).toMatchObject({ status: 0 });
  site.routes['/'] = { status: 401 };
  expect(await runCheck()).toMatchObject({ status: 1, stderr: expect.stringContaining('401') });
  expect(await cluster.client.deadLinks({ site: site.host })).toMatchObject({
    report: { pages: 1 },
    lastError: { code: 'failed' },
  });
});

test('deadlinks --csv escapes control characters in a fragment', async () => {
  const site = await startSite({
    '/': createTypedResponse('text/html; charset=utf-8', renderPage('Home', '', ['#a\x1b[2J\x9b\u202eb'])),
  });
  const { stdout } = await runKachi(cluster.directory, 'deadlinks', site.origin, '--csv');
  expect(stdout).toContain(String.raw`#a\u001b[2J\u009b\u202eb"`);
});

test("a link check and a mirror send a site's credentials only to its origin", async () => {
  const image = createTypedResponse('image/png', 'PNG');
  const otherHost = await startSite({ '*': image });
  const otherPort = await serveSite({ '*': image }, new URL(intranet.origin).hostname);
  const requireCredentials = (type, body) => (request, response) =>
    request.headers.authorization === AUTHORIZATION && request.headers['x-key'] === SECRET
      ? response.writeHead(200, { 'content-type': type }).end(body)
      : response.writeHead(401).end();
  const sources = [
    '/own.png',
    '/to-host.png',
    '/to-port.png',
    `${otherHost.origin}/a.png`,
    `${otherPort.origin}/a.png`,
  ];
  Object.assign(intranet.routes, {
    '/': requireCredentials('text/html', `<title>Home</title>${sources.map((url) => `<img src="${url}">`).join('')}`),
    '/own.png': requireCredentials('image/png', 'own PNG'),
    '/to-host.png': createRedirect(`${otherHost.origin}/b.png`),
    '/to-port.png': { status: 307, headers: { location: `${otherPort.origin}/b.png` } },
  });
  await crawl(intranet);
  expect(await runKachiJson(cluster.directory, 'deadlinks', intranet.origin)).toEqual([]);
  expect(await runKachiJson(cluster.directory, 'mirror', intranet.origin, 'copy')).toMatchObject({ missing: [] });
  expect(readFileSync(join(cluster.directory, 'copy/own.png'), 'utf8')).toBe('own PNG');
  for (const other of [otherHost, otherPort]) {
    expect(other.paths().sort()).toEqual(['/a.png', '/a.png', '/b.png', '/b.png']);
    expect(other.requests.filter(({ headers }) => headers.authorization || headers['x-key'])).toEqual([]);
  }
});

describe('"Check the links now" in Chromium', () => {
  let page;
  let pageErrors;

  beforeAll(async () => {
    const browser = await launchBrowser(cluster.info.http);
    ({ pageErrors } = browser);
    page = await browser.openPage();
    await page.goto(getSignInLink(cluster));
  });

  async function startCheck(site) {
    await page.goto(`/deadlinks?site=${site}`);
    await clickButton(page, 'Check the links now');
  }

  test("recrawls, shows progress, and gives the command's result with every referring page", async () => {
    const paths = Array.from({ length: 12 }, (_, index) => `/p${index}`);
    const site = await startSite({
      '/': renderPage('Home', '', [...paths, '/rare']),
      '/common': renderPage('Common'),
      '/rare': renderPage('Rare'),
      ...Object.fromEntries(paths.map((path) => [path, renderPage(path, '', ['/common'])])),
    });
    await crawl(site);
    const release = Promise.withResolvers();
    delete site.routes['/rare'];
    site.routes['/common'] = (_, response) => release.promise.then(() => response.writeHead(404).end());

    await startCheck(site.host);
    await expectText(page, /Crawling the site.*\d+ fetched/s);
    await expectAccessible(page);
    release.resolve();
    await expectText(page, /Dead\s+\S+\/common.*Dead\s+\S+\/rare/s);
    await expectAccessible(page);

    const { report } = await cluster.client.deadLinks({ site: site.host });
    expect(await runKachiJson(cluster.directory, 'deadlinks', site.host)).toEqual(report.links);
    await clickLink(page, 'All 12 pages');
    await expectText(page, /Pages that link to/);
    const referrers = await page.locator('main table a').evaluateAll((links) => links.map(({ href }) => href));
    expect(referrers.sort()).toEqual(paths.map((path) => site.origin + path).sort());
    await expectAccessible(page);
    expect(pageErrors).toEqual([]);
  });

  test('shows why a check failed, until one succeeds', async () => {
    const site = await startSite({ '/': { status: 403 } });
    await startCheck(site.origin);
    await expectText(page, /The last check failed.*403/s);
    site.routes['/'] = renderPage('Home');
    await clickButton(page, 'Check the links now');
    await expectText(page, /Every link works/);
    expect(await getMainText(page)).not.toContain('failed');
  });

  test('reports a paused site instead of a successful check', async () => {
    const site = await startSite({ '/': renderPage('Home') });
    await crawl(site);
    await cluster.client.pauseSite({ site: site.host });
    await startCheck(site.host);
    await expectText(page, /is paused/);
    expect(await getMainText(page)).not.toContain('Every link works');
  });
});
