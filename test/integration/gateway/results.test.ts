import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import {
  clickLink,
  expectAccessible,
  expectText,
  getHitTitles,
  getMainText,
  launchBrowser,
} from '../../support/browser.ts';
import { startCluster } from '../../support/cluster.ts';
import { renderPage, serveSite } from '../../support/servers/site.ts';

const HOUR_MS = 3_600_000;
const createRange = (length) => Array.from({ length }, (_, index) => index);
const getPastDate = (ms) => new Date(Date.now() - ms).toISOString();
/** Pages of distinct text, so that none is hidden as a duplicate. */
const createPages = (origin, word, count) =>
  createRange(count).map((index) => ({
    url: `${origin}/${word}/${index}`,
    title: `${word} ${index} on ${new URL(origin).hostname}`,
    text: `${word} ${`filler${index}x${origin.length} `.repeat(index + 1)}`,
  }));

let cluster;
let liveSite;
let isEngineDown = false;
const fetchJson = async (path) => (await fetch(cluster.info.http + path)).json();

beforeAll(async () => {
  const site = await serveSite({}, '127.0.18.6');
  liveSite = await serveSite({}, '127.0.18.7');
  const engineResults = {
    bulletin: [{ url: 'https://outside.example/undated', title: 'Outside', content: 'bulletin' }],
    plover: createPages('https://outside.example', 'plover', 20).map((page) => ({ ...page, content: page.text })),
  };
  const engine = await serveSite(
    {
      '*': (request, response) => {
        const { searchParams } = new URL(request.url, 'http://engine');
        const results = (Number(searchParams.get('pageno') ?? 1) === 1 && engineResults[searchParams.get('q')]) || [];
        response.writeHead(isEngineDown ? 500 : 200, { 'content-type': 'application/json' });
        response.end(JSON.stringify({ results }));
      },
    },
    '127.0.18.8',
  );
  cluster = await startCluster({
    crawl: { delay: 0, allowAddresses: ['127.0.18.7'] },
    engines: [{ name: 'town', type: 'searxng', url: engine.origin }],
  });
  const dates = {
    Recent: getPastDate(23 * HOUR_MS),
    Stale: getPastDate(24 * HOUR_MS + 60_000),
    Future: getPastDate(-HOUR_MS),
    Undated: undefined,
  };
  site.routes['/'] = renderPage('Index', '', Object.keys(dates));
  for (const [title, date] of Object.entries(dates)) {
    const meta = date ? `<meta property="article:published_time" content="${date}">` : '';
    site.routes[`/${title}`] = `<!doctype html>${meta}<title>${title}</title><p>bulletin ${title}</p>`;
  }
  await cluster.client.crawl({ sites: [{ seed: site.origin }] });
  await cluster.client.importPages({
    pages: [
      ...createPages('https://shop.test', 'kettle', 3),
      ...createPages('https://blog.shop.test', 'kettle', 7),
      ...createPages('https://birds.test', 'plover', 35),
      ...createPages(liveSite.origin, 'heron', 85),
      { url: 'https://까치.test/', title: 'Korean host', text: 'idn hangul' },
      { url: 'https://аррӏе.test/', title: 'Cyrillic host', text: 'idn look-alike' },
      { url: 'https://zoo.test/fox', title: 'Fox', text: 'A red fox.' },
      { url: 'https://zoo.test/wolf', title: 'Wolf', text: 'A fox meets a wolf on a 99 inch monitor.' },
    ],
  });
});

describe("SearXNG's API", () => {
  test('time_range=day is the last 24 hours, and the reply counts the omitted undated results', async () => {
    const reply = await fetchJson('/search?q=bulletin&format=json&time_range=day');
    expect(reply.results.map(({ title }) => title)).toEqual(['Recent']);
    expect(reply.unresponsive_engines.sort()).toEqual([
      ['local', '1 result without a date was left out'],
      ['town', '1 result without a date was left out'],
    ]);
    const { results } = await fetchJson('/search?q=bulletin&format=json&time_range=week');
    expect(results.map(({ title }) => title).sort()).toEqual(['Recent', 'Stale']);
  });

  test('the reply has `syntax_error` when a query was searched as plain text', async () => {
    for (const query of ['99" monitor', 'monitor | (']) {
      const reply = await fetchJson(`/search?${new URLSearchParams({ q: query, format: 'json' })}`);
      expect(reply).toMatchObject({ results: [{ title: 'Wolf' }], syntax_error: { position: expect.any(Number) } });
    }
  });

  test.each([
    ['(fox -wolf', ['Fox']],
    ['"fox plover site:zoo.test -title:fox', ['Wolf']],
    ['fox type:error -wolf', ['Fox']],
    ['(bulletin -recent -stale -future -outside', ['Undated']],
    ['(site:zoo.test -wolf', ['Fox']],
    ['-wolf', []],
    [`(fox ${Array.from({ length: 33 }, (_, index) => `-wolf${index}*`).join(' ')}`, []],
  ])('the exclusions and filters of a malformed query hold (case %#)', async (query, expectedTitles) => {
    const reply = await fetchJson(`/search?${new URLSearchParams({ q: query, format: 'json' })}`);
    expect(reply).toMatchObject({
      results: expectedTitles.map((title) => ({ title })),
      syntax_error: { position: expect.any(Number) },
    });
  });

  test('/config lists the engines and their category', async () =>
    expect(await fetchJson('/config')).toMatchObject({
      categories: ['general'],
      engines: ['local', 'town'].map((name) => ({ name, categories: ['general'], enabled: true })),
    }));
});

describe('in Chromium', () => {
  let browser;
  let page;
  const getSummary = () => page.locator('.summary:visible').innerText();
  const expectTitles = (titles) => expect.poll(async () => (await getHitTitles(page)).sort()).toEqual(titles);
  /** The final results follow the early ones in the same response. */
  const followLink = async (name) => {
    await clickLink(page, name);
    await page.waitForLoadState();
  };

  beforeAll(async () => {
    browser = await launchBrowser(cluster.info.http);
    page = await browser.openPage();
  });
  afterEach(() => expect(browser.pageErrors.splice(0)).toEqual([]));

  test('a link switches between the Boolean and plain-text interpretations of a query', async () => {
    await page.goto('/search?q=fox -wolf');
    await expectTitles(['Fox']);
    await followLink('as plain text');
    await expectTitles(['Fox', 'Wolf']);
    await page.goto('/search?q=red wolf');
    await expectTitles(['Fox', 'Wolf']);
    await followLink('every word and operator');
    await expectText(page, /No page matches/);
  });

  test('a syntax error is shown above the results of the plain text', async () => {
    await page.goto('/search?q=99" monitor');
    await expectTitles(['Wolf']);
    await expectText(page, /searched as plain text.*never closed/s);
    expect(await page.locator('.error-position').innerHTML()).toBe('99<mark>"</mark> monitor');
  });

  test('"Past day" is the last 24 hours, reports omitted undated results, and persists across queries', async () => {
    await page.goto('/search?q=bulletin');
    await page.locator('summary', { hasText: 'Date' }).click();
    await followLink('Past day');
    await expectTitles(['Recent']);
    await expectText(page, /2 results have no date.*Kachi 1.*town 1/s);
    expect(await getSummary()).toContain('Past day');
    await expectAccessible(page);
    await page.getByRole('combobox').fill('kettle');
    await page.keyboard.press('Enter');
    await expectText(page, /Past day.*10 results have no date.*No page matches/s);
    await followLink('Remove the filter Past day');
    await expect.poll(getSummary).toContain('10 results');
  });

  test("a site's facet count equals the result count of its filter", async () => {
    await page.goto('/search?q=kettle');
    await followLink(/^shop\.test 3$/);
    await expect.poll(getSummary).toMatch(/^3 results.*shop\.test/s);
    expect(await getHitTitles(page)).toHaveLength(3);
    expect((await fetchJson('/search?q=kettle&format=json&site=shop.test')).results).toHaveLength(10);
  });

  test('Next is offered on a verified page whose hits were mostly dropped', async () => {
    // Verification checks 80 hits for one result page. Three of those are live, and so is one later hit.
    const { hits } = await cluster.client.search('heron', { engines: ['local'], limit: 85 });
    for (const { url, title } of [0, 10, 20, 84].map((rank) => hits[rank]))
      liveSite.routes[new URL(url).pathname] = renderPage(title, `A live page: ${title}`);
    await page.goto('/search?q=heron&verify=1');
    expect(await getHitTitles(page)).toHaveLength(3);
    expect(await page.locator('a[rel=next]').count()).toBe(1);
    await followLink('Next');
    await expectTitles([hits[84].title]);
    await expectText(page, /Verified/);
    expect(await page.locator('a[rel=next]').count()).toBe(0);
  });

  test('a Hangul host name is shown in Unicode, and a homograph of a Latin one in Punycode', async () => {
    await page.goto('/search?q=idn');
    expect((await page.locator('.address:visible').allTextContents()).sort()).toEqual([
      'xn--80ak6aa92e.test/',
      '까치.test/',
    ]);
    await followLink('까치.test 1');
    await expectTitles(['Korean host']);
    expect(await getMainText(page)).not.toContain('xn--');
  });

  test('a `done` URL parameter shows no banner', async () => {
    await page.goto('/search?q=kettle&done=removed');
    expect(await page.locator('.notice').count()).toBe(0);
  });

  // This comes last, since the engine's failure may open its circuit breaker.
  test("paging continues the visitor's own list after an engine recovers", async () => {
    isEngineDown = true;
    await page.goto('/search?q=plover');
    await expectText(page, /town did not answer/);
    const titles = await getHitTitles(page);
    await followLink('Next');
    titles.push(...(await getHitTitles(page)));
    isEngineDown = false;
    const otherPage = await browser.openPage();
    await expect
      .poll(async () => (await otherPage.goto('/search?q=plover')) && getMainText(otherPage))
      .toContain('outside.example');
    await followLink('Next');
    titles.push(...(await getHitTitles(page)));
    expect([titles.length, new Set(titles).size]).toEqual([30, 30]);
  });
});
