import { beforeAll, describe, expect, test } from 'vitest';
import { connect } from '../../../protocol/client.ts';
import {
  clickButton,
  expectAccessible,
  expectText,
  getHitTitles,
  getMainText,
  getSignInLink,
  launchBrowser,
  signIn,
} from '../../support/browser.ts';
import { createPreloadEnv, runKachi, startCluster } from '../../support/cluster.ts';
import { serveMail } from '../../support/servers/mail.js';
import { renderPage, serveSite } from '../../support/servers/site.ts';
import { createCertificate, serveTlsProxy } from '../../support/servers/tls-proxy.js';
import { registerCleanup } from '../../support/temporary.ts';
import { waitUntil } from '../../support/wait.ts';

// One cluster behind a TLS reverse proxy, with a mail server that requires STARTTLS and a password.
const PASSWORD = 'p@ss:w/rd';
const AUTHORIZATION = `Basic ${btoa('crawler:secret')}`;
/** A check interval so long that no scheduled check runs during these tests. */
const every = '366d';
let mailServer;
let proxy;
let site;
let intranet;
let cluster;
let client;
let anonymousClient;
let salary = 100;

beforeAll(async () => {
  const { key, cert } = createCertificate('127.0.0.1');
  mailServer = await serveMail({
    key,
    cert,
    authOptional: false,
    onAuth: ({ username, password }, _, callback) =>
      password === PASSWORD ? callback(null, { user: username }) : callback(new Error('Wrong password')),
    onRcptTo: ({ address }, _, callback) =>
      callback(
        address.startsWith('unknown') ? Object.assign(new Error(`No user ${address}`), { responseCode: 550 }) : null,
      ),
  });
  registerCleanup(mailServer.close);
  proxy = await serveTlsProxy();
  site = await serveSite({});
  intranet = await serveSite(
    {
      '/robots.txt': { status: 404 },
      '*': ({ headers }, response) =>
        headers.authorization === AUTHORIZATION
          ? response.writeHead(200, { 'content-type': 'text/html' }).end(renderPage('Payroll', `Salary ${salary}`))
          : response.writeHead(401).end(),
    },
    '127.0.21.2',
  );
  cluster = await startCluster(
    {
      http: { publicUrl: proxy.origin, behindProxy: true },

      crawl: { delay: 0 },
      collections: { staff: { access: 'private' }, board: { access: 'private' } },
      domains: [{ seed: `${intranet.origin}/`, auth: { user: 'crawler', password: 'secret' }, collection: 'staff' }],
      engines: [{ name: 'broken', type: 'searxng', url: site.origin }],
      mail: { smtp: mailServer.url.replace('//', `//kachi:${encodeURIComponent(PASSWORD)}@`) },
      alerts: { visitors: true },
    },
    { env: createPreloadEnv('public-hostname') },
  );
  proxy.upstream = cluster.info.http;
  client = cluster.client;
  anonymousClient = await connect(cluster.info);
  registerCleanup(() => anonymousClient.close());
});

const importPages = (text, ...pages) =>
  client.importPages({
    pages: pages.map(([name, collection]) => ({ url: `https://${name}.example/`, title: name, text, collection })),
  });
const findLink = (text, path) => new RegExp(`${proxy.origin}/${path}/[\\w.-]+`).exec(text)[0];
const getToken = (link) => link.split('/').at(-1);
const getSiteNames = (text) => [...new Set(text.match(/(?<=https:\/\/)\w+(?=\.example\/)/g))].sort();
const readFeed = async (feedUrl) => JSON.stringify(await client.noticeFeed({ token: getToken(feedUrl) }));
const getAlertsStatus = async () => (await client.status()).find(({ kind }) => kind === 'alerts');

/** Runs `action`, and returns the next mail to `email`. */
async function waitForMail(email, action) {
  const { length } = mailServer.to(email);
  await action();
  await expect.poll(() => mailServer.to(email).length).toBeGreaterThan(length);
  return mailServer.to(email)[length];
}

/** Returns the URL of the subscription's feed. */
async function subscribeAndConfirm(request) {
  const { text } = await waitForMail(request.email, () => client.subscribe(request));
  return (await client.confirmSubscription({ token: getToken(findLink(text, 'confirm')) })).feedUrl;
}

describe("the access rights of an alert's creator", () => {
  test('three creators who share one address get separate digests, feeds and unsubscribe links', async () => {
    const email = 'shared@example.org';
    const { key } = await client.createKey({ name: 'reader', collections: ['staff'] });
    const query = 'merger';
    const operatorProfile = await client.addProfile({ query, email, every });
    const keyFeed = await subscribeAndConfirm({ query, email, key });
    const anonymousFeed = await subscribeAndConfirm({ query, email });
    expect((await client.listProfiles({ email })).profiles).toMatchObject([
      { id: operatorProfile.id, isVisitor: false, everyMs: operatorProfile.everyMs },
      { isVisitor: true, keyName: 'reader' },
      { isVisitor: true },
    ]);

    await importPages('merger', ['open'], ['staff', 'staff'], ['board', 'board']);
    await client.runProfiles({ email });
    const digests = mailServer.to(email).slice(2);
    expect(Object.fromEntries(digests.map(({ text }) => [findLink(text, 'feed'), getSiteNames(text)]))).toEqual({
      [operatorProfile.feedUrl]: ['board', 'open', 'staff'],
      [keyFeed]: ['open', 'staff'],
      [anonymousFeed]: ['open'],
    });
    expect(getSiteNames(await readFeed(anonymousFeed))).toEqual(['open']);
    expect(getSiteNames(await readFeed(keyFeed))).toEqual(['open', 'staff']);

    // This digest waits in the outbox while its key is revoked, and a new key takes the same name.
    const { id } = (await client.listProfiles({ email })).profiles[1];
    await importPages('merger', ['queued', 'staff']);
    mailServer.isDown = true;
    expect((await client.runProfiles({ target: id })).delivery.waiting).toBe(1);
    await client.revokeKey({ name: 'reader' });
    await client.createKey({ name: 'reader', collections: ['staff'] });
    mailServer.isDown = false;
    await importPages('merger', ['later'], ['secret', 'staff']);
    await client.runProfiles({ target: id });
    expect(
      mailServer
        .to(email)
        .slice(5)
        .map(({ text }) => getSiteNames(text)),
    ).toEqual([['later']]);
    expect(getSiteNames(await readFeed(keyFeed))).toEqual(['later']);

    const { text } = digests.find((mail) => mail.text.includes(anonymousFeed));
    await client.unsubscribe({ token: getToken(/Unsubscribe: (\S+)/.exec(text)[1]) });
    expect((await client.listProfiles({ email })).profiles).toMatchObject([{ id: operatorProfile.id }, { id }]);
    await expect(client.subscribe({ query, email, key })).rejects.toMatchObject({ code: 'denied' });
  });

  test("a watch uses a site's credentials only while its key can read that page", async () => {
    const [url, email] = [`${intranet.origin}/`, 'payroll@example.org'];
    const { key } = await client.createKey({ name: 'clerk', collections: ['staff'] });
    const { key: otherKey } = await client.createKey({ name: 'director', collections: ['board'] });
    await expect.poll(async () => (await client.query({ query: 'salary', key, engines: ['local'] })).total).toBe(1);
    for (const request of [{ url }, { url, key: otherKey }, { url: `${url}unindexed`, key }]) {
      await expect(client.subscribe({ email, ...request })).rejects.toThrow('public internet');
    }
    const feedUrl = await subscribeAndConfirm({ url, email, key });
    await client.addWatch({ url, email: 'operator@example.org', every });
    await client.checkWatches({ target: url });
    salary = 200;
    expect((await client.checkWatches({ target: url })).delivery.sent).toBe(2);
    expect(await readFeed(feedUrl)).toContain('200');

    await client.revokeKey({ name: 'clerk' });
    salary = 300;
    expect(await client.checkWatches({ target: url })).toMatchObject({
      changed: 1,
      problems: [{ reason: 'The page is not on the public internet.' }],
    });
    expect(mailServer.to(email)).toHaveLength(2);
    expect(await readFeed(feedUrl)).not.toContain('Salary');
    await client.removeWatch({ target: url });
  });
});

describe('a subject', () => {
  test('drops a page as soon as the page is removed or becomes private', async () => {
    await importPages('budget', ['kept'], ['removed'], ['moved'], ['hidden', 'staff']);
    expect(await client.addSubject({ path: 'Budget', every })).toMatchObject({ count: 3 });
    await client.removePages({ target: 'removed.example' });
    await importPages('budget', ['moved', 'staff']);
    const subject = await anonymousClient.showSubject({ path: 'Budget' });
    expect(subject).toMatchObject({ count: 1, hits: [{ title: 'kept' }] });
    expect((await anonymousClient.listSubjects({})).subjects).toMatchObject([{ count: 1 }]);
  });

  test("shows an engine's error to the operator only", async () => {
    expect((await client.addSubject({ path: 'Budget', every })).problem).toContain('broken');
    expect((await anonymousClient.showSubject({ path: 'Budget' })).problem).toBeUndefined();
    expect((await anonymousClient.listSubjects({})).subjects[0].problem).toBeUndefined();
  });
});

describe('in Chromium, behind a TLS proxy', () => {
  let browser;
  let visitor;
  let operator;

  beforeAll(async () => {
    browser = await launchBrowser(proxy.origin);
    [visitor, operator] = await Promise.all([1, 2].map(() => browser.openPage({ ignoreHTTPSErrors: true })));
    await signIn(operator, getSignInLink(cluster));
  });

  async function submitForm(page, buttonName, values) {
    const form = page.locator('form', { has: page.getByRole('button', { name: buttonName }) });
    for (const summary of await form.locator('details:not([open]) summary').all()) await summary.click();
    for (const [name, value] of Object.entries(values)) {
      const control = form.locator(`[name=${name}]`);
      if (value === true) await control.check();
      else await (name === 'every' ? control.selectOption(value) : control.fill(value));
    }
    await Promise.all([page.waitForEvent('load'), clickButton(page, buttonName)]);
  }

  /** Submits a visitor's form, and opens and confirms the mailed link. Returns the mail. */
  async function subscribeInBrowser(page, buttonName, values) {
    await page.goto('/alerts');
    const mail = await waitForMail(values.email, () => submitForm(page, buttonName, values));
    await page.goto(findLink(mail.text, 'confirm'));
    await clickButton(page, 'Confirm this alert');
    await expectText(page, /The alert is on/);
    return mail;
  }

  test("a visitor's watch sends a notification over authenticated STARTTLS, with working feed and unsubscribe links", async () => {
    const [url, email] = [`${site.origin.replace('127.0.0.1', 'shop.test')}/tickets`, 'fan@example.org'];
    site.routes['/tickets'] = renderPage('Tickets', 'Not yet on sale');
    await subscribeInBrowser(visitor, 'Watch a page', { url, email });
    await waitUntil(async () => (await client.listWatches({ email })).watches[0].checkedAt);
    site.routes['/tickets'] = renderPage('Tickets', 'On sale');
    const notice = await waitForMail(email, () => client.checkWatches({ email }));
    expect(notice).toMatchObject({ isSecure: true, user: 'kachi', text: expect.stringContaining('+ On sale') });

    expect(await (await visitor.request.get(findLink(notice.text, 'feed'))).text()).toContain('Changed: Tickets');
    await visitor.goto(findLink(notice.text, 'unsubscribe'));
    await expectText(visitor, url);
    // RFC 8058: the mail provider posts to the header's link.
    const form = { 'List-Unsubscribe': 'One-Click' };
    const response = await visitor.request.post(notice.headers.get('list').unsubscribe.url, { form, maxRedirects: 0 });
    expect([response.status(), (await client.listWatches({ email })).total]).toEqual([200, 0]);
  });

  test('a visitor who subscribes again gets a mail for the new frequency', async () => {
    const values = { query: 'heron', email: 'again@example.org' };
    await subscribeInBrowser(visitor, 'Save a query', values);
    expect((await subscribeInBrowser(visitor, 'Save a query', { ...values, every: '1h' })).text).toContain('hourly');
    expect((await client.listProfiles({ email: values.email })).profiles).toMatchObject([{ everyMs: 3_600_000 }]);
  });

  test("a signed-in visitor's saved query has the access rights of the key", async () => {
    const email = 'member@example.org';
    const page = await browser.openPage({ ignoreHTTPSErrors: true });
    await signIn(page, (await client.createKey({ name: 'member', collections: ['board'] })).key);
    await subscribeInBrowser(page, 'Save a query', { query: 'minutes', email });
    await importPages('minutes', ['directors', 'board'], ['clerks', 'staff']);
    expect(getSiteNames((await waitForMail(email, () => client.runProfiles({ email }))).text)).toEqual(['directors']);
  });

  test('the operator\'s watch form has the options of `watch add`, and overwrites a watch only with "replace"', async () => {
    const [url, email] = [`${site.origin}/price`, 'buyer@example.org'];
    const listWatches = async () => (await client.listWatches({ email })).watches;
    site.routes['/price'] = '<p id="price">10</p>';
    await operator.goto('/alerts');
    const values = { url, email, selector: '#price' };
    await submitForm(operator, 'Watch a page', { ...values, ignore: '^Ad\nViews', exact: true, interval: '30d' });
    const expected = { selector: '#price', ignore: ['^Ad', 'Views'], exact: true, everyMs: 30 * 86_400_000 };
    expect(await listWatches()).toMatchObject([expected]);
    await submitForm(operator, 'Watch a page', values);
    await expectText(operator, /exists with other options/);
    expect(await listWatches()).toMatchObject([expected]);
    await expectAccessible(operator);
    await submitForm(operator, 'Watch a page', { replace: true, exact: true });
    expect(await listWatches()).toMatchObject([{ ignore: [], everyMs: 86_400_000 }]);
  });

  test('the watch list shows the selector and next check, and has "Check now" and a removal confirmation', async () => {
    const [url, email] = [`${site.origin}/stock`, 'stock@example.org'];
    site.routes['/stock'] = '<p id="stock">10</p>';
    const { dueAt } = await client.addWatch({ url, email, selector: '#stock', exact: true, every });
    await operator.goto('/alerts?done=removed');
    expect(await operator.locator('.notice').count()).toBe(0);
    const row = operator.getByRole('row', { name: email });
    expect(await row.innerText()).toContain('#stock');
    expect(await row.locator('[data-heading="Next look"] time').getAttribute('datetime')).toBe(
      new Date(dueAt).toISOString(),
    );
    site.routes['/stock'] = '<p id="stock">9</p>';
    await row.getByRole('button', { name: 'Check now' }).click();
    await expectText(operator, /there is news/);
    expect(mailServer.to(email)).toHaveLength(1);
    await row.getByText('Remove', { exact: true }).click();
    expect((await client.listWatches({ email })).total).toBe(1);
    await row.getByRole('button', { name: 'Remove this alert' }).click();
    await expect.poll(() => row.count()).toBe(0);
  });

  test.each([
    ['is down', 'down@example.org', '421'],
    ['answers 550', 'unknown@example.org', '550'],
  ])('a mail server that %s is reported on /alerts, by `watch list` and in the status', async (_, email, code) => {
    const url = `${site.origin}/${code}`;
    site.routes[`/${code}`] = 'one';
    await client.addWatch({ url, email, exact: true, every });
    site.routes[`/${code}`] = 'two';
    mailServer.isDown = code === '421';
    try {
      await client.checkWatches({ email });
      // An attempt on a pooled connection that the server closes can fail without a status. The retry gets one.
      const problem = `1 notice could not be delivered: the mail server answered ${code}.`;
      await expect.poll(async () => (await getAlertsStatus())?.problem).toBe(problem);
      const list = await runKachi(cluster.directory, 'watch', 'list');
      await expect.poll(() => operator.goto('/cluster').then(() => getMainText(operator))).toContain(problem);
      await operator.goto('/alerts');
      expect(list.stdout).toMatch(new RegExp(`Not delivered.*${code}`));
      expect(await getMainText(operator)).toMatch(new RegExp(`not been delivered.*${code}`));
    } finally {
      mailServer.isDown = false;
      await client.removeWatch({ target: url });
    }
    await expect.poll(async () => (await getAlertsStatus()).problem).toBeUndefined();
  });

  test('"Add a subject" does not overwrite an existing subject', async () => {
    const getQuery = async (path) => (await client.showSubject({ path })).query;
    await client.addSubject({ path: 'Waders', query: 'heron | egret', engines: ['local'], every });
    await operator.goto('/directory?path=Waders');
    expect(await operator.locator('[name=name]').inputValue()).toBe('');
    await submitForm(operator, 'Add a subject', { name: '/' });
    await expectText(operator, /exists with other options/);
    expect(await getQuery('Waders')).toBe('heron | egret');
    await submitForm(operator, 'Add a subject', { name: 'Storks', engines: 'local' });
    expect(await getQuery('Waders/Storks')).toBe('Storks');
  });

  test('/directory omits a removed site immediately, and reports a subject with more than 200 pages', async () => {
    await importPages('plover', ['coast'], ['marsh']);
    await client.addSubject({ path: 'Plover', engines: ['local'], every });
    await client.removePages({ target: 'marsh.example' });
    await visitor.goto('/directory?path=Plover');
    expect(await getHitTitles(visitor)).toEqual(['coast']);
    expect(await getMainText(visitor)).not.toContain('More pages match');
    const pages = Array.from({ length: 200 }, (_, index) => ({
      url: `https://coast.example/${index}`,
      text: 'plover',
    }));
    await client.importPages({ pages });
    await client.refreshSubjects({ path: 'Plover' });
    await visitor.reload();
    await expectText(visitor, /More pages match. Only the best 200/);
  });

  test('a "Weekly" follower gets no mail on a refresh, and is notified when the subject is removed', async () => {
    const email = 'weekly@example.org';
    await client.addSubject({ path: 'Terns', engines: ['local'], every });
    await operator.goto('/alerts?subject=Terns');
    await submitForm(operator, 'Follow a subject', { email, every: '7d' });
    await importPages('terns', ['arctic']);
    await client.refreshSubjects({ path: 'Terns' });
    expect(mailServer.to(email)).toEqual([]);
    expect(getSiteNames((await waitForMail(email, () => client.runProfiles({ email }))).text)).toEqual(['arctic']);

    await operator.goto('/directory?path=Terns');
    await operator.getByText('Remove', { exact: true }).click();
    const notice = await waitForMail(email, () => clickButton(operator, 'Remove this subject and all under it'));
    expect(notice.subject).toBe('Subject removed: Terns');
    await expectText(operator, /Alerts ended: 1/);
    expect((await client.listProfiles({ email })).total).toBe(0);
    expect(browser.pageErrors).toEqual([]);
  });
});
