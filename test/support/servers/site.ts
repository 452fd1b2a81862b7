import { once } from 'node:events';
import { createServer } from 'node:http';
import { registerCleanup } from '../temporary.ts';

export function renderPage(title, text = '', links = []) {
  return `<!doctype html><title>${title}</title><p>${text}</p>${links.map((href) => `<a href="${href}">more</a>`).join(' ')}`;
}

/**
 * A web site on loopback that logs its requests. `routes` maps a path to HTML, to `{status, headers, body}` or
 * to a handler, and may be changed while the site runs. `routes['*']` takes any other path.
 */
export async function serveSite(routes, address = '127.0.0.1') {
  const requests = [];
  const server = createServer((request, response) => {
    const logged = {
      method: request.method,
      path: request.url,
      headers: request.headers,
      startedAt: performance.now(),
    };
    requests.push(logged);
    response.on('close', () => Object.assign(logged, { endedAt: performance.now(), status: response.statusCode }));
    const route = routes[request.url] ?? routes['*'] ?? { status: 404 };
    if (typeof route === 'function') return route(request, response);
    const { status = 200, headers = {}, body = '' } = typeof route === 'string' ? { body: route } : route;
    response.writeHead(status, { 'content-type': 'text/html', ...headers }).end(body);
  });
  await once(server.listen(0, address), 'listening');
  registerCleanup(() => server.close().closeAllConnections());
  const host = `${address}:${server.address().port}`;
  const paths = () => requests.map(({ path }) => path).filter((path) => path !== '/robots.txt');
  return { host, origin: `http://${host}`, routes, requests, paths, server };
}
