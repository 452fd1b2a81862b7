import { execFileSync, spawnSync } from 'node:child_process';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { load } from 'cheerio';
import { beforeAll, describe, expect, test } from 'vitest';
import { API } from '../../../protocol/messages/api.ts';
import { getSignInLink } from '../../support/browser.ts';
import { KACHI_BIN, spawnKachi, startCluster } from '../../support/cluster.ts';
import { HOSTILE_TITLE, PAGES, sendRequest } from '../../support/gateway.ts';
import { waitUntil } from '../../support/wait.ts';

let cluster;
let operatorHeaders;
let emptyHomePage;
const requestPath = (path, options) => sendRequest(cluster.info.http + path, options);
const requestJson = async (path, options) => JSON.parse((await requestPath(path, options)).body);
const querySearxng = (fields) => requestJson(`/search?${new URLSearchParams({ format: 'json', ...fields })}`);

beforeAll(async () => {
  cluster = await startCluster({
    index: { shards: 2 },

    http: {
      hosts: ['Search.Example'],
      limits: { requests: 20, verifications: 1 },
    },
  });
  operatorHeaders = { authorization: `Bearer ${new URL(getSignInLink(cluster)).searchParams.get('token')}` };
  await waitUntil(async () => (await requestPath('/readyz')).status === 200);
  emptyHomePage = (await requestPath('/')).body;
  await cluster.client.importPages({ pages: PAGES });
});

test('the home page of an empty cluster suggests `kachi crawl`', async () => {
  expect(emptyHomePage).toContain('kachi crawl');
  await expect.poll(async () => (await requestPath('/')).body).not.toContain('kachi crawl');
});

describe("SearXNG's API", () => {
  test("answers Open WebUI's request, with scores that preserve the ranking", async () => {
    const fields =
      'format=json&pageno=1&safesearch=1&language=en-US&time_range=&categories=&theme=simple&image_proxy=0';
    const reply = await requestJson(`/search?q=magpie&${fields}`, { headers: { accept: 'text/html' } });
    expect(reply).toMatchObject({
      query: 'magpie',
      answers: [],
      infoboxes: [],
      suggestions: [],
      unresponsive_engines: [],
    });
    const { hits } = await cluster.client.search('magpie');
    expect(hits).toHaveLength(3);
    expect(reply.results.toReversed().sort((a, b) => b.score - a.score)).toMatchObject(
      hits.map(({ url, title, snippet }) => ({
        url,
        title,
        content: snippet,
        engines: ['local'],
        category: 'general',
      })),
    );
  });

  test.each([
    ['/?q=domed&format=json&language=en&engines=google', undefined],
    ['//search?q=domed&format=json', ''],
    ['/search', 'q=domed&format=json'],
    ['/search?q=%22domed+(&format=json', undefined],
  ])('accepts %s', async (path, body) =>
    expect((await requestJson(path, { body })).results).toMatchObject([{ title: 'Magpie' }]),
  );

  test('supports paging, a site filter and spelling corrections', async () => {
    const pages = await Promise.all([1, 2, 3, 4].map((pageno) => querySearxng({ q: 'eggs', pageno })));
    expect(pages.map(({ results }) => results.length)).toEqual([10, 10, 5, 0]);
    expect(new Set(pages.flatMap(({ results }) => results.map(({ url }) => url))).size).toBe(25);
    expect((await querySearxng({ q: 'where is the magpie?', site: 'ko.example' })).results).toMatchObject([
      { title: '까치' },
    ]);
    expect((await querySearxng({ q: 'magpei' })).corrections).toEqual(['magpie']);
  });

  test.each([
    ['format=json', 400, 'No query'],
    ['format=json&q=a&pageno=0', 400, '"pageno" must be a whole number'],
    ['format=json&q=a&time_range=decade', 400, '"time_range" must be'],
    ['format=yaml&q=a', 403, '"format" must be'],
  ])('rejects %s', async (fields, status, message) => {
    const response = await requestPath(`/search?${fields}`);
    expect([response.status, JSON.parse(response.body).error]).toEqual([status, expect.stringContaining(message)]);
  });
});

test('the OpenSearch description has working feed and suggestion templates', async () => {
  const description = load((await requestPath('/opensearch.xml')).body, { xml: true });
  const fetchTemplate = async (type, terms) => {
    const template = description(`Url[type="application/${type}"]`).attr('template');
    return (await sendRequest(template.replace('{searchTerms}', terms).replace(/\{\w+\?\}/g, ''))).body;
  };
  expect(JSON.parse(await fetchTemplate('x-suggestions+json', 'magp'))).toEqual(['magp', ['magpie']]);
  const atom = await fetchTemplate('atom+xml', 'hostile');
  expect(load(atom, { xml: true })('entry > title').text()).toContain(HOSTILE_TITLE.slice(0, 36));
  const rss = await fetchTemplate('rss+xml', 'hostile');
  expect(load(rss, { xml: true })('item > description').text()).toContain('&lt;img src=x');
  expect(atom + rss).not.toMatch(/<script|<img|[^\P{Cc}\n]|\uffff/u);
});

test('OpenAPI lists every method, and its operator methods need the token', async () => {
  const { paths } = await requestJson('/openapi.json');
  expect(Object.keys(paths)).toEqual([...Object.keys(API), 'status'].map((name) => `/api/${name}`));
  expect(paths['/api/query'].post.requestBody.content['application/json'].schema.required).toEqual(['query']);
  for (const [name, { access }] of Object.entries(API)) {
    const needsOperator = access !== 'public' || name === 'overview';
    expect(paths[`/api/${name}`].post.security[0], name).toEqual(needsOperator ? { operator: [] } : {});
    expect((await requestPath(`/api/${name}`, { body: '{"wrong":1}' })).status, name).toBe(needsOperator ? 401 : 400);
  }
  const body = JSON.stringify({ pages: [{ url: 'https://new.example/', text: 'fledgling' }] });
  expect((await requestPath('/api/importPages', { body, headers: { authorization: 'Bearer wrong' } })).status).toBe(
    401,
  );
  expect(await requestJson('/api/importPages', { body, headers: operatorHeaders })).toMatchObject({ indexed: 1 });
  expect((await requestJson('/api/status', { headers: operatorHeaders })).actors.map(({ kind }) => kind)).toContain(
    'shard',
  );
  expect([
    (await requestPath('/api/constructor', { body: '' })).status,
    (await requestPath('/api/query')).status,
  ]).toEqual([404, 405]);
});

describe('security', () => {
  test.each([
    ...['/cluster', '/cluster/site', '/cluster/explain', '/deadlinks', '/api/status'].map((path) => ['GET', path]),
    ...['', '/pause', '/resume', '/recrawl', '/remove'].map((action) => ['POST', `/cluster${action}`]),
    ...['/deadlinks', '/directory', '/directory/refresh', '/directory/remove', '/alerts/remove'].map((path) => [
      'POST',
      path,
    ]),
  ])('%s %s needs the operator', async (method, path) =>
    expect((await requestPath(path, { method })).status).toBe(401),
  );

  test('the sign-in link sets a session cookie, which cross-site requests cannot use', async () => {
    const { status, headers } = await sendRequest(`${getSignInLink(cluster)}&next=//evil.example`);
    expect([status, headers.location]).toEqual([303, '/cluster']);
    expect(headers['set-cookie'][0]).toMatch(/HttpOnly.*SameSite=Lax/);
    const [cookie] = headers['set-cookie'][0].split(';');
    const getOverviewStatus = async (extraHeaders) =>
      (await requestPath('/api/overview', { body: '', headers: { cookie, ...extraHeaders } })).status;
    expect(await getOverviewStatus({ origin: cluster.info.http })).toBe(200);
    expect(await getOverviewStatus({ cookie: cookie.replace('=', '=9') })).toBe(401);
    for (const origin of ['https://evil.example', 'http://127.0.0.1:1', 'null'])
      expect(await getOverviewStatus({ origin })).toBe(403);
    expect(await getOverviewStatus({ 'sec-fetch-site': 'same-site' })).toBe(403);
    expect((await requestPath('/signin?token=wrong')).status).toBe(401);
  });

  test.each([
    [{ host: 'evil.example' }, 403],
    [{ host: 'localhost.evil.example' }, 403],
    [{ host: 'search.example:8080' }, 200],
    [{ host: 'host.docker.internal:7700' }, 200],
    [{ 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': 'script' }, 403],
    [{ 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': 'document' }, 200],
  ])('a search with %j gets %i', async (headers, status) => {
    const response = await requestPath('/search?q=nest', { headers });
    expect([response.status, response.body.includes('birds.example')]).toEqual([status, status === 200]);
    expect(response.headers['content-security-policy']).toContain("default-src 'none'");
  });

  test('the verification rate limit also applies to local requests', async () => {
    const verify = () => requestPath('/api/query', { body: '{"query":"nowhere","verify":true}' });
    expect((await verify()).status).toBe(200);
    expect(await verify()).toMatchObject({ status: 429, headers: { 'retry-after': expect.stringMatching(/^\d+$/) } });
  });

  test.each([{}, { 'transfer-encoding': 'chunked' }])('an oversized body is rejected, with %j', async (headers) =>
    expect((await requestPath('/api/query', { headers, body: ' '.repeat(70_000) })).status).toBe(413),
  );

  test('visitors cannot subscribe unless alerts.visitors is set', async () => {
    expect((await requestPath('/alerts')).body).not.toContain('type="email"');
    expect((await requestPath('/alerts', { body: 'query=nest&email=a@birds.example' })).status).toBe(403);
  });
});

describe('monitoring', () => {
  test('metrics include domain and machine labels only with the operator token', async () => {
    await expect.poll(async () => (await requestPath('/metrics')).body).toMatch(/^kachi_documents (29|30)$/m);
    expect((await requestPath('/metrics')).body).not.toMatch(/example|127\.0|machine=/);
    expect((await requestPath('/metrics', { headers: operatorHeaders })).body).toMatch(
      /kachi_actor_documents\{kind="shard"/,
    );
    expect([(await requestPath('/healthz')).status, (await requestPath('/readyz')).status]).toEqual([200, 200]);
  });

  test.each([
    { 'x-forwarded-for': '192.0.2.9' },
    { 'x-real-ip': '192.0.2.9' },
    { forwarded: 'for=192.0.2.9' },
    { via: '1.1 proxy' },
    { host: 'search.example' },
    { host: '127.0.0.1:1' },
  ])('a request with %j counts as proxied, and is denied the metrics', async (headers) =>
    expect((await requestPath('/metrics', { headers })).status).toBe(401),
  );

  test.runIf(process.env.CI || !spawnSync('promtool', ['--version']).error)(
    'the metrics pass `promtool check metrics`',
    async () => {
      const input = (await requestPath('/metrics', { headers: operatorHeaders })).body;
      expect(spawnSync('promtool', ['check', 'metrics'], { input, encoding: 'utf8' })).toMatchObject({
        status: 0,
        stderr: '',
      });
    },
  );

  test('`status --follow` draws the charts and the actors', async () => {
    const { output, stop } = spawnKachi(cluster.directory, ['status', '--follow']);
    await expect.poll(() => output.stdout).toMatch(/Crawl rate +▁.*shard 0 of 2/s);
    expect((await stop('SIGINT')).status).toBe(0);
  });
});

const MCP_TRANSPORTS = {
  HTTP: () => new StreamableHTTPClientTransport(new URL('/mcp', cluster.info.http)),
  stdio: () =>
    new StdioClientTransport({ command: process.execPath, args: [KACHI_BIN, 'mcp'], cwd: cluster.directory }),
};

test.each([
  ['HTTP', 'legacy'],
  ['HTTP', { pin: '2026-07-28' }],
  ['stdio', 'legacy'],
  ['stdio', { pin: '2026-07-28' }],
])("the MCP SDK's client searches and reads a page over %s, as %j", async (transport, mode) => {
  const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode } });
  await client.connect(MCP_TRANSPORTS[transport]());
  const call = (name, input) => client.callTool({ name, arguments: input });
  try {
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['search', 'read_page']);
    const [{ url }] = (await call('search', { query: 'domed' })).structuredContent.hits;
    expect((await call('read_page', { url })).content[0].text).toContain(PAGES[0].text);
    expect(await call('search', { query: 'nest | (' })).toMatchObject({ isError: true });
    expect(await call('read_page', { url: 'https://birds.example/dodo' })).toMatchObject({ isError: true });
  } finally {
    await client.close();
  }
});

test('`kachi mcp` answers a call that immediately precedes the end of its input', () => {
  const initializeParams = {
    protocolVersion: '2025-06-18',
    capabilities: {},
    clientInfo: { name: 'test', version: '1' },
  };
  const input = [
    { id: 1, method: 'initialize', params: initializeParams },
    { id: 2, method: 'tools/call', params: { name: 'search', arguments: { query: 'domed' } } },
  ].map((message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  const output = execFileSync(process.execPath, [KACHI_BIN, 'mcp'], { cwd: cluster.directory, input: input.join('') });
  expect(JSON.parse(String(output).split('\n')[1]).result.structuredContent.hits).toHaveLength(1);
});
