import { execFileSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Fetcher } from '../../../actors/common/http/fetcher.ts';
import { RELEASE_NAME, unpackRelease } from '../../../actors/supervisor/nats-server/binary.ts';
import { serveProxy, useProxyVariables } from '../../support/servers/proxy.ts';
import { serveSite } from '../../support/servers/site.ts';
import { createCertificate } from '../../support/servers/tls-proxy.js';
import { createTempDirectory } from '../../support/temporary.ts';

// The variables never apply to a loopback URL, so the sites need names, which must resolve without a DNS query.
vi.mock('node:dns/promises', () => ({ lookup: async () => [{ address: '127.0.0.1', family: 4 }] }));

async function startServers() {
  const [proxy, site] = await Promise.all([serveProxy(), serveSite({ '*': 'direct' })]);
  const { port } = site.server.address();
  const getOrigin = (hostname, scheme = 'http') => `${scheme}://${hostname}:${port}`;
  return { proxy, site, getOrigin };
}

async function fetchText(origin, { isTrustedOrigin = true, route } = {}) {
  const fetcher = new Fetcher(route);
  onTestFinished(() => fetcher.close());
  const addressPolicy = { origins: new Set(isTrustedOrigin ? [origin] : []), ranges: [] };
  return String((await fetcher.fetch({ url: `${origin}/`, addressPolicy })).body);
}

test.each(['HTTP_PROXY', 'http_proxy'])('%s applies, except to NO_PROXY and loopback hosts', async (name) => {
  const { proxy, getOrigin } = await startServers();
  useProxyVariables({ [name]: proxy.origin, NO_PROXY: 'other.test, .intranet.test' });
  const hostnames = ['site.test', 'wiki.intranet.test', 'localhost', 'app.localhost', '127.0.0.1'];
  expect(await Promise.all(hostnames.map((hostname) => fetchText(getOrigin(hostname))))).toEqual([
    'by proxy',
    ...Array(4).fill('direct'),
  ]);
});

test('HTTPS_PROXY tunnels only https requests', async () => {
  const { proxy, getOrigin } = await startServers();
  useProxyVariables({ HTTPS_PROXY: proxy.origin });
  await expect(fetchText(getOrigin('site.test', 'https'))).rejects.toThrow('502');
  expect(proxy.tunnels).toEqual([new URL(getOrigin('site.test')).host]);
  expect(await fetchText(getOrigin('site.test'))).toBe('direct');
});

test('a tunnel verifies the certificate of the site, with `ca`', async () => {
  const { key, cert } = createCertificate('site.test');
  const server = createServer({ key, cert }, (_, response) => response.end('by tunnel'));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const proxy = await serveSite({});
  proxy.server.on('connect', (_, socket) => {
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(socket, connect(server.address().port, '127.0.0.1'), socket, () => undefined);
  });
  useProxyVariables({ HTTPS_PROXY: proxy.origin });
  const origin = `https://site.test:${proxy.server.address().port}`;
  await expect(fetchText(origin)).rejects.toThrow('certificate');
  expect(await fetchText(origin, { route: { ca: String(cert) } })).toBe('by tunnel');
});

test('the proxy setting overrides the variables, NO_PROXY and the loopback exception', async () => {
  const { proxy, site, getOrigin } = await startServers();
  const configured = await serveProxy({ '*': 'by setting' });
  useProxyVariables({ HTTP_PROXY: proxy.origin, NO_PROXY: 'intranet.test' });
  for (const origin of [getOrigin('site.test'), getOrigin('intranet.test'), site.origin]) {
    expect(await fetchText(origin, { route: { proxy: configured.origin } })).toBe('by setting');
  }
});

test('the address guard applies to proxied, NO_PROXY and loopback hosts', async () => {
  const { proxy, site, getOrigin } = await startServers();
  useProxyVariables({ HTTP_PROXY: proxy.origin, NO_PROXY: 'intranet.test' });
  for (const origin of [
    getOrigin('site.test'),
    getOrigin('site.test', 'https'),
    getOrigin('intranet.test'),
    site.origin,
  ]) {
    await expect(fetchText(origin, { isTrustedOrigin: false })).rejects.toThrow('private address');
  }
  expect([proxy.requests, proxy.tunnels, site.requests]).toEqual([[], [], []]);
});

test('a proxy that is down is not reported as a site that refuses connections', async () => {
  const { proxy, site, getOrigin } = await startServers();
  proxy.server.close();
  site.server.close();
  useProxyVariables({ HTTP_PROXY: proxy.origin, NO_PROXY: 'intranet.test' });
  for (const scheme of ['http', 'https']) {
    const error = await fetchText(getOrigin('site.test', scheme)).catch((error) => error);
    expect([error.message, error.code]).toEqual([expect.stringContaining('Cannot connect to the proxy'), undefined]);
  }
  await expect(fetchText(getOrigin('intranet.test'))).rejects.toMatchObject({ code: 'ECONNREFUSED' });
});

test('a malformed variable is named without its value', async () => {
  const { proxy, getOrigin } = await startServers();
  useProxyVariables({ HTTP_PROXY: `me:hush@${proxy.host}` });
  await expect(fetchText(getOrigin('site.test'))).rejects.toThrow(/^HTTP_PROXY must be a URL such as [^@]+$/);
});

test('the nats-server download uses the proxy, through a redirect', async () => {
  const archive = execFileSync('tar', ['-cz', RELEASE_NAME], { cwd: createTempDirectory({ [RELEASE_NAME]: '' }) });
  const { proxy, getOrigin } = await startServers();
  const storageUrl = `${getOrigin('storage.test')}/archive`;
  proxy.routes[storageUrl] = { body: archive };
  proxy.routes['*'] = ({ url }, response) =>
    url.endsWith('SHA256SUMS')
      ? response.end(`${hash('sha256', archive)}  ${RELEASE_NAME}.tar.gz\n`)
      : response.writeHead(302, { location: storageUrl }).end();
  useProxyVariables({ HTTP_PROXY: proxy.origin });
  const directory = createTempDirectory();
  expect(await unpackRelease(directory, getOrigin('releases.test'))).toBe(join(directory, RELEASE_NAME, 'nats-server'));
  expect(proxy.requests).toHaveLength(3);
});
