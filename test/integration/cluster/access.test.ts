import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { beforeAll, describe, expect, test } from 'vitest';
import { createApp } from '../../../actors/gateway/app.ts';
import { connect } from '../../../protocol/client.ts';
import { API } from '../../../protocol/messages/api.ts';
import { settingsSchema } from '../../../protocol/settings/schema.ts';
import { Bus } from '../../../protocol/transport/bus.ts';
import { toOperatorEndpoint } from '../../../protocol/transport/endpoint.ts';
import { runKachi, runKachiJson, startCluster } from '../../support/cluster.ts';
import { renderPage, serveSite } from '../../support/servers/site.ts';
import { registerCleanup } from '../../support/temporary.ts';

// Every URL, title, text and anchor of a private page matches this. A request matches it only if it names such a page.
const PRIVATE_MARKER = /zebra|얼룩말/i;
const PASSWORD = 'open sesame';
const PUBLIC_URL = 'http://shared.test/open';
const PRIVATE_URL = 'http://shared.test/secret';
const PRIVATE_PAGES = [
  { url: PRIVATE_URL, title: 'Zebratitle', text: 'magpie nest zebrafish zebrafish 얼룩말' },
  { url: 'http://shared.test/zebrapath', title: 'Zebratitle two', text: 'magpie nest zebrafish' },
  { url: 'http://zebrahost.test/', title: 'Zebratitle three', text: 'magpie nest zebrafish roost' },
];
/** Each matches a private page, or has a completion or correction from one of its words. */
const QUERIES = [
  'magpie',
  'zeb*',
  'zebrafish',
  'zebrafihs',
  'magpie | roost',
  'collection:payroll',
  `link:${PUBLIC_URL}`,
];
/** Scores depend on statistics over all collections, as docs/access.md explains. The last two differ in every run. */
const UNSTABLE_FIELDS = new Set(['score', 'normalised', 'explanation', 'refreshedAt', 'searchId']);

let cluster;
let intranet;
let publicSite;
/** The keys of callers without access to the private pages. `revoked` had access before its revocation. */
let keys;
let readerKey;
let queryBus;
/** By caller, the public replies from before the private pages were stored. */
const baselines = {};

/** For each public method whose scope is `collections`: requests whose replies differ for a reader of the private pages. */
const getPublicRequests = () => ({
  query: QUERIES.flatMap((query) => [
    { query, count: true, sites: 10, explain: true },
    { query, collections: ['payroll', 'private'] },
    { query, verify: true, filter: `site:${intranet.host}` },
  ]),
  complete: [{ query: 'zeb' }, { query: 'magpie z' }, { query: '얼' }],
  similar: [{ url: PUBLIC_URL }, { url: PRIVATE_URL }],
  readPage: [{ url: PRIVATE_URL }, { url: `${intranet.origin}/` }],
  backlinks: [{ target: PUBLIC_URL }, { target: 'shared.test' }],
  whatsNew: [{ site: 'shared.test' }, { site: intranet.host }],
  listCollections: [{}],
  listSubjects: [{}],
  showSubject: [{ path: 'Birds' }],
});
/** A subject has only public pages for every caller, and the list of collections names no page. */
const METHODS_WITHOUT_PRIVATE_PAGES = ['listSubjects', 'showSubject', 'listCollections'];

const toOutcome = (promise) => promise.catch((error) => ({ error: error.toJSON() }));
const omitUnstableFields = (value) =>
  JSON.parse(JSON.stringify(value, (name, field) => (UNSTABLE_FIELDS.has(name) ? undefined : field)));

/** The reply or error of each request of `getPublicRequests`, by method. */
async function sendPublicRequests(key) {
  const replies = {};
  for (const [method, requests] of Object.entries(getPublicRequests()))
    replies[method] = await Promise.all(
      requests.map((request) => toOutcome(queryBus.request(API[method], { ...request, key }))),
    );
  return replies;
}

/** Removes the query words that a reply echoes from its request. */
const removeEchoes = (text) => text.replace(/zebrafi(?:sh|hs)/gi, '');
const createAuthHeaders = (key) => (key ? { authorization: `Bearer ${key}` } : {});

beforeAll(async () => {
  const expectedHeader = `Basic ${Buffer.from(`kachi:${PASSWORD}`).toString('base64')}`;
  const requirePassword = (body) => (request, response) =>
    request.headers.authorization === expectedHeader
      ? response.writeHead(200, { 'content-type': 'text/html' }).end(body)
      : response.writeHead(401).end();
  intranet = await serveSite({
    '/': requirePassword(renderPage('Zebratitle home', 'magpie zebrafish', ['/zebrapath'])),
    '/zebrapath': requirePassword(
      `${renderPage('Zebratitle inner', 'magpie nest')}<a href="${PUBLIC_URL}">zebraanchor</a>`,
    ),
  });
  publicSite = await serveSite({ '/': renderPage('Open house', 'magpie nest', [PUBLIC_URL]) }, '127.0.0.2');
  cluster = await startCluster({
    index: { shards: 2 },
    collections: { payroll: { access: 'private' }, legal: { access: 'private' } },
    crawl: { delay: 0, processes: 2 },
    alerts: { visitors: true },
    http: { limits: { requests: 0, verifications: 0, subscriptions: 0 } },
  });
  const { client } = cluster;
  queryBus = await Bus.connect(cluster.info);
  registerCleanup(() => queryBus.close());
  const createKey = async (name, collections) => (await client.createKey({ name, collections })).key;
  keys = { anonymous: undefined, otherCollection: await createKey('lawyer', ['legal']) };
  readerKey = await createKey('인사팀', ['payroll', 'private']);

  await client.importPages({ pages: [{ url: PUBLIC_URL, title: 'Open', text: 'magpie nest' }] });
  await client.crawl({ sites: [{ seed: publicSite.origin }] });
  await client.addSubject({ path: 'Birds', query: 'magpie' });
  for (const [caller, key] of Object.entries(keys)) baselines[caller] = await sendPublicRequests(key);

  await client.importPages({ pages: PRIVATE_PAGES, collection: 'payroll' });
  await client.crawl({ sites: [{ seed: intranet.origin, auth: { user: 'kachi', password: PASSWORD } }] });
  await client.refreshSubjects({});
  keys.revoked = await createKey('former', ['payroll', 'private']);
  expect(JSON.stringify(await queryBus.request(API.query, { query: 'magpie', key: keys.revoked }))).toMatch(
    PRIVATE_MARKER,
  );
  await client.revokeKey({ name: 'former' });
});

describe('over NATS', () => {
  const publicMethods = Object.keys(API).filter((method) => API[method].access === 'public');

  test('every public endpoint declares its scope, and each that reads pages has requests in this test', () => {
    expect(publicMethods.filter((method) => !['collections', 'cluster'].includes(API[method].scope))).toEqual([]);
    const readingMethods = publicMethods.filter((method) => API[method].scope === 'collections');
    expect(readingMethods.sort()).toEqual(Object.keys(getPublicRequests()).sort());
  });

  test('each endpoint returns private pages to a key for their collections', async () => {
    for (const [method, replies] of Object.entries(await sendPublicRequests(readerKey)))
      expect(PRIVATE_MARKER.test(JSON.stringify(replies)), method).toBe(
        !METHODS_WITHOUT_PRIVATE_PAGES.includes(method),
      );
  });

  test.each(['anonymous', 'otherCollection'])('private pages change no reply to the caller %s', async (caller) => {
    const requestCount = intranet.requests.length;
    expect(omitUnstableFields(await sendPublicRequests(keys[caller]))).toEqual(omitUnstableFields(baselines[caller]));
    expect(intranet.requests.slice(requestCount)).toEqual([]);
    for (const method of publicMethods.filter((name) => API[name].scope === 'cluster'))
      expect(JSON.stringify(await queryBus.request(API[method], { key: keys[caller] }))).not.toMatch(PRIVATE_MARKER);
  });

  test('a revoked, mistyped or empty key is denied at every public endpoint', async () => {
    const requests = getPublicRequests();
    for (const key of [keys.revoked, `${readerKey}x`, 'wrong', ''])
      for (const method of publicMethods)
        await expect(queryBus.request(API[method], { ...requests[method]?.[0], key })).rejects.toMatchObject({
          code: 'denied',
        });
  });

  test('the query user is denied every operator endpoint, even with a key', async () => {
    for (const endpoint of Object.values(API)) {
      const restricted = endpoint.access === 'public' ? toOperatorEndpoint(endpoint) : endpoint;
      await expect(queryBus.request(restricted, { key: readerKey })).rejects.toMatchObject({ code: 'denied' });
    }
  });

  test("the query user reads no private text in status messages, or in other clients' replies", async () => {
    const observed = [];
    const subscriptions = ['_INBOX.>', 'kachi.status.>'].map((subject) =>
      queryBus.nats.subscribe(subject, {
        callback: (_, message) => observed.push(Buffer.from(message.data).toString()),
      }),
    );
    await queryBus.flush();
    const reader = await connect({ ...cluster.info, key: readerKey });
    const operator = await connect({ ...cluster.operatorConnection, privateInbox: false });
    expect(JSON.stringify(await reader.search('magpie'))).toMatch(PRIVATE_MARKER);
    expect(JSON.stringify(await operator.storedPages({ site: 'shared.test' }))).toMatch(PRIVATE_MARKER);
    expect(JSON.stringify(await reader.status())).toContain('127.0.0.2');
    await Promise.all([reader.close(), operator.close(), queryBus.flush()]);
    for (const subscription of subscriptions) subscription.unsubscribe();
    expect(observed.length).toBeGreaterThan(2);
    expect(observed.join()).not.toMatch(PRIVATE_MARKER);
  });
});

describe('over HTTP', () => {
  /** Each route of the gateway, with every form that could make it read a private page. */
  function listHttpRequests() {
    const { routes } = createApp({ settings: settingsSchema.parse({}) });
    const forms = [
      { q: 'magpie', url: PRIVATE_URL, site: 'shared.test', target: PUBLIC_URL, path: 'Birds' },
      { q: 'zebr', url: PUBLIC_URL, site: intranet.host, target: 'shared.test', collection: 'payroll' },
    ].flatMap((form) => ['html', 'json', 'atom'].map((format) => new URLSearchParams({ ...form, format })));
    const pageRequests = routes
      .filter(({ path }) => !['/*', '/api/:name', '/mcp'].includes(path))
      .flatMap(({ method, path }) =>
        forms.map((form) => (method === 'POST' ? { method, path, body: form } : { path: `${path}?${form}` })),
      );
    const apiRequests = Object.keys(API).flatMap((name) =>
      (getPublicRequests()[name] ?? [{ site: 'shared.test' }, { query: 'magpie' }, {}]).map((request) => ({
        method: 'POST',
        path: `/api/${name}`,
        type: 'application/json',
        body: JSON.stringify(request),
      })),
    );
    return [...pageRequests, ...apiRequests];
  }

  async function sendHttpRequests(key) {
    const responses = [];
    for (const { path, type, ...options } of listHttpRequests()) {
      const headers = { ...createAuthHeaders(key), ...(type && { 'content-type': type }) };
      const response = await fetch(cluster.info.http + path, { ...options, headers, redirect: 'manual' });
      responses.push({ route: path.split('?')[0], status: response.status, text: removeEchoes(await response.text()) });
    }
    return responses;
  }

  const listLeakingRoutes = (responses) => [
    ...new Set(responses.filter(({ text }) => PRIVATE_MARKER.test(text)).map(({ route }) => route)),
  ];

  test('the routes return private pages to a key for their collections', async () => {
    expect(listLeakingRoutes(await sendHttpRequests(readerKey))).toEqual(
      expect.arrayContaining(['/search', '/autocompleter', '/copy', '/similar', '/backlinks', '/new', '/api/query']),
    );
  });

  test.each(['anonymous', 'otherCollection', 'revoked'])(
    'no route leaks private text to the caller %s',
    async (caller) => {
      const requestCount = intranet.requests.length;
      const responses = await sendHttpRequests(keys[caller]);
      expect(listLeakingRoutes(responses)).toEqual([]);
      expect(intranet.requests.slice(requestCount)).toEqual([]);
      const searchStatuses = responses
        .filter(({ route }) => ['/search', '/api/query'].includes(route))
        .map(({ status }) => status);
      expect(searchStatuses.every((status) => status === 401)).toBe(caller === 'revoked');
    },
  );

  test('the home page counts only the pages that the caller may read', async () => {
    const readHomePage = async (key) => (await fetch(cluster.info.http, { headers: createAuthHeaders(key) })).text();
    expect(await readHomePage(keys.anonymous)).toContain('Search 2 pages');
    expect(await readHomePage(readerKey)).toContain('Search 7 pages');
  });

  /** The results of every MCP tool, by name. */
  async function callMcpTools(key) {
    const inputs = { search: { query: 'magpie' }, read_page: { url: PRIVATE_URL } };
    const client = new Client({ name: 'test', version: '1' });
    const options = { requestInit: { headers: createAuthHeaders(key) } };
    await client.connect(new StreamableHTTPClientTransport(new URL('/mcp', cluster.info.http), options));
    try {
      const { tools } = await client.listTools();
      expect(tools.map(({ name }) => name)).toEqual(Object.keys(inputs));
      const results = await Promise.all(tools.map(({ name }) => client.callTool({ name, arguments: inputs[name] })));
      return results.map((result) => PRIVATE_MARKER.test(JSON.stringify(result)));
    } finally {
      await client.close();
    }
  }

  test('each MCP tool shows private pages only to a key for their collections', async () => {
    expect(await callMcpTools(readerKey)).toEqual([true, true]);
    expect(await callMcpTools(keys.anonymous)).toEqual([false, false]);
    expect(await callMcpTools(keys.otherCollection)).toEqual([false, false]);
    await expect(callMcpTools(keys.revoked)).rejects.toThrow(/"denied"/);
  });
});

describe('on the command line', () => {
  test('a command reads every collection, or those of --key', async () => {
    const countHits = async (...args) => (await runKachiJson(cluster.directory, 'search', 'magpie', ...args)).total;
    const { nats, user, password } = cluster.info;
    const asQueryUser = ['--server', nats.replace('//', `//${user}:${password}@`)];
    expect(await Promise.all([countHits(), countHits('--collection', 'payroll'), countHits(...asQueryUser)])).toEqual([
      7, 3, 2,
    ]);
    const created = await runKachiJson(cluster.directory, 'key', 'create', 'clerk', '--collections', 'private');
    expect(created).toEqual({ name: 'clerk', key: expect.any(String), collections: ['private'] });
    expect(await countHits(...asQueryUser, '--key', created.key)).toBe(4);
    const { stdout } = await runKachi(cluster.directory, 'key', 'list');
    expect(stdout).toMatch(/clerk +private/);
    expect(stdout).not.toContain(created.key);
  });

  test('an undeclared collection and a duplicate key name are rejected', async () => {
    const { client } = cluster;
    await expect(client.createKey({ name: 'x', collections: ['payrol'] })).rejects.toThrow(/no collection "payrol"/);
    await expect(client.createKey({ name: 'lawyer', collections: [] })).rejects.toThrow(/exists/);
    await expect(client.importPages({ pages: [], collection: 'payrol' })).rejects.toThrow(/no collection "payrol"/);
  });

  test('an import that names no collection leaves a stored page private, and one that names default publishes it', async () => {
    const pages = [{ url: PRIVATE_URL, text: 'revised' }];
    const readAnonymously = () => toOutcome(queryBus.request(API.readPage, { url: PRIVATE_URL }));
    await cluster.client.importPages({ pages });
    expect(await readAnonymously()).toMatchObject({ error: { code: 'not_found' } });
    await cluster.client.importPages({ pages, collection: 'default' });
    expect(await readAnonymously()).toMatchObject({ text: 'revised', collection: 'default' });
  });
});
