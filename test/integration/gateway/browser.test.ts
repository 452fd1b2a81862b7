import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { simpleParser } from 'mailparser';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import {
  clickButton,
  clickLink,
  expectAccessible,
  expectText,
  getHitTitles,
  getSignInLink,
  launchBrowser,
} from '../../support/browser.ts';
import { startCluster } from '../../support/cluster.ts';
import { HOSTILE_TITLE, PAGES } from '../../support/gateway.ts';
import { renderPage, serveSite } from '../../support/servers/site.ts';
import { waitUntil } from '../../support/wait.ts';

const PHONE = { viewport: { width: 375, height: 700 }, locale: 'ko-KR', colorScheme: 'dark' };

// The tests share one cluster, starting with an empty index, and run in order.
describe('in Chromium', () => {
  let browser;
  let cluster;
  let site;
  let visitor;
  let operator;
  let engineRelease = Promise.resolve();

  beforeAll(async () => {
    site = await serveSite(
      {
        '/': renderPage('Rookery', 'Rooks nest together.', ['/jay', '/gone']),
        '/jay': renderPage('Jay &lt;b&gt;', 'The jay hides acorns.', ['/']),
      },
      '127.0.18.1',
    );
    const results = [
      { url: `${site.origin}/jay`, title: 'Jay', content: 'The jay hides acorns.' },
      { url: `${site.origin}/lost`, title: 'Lost acorns <img src=x onerror=alert(1)>', content: 'acorns' },
      { url: 'javascript:alert(1)', title: 'Acorns of a script', content: 'acorns' },
    ];
    const engine = await serveSite(
      {
        '*': async (request, response) => {
          await engineRelease;
          const hasResults = request.url.includes('acorns') && !/pageno=[2-9]/.test(request.url);
          response
            .writeHead(200, { 'content-type': 'application/json' })
            .end(JSON.stringify({ results: hasResults ? results : [] }));
        },
      },
      '127.0.18.2',
    );
    cluster = await startCluster({
      crawl: { delay: 0, allowAddresses: ['127.0.18.1'] },
      engines: [{ name: 'town', type: 'searxng', url: engine.origin }],
      alerts: { visitors: true },
    });
    browser = await launchBrowser(cluster.info.http);
    [visitor, operator] = await Promise.all([browser.openPage(), browser.openPage()]);
  });

  afterEach(() => expect(browser.pageErrors.splice(0)).toEqual([]));

  test('the operator signs in to an empty cluster, adds a site and sees its crawl progress', async () => {
    await operator.goto(getSignInLink(cluster));
    expect(operator.url()).toBe(`${cluster.info.http}/cluster`);
    await operator.goto('/');
    await expectText(operator, /Nothing is indexed yet/);
    await operator.getByLabel('Address to start from').fill('ftp://nowhere');
    await clickButton(operator, 'Crawl');
    await expectText(operator, /must start with http/);
    await operator.getByLabel('Address to start from').fill(site.origin);
    await clickButton(operator, 'Crawl');
    await expectText(operator, /The crawl has started/);
    await operator.goto('/cluster');
    await expect.poll(() => operator.locator('#sites tbody').innerText()).toMatch(/Idle\s+2\s+0\s+1/);
    await cluster.client.importPages({ pages: PAGES });
    await expect.poll(() => operator.locator('#health').innerText()).toMatch(/All is well\s+31 pages/);
    await expectAccessible(operator);
  });

  test('a keyboard search has completions, highlights, a site filter and the stored copy', async () => {
    await visitor.goto('/');
    await visitor.getByRole('combobox').pressSequentially('magp');
    await visitor.getByRole('option', { name: 'magpie' }).waitFor();
    await visitor.keyboard.press('ArrowDown');
    await expectAccessible(visitor);
    await visitor.keyboard.press('Enter');
    await visitor.waitForURL('/search?q=magpie');
    expect(await getHitTitles(visitor)).toHaveLength(3);
    expect(await visitor.locator('mark:visible').first().textContent()).toBe('magpie');
    await expectAccessible(visitor);
    await clickLink(visitor, 'ko.example 1');
    await expect.poll(() => getHitTitles(visitor)).toEqual(['까치']);
    await clickLink(visitor, 'Text copy');
    await expectText(visitor, /높은 나무에 둥지를/);
  });

  test('a syntax error is highlighted, and a misspelling gets a correction', async () => {
    await visitor.goto('/search?q=까치 | (nest');
    expect(await visitor.locator('.error-position').innerHTML()).toBe('까치 | <mark>(</mark>nest');
    await clickLink(visitor, 'as plain text');
    await expect.poll(() => getHitTitles(visitor)).toContain('까치');
    await visitor.goto('/search?q=magpei');
    await clickLink(visitor, 'magpie');
    await expect.poll(() => getHitTitles(visitor)).toContain('Magpie');
  });

  test('without JavaScript, local hits show while an engine is slow, and paging and verification work', async () => {
    const page = await browser.openPage({ javaScriptEnabled: false });
    let releaseEngine;
    engineRelease = new Promise((resolve) => {
      releaseEngine = resolve;
    });
    await page.goto('/search?q=acorns', { waitUntil: 'commit' });
    await page.getByText('Asking the other engines').waitFor();
    await expect.poll(() => getHitTitles(page)).toEqual(['Jay <b>']);
    releaseEngine();
    await page.waitForLoadState();
    expect(await page.getByText('Asking the other engines').isVisible()).toBe(false);
    expect((await getHitTitles(page)).filter((title) => title.startsWith('Jay'))).toHaveLength(1);

    await page.goto('/search?q=acorns');
    expect(await page.locator('.hits li:visible').first().innerText()).toMatch(/Kachi.*town|town.*Kachi/s);
    expect(await page.locator('a[href^="javascript"], main img').count()).toBe(0);
    await clickLink(page, 'Check the live pages');
    await page.getByText('left out').click();
    await expectText(page, /Verified.*\/lost\n.*404/s);

    await page.goto('/search?q=eggs');
    await page.getByRole('link', { name: '3', exact: true }).click();
    await expect.poll(() => getHitTitles(page)).toHaveLength(5);
    await page.close();
  });

  test('markup in titles, URLs and queries is escaped', async () => {
    const query = 'hostile | "</title><script>alert(1)</script>"';
    await visitor.goto(`/search?${new URLSearchParams({ q: query })}`);
    expect(await visitor.getByRole('combobox').inputValue()).toBe(query);
    expect((await getHitTitles(visitor))[0]).toContain(HOSTILE_TITLE.slice(0, 36));
    await clickLink(visitor, 'Text copy');
    await expectText(visitor, /<img src=x onerror/);
    for (const path of [visitor.url(), '/new?site=evil.example', '/search?q=hostile']) {
      await visitor.goto(path);
      await expectText(visitor, /<script>alert/);
      expect(await visitor.locator('main img, main script:not([src]), [onmouseover]').count()).toBe(0);
    }
  });

  test("a cross-site form cannot use the operator's session", async () => {
    const form = `<form method="post" action="${cluster.info.http}/cluster/remove"><input name="site" value="birds.example"><button>Go</button></form>`;
    const other = await serveSite({ '/': form });
    await operator.goto(other.origin);
    await clickButton(operator, 'Go');
    await expectText(operator, /Another web site made this request/);
    expect((await cluster.client.search('domed')).total).toBe(1);
    expect(browser.pageErrors.splice(0).filter((url) => !url.startsWith(other.origin))).toEqual([]);
  });

  test('a visitor saves a query, confirms it by mail and unsubscribes', async () => {
    await visitor.goto('/search?q=domed');
    await clickLink(visitor, 'Mail me new results');
    await visitor.getByLabel('Your mail address').fill('reader@birds.example');
    await clickButton(visitor, 'Save a query');
    await expectText(visitor, /Check your mail/);
    const directory = join(cluster.dataDirectory, 'mail');
    const file = await waitUntil(
      () => existsSync(directory) && readdirSync(directory).find((name) => name.endsWith('.eml')),
    );
    await visitor.goto(/http\S+\/confirm\/\S+/.exec((await simpleParser(readFileSync(join(directory, file)))).text)[0]);
    expect((await cluster.client.listProfiles({})).total).toBe(0);
    await clickButton(visitor, 'Confirm this alert');
    await expectText(visitor, /The alert is on/);
    const [{ feedUrl, query }] = (await cluster.client.listProfiles({})).profiles;
    expect([query, await (await fetch(feedUrl)).text()]).toEqual(['domed', expect.stringContaining('<feed')]);

    await cluster.client.importPages({
      pages: [{ url: 'https://birds.example/wren', title: 'Wren', text: 'Also domed.' }],
    });
    const [notice] = (await cluster.client.runProfiles({})).delivery.files;
    const link = /http\S+\/unsubscribe\/[\w.-]+/.exec(
      (await simpleParser(readFileSync(join(directory, notice)))).text,
    )[0];
    expect(await (await fetch(feedUrl)).text()).toContain('Wren');
    await visitor.goto(link);
    await clickButton(visitor, 'Unsubscribe');
    await expectText(visitor, /no more mail/);
    expect((await cluster.client.listProfiles({})).total).toBe(0);
  });

  test('the operator adds a subject, watches a page, checks links and explains a URL', async () => {
    await operator.goto('/directory');
    await operator.getByLabel('Name, with').fill('Birds/Nests');
    await operator.getByLabel('Query (').fill('open nest');
    await clickButton(operator, 'Add a subject');
    await expect.poll(() => getHitTitles(operator)).toEqual(['Crow']);
    await operator.goto(`/alerts?url=${site.origin}/jay`);
    await operator.getByLabel('Your mail address').fill('keeper@birds.example');
    await clickButton(operator, 'Watch a page');
    await expectText(operator, /Watched pages.*keeper@birds.example/s);

    await operator.goto(`/cluster/site?site=${site.host}`);
    await clickLink(operator, 'Dead links');
    await clickButton(operator, 'Check the links now');
    await expectText(operator, /Dead\s+\S+\/gone/);
    await operator.goto(`/cluster/explain?url=${site.origin}/gone`);
    await expectText(operator, /Not in the index.*404/s);
    await visitor.goto(`/backlinks?target=${site.origin}/jay`);
    await expectText(visitor, /1 link/);
  });

  test('the pages are accessible in Korean on a phone in dark mode, and the language choice persists', async () => {
    const page = await browser.openPage(PHONE);
    await page.goto('/cluster');
    await expectAccessible(page);
    await page.getByLabel('토큰').fill(getSignInLink(cluster));
    await clickButton(page, '로그인');
    await page.waitForURL('/cluster');
    for (const path of [
      '/cluster',
      '/search?q=hostile | eggs',
      '/search?q=(',
      '/directory?path=Birds/Nests',
      '/alerts',
      `/new?site=${site.host}`,
      `/cluster/site?site=${site.host}`,
      `/deadlinks?site=${site.host}`,
      '/manual/http',
    ]) {
      await page.goto(path);
      expect(await page.locator('html').getAttribute('lang')).toBe('ko');
      await expectAccessible(page);
    }
    await clickButton(page, 'English');
    await expect.poll(() => page.locator('html').getAttribute('lang')).toBe('en');
    expect(page.url()).toContain('/manual/http');
    await page.close();
  });

  test('the operator sees a site\'s Retry-After, and clears it with "Resume"', async () => {
    const homeRoute = site.routes['/'];
    site.routes['/'] = { status: 429, headers: { 'retry-after': '7200' } };
    await operator.goto(`/cluster/site?site=${site.host}`);
    await clickButton(operator, 'Recrawl');
    await expectText(operator, /Asked to wait.*The wait ends: in 2 h/s);
    site.routes['/'] = homeRoute;
    await clickButton(operator, 'Resume');
    await expectText(operator, /Idle/);
  });

  test('the operator pauses, resumes, recrawls and removes a site, and signs out', async () => {
    await operator.goto('/cluster');
    await clickButton(operator, 'Pause');
    await expectText(operator, /Paused/);
    await clickButton(operator, 'Resume');
    await expectText(operator, /The crawl goes on/);
    site.routes['/jay'] = renderPage('Jay', 'The jay mimics hawks.');
    await clickButton(operator, 'Recrawl');
    await expect.poll(async () => (await cluster.client.search('hawks')).total).toBe(1);
    await clickLink(operator, 'Remove');
    await clickButton(operator, 'Remove');
    await expectText(operator, /Removed.*birds.example/s);
    await clickButton(operator, 'Sign out');
    await operator.waitForURL('/');
    expect((await operator.goto('/cluster')).status()).toBe(401);
  });
});
