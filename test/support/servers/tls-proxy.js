import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { createServer } from 'node:https';
import { isIP } from 'node:net';
import { join } from 'node:path';
import { createTempDirectory, registerCleanup } from '../temporary.ts';

/** A self-signed certificate for these host names and IP addresses. `certPath` also serves as a `ca` file. */
export function createCertificate(...hosts) {
  const directory = createTempDirectory();
  const [keyPath, certPath] = ['key.pem', 'cert.pem'].map((name) => join(directory, name));
  const names = hosts.map((host) => `${isIP(host) ? 'IP' : 'DNS'}:${host}`);
  const command = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=${names}`;
  execFileSync('openssl', [...command.split(' '), '-keyout', keyPath, '-out', certPath], { stdio: 'ignore' });
  return { key: readFileSync(keyPath), cert: readFileSync(certPath), keyPath, certPath };
}

/**
 * A TLS reverse proxy on 127.0.0.1 that forwards `Host` and sets `X-Forwarded-For` and `X-Forwarded-Proto`. Start it
 * first, use its `origin` as `http.publicUrl`, and then set its `upstream` to the gateway's URL.
 */
export async function serveTlsProxy(hostname = '127.0.0.1') {
  const { key, cert, certPath } = createCertificate(hostname);
  const proxy = { upstream: undefined, cert, certPath };
  const server = createServer({ key, cert }, (incoming, outgoing) => {
    const forwardedFor = [incoming.headers['x-forwarded-for'], incoming.socket.remoteAddress].filter(Boolean);
    const headers = { ...incoming.headers, 'x-forwarded-for': forwardedFor.join(', '), 'x-forwarded-proto': 'https' };
    const forwarded = request(proxy.upstream, { method: incoming.method, path: incoming.url, headers }, (response) =>
      response.pipe(outgoing.writeHead(response.statusCode, response.headers)),
    );
    outgoing.on('close', () => forwarded.destroy());
    incoming.pipe(forwarded).on('error', () => outgoing.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  registerCleanup(() => server.close().closeAllConnections());
  return Object.assign(proxy, { origin: `https://${hostname}:${server.address().port}` });
}
