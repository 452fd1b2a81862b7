import { searchUrls } from './cluster.ts';
import { serveSite } from './servers/site.ts';

export const createRedirect = (location, headers, body) => ({ status: 302, headers: { location, ...headers }, body });
export const createTypedResponse = (type, body, headers) => ({ headers: { 'content-type': type, ...headers }, body });
export const createDynamicRoute = (renderBody) => (request, response) =>
  response.end(renderBody(new URL(request.url, 'http://a.example')));

/** Helpers bound to `getClient()`. Each site gets its own address in `network`, and so its own domain and rate limit. */
export function createCrawlHelpers(network, getClient) {
  let addressCount = 0;
  const explain = ({ origin }, path) => getClient().explain({ url: origin + path });
  return {
    serveNewSite: (routes) => serveSite(routes, `${network}.${++addressCount}`),
    crawl: ({ origin }, settings = {}, path = '/') =>
      getClient().crawl({ sites: [{ seed: origin + path, delay: 0, ...settings }] }),
    listIndexedPaths: async ({ host, origin }, words = '') =>
      (await searchUrls(getClient(), `site:${host} ${words}`)).map((url) => url.slice(origin.length)),
    explain,
    getReason: async (site, path) => (await explain(site, path)).reason,
  };
}
