// Crawls sites that are served from local directories, then times the reports and checks them against the files.
// Usage: npm run bench -- reports SEED=DIRECTORY...   DIRECTORY is the document root of the seed's origin.
// Only the seeds' own sites are contacted.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Parser } from 'htmlparser2';
import { quantile, withNewCluster } from '../support/cluster.js';

const SAMPLED_TARGETS = 500;
const sites = process.argv.slice(2).map((pair) => pair.split('='));
const roots = new Map(sites.map(([seed, directory]) => [new URL(seed).origin, directory]));

function getFilePath(url) {
  const { origin, pathname } = new URL(url);
  return join(roots.get(origin), decodeURIComponent(pathname), pathname.endsWith('/') ? 'index.html' : '');
}

async function timeOperation(work) {
  const startedAt = performance.now();
  return [await work(), performance.now() - startedAt];
}

async function listVisitedUrls(client) {
  const visited = [];
  for (const site of roots.keys()) {
    let after;
    do {
      const { pages, next } = await client.storedPages({ site, after });
      visited.push(...pages);
      after = next;
    } while (after);
  }
  return visited;
}

/** For each target, the pages whose file names it in an `<a>`, and those that name it in any `href` or `src`. */
function scanFiles(visited) {
  const redirects = new Map(
    visited.flatMap(({ url, location, status }) => (status >= 300 && location ? [[url, location]] : [])),
  );
  const targets = new Map();
  for (const { url: from } of visited.filter(({ isStored, mediaType }) => isStored && mediaType.includes('html'))) {
    const onopentag = (name, { href, src }) => {
      const url = URL.parse(href ?? src ?? '', from)?.href.split('#')[0];
      for (const target of [url, redirects.get(url)].filter((candidate) => candidate && candidate !== from)) {
        if (!targets.has(target)) targets.set(target, { anchors: new Set(), any: new Set() });
        if (name === 'a') targets.get(target).anchors.add(from);
        targets.get(target).any.add(from);
      }
    };
    new Parser({ onopentag }).end(readFileSync(getFilePath(from), 'utf8'));
  }
  return targets;
}

async function measureBacklinks(client, visited, scanned) {
  const pages = visited.filter(({ isStored }) => isStored).map(({ url }) => url);
  const [, buildMs] = await timeOperation(() => client.backlinks({ target: pages[0] }));
  const hub = pages.reduce((a, b) => ((scanned.get(b)?.any.size ?? 0) > (scanned.get(a)?.any.size ?? 0) ? b : a));
  const sample = [hub, ...pages.filter((_, index) => index % Math.ceil(pages.length / SAMPLED_TARGETS) === 0)];
  const times = [];
  for (const target of sample) {
    const { anchors, any } = scanned.get(target) ?? { anchors: [], any: new Set() };
    const found = new Set((await client.backlinks({ target, limit: 1e6 })).links.map(({ from }) => from));
    assert.deepEqual(
      [...anchors].filter((from) => !found.has(from)),
      [],
      `links to ${target} are missing`,
    );
    assert.deepEqual(
      [...found].filter((from) => !any.has(from)),
      [],
      `links to ${target} are not in the files`,
    );
    times.push((await timeOperation(() => client.backlinks({ target })))[1]);
  }
  return {
    'link index, built on first demand (s)': buildMs / 1000,
    'backlink targets that agree with the files': sample.length,
    'backlinks, median (ms)': quantile(times, 0.5),
    'backlinks, 99th percentile (ms)': quantile(times, 0.99),
    [`backlinks of a page that has ${scanned.get(hub).any.size} (ms)`]: (
      await timeOperation(() => client.backlinks({ target: hub }))
    )[1],
  };
}

async function findDeadLinks(client, site) {
  while ((await client.checkLinks({ site, id: 'bench', outside: false })).state !== 'done') await sleep(50);
  return (await client.deadLinks({ site })).report.links.filter(({ status }) => status === 404).map(({ url }) => url);
}

await withNewCluster({ crawl: { delay: 0 } }, async ({ client }) => {
  await client.crawl({ sites: sites.map(([seed]) => ({ seed })) });
  const visited = await listVisitedUrls(client);
  const scanned = scanFiles(visited);
  const metrics = await measureBacklinks(client, visited, scanned);

  const [lists, checkMs] = await timeOperation(() =>
    Promise.all([...roots.keys()].map((site) => findDeadLinks(client, site))),
  );
  const dead = new Set(lists.flat());
  assert.deepEqual(
    [...dead].filter((url) => existsSync(getFilePath(url))),
    [],
    'a dead link has a file',
  );
  const absent = visited.filter(({ status, url }) => status === 404 && scanned.get(url)?.anchors.size > 0);
  const isLinkedOnSite = ({ url }) =>
    [...scanned.get(url).anchors].some((from) => new URL(from).host === new URL(url).host);
  assert.deepEqual(
    absent.filter(isLinkedOnSite).filter(({ url }) => !dead.has(url)),
    [],
    'a 404 is not reported',
  );

  const [stats, statsMs] = await timeOperation(() => client.stats({}));
  Object.assign(metrics, {
    pages: stats.pages,
    links: stats.links.internal + stats.links.external,
    'dead links': dead.size,
    'dead links of every site (s)': checkMs / 1000,
    'statistics (s)': statsMs / 1000,
    "what's new (ms)": (await timeOperation(() => client.whatsNew({ site: sites[0][0] })))[1],
  });
  console.table(Object.fromEntries(Object.entries(metrics).map(([name, value]) => [name, Number(value.toFixed(1))])));
});
