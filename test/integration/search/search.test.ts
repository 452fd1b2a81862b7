import { statSync } from 'node:fs';
import { get } from 'node:http';
import { join } from 'node:path';
import { connect as connectRaw } from '@nats-io/transport-node';
import * as fc from 'fast-check';
import { pack, unpack } from 'msgpackr';
import { beforeAll, describe, expect, test } from 'vitest';
import { connect } from '../../../protocol/client.ts';
import { runKachi, runKachiJson, startCluster } from '../../support/cluster.ts';
import { createRandomPage, createSeededRandom, queryArbitrary } from '../../support/generators/corpus.ts';
import { createHits, serveEngine } from '../../support/servers/engines.ts';
import { startNats } from '../../support/servers/nats.ts';
import { renderPage, serveSite } from '../../support/servers/site.ts';
import { registerCleanup } from '../../support/temporary.ts';

const PAGES = [
  { url: 'https://birds.example/magpie', title: 'Magpie', text: 'The magpie builds a domed nest.' },
  { url: 'https://birds.example/corvids/crow', title: 'Crow', text: 'A crow builds an open nest, unlike the magpie.' },
  { url: 'https://ko.birds.example/', title: '까치', text: '까치 둥지 magpie' },
  {
    url: 'https://evil.example/"><b>',
    title: '<script>alert(1)</script>\x1b[2J',
    text: 'hostile <img src=x onerror=alert(1)> \x1b[2J',
  },
];

describe('a raw NATS client with the query user', () => {
  let cluster;
  let nats;
  let engineUrls = [];
  let intranet;
  const sendQuery = async (body) =>
    (
      await nats.request('kachi.query', typeof body === 'string' ? body : JSON.stringify(body), { timeout: 10_000 })
    ).json();
  const searchTitles = async (query) => (await sendQuery({ query })).hits.map(({ title }) => title).sort();

  beforeAll(async () => {
    const engine = await serveEngine('searxng', () => createHits(engineUrls));
    intranet = await serveSite(
      {
        '/moved': { status: 302, headers: { location: '/secret' } },
        '*': (request, response) =>
          response
            .writeHead(request.headers.authorization ? 200 : 401, { 'content-type': 'text/html' })
            .end(renderPage('Heron', 'The heron has a confidential salary.')),
      },
      '127.0.7.1',
    );
    cluster = await startCluster({
      index: { shards: 2 },
      domains: [{ seed: `${intranet.origin}/seed`, auth: { user: 'me', password: 'secret' } }],
      engines: [{ ...engine.settings, enabled: false }],
      crawl: { processes: 2, allowAddresses: ['127.0.7.1/32'] },
      fusion: { deadline: '50s' },
      verify: { deadline: '50s' },
    });
    await cluster.client.importPages({ pages: PAGES });
    nats = await connectRaw({ servers: cluster.info.nats, user: cluster.info.user, pass: cluster.info.password });
    registerCleanup(() => nats.close());
  });

  test('gets the documented reply, in the encoding of its request', async () => {
    const reply = await sendQuery({ query: 'domed' });
    expect(reply).toMatchObject({ total: 1, totalExact: true, partial: false, relaxed: false, dropped: [] });
    expect(reply.hits).toMatchObject([
      { url: PAGES[0].url, title: 'Magpie', snippet: PAGES[0].text, highlights: [[20, 25]], engines: ['local'] },
    ]);
    expect(
      unpack((await nats.request('kachi.query', pack({ query: 'domed' }), { timeout: 10_000 })).data).hits,
    ).toEqual(reply.hits);
    expect((await sendQuery({ query: 'magpie' })).hits[0].title).toBe('Magpie');
  });

  test.each([
    ['nest and not crow', ['Magpie']],
    ['"open nest" | 둥지', ['Crow', '까치']],
    ['magpie site:birds.example', ['Crow', 'Magpie', '까치']],
    ['magpie -site:ko.birds.example', ['Crow', 'Magpie']],
    ['site:birds.example/corvids', ['Crow']],
    ['site:irds.example', []],
    ['까치는 lang:ko', ['까치']],
    ['"nest open"', []],
    ['... -crow', []],
  ])('finds %s', async (query, expected) => expect(await searchTitles(query)).toEqual(expected));

  test('gets completions, spelling corrections, similar pages and stored text', async () => {
    const request = async (subject, body) =>
      (await nats.request(`kachi.${subject}`, JSON.stringify(body), { timeout: 10_000 })).json();
    expect(await request('complete', { query: 'open ne' })).toEqual({ completions: ['open nest'] });
    expect(await sendQuery({ query: 'magpei' })).toMatchObject({ total: 0, didYouMean: 'magpie' });
    expect((await request('similar', { url: PAGES[0].url })).hits[0].title).toBe('Crow');
    expect(await request('page', { url: PAGES[2].url })).toMatchObject({ ...PAGES[2], language: 'ko' });
    expect((await request('page', { url: 'https://birds.example/dodo' })).error.code).toBe('not_found');
    expect(await sendQuery({ query: 'magpie', sites: 1, perSite: 1 })).toMatchObject({
      total: 2,
      sites: [{ site: 'birds.example', count: 2 }],
    });
  });

  test('gets relaxed results for bare words and sentences, unless it sets `match` or uses operators', async () => {
    expect(await sendQuery({ query: 'domed crow' })).toMatchObject({ total: 2, relaxed: true });
    expect(await sendQuery({ query: 'which (nest is domed?' })).toMatchObject({
      relaxed: true,
      hits: { 0: { title: 'Magpie' } },
    });
    expect(await sendQuery({ query: 'domed crow', match: 'all' })).toMatchObject({ total: 0, relaxed: false });
    expect(await sendQuery({ query: 'domed & crow' })).toMatchObject({ total: 0, relaxed: false });
    expect(await sendQuery({ query: 'domed -crow', match: 'any' })).toMatchObject({ total: 2, relaxed: false });
  });

  test.each([
    [{ query: 'nest (crow | magpie' }, { code: 'syntax', position: 5 }],
    [
      { query: 'a', limit: 1001 },
      { code: 'bad_request', message: '"limit" must be at most 1,000.' },
    ],
    [
      { query: 'a', limt: 1 },
      { code: 'bad_request', message: 'Unknown key "limt". Did you mean "limit"?' },
    ],
    [{ query: 'a', engines: ['nope'] }, { code: 'bad_request' }],
    [{ query: 7 }, { code: 'bad_request' }],
    ['', { code: 'bad_request', message: '"query" is missing.' }],
    ['{"query":', { code: 'bad_request' }],
    ['[]', { code: 'bad_request' }],
    [{ query: 'a'.repeat(2e6) }, { code: 'too_large' }],
  ])('gets an error for bad request %#', async (body, error) =>
    expect((await sendQuery(body)).error).toMatchObject(error),
  );

  test("crashes no actor with random bytes, and receives every actor's status", async () => {
    const listPids = async () => (await cluster.client.status(1500)).map(({ pid }) => pid);
    const before = await listPids();
    const samples = await fc.sample(fc.tuple(fc.constantFrom(0x81, 0xde, 0xdf, 0x7b), fc.uint8Array()), {
      seed: 7,
      numRuns: 300,
    });
    for (const [first, rest] of samples) {
      const { data } = await nats.request('kachi.query', Uint8Array.of(first, ...rest), { timeout: 10_000 });
      expect(Buffer.from(data).toString()).toContain('bad_request');
    }
    const seen = new Map();
    nats.subscribe('kachi.status.>', { callback: (_, message) => seen.set(message.subject, message.json()) });
    await expect
      .poll(() =>
        [...seen.values()]
          .map(({ kind }) => kind)
          .filter((kind) => kind !== 'alerts' && kind !== 'verifier')
          .sort(),
      )
      .toEqual(['broker', 'domain', 'domain', 'gateway', 'shard', 'shard']);
    for (const [subject, { kind, id, machine, state }] of seen) {
      expect([subject, typeof machine, typeof state]).toEqual([`kachi.status.${kind}.${id}`, 'string', 'string']);
    }
    expect(await listPids()).toEqual(before);
  });

  test('cannot write, even through a reply subject', async () => {
    const client = await connect(cluster.info);
    await expect(client.removePages({ target: 'birds.example' })).rejects.toMatchObject({ code: 'denied' });
    nats.publish('kachi.query', '{"query":"nest"}', { reply: '$JS.API.STREAM.DELETE.KV_kachi-state' });
    const operator = await connectRaw({
      servers: cluster.info.nats,
      user: 'operator',
      pass: cluster.operatorConnection.password,
    });
    const importSubscription = operator.subscribe('kachi.import');
    await operator.flush();
    nats.publish('kachi.query', '{"query":"nest"}', { reply: 'kachi.import' });
    expect((await client.search('nest')).total).toBe(2);
    await operator.flush();
    expect(importSubscription.getReceived()).toBe(0);
    await Promise.all([client.close(), operator.close()]);
    await expect(connect({ nats: cluster.info.nats })).rejects.toMatchObject({ code: 'denied' });
    expect(statSync(join(cluster.dataDirectory, 'cluster.json')).mode & 0o077).toBe(0);
  });

  test("a page's text is escaped in the results page and in the terminal", async () => {
    const html = await (
      await fetch(`${cluster.info.http}/search?q=${encodeURIComponent('hostile | "<script>"')}`)
    ).text();
    expect(html).toContain('&lt;script&gt;alert(1)');
    expect(html).not.toMatch(/<script>alert|<img src=x|<b>/);
    const { stdout } = await runKachi(cluster.directory, 'search', 'hostile');
    expect(stdout).toContain('<script>');
    expect(stdout).not.toContain('\x1b');
  });

  test('HTTP and the command line return the same hits', async () => {
    const post = (body) => fetch(`${cluster.info.http}/api/query`, { method: 'POST', body: JSON.stringify(body) });
    const { hits } = await sendQuery({ query: 'nest -crow' });
    expect((await (await post({ query: 'nest -crow' })).json()).hits).toEqual(hits);
    expect((await runKachiJson(cluster.directory, 'search', 'nest', '-crow')).hits).toEqual(hits);
    expect((await post({ query: '(' })).status).toBe(400);
    const reboundResponse = await new Promise((resolve) =>
      get(`${cluster.info.http}/search?q=nest`, { headers: { host: 'evil.example' } }, resolve),
    );
    expect(reboundResponse.resume().statusCode).toBe(403);
  });

  test('a verified page on which most hits are dropped has a next page, which skips no hit', async () => {
    const isLive = (number) => number < 3 || number >= 90;
    const paths = Array.from({ length: 105 }, (_, number) => `/${number}`);
    const routes = paths.map((path, number) => [
      path,
      isLive(number) ? renderPage('Magpie', PAGES[0].text) : { status: 410 },
    ]);
    const { origin } = await serveSite(Object.fromEntries(routes), '127.0.7.1');
    engineUrls = paths.map((path) => origin + path);
    const replies = [];
    for (const offset of [0, 10, 20]) {
      replies.push(
        await cluster.client.queryAsOperator({ query: 'magpie', engines: ['searxng'], verify: true, offset }),
      );
    }
    expect(replies.map(({ hits, hasMore }) => [hits.length, hasMore])).toEqual([
      [3, true],
      [10, true],
      [5, false],
    ]);
    expect(replies.flatMap(({ hits }) => hits.map(({ url }) => url))).toEqual(
      engineUrls.filter((_, number) => isLive(number)),
    );
  });

  test('a continued search omits a page that has since been removed', async () => {
    const url = 'https://egrets.example/';
    await cluster.client.importPages({ pages: [{ url, text: 'egret' }] });
    engineUrls = [];
    const request = { query: 'egret', engines: ['local', 'searxng'] };
    const { hits, searchId } = await cluster.client.queryAsOperator(request);
    expect(hits).toMatchObject([{ url }]);
    await cluster.client.removePages({ target: 'egrets.example' });
    await expect.poll(async () => (await sendQuery({ query: 'egret' })).total).toBe(0);
    expect((await cluster.client.queryAsOperator({ ...request, searchId })).hits).toEqual([]);
  });

  test("verification uses a site's credentials only for private hits, and not across a redirect to an unreadable page", async () => {
    const importPage = (path, collection) =>
      cluster.client.importPages({ pages: [{ url: intranet.origin + path, text: 'heron', collection }] });
    await importPage('/open', 'default');
    await importPage('/closed', 'private');
    await importPage('/moved', 'private');
    const request = { query: 'heron -url:seed', verify: true, collections: ['default', 'private'] };
    const { hits } = await cluster.client.queryAsOperator(request);
    const states = hits.map(({ url, verified }) => [new URL(url).pathname, verified]);
    expect(Object.fromEntries(states)).toEqual({ '/open': false, '/closed': true, '/moved': false });
  });

  test('gets a partial reply that names an unresponsive shard', async () => {
    const shard = (await cluster.client.status(1500)).find(({ kind, shard }) => kind === 'shard' && shard === 1);
    process.kill(shard.pid, 'SIGSTOP');
    const reply = await sendQuery({ query: 'magpie' }).finally(() => process.kill(shard.pid, 'SIGCONT'));
    expect(reply).toMatchObject({ partial: true, totalExact: false, missing: [{ name: 'shard 1' }] });
    await expect.poll(() => sendQuery({ query: 'magpie' })).toMatchObject({ partial: false, total: 3 });
  });
});

test('1 and 3 shards give the same ranking, and paging neither repeats nor skips a hit', async () => {
  const random = createSeededRandom(8);
  const pages = Array.from({ length: 3000 }, (_, number) => createRandomPage(random, number));
  const queries = await fc.sample(queryArbitrary, { seed: 9, numRuns: 60 });
  const rankings = [];
  for (const shards of [1, 3]) {
    const { client, stop } = await startCluster({ index: { shards } });
    await client.importPages({ pages: pages.slice(0, 2000) });
    // Fills the broker's statistics cache, which the next import makes stale.
    await Promise.all(queries.map(({ text }) => client.search(text, { match: 'all' })));
    await client.importPages({ pages: pages.slice(2000) });
    const ranking = [];
    for (const { text, isMatch } of queries) {
      const { hits, total } = await client.search(text, { match: 'all', limit: 20, count: true });
      expect(total, text).toBe(pages.filter(isMatch).length);
      expect((await client.search(text, { match: 'all', offset: 10 })).hits, text).toEqual(hits.slice(10));
      ranking.push(hits);
    }
    const sentence = await client.search('zax zbx zfx zkx zqx', { match: 'any', limit: 120 });
    rankings.push([...ranking, sentence.hits]);
    await stop();
  }
  expect(rankings[0].flat().length).toBeGreaterThan(600);
  expect(rankings[1]).toEqual(rankings[0]);
});

test("no page or reply is lost to a NATS server's 1 MiB limit", async () => {
  const server = await startNats();
  const { client } = await startCluster({ nats: { servers: [server], prefix: 'other' } });
  const random = createSeededRandom(10);
  const hugePage = {
    url: 'http://a.example/huge',
    text: `${Array.from({ length: 300_000 }, () => random().toString(36).slice(2, 9)).join(' ')} needle`,
  };
  const longUrlPages = Array.from({ length: 1000 }, (_, number) => ({
    url: `http://a.example/${number}/${'x'.repeat(3000)}`,
    text: 'wide',
  }));
  await client.importPages({ pages: [hugePage, ...longUrlPages] });
  expect((await client.search('needle')).hits).toMatchObject([
    { url: hugePage.url, snippet: expect.stringContaining('needle') },
  ]);

  const nats = await connectRaw({ servers: server });
  const truncatedReply = (
    await nats.request('other.query', '{"query":"wide","limit":1000}', { timeout: 20_000 })
  ).json();
  await nats.close();
  expect(truncatedReply.nextOffset).toBe(truncatedReply.hits.length);
  expect(new Set((await client.search('wide', { limit: 1000 })).hits.map(({ url }) => url)).size).toBe(1000);
});
