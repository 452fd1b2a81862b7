import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createSecureServer } from 'node:http2';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { parsePdf } from '../../../actors/common/document/pdf/parser.ts';
import { isAllowedAddress } from '../../../actors/common/http/address-guard.ts';
import { resolveHost } from '../../../actors/common/http/dns.ts';
import { Fetcher } from '../../../actors/common/http/fetcher.ts';
import { fetchWithRedirects } from '../../../actors/common/http/redirects.ts';
import { RobotsCache } from '../../../actors/common/robots/cache.ts';
import { getSite, getUrlDomain } from '../../../actors/common/url/domains.ts';
import { normaliseUrl } from '../../../actors/common/url/urls.ts';
import { HostRateLimiter } from '../../../actors/domain/fetch/host-rate-limiter.ts';
import { createPdf } from '../../support/generators/pdf.js';
import { serveSite } from '../../support/servers/site.ts';
import { createTempDirectory, registerCleanup } from '../../support/temporary.ts';

const directory = createTempDirectory();
const fetcher = new Fetcher();
registerCleanup(() => fetcher.close());
const fetchPath = ({ origin }, path, options) =>
  fetcher.fetch({ url: origin + path, addressPolicy: { origins: new Set([origin]), ranges: [] }, ...options });

test('URL normalisation is idempotent', async () => {
  const unit = fc.constantFrom(...'/.%?#&=2eE41 한\\', '%2e', '%34', '%25', '%7e', '%ff');
  const property = fc.property(fc.string({ unit }), (path) => {
    const once = normaliseUrl(`http://a.example/${path}`);
    expect(normaliseUrl(once)).toBe(once);
  });
  await fc.assert(property, { seed: 6, numRuns: 5000 });
});

test.each([
  ['https://www.snu.ac.kr/', 'snu.ac.kr', 'snu.ac.kr'],
  ['https://docs.example.org:8443/', 'example.org', 'docs.example.org:8443'],
  ['https://someone.github.io/', 'someone.github.io', 'someone.github.io'],
  ['http://127.0.0.9:81/', '127.0.0.9', '127.0.0.9:81'],
  ['http://localhost/', 'localhost', 'localhost'],
])('%s has the domain %s and the site %s', (url, domain, site) =>
  expect([getUrlDomain(url), getSite(url)]).toEqual([domain, site]),
);

test.each([
  '127.0.0.1',
  '0.0.0.0',
  '10.1.2.3',
  '172.16.0.1',
  '192.168.1.1',
  '169.254.1.1',
  '100.64.0.1',
  '::1',
  '::',
  'fe80::1',
  'fd00::1',
  '::ffff:127.0.0.1',
  '::10.0.0.1',
  '64:ff9b::10.0.0.1',
])('%s is private', (address) => expect(isAllowedAddress(address, ['127.0.3.0/24'])).toBe(false));

test.each(['1.2.3.4', '2600::1', '64:ff9b::1.2.3.4', '127.0.3.9'])('%s is allowed', (address) => {
  expect(isAllowedAddress(address, ['127.0.3.0/24'])).toBe(true);
});

test('a private address is blocked, by host name or IP literal, unless the policy has its origin or range', async () => {
  const site = await serveSite({ '/': 'hello' });
  const addressPolicy = { origins: new Set(['http://127.0.0.1:1']), ranges: [] };
  for (const url of [`${site.origin}/`, `${site.origin.replace('127.0.0.1', 'localhost')}/`]) {
    await expect(fetcher.fetch({ url, addressPolicy })).rejects.toThrow('private address');
  }
  expect(site.requests).toEqual([]);
  expect(
    (await fetcher.fetch({ url: `${site.origin}/`, addressPolicy: { ...addressPolicy, ranges: ['127.0.0.0/30'] } }))
      .status,
  ).toBe(200);
  await expect(fetcher.fetch({ url: `${site.origin}/`, addressPolicy })).rejects.toThrow('private address');
});

test('a body is decompressed, truncated at maxBytes before or after decompression, and aborted at timeoutMs', async () => {
  const createGzipRoute = (text) => ({ headers: { 'content-encoding': 'gzip' }, body: gzipSync(text) });
  const streamPeriodically = (ms, text) => (_, response) => {
    const timer = setInterval(() => response.write(text), ms);
    response.on('close', () => clearInterval(timer));
  };
  const site = await serveSite({
    '/ok': createGzipRoute('hello'),
    '/bomb': createGzipRoute('x'.repeat(2e6)),
    '/endless': streamPeriodically(1, 'x'.repeat(1e5)),
    '/slow': streamPeriodically(20, 'x'),
  });
  expect(String((await fetchPath(site, '/ok')).body)).toBe('hello');
  expect((await fetchPath(site, '/bomb', { maxBytes: 1e6 })).isTruncated).toBe(true);
  expect((await fetchPath(site, '/endless', { maxBytes: 1e6 })).isTruncated).toBe(true);
  await expect(fetchPath(site, '/slow', { timeoutMs: 200 })).rejects.toThrow('No full answer');
});

const createAddressPolicy = (...sites) => ({ origins: new Set(sites.map(({ origin }) => origin)), ranges: [] });

test('following redirects keeps cookies, sends custom headers only to their origin, and checks robots.txt at each hop', async () => {
  const other = await serveSite({ '/robots.txt': 'User-agent: *\nDisallow: /no', '/ok': 'there' }, '127.0.11.1');
  const createRedirect = (location, headers) => ({ status: 302, headers: { location, ...headers } });
  const site = await serveSite({
    '/a': (request, response) =>
      request.headers.cookie === 'k=a%20b' ? response.end('in') : response.writeHead(302, { location: '/b' }).end(),
    '/b': createRedirect('/a', { 'set-cookie': 'k=a%20b; Path=/' }),
    '/away': createRedirect(`${other.origin}/ok`, { 'set-cookie': 'k=1' }),
    '/forbidden': createRedirect(`${other.origin}/no`),
    '/loop': createRedirect('/loop'),
  });
  const get = (path, addressPolicy = createAddressPolicy(site, other)) =>
    fetchWithRedirects(
      { url: site.origin + path, addressPolicy, headers: { 'x-key': 'secret' } },
      (hop) => fetcher.fetch(hop),
      new RobotsCache(),
    );
  expect(String((await get('/a')).body)).toBe('in');
  expect((await get('/away')).url).toBe(`${other.origin}/ok`);
  await expect(get('/forbidden')).rejects.toThrow('robots.txt forbids');
  await expect(get('/away', createAddressPolicy(site))).rejects.toThrow('private address');
  await expect(get('/loop')).rejects.toThrow('More than 10 redirects');
  expect(other.paths()).toEqual(['/ok']);
  expect(other.requests.filter(({ headers }) => headers['x-key'] || headers.cookie)).toEqual([]);
});

test('a proxied request has the contact address, and is subject to the address guard', async () => {
  const [proxy, site] = await Promise.all([serveSite({ '*': 'by proxy' }), serveSite({})]);
  const route = { proxy: `http://me:pw@${proxy.host}`, contact: 'ops@example.org' };
  await expect(fetchPath(site, '/', { route, addressPolicy: createAddressPolicy() })).rejects.toThrow(
    'private address',
  );
  expect(String((await fetchPath(site, '/a', { route })).body)).toBe('by proxy');
  expect(proxy.requests).toMatchObject([
    {
      path: `${site.origin}/a`,
      headers: {
        'proxy-authorization': `Basic ${btoa('me:pw')}`,
        'user-agent': expect.stringContaining('(+ops@example.org)'),
      },
    },
  ]);
});

test('a private CA is trusted only if `ca` is set', async () => {
  const [key, ca] = ['key.pem', 'ca.pem'].map((name) => join(directory, name));
  const request =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
  execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', ca], { stdio: 'ignore' });
  const server = createSecureServer(
    { key: readFileSync(key), cert: readFileSync(ca), allowHTTP1: true },
    ({ httpVersion }, response) => response.setHeader('connection', 'close').end(`safe over ${httpVersion}`),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  registerCleanup(() => server.close());
  const site = { origin: `https://127.0.0.1:${server.address().port}` };
  await expect(fetchPath(site, '/')).rejects.toThrow('certificate');
  expect(String((await fetchPath(site, '/', { route: { ca } })).body)).toBe('safe over 1.1');
});

test('hosts with the same IP address share its concurrency limit', async () => {
  const pace = new HostRateLimiter(AbortSignal.timeout(60_000), () => 1);
  const events = [];
  const visit = (host) =>
    pace.schedule(host, 0, async () => events.push('start') && events.push(await sleep(100, 'end')));
  await resolveHost('localhost');
  await Promise.all(['localhost', '127.0.0.1'].map(visit));
  expect(events).toEqual(['start', 'end', 'start', 'end']);
});

test('a PDF that exceeds timeoutMs or maxRssBytes is rejected, and the next one is parsed', async () => {
  const pdf = createPdf('Nests', 'magpie');
  await expect(parsePdf(pdf, { timeoutMs: 1, maxRssBytes: 2 ** 32 })).rejects.toThrow('takes longer');
  await expect(parsePdf(pdf, { timeoutMs: 60_000, maxRssBytes: 2 ** 20 })).rejects.toThrow('needs over 1 MB');
  await expect(parsePdf(Buffer.from('%PDF-1.4 cut short'))).rejects.toThrow('Invalid PDF');
  expect(await parsePdf(pdf)).toMatchObject({ title: 'Nests', text: 'magpie', date: Date.UTC(2024, 2, 5) });
});
