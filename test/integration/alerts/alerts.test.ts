import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { load } from 'cheerio';
import { simpleParser } from 'mailparser';
import { beforeAll, describe, expect, test } from 'vitest';
import { connect } from '../../../protocol/client.ts';
import { runKachi, runKachiJson, startCluster } from '../../support/cluster.ts';
import { serveMail } from '../../support/servers/mail.js';
import { renderPage, serveSite } from '../../support/servers/site.ts';
import { createTempDirectory, registerCleanup } from '../../support/temporary.ts';
import { waitUntil } from '../../support/wait.ts';

const PUBLIC_URL = 'https://search.example.org';
/** A check interval so long that no scheduled check runs during these tests. */
const every = '366d';
let mailServer;
let site;
let cluster;
let client;
let engineResults = [];

beforeAll(async () => {
  mailServer = await serveMail();
  registerCleanup(mailServer.close);
  site = await serveSite({
    '/robots.txt': { body: 'User-agent: *\nDisallow: /closed' },
    '*': { status: 404 },
  });
  const engine = await serveSite({
    '*': (_, response) =>
      response
        .writeHead(engineResults ? 200 : 500, { 'content-type': 'application/json' })
        .end(JSON.stringify({ results: engineResults })),
  });
  cluster = await startCluster({
    http: { publicUrl: PUBLIC_URL },

    crawl: { delay: 0, allowAddresses: ['127.0.0.1/32'] },
    engines: [{ name: 'town', type: 'searxng', url: engine.origin }],
    mail: { smtp: mailServer.url, from: '까치 <kachi@example.org>' },
    alerts: { visitors: true },
  });
  client = cluster.client;
});

/** Watches a new page for a new address. `changeAndCheck` replaces the route, checks it, and returns all mail so far. */
async function addWatch(name, first, options = {}) {
  const [url, email] = [`${site.origin}/${name}`, `${name}@example.org`];
  site.routes[`/${name}`] = first;
  const watch = await client.addWatch({ url, email, every, ...options });
  const changeAndCheck = async (route) => {
    site.routes[`/${name}`] = route;
    await client.checkWatches({ target: watch.id });
    return mailServer.to(email);
  };
  return { watch, changeAndCheck, url, email };
}

async function importPages(...pages) {
  const { heads } = await client.importPages({
    pages: pages.map(([name, words]) => ({ url: `https://example.org/${name}`, title: name, text: words })),
  });
  await waitUntil(async () => (await client.searchable({ heads })).searchable);
}

const extractToken = (source, path) => new RegExp(`${PUBLIC_URL}/${path}/([\\w.-]+)`).exec(source)[1];
const getHeader = (mail, name) => mail.headerLines.find(({ key }) => key === name)?.line.replace(/^[^:]*:\s*/, '');
const listHitNames = (mail) => mail.text.match(/(?<=^https:\/\/example\.org\/)\S+/gm);

// Each test has its own page and address, and most wait one second for the confirming refetch.
describe.concurrent('a watch', () => {
  test("mails a diff once, in the watch's language", async () => {
    const body = (word) => renderPage('도서관 공지', `열람실은 ${word} 엽니다.`);
    const { changeAndCheck } = await addWatch('korean', body('아침에'), { language: 'ko' });
    expect(await changeAndCheck(body('아침에'))).toEqual([]);
    const [mail] = await changeAndCheck(body('저녁에'));
    expect(mail.subject).toBe('변경됨: 도서관 공지');
    expect(mail.from.value).toEqual([{ name: '까치', address: 'kachi@example.org' }]);
    expect(mail.text).toContain('- 열람실은 아침에 엽니다.\n+ 열람실은 저녁에 엽니다.');
    expect(load(mail.html)('ins').text()).toContain('저녁');
    expect(await changeAndCheck(body('저녁에'))).toHaveLength(1);
  });

  test('keeps its baseline after a missing element, an empty page and an HTTP error', async () => {
    const body = (price, rest = '') => `<p>Welcome ${rest}</p><table><tr id="price"><td>Tea<td>${price}</table>`;
    const { changeAndCheck, watch } = await addWatch('flaky', body(100), { selector: '#price' });
    for (const route of ['<p>Welcome</p>', body(100), '', { status: 503 }, { status: 404 }, body(100, 'back')]) {
      expect(await changeAndCheck(route)).toEqual([]);
    }
    await changeAndCheck('');
    expect((await client.listWatches({ target: watch.id })).watches[0].problem).toBe('The selector finds no text.');
    expect((await changeAndCheck(body(120)))[0].text).toContain('- Tea | 100\n+ Tea | 120');
  });

  test('ignores timestamps, random tokens and `ignore` patterns, but reports a changed deadline', async () => {
    const createRoute = (day, visitorCount) => (_, response) =>
      response.end(
        `Deadline: 2027-01-${day} 17:59. ${new Date().toISOString()} ${Date.now()} ${randomUUID()} Visitors: ${visitorCount}`,
      );
    const { changeAndCheck } = await addWatch('clock', createRoute(15, 2), { ignore: ['Visitors: \\d+'] });
    expect(await changeAndCheck(createRoute(15, 3))).toEqual([]);
    expect(await changeAndCheck(createRoute(29, 4))).toHaveLength(1);
  });

  test('reports an edit that looked volatile because the page was changing between the two fetches', async () => {
    const { changeAndCheck } = await addWatch('racing', 'Price 10');
    const bodies = ['Price 20', 'Price 10'];
    const route = (_, response) => response.end(bodies.shift() ?? 'Price 20');
    expect(await changeAndCheck(route)).toEqual([]);
    expect((await changeAndCheck(route))[0].text).toContain('- Price 10\n+ Price 20');
  });

  test('reports a page that starts to exist, and a changed binary file', async () => {
    const missingPage = await addWatch('coming', { status: 404 });
    expect((await missingPage.changeAndCheck(renderPage('Results', 'Out now')))[0].text).toContain('+ Out now');
    const createFileResponse = (byte) => ({ headers: { 'content-type': 'application/zip' }, body: Buffer.of(0, byte) });
    expect(await (await addWatch('file', createFileResponse(1))).changeAndCheck(createFileResponse(2))).toHaveLength(1);
  });

  test('sends conditional requests, and obeys robots.txt', async () => {
    const route = (request, response) =>
      response.writeHead(request.headers['if-none-match'] === '"a"' ? 304 : 200, { etag: '"a"' }).end('Same');
    await (await addWatch('cheap', route)).changeAndCheck(route);
    expect(site.requests.filter(({ path }) => path === '/cheap').map(({ status }) => status)).toEqual([200, 304]);
    expect((await addWatch('closed', 'Secret')).watch.problem).toContain('robots.txt');
    expect(site.paths()).not.toContain('/closed');
  });

  test('shares one fetch and one refetch with the other watches of its page', async () => {
    const { url } = await addWatch('popular', 'one');
    const watcherEmails = ['fan1@example.org', 'fan2@example.org'];
    for (const email of watcherEmails) await client.addWatch({ url, email, every });
    site.routes['/popular'] = 'two';
    const countRequests = () => site.paths().filter((path) => path === '/popular').length;
    const countBefore = countRequests();
    expect(await client.checkWatches({ target: url })).toMatchObject({ changed: 3, delivery: { sent: 3 } });
    expect(countRequests() - countBefore).toBe(2);
  });

  test("escapes a page's text in mail headers, HTML and the feed", async () => {
    const title = '&lt;b&gt;x&#13;&#10;Bcc: other@example.org =?utf-8?q?hidden?=';
    const { changeAndCheck, watch, email } = await addWatch('markup', renderPage(title, 'plain'));
    const [mail] = await changeAndCheck(renderPage(title, '&lt;img src=x onerror=alert(1)&gt; &#1;]]&gt;'));
    expect([mail.recipients, mail.bcc]).toEqual([[email], undefined]);
    expect(mail.subject).toBe('Changed: <b>x Bcc: other@example.org = ?utf-8?q?hidden?=');
    const { entries } = await client.noticeFeed({ token: extractToken(watch.feedUrl, 'feed') });
    for (const html of [mail.html, entries[0].html]) {
      expect(load(html)('img, b')).toHaveLength(0);
      expect(load(html).text()).toContain('<img src=x onerror=alert(1)>');
      expect(html).not.toContain('\u0001');
    }
  });

  test('is removed by its unsubscribe token, and by no other token', async () => {
    const { changeAndCheck, url, watch } = await addWatch('leaving', 'one');
    const [mail] = await changeAndCheck('two');
    expect(getHeader(mail, 'list-unsubscribe-post')).toBe('List-Unsubscribe=One-Click');
    const token = extractToken(getHeader(mail, 'list-unsubscribe'), 'unsubscribe');
    const feed = extractToken(watch.feedUrl, 'feed');
    for (const invalid of [token.slice(0, -1), feed, '']) {
      await expect(client.unsubscribe({ token: invalid })).rejects.toMatchObject({ code: 'not_found' });
    }
    const subscriptions = [{ kind: 'watch', target: url }];
    expect(await client.describeToken({ token })).toEqual({ subscriptions });
    expect(await client.unsubscribe({ token })).toEqual({ subscriptions });
    expect(await client.unsubscribe({ token })).toEqual({ subscriptions: [] });
    expect((await client.noticeFeed({ token: feed })).entries).toEqual([]);
  });

  test('posts to a webhook, and retries with the same id', async () => {
    const posts = [];
    site.routes['/hook'] = async (request, response) => {
      posts.push(JSON.parse(await text(request)));
      response.writeHead(posts.length === 1 ? 503 : 204).end();
    };
    const { changeAndCheck } = await addWatch('hooked', 'one', { email: undefined, webhook: `${site.origin}/hook` });
    await changeAndCheck('two');
    await changeAndCheck('two');
    expect(posts).toHaveLength(2);
    expect(posts[1]).toMatchObject({ id: posts[0].id, kind: 'change', lines: [{ text: 'one' }, { text: 'two' }] });
  });

  test.each([
    [{ selector: 'p[' }, 'not valid CSS'],
    [{ ignore: ['('] }, 'regular expression'],
    [{ email: 'a@example.org, b@example.org' }, 'one mail address'],
    [{ email: 'a@example.org\r\nBcc: b@example.org' }, 'one mail address'],
    [{ feed: 'too' }, 'exactly one'],
    [{ every: '5' }, 'unit'],
  ])('rejects the options %j', async (invalid, reason) => {
    await expect(client.addWatch({ url: site.origin, email: 'a@example.org', ...invalid })).rejects.toThrow(reason);
  });
});

describe('saved queries', () => {
  test('send one digest to each address, with only the hits that it has not received', async () => {
    const email = 'reader@example.org';
    await importPages(['old', 'magpie heron']);
    for (const query of ['magpie', 'heron', '까치']) await client.addProfile({ query, email, every });
    await client.addProfile({ query: 'magpie', email: 'other@example.org', every });
    expect(await client.runProfiles({})).toMatchObject({ checked: 4, changed: 0, problems: [] });

    await importPages(['both', 'magpie and heron'], ['one', 'a magpie'], ['korean', '까치 소리'], ['none', 'crow']);
    expect((await client.runProfiles({})).delivery.sent).toBe(2);
    expect(mailServer.to(email).map((mail) => listHitNames(mail).sort())).toEqual([['both', 'korean', 'one']]);
    expect(listHitNames(mailServer.to('other@example.org')[0]).sort()).toEqual(['both', 'one']);

    await importPages(['one', 'a magpie, and now a heron']);
    expect((await client.runProfiles({})).delivery.sent).toBe(0);
    await client.unsubscribe({
      token: extractToken(getHeader(mailServer.to(email)[0], 'list-unsubscribe'), 'unsubscribe'),
    });
    expect((await client.listProfiles({})).profiles).toMatchObject([{ email: 'other@example.org' }]);
  });

  test('reject a syntax error, an unknown engine and an unknown subject', async () => {
    const expectAddRejection = (request) => expect(client.addProfile({ email: 'a@example.org', ...request })).rejects;
    await expectAddRejection({ query: '(magpie' }).toMatchObject({ code: 'syntax' });
    await expectAddRejection({ query: 'magpie', engines: ['city'] }).toThrow('There are: local, town');
    await expectAddRejection({ subject: 'Nothing' }).toMatchObject({ code: 'not_found' });
  });
});

describe('subjects', () => {
  test('form a tree that any user can read, and join their words by AND', async () => {
    await importPages(['pair', 'arts crafts'], ['single', 'arts']);
    for (const path of ['Hobbies / Arts & Crafts', 'Hobbies abroad']) await client.addSubject({ path, every });
    const visitor = await connect(cluster.info);
    registerCleanup(() => visitor.close());
    const { subjects } = await visitor.listSubjects({});
    expect(subjects.map(({ path, count }) => `${path} ${count}`)).toEqual([
      'Hobbies 0',
      'Hobbies/Arts & Crafts 1',
      'Hobbies abroad 0',
    ]);
    expect((await visitor.showSubject({ path: 'Hobbies' })).children).toMatchObject([{ name: 'Arts & Crafts' }]);
    expect((await visitor.showSubject({ path: 'Hobbies/Arts & Crafts' })).hits).toMatchObject([{ title: 'pair' }]);
    await expect(visitor.listWatches({})).rejects.toMatchObject({ code: 'denied' });
    expect(await client.removeSubject({ path: 'Hobbies' })).toMatchObject({ removed: 1, followers: 0 });
  });

  test('notify their followers after a scheduled refresh', async () => {
    await client.addSubject({ path: 'Owls', engines: ['local'], every: '1s' });
    await client.addProfile({ subject: 'Owls', email: 'owls@example.org', every });
    await importPages(['barn', 'owls']);
    await waitUntil(() => mailServer.to('owls@example.org').length > 0);
    expect(mailServer.to('owls@example.org').map(listHitNames)).toEqual([['barn']]);
    await client.removeSubject({ path: 'Owls' });
  });

  test('keep their results when a refresh fails', async () => {
    const result = (name) => ({ url: `https://example.org/${name}`, title: name, content: 'comet' });
    engineResults = [result('halley')];
    await client.addSubject({ path: 'Sky/Comet', every });
    await client.addProfile({ subject: 'Sky/Comet', email: 'sky@example.org', every });
    engineResults = [result('halley'), result('encke')];
    await client.refreshSubjects({ path: 'Sky' });
    expect(mailServer.to('sky@example.org').map(listHitNames)).toEqual([['encke']]);
    engineResults = undefined;
    const [subject] = (await client.refreshSubjects({ path: 'Sky' })).subjects;
    expect(subject).toMatchObject({ count: 2, problem: expect.stringContaining('town') });
  });
});

describe('a visitor', () => {
  test('gets a saved query only after confirmation, and at most three confirmation mails', async () => {
    const email = 'visitor@example.org';
    for (const query of ['wren', 'wren', 'lark', 'swift']) await client.subscribe({ email, query });
    await expect(client.subscribe({ email, query: 'tern' })).rejects.toMatchObject({ code: 'too_large' });
    await waitUntil(() => mailServer.to(email).length === 3);
    expect((await client.listProfiles({ email })).total).toBe(0);
    const token = extractToken(mailServer.to(email).find((mail) => mail.text.includes('wren')).text, 'confirm');
    await client.confirmSubscription({ token });
    await client.confirmSubscription({ token });
    expect((await client.listProfiles({ email })).profiles).toMatchObject([{ query: 'wren', isVisitor: true }]);
  });

  test('cannot watch a private address, even one in crawl.allowAddresses', async () => {
    const subscribing = client.subscribe({ email: 'visitor2@example.org', url: `${site.origin}/inside` });
    await expect(subscribing).rejects.toThrow('public internet');
  });
});

describe('the commands', () => {
  test('`watch check` fails while the mail server is down, and delivers the notification when run again', async () => {
    const { watch, email } = await addWatch('retried', 'one');
    site.routes['/retried'] = 'two';
    mailServer.isDown = true;
    const failedCheck = await runKachi(cluster.directory, 'watch', 'check', watch.id);
    mailServer.isDown = false;
    expect(failedCheck).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('1 notice could not be delivered'),
    });
    await runKachiJson(cluster.directory, 'watch', 'check', watch.id);
    expect(mailServer.to(email)).toHaveLength(1);
  });

  test('`watch add` and `watch check` need no running cluster or settings, and print the path of the mail file', async () => {
    const directory = createTempDirectory();
    site.routes['/alone'] = 'one';
    await runKachiJson(directory, 'watch', 'add', `${site.origin}/alone`, '--email', 'Me <me@Example.ORG>');
    site.routes['/alone'] = 'two';
    const { status, stderr } = await runKachi(directory, 'watch', 'check');
    expect(status, stderr).toBe(0);
    const mail = await simpleParser(readFileSync(join(directory, /kachi-data\S+\.eml/.exec(stderr)[0])));
    expect(mail.to.text).toBe('me@example.org');
    expect(mail.text).toContain('- one\n+ two');
    expect(mail.text).toContain('http://127.0.0.1:7700/unsubscribe/');
  });
});
