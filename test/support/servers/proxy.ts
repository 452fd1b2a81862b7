import { onTestFinished, vi } from 'vitest';
import { serveSite } from './site.ts';

/** A forward proxy on loopback that answers every request itself. It logs and refuses each CONNECT. */
export async function serveProxy(routes = { '*': 'by proxy' }) {
  const proxy = await serveSite(routes);
  const tunnels = [];
  proxy.server.on('connect', (request, socket) => {
    tunnels.push(request.url);
    socket.end('HTTP/1.1 502 Bad Gateway\r\n\r\n');
  });
  return { ...proxy, tunnels };
}

/** Sets exactly these proxy variables until the test ends. */
export function useProxyVariables(variables) {
  onTestFinished(vi.unstubAllEnvs);
  for (const name of ['http_proxy', 'https_proxy', 'no_proxy'].flatMap((name) => [name, name.toUpperCase()])) {
    vi.stubEnv(name, variables[name]);
  }
}
