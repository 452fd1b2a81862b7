import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { connect } from '../../../protocol/client.ts';
import {
  clickButton,
  clickLink,
  expectAccessible,
  expectText,
  getHitTitles,
  getMainText,
  getSignInLink,
  launchBrowser,
} from '../../support/browser.ts';
import { runKachi, runKachiJson, searchUrls, startCluster } from '../../support/cluster.ts';
import { renderPage, serveSite } from '../../support/servers/site.ts';
import { registerCleanup } from '../../support/temporary.ts';

const KOREAN_PHONE = { viewport: { width: 375, height: 700 }, locale: 'ko-KR' };

// The tests share one cluster and run in order: those that kill processes come last.
describe("the operator's pages in Chromium", () => {
  let cluster;
  let client;
  let browser;
  let operator;
  let visitor;
  let configuredSite;
  let addressCount = 0;

  /** Each site gets an address, and so a domain, of its own. */
  const startSite = (routes) => serveSite(routes, `127.0.19.${++addressCount}`);
  const getHealthText = () => operator.locator('#health').innerText();
  const crawl = (site) => client.crawl({ sites: [{ seed: site.origin }] });
  const getAlertText = () => operator.getByRole('alert').first().innerText();
  const findRow = (name) =>
    operator.getByRole('row').filter({ has: operator.getByRole('link', { name, exact: true }) });
  const getNewsLabels = (page) => page.locator('.hits .badge').allTextContents();

  async function addSite(address, collection) {
    await operator.goto('/cluster');
    await operator.getByLabel('Address to start from').fill(address);
    if (collection) await operator.getByLabel('Collection').selectOption(collection);
    await clickButton(operator, 'Crawl');
    await operator.waitForURL(/\/cluster\/site/);
  }

  /** Reloads until the page matches `pattern`, which is faster than waiting for its automatic refresh. */
  function reloadUntil(pattern) {
    return expect.poll(() => operator.reload().then(() => getMainText(operator))).toMatch(pattern);
  }

  async function readMetric(name) {
    const text = await (await operator.request.get('/metrics')).text();
    return Number(new RegExp(`^${RegExp.escape(name)}\\S* (\\S+)$`, 'm').exec(text)?.[1]);
  }

  /** The first actor of `kind`; with `site`, the domain process that owns it. */
  async function findActor(kind, site) {
    const { actors } = await client.overview({});
    return actors.find((actor) => actor.kind === kind && (!site || actor.domains.includes(site.host.split(':')[0])));
  }

  /** Resolves with the new status of the actor, once its process has been restarted. */
  async function killActor(kind, site) {
    const { pid } = await findActor(kind, site);
    process.kill(pid, 'SIGKILL');
    await expect.poll(() => findActor(kind, site)).toSatisfy((actor) => actor.pid !== pid && actor.health === 'up');
    return findActor(kind, site);
  }

  beforeAll(async () => {
    configuredSite = await startSite({ '/': renderPage('Configured', 'configured') });
    const closedPort = await startSite({});
    closedPort.server.close();
    cluster = await startCluster({
      mail: { smtp: `smtp://${closedPort.host}` },
      domains: [configuredSite.origin],
      collections: { staff: { access: 'private' } },
      crawl: { delay: 0, processes: 2 },
    });
    client = cluster.client;
    browser = await launchBrowser(cluster.info.http);
    [operator, visitor] = await Promise.all([browser.openPage(), browser.openPage()]);
    await operator.goto(getSignInLink(cluster));
  });

  afterEach(() => expect(browser.pageErrors.splice(0)).toEqual([]));

  test("What's New labels the pages of a removed and recrawled site as new", async () => {
    const site = await startSite({ '/': renderPage('Home', 'rooks', ['/a']), '/a': renderPage('A', 'jays') });
    await crawl(site);
    await client.removePages({ target: site.host });
    await crawl(site);
    await visitor.goto(`/new?site=${site.host}`);
    expect(await getNewsLabels(visitor)).toEqual(['New', 'New']);

    site.routes['/'] = renderPage('Home', 'ravens', ['/a']);
    await crawl(site);
    site.routes['/a'] = { status: 410 };
    await crawl(site);
    await visitor.reload();
    expect(await getNewsLabels(visitor)).toEqual(['Removed', 'Changed']);
  });

  test("What's New paginates beyond 50 rows, on the page, in the feed and on the command line", async () => {
    const urls = Array.from({ length: 60 }, (_, index) => `https://paged.example/${index}`);
    await client.importPages({ pages: urls.map((url) => ({ url, title: url, text: 'owl' })) });
    const getTitles = () => visitor.locator('.hits h2').allTextContents();
    await visitor.goto('/new?site=paged.example');
    const firstTitles = await getTitles();
    // A change between the two requests must not shift the second page.
    await client.importPages({ pages: [{ url: 'https://paged.example/late', text: 'owl' }] });
    await clickLink(visitor, 'Next');
    await visitor.waitForURL(/after=/);
    expect([...firstTitles, ...(await getTitles())].sort()).toEqual(urls.toSorted());
    expect(await visitor.locator('[rel=next]').count()).toBe(0);

    const feed = await (await visitor.request.get('/new?site=paged.example&format=atom')).text();
    const nextUrl = /rel="next"[^>]* href="([^"]+)"/.exec(feed)[1].replaceAll('&amp;', '&');
    expect((await (await visitor.request.get(nextUrl)).text()).match(/<entry>/g)).toHaveLength(11);
    expect((await runKachi(cluster.directory, 'whatsnew', 'paged.example')).stderr).toMatch(/Raise --limit above 50/);
  });

  test("What's New lists a removal without its text, and only to those who could read the page", async () => {
    const [publicUrl, privateUrl] = ['https://gone.example/open', 'https://gone.example/salaries'];
    await client.importPages({ pages: [{ url: publicUrl, title: 'Libel', text: 'libel' }] });
    await client.importPages({ pages: [{ url: privateUrl, text: 'salaries' }], collection: 'private' });
    await visitor.goto('/new?site=gone.example');
    await expectText(visitor, /Libel/);
    for (const target of [publicUrl, privateUrl]) await client.removePages({ target });

    await visitor.reload();
    const feed = await (await visitor.request.get('/new?site=gone.example&format=rss')).text();
    const { stdout } = await runKachi(cluster.directory, 'whatsnew', 'gone.example');
    expect(await getMainText(visitor)).toMatch(/gone\.example\/open\s+Removed/);
    expect(feed).toMatch(/Removed: gone\.example\/open.*#removed-\d+<\/guid>/);
    expect((await visitor.content()) + feed).not.toMatch(/libel|salaries/i);
    expect(stdout).toMatch(/removed +https:\/\/gone\.example\/open\n/);
    await operator.goto('/new?site=gone.example');
    expect(await getNewsLabels(operator)).toEqual(['Removed', 'Removed']);
    // API and `--json` callers get removals only on request.
    expect((await client.whatsNew({ site: 'gone.example' })).pages).toEqual([]);
    expect(await runKachiJson(cluster.directory, 'whatsnew', 'gone.example')).toEqual([]);

    // Publishing the site must not publish what was removed while it was private.
    await client.importPages({ pages: [{ url: 'https://gone.example/kept', text: 'kept' }], collection: 'private' });
    await client.moveToCollection({ target: 'gone.example', collection: 'default' });
    await visitor.reload();
    expect(await getNewsLabels(visitor)).toEqual(['New', 'Removed']);
  });

  test('explain resolves an inexact URL, and names the page that is shown instead of a duplicate', async () => {
    const article = renderPage(
      'Nests',
      'Magpies weave domed nests of thorny twigs and line them with mud. '.repeat(20),
    );
    const site = await startSite({
      '/': renderPage('Home', 'home', ['/dir/', '/nests', '/nests/print']),
      '/dir/': renderPage('Directory', 'listing'),
      '/nests': article,
      '/nests/print': article,
    });
    await crawl(site);
    async function explain(url) {
      await operator.goto('/cluster/explain');
      await operator.getByLabel('Page address').fill(url);
      await clickButton(operator, 'Explain');
      await operator.waitForURL(/url=/);
      return getMainText(operator);
    }
    expect(await explain(`${site.host}/dir/`)).toMatch(/In the index/);
    expect(await explain(`${site.origin}/dir`)).toMatch(/In the index.*Page address\s+\S+\/dir\//s);
    const { hits } = await client.search('thorny twigs');
    expect(hits).toHaveLength(1);
    const hiddenPath = hits[0].url.endsWith('/print') ? '/nests' : '/nests/print';
    const text = await explain(site.origin + hiddenPath);
    expect(text).toMatch(/Hidden as a duplicate/);
    expect(/Shown in its place\s+(\S+)/.exec(text)[1]).toBe(hits[0].url);
  });

  test('"Recrawl" and "Add a site" report that a site is running or paused', async () => {
    const { promise: isReleased, resolve: release } = Promise.withResolvers();
    const site = await startSite({
      '/': renderPage('Home', 'home', ['/slow']),
      '/slow': (_request, response) => isReleased.then(() => response.writeHead(204).end()),
    });
    await addSite(site.origin);
    await expect.poll(site.paths).toContain('/slow');
    await clickButton(operator, 'Recrawl');
    await expect.poll(getAlertText).toMatch(/being crawled/);
    release();
    await clickButton(operator, 'Pause');
    await expectText(operator, /The site is paused/);
    await clickButton(operator, 'Recrawl');
    await expect.poll(getAlertText).toMatch(/paused/);
    expect(await getMainText(operator)).not.toMatch(/being checked again/);
    await addSite(site.origin);
    expect(await getMainText(operator)).toMatch(/This site is paused/);
  });

  test('a site that cannot be reached is shown as failed, with the cause and no progress bar', async () => {
    const site = await startSite({});
    site.server.close();
    await addSite(site.origin);
    await reloadUntil(/Failed\s+Started.*refused/is);
    expect(await operator.locator('#progress progress').count()).toBe(0);
    await operator.goto('/cluster');
    expect(await findRow(site.host).innerText()).toMatch(/refused.*Failed/is);
  });

  test('an http site that is typed without its scheme gets a plain message', async () => {
    const site = await startSite({ '/': renderPage('Home', 'home') });
    await addSite(site.host);
    await reloadUntil(/Failed/);
    expect(await getAlertText()).toMatch(/http:\/\//);
    expect(await getMainText(operator)).not.toMatch(/SSL routines|ssl3_|error:0/i);
  });

  test('an imported site is listed, and the removal confirmation lists every affected site', async () => {
    const urls = ['https://books.example/a', 'https://books.example/b', 'https://shop.books.example/'];
    const otherPortUrl = 'https://books.example:8443/';
    await client.importPages({ pages: [...urls, otherPortUrl].map((url) => ({ url, text: `folio ${url}` })) });
    await operator.goto('/cluster');
    expect(await findRow('books.example').innerText()).toMatch(/default\s+Imported/);
    expect(await findRow('books.example').getByRole('button').count()).toBe(0);
    await findRow('books.example').getByRole('link', { name: 'Remove' }).click();
    await expectText(operator, /This deletes 3 pages/);
    expect(await operator.locator('main li').allTextContents()).toEqual(['books.example', 'shop.books.example']);
    await clickButton(operator, 'Remove');
    await expectText(operator, /Removed 3 pages/);
    expect(await findRow('books.example').count()).toBe(0);
    expect(await searchUrls(client, 'folio')).toEqual([otherPortUrl]);
  });

  test('the removal of a site in `domains` names that setting', async () => {
    await operator.goto('/cluster');
    await findRow(configuredSite.host).getByRole('link', { name: 'Remove' }).click();
    await expectText(operator, /crawls \S+ again, unless you take it out of “domains”/);
  });

  test('a site is added to a collection, and moved to another without a fetch', async () => {
    const site = await startSite({ '/': renderPage('Payroll', 'wages') });
    async function searchAsVisitor() {
      await visitor.goto('/search?q=wages');
      return getHitTitles(visitor);
    }
    await addSite(site.origin, 'staff');
    await reloadUntil(/Idle.*Indexed\s+1/s);
    await operator.goto('/cluster');
    expect(await findRow(site.host).innerText()).toMatch(/staff/);
    await operator.goto('/search?q=wages');
    await expect.poll(() => operator.reload().then(() => getHitTitles(operator))).toEqual(['Payroll']);
    expect(await searchAsVisitor()).toEqual([]);

    await operator.goto(`/cluster/site?site=${site.host}`);
    expect(await operator.getByLabel('Collection').inputValue()).toBe('staff');
    await operator.getByLabel('Collection').selectOption('default');
    await clickButton(operator, 'Move');
    await expectText(operator, /Moved 1 page of \S+ to the collection “default”/);
    expect(await searchAsVisitor()).toEqual(['Payroll']);
    expect(site.paths().filter((path) => path === '/')).toHaveLength(1);
  });

  test("a site's page reports that its domain process is unresponsive", async () => {
    const { pid } = await findActor('domain', configuredSite);
    process.kill(pid, 'SIGSTOP');
    try {
      const response = await operator.goto(`/cluster/site?site=${configuredSite.host}`);
      expect(response.status()).toBeGreaterThanOrEqual(503);
      expect(await getAlertText()).toMatch(/cannot answer just now/);
    } finally {
      process.kill(pid, 'SIGCONT');
    }
  });

  test('a killed shard or domain process shows on the page, in `kachi status` and in the metrics', async () => {
    await operator.goto('/cluster');
    await expect.poll(getHealthText).toMatch(/All is well/);
    await killActor('domain');
    const shard = await killActor('shard');
    await operator.goto('/cluster');
    expect(await getHealthText()).toMatch(/2 crashes in the last 10 minutes/);
    expect(await operator.locator('.actor', { hasText: 'Shard' }).innerText()).toMatch(
      /up [\d.]+ seconds? · 1 restart/,
    );
    expect(await operator.locator('#events').innerText()).toMatch(
      /shard \S+ was killed by SIGKILL.*domain \S+ was killed/s,
    );

    const { stdout, stderr } = await runKachi(cluster.directory, 'status');
    expect(stdout).toMatch(/UPTIME +RESTARTS.*\nshard .* seconds? +1 /s);
    expect(stderr).toMatch(/was killed by SIGKILL\.\n2 crashes in the last 10 minutes/);
    expect(await readMetric('kachi_restarted_actors')).toBe(2);
    expect(await readMetric('kachi_actor_restarts_total{kind="shard"')).toBe(1);

    const queryClient = await connect(cluster.info);
    registerCleanup(() => queryClient.close());
    const { exits } = await queryClient.overview({});
    expect(exits.at(-1)).toMatchObject({ actors: [`shard.${shard.id}`], signal: 'SIGKILL' });
    expect(JSON.stringify(exits)).not.toMatch(/127\.0|example/);
  });

  test('kachi_fetched_total rises by exactly the pages that are fetched, across a recrawl and a restart', async () => {
    const paths = ['/1', '/2', '/3', '/4'];
    const site = await startSite({ '/': renderPage('Home', 'home', paths), '*': renderPage('Leaf', 'leaf') });
    // The gateway has the final count once it has received a status that was published after the crawl.
    async function readSettledTotal() {
      await client.status();
      return readMetric('kachi_fetched_total');
    }
    await crawl(site);
    const before = await readSettledTotal();
    await crawl(site);
    expect(await readSettledTotal()).toBe(before + 5);
    await killActor('domain', site);
    await crawl(site);
    expect(await readSettledTotal()).toBe(before + 10);
  });

  test("an actor's problem shows at the top of the page and in `kachi status`", async () => {
    const site = await startSite({ '/': 'one' });
    const email = 'keeper@example.org';
    await client.addWatch({ url: site.origin, email, exact: true, every: '366d' });
    site.routes['/'] = 'two';
    await client.checkWatches({ email });
    await expect.poll(async () => (await findActor('alerts')).problem).toBeDefined();
    await operator.goto('/cluster');
    expect(await getHealthText()).toMatch(/1 actor needs attention/);
    expect(await getAlertText()).toMatch(/Alerts \S+: 1 notice could not be delivered/);
    const { stdout, stderr } = await runKachi(cluster.directory, 'status');
    expect(stdout).toMatch(/\nalerts .*could not be delivered/);
    expect(stderr).toMatch(/1 actor needs attention/);
  });

  test('the pages are accessible in Korean on a phone', async () => {
    const page = await browser.openPage(KOREAN_PHONE);
    await page.goto(getSignInLink(cluster));
    await expectText(page, /액터 1개 점검 필요.*재시작 1회.*최근 이벤트/s);
    await expectAccessible(page);
    for (const [path, expected] of [
      ['/new?site=gone.example', /삭제됨/],
      ['/cluster/site?site=paged.example', /직접 등록.*컬렉션/s],
    ]) {
      await page.goto(path);
      await expectText(page, expected);
      await expectAccessible(page);
    }
  });
});
