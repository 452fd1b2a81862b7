import { beforeAll, expect, test } from 'vitest';
import { startCluster } from '../../support/cluster.ts';
import { createCrawlHelpers, createRedirect } from '../../support/crawling.ts';
import { createSeededRandom } from '../../support/generators/random.js';
import { renderPage } from '../../support/servers/site.ts';

let client;
const { serveNewSite, crawl, listIndexedPaths } = createCrawlHelpers('127.0.14', () => client);
const PATHS = Array.from({ length: 24 }, (_, number) => `/${number}`);
const KINDS = ['page', 'page', 'page', 'page', 'noindex', 'gone', 'error', 'permanent', 'temporary'];

beforeAll(async () => {
  ({ client } = await startCluster());
});

function createRoute({ kind, to }, path) {
  const html = renderPage(path, '', [to]);
  return {
    page: html,
    noindex: `<meta name=robots content=noindex>${html}`,
    gone: { status: 404 },
    error: { status: 403 },
    permanent: { ...createRedirect(to), status: 301 },
    temporary: createRedirect(to),
  }[kind];
}

function isIndexed(states, path, wasIndexed) {
  let finalState = states[path];
  if (finalState.kind !== 'temporary') return finalState.kind === 'page' || (finalState.kind === 'error' && wasIndexed);
  for (let hops = 0; hops < 10 && ['permanent', 'temporary'].includes(finalState.kind); hops++)
    finalState = states[finalState.to];
  return finalState.kind === 'error' && wasIndexed;
}

test.concurrent.each([1, 2, 25, 27, 53])(
  'the index and the counters match a model of a randomly changing site, seed %i',
  async (seed) => {
    const random = createSeededRandom(seed);
    const pickRandom = (candidates) => candidates[Math.floor(random() * candidates.length)];
    const site = await serveNewSite({ '/': renderPage('', '', PATHS) });
    const states = {};
    let expected = [];
    for (let round = 0; round < 6; round++) {
      for (const path of PATHS.filter(() => round === 0 || random() < 0.4)) {
        states[path] = { kind: pickRandom(KINDS), to: pickRandom(PATHS.filter((other) => other !== path)) };
        site.routes[path] = createRoute(states[path], path);
      }
      expected = PATHS.filter((path) => isIndexed(states, path, expected.includes(path)));
      const countPages = (...kinds) => PATHS.filter((path) => kinds.includes(states[path].kind)).length;
      const result = await crawl(site);
      expect(await listIndexedPaths(site)).toEqual(['/', ...expected].sort());
      expect(result).toMatchObject({
        indexed: 1 + expected.length,
        fetched: 1 + countPages('page', 'noindex'),
        failed: countPages('gone', 'error'),
      });
    }
  },
);
