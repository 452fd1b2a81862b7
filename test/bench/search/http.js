// What HTTP adds to a query, and how large a results page is: npm run bench -- http SEED...
import assert from 'node:assert/strict';
import { gunzipSync } from 'node:zlib';
import { Client } from 'undici';
import { quantile, withNewCluster } from '../support/cluster.js';

const QUERIES = [
  'search',
  'index',
  'memory allocation',
  'create table',
  'thread safety',
  '"regular expression"',
  'socket -unix',
  'commit | branch',
  'configuration file',
  'error handling',
  'virtual host',
  '설정',
  '파일 시스템',
  'unicode string',
];
const WARM_UP_ROUNDS = 60;
const ROUNDS = 100;

const seeds = process.argv.slice(2);
assert(seeds.length > 0, 'Usage: npm run bench -- http SEED...');

await withNewCluster({ crawl: { delay: 0 } }, async ({ client, info }) => {
  const { indexed } = await client.crawl({ sites: seeds.map((seed) => ({ seed })) });
  const http = new Client(info.http);
  const headers = { 'accept-encoding': 'gzip' };
  const fetchBytes = async (path) => {
    const response = await http.request({ path, method: 'GET', headers });
    assert.equal(response.statusCode, 200, path);
    return Buffer.from(await response.body.arrayBuffer());
  };
  const fetchJson = async (request) => (await http.request({ method: 'GET', headers, ...request })).body.json();
  const createSearchPath = (q, parameters) => `/search?${new URLSearchParams({ q, ...parameters })}`;
  const interfaces = {
    NATS: async (query) => (await client.search(query)).hits,
    'POST /api/query': async (query) =>
      (await fetchJson({ path: '/api/query', method: 'POST', body: JSON.stringify({ query }) })).hits,
    'GET /search?format=json': async (query) =>
      (await fetchJson({ path: createSearchPath(query, { format: 'json' }) })).results,
  };

  // The interfaces alternate, so that a change in the machine's load affects all equally.
  const times = Object.fromEntries([...Object.keys(interfaces), 'results page'].map((name) => [name, []]));
  const recordTime = async (name, round, work) => {
    const startedAt = performance.now();
    const result = await work();
    if (round >= 0) times[name].push(performance.now() - startedAt);
    return result;
  };
  for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
    const results = [];
    for (const [name, sendQuery] of Object.entries(interfaces)) {
      const urls = [];
      for (const query of QUERIES)
        urls.push((await recordTime(name, round, () => sendQuery(query))).map(({ url }) => url));
      results.push(urls);
    }
    assert(results[0].flat().length > 0, 'No query has a hit on these sites.');
    for (const urlLists of results) assert.deepEqual(urlLists, results[0]);
    for (const query of QUERIES) await recordTime('results page', round, () => fetchBytes(createSearchPath(query)));
  }

  console.log(`${indexed} pages, ${QUERIES.length * ROUNDS} queries each way, one at a time`);
  const natsMedian = quantile(times.NATS, 0.5);
  for (const [name, samples] of Object.entries(times)) {
    const [median, p99] = [0.5, 0.99].map((fraction) => quantile(samples, fraction));
    console.log(
      `${name.padEnd(24)} median ${median.toFixed(2)} ms (+${(median - natsMedian).toFixed(2)}), p99 ${p99.toFixed(2)} ms`,
    );
  }
  const pages = await Promise.all(QUERIES.map((query) => fetchBytes(createSearchPath(query))));
  const assets = await Promise.all(
    [
      ...new Set(
        gunzipSync(pages[0])
          .toString()
          .match(/\/assets\/[^"]+/g),
      ),
    ].map(fetchBytes),
  );
  const formatKilobytes = (bytes) => `${(bytes / 1000).toFixed(1)} KB`;
  console.log(`Largest results page, compressed: ${formatKilobytes(Math.max(...pages.map(({ length }) => length)))}`);
  console.log(`Its style, script and icon, fetched once: ${formatKilobytes(Buffer.concat(assets).length)}`);
  await http.close();
});
