import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { quantile, withCluster, withNewCluster } from './cluster.js';
import { drawQueries, formatQuery, writeLines } from './corpus.js';
import { getDirectoryMegabytes, measureLatency, measureSeconds, measureThroughput } from './measure.js';
import { importFile, waitForMerges } from './versus-opensearch.js';

const createSearcher = (client) => (query) => client.search(formatQuery(query), { match: 'all' });

async function timeQueries(client, queries) {
  await measureThroughput(queries.slice(0, 1000), createSearcher(client));
  const { median, p99, replies } = await measureLatency(queries.slice(1000), createSearcher(client));
  assert.ok(replies.every(({ partial }) => !partial));
  return { 'median ms': Number(median.toFixed(2)), 'p99 ms': Number(p99.toFixed(1)) };
}

/** Indexes a tenth of the passages and then all of them, and queries those also with a cache a tenth of the index. */
export async function measureGrowth({ tempDirectory, corpora: { passages }, seed }) {
  const rows = {};
  const tenth = passages.filter((_, index) => index % 10 === 0);
  const queries = drawQueries(tenth, 2000, seed);
  for (const documents of [tenth, passages]) {
    const file = await writeLines(join(tempDirectory, 'growth.jsonl'), documents);
    await withNewCluster({}, async ({ client, directory, pid }) => {
      const elapsedSeconds = await measureSeconds(() => importFile(directory, file));
      await waitForMerges(directory);
      rows[documents.length] = {
        'µs to index each': Math.round((elapsedSeconds * 1e6) / documents.length),
        ...(await timeQueries(client, queries)),
      };
      if (documents === tenth) return;
      const cache = `${Math.floor(getDirectoryMegabytes(join(directory, 'kachi-data/shards')) / 2 / 10)}MB`;
      writeFileSync(join(directory, 'cluster.yaml'), `{ http: { listen: 0 }, index: { cache: ${cache} } }`);
      process.kill(pid);
      await sleep(2000);
      rows[`the same, cache ${cache} a shard`] = await withCluster(directory, (smallCacheCluster) =>
        timeQueries(smallCacheCluster.client, queries),
      );
    });
  }
  console.table(rows);
}

/** Measures query latency during a full-speed crawl, and the delay from fetch to searchable on one more, slow site. */
export async function measureDuringCrawl({ seeds, corpora: { pages }, seed }) {
  const delays = [];
  await withNewCluster({}, async ({ client }) => {
    const probes = [];
    const waitUntilSearchable = async (word) => {
      while ((await client.search(word, { match: 'all' })).total === 0) await sleep(50);
    };
    const server = createServer((request, response) => {
      const number = Number(request.url.slice(1));
      if (Number.isNaN(number)) return response.writeHead(404).end();
      response.end(`<title>probe${number}x</title>${number < 30 ? `<a href="/${number + 1}">on</a>` : ''}`);
      probes.push(
        measureSeconds(() => waitUntilSearchable(`probe${number}x`)).then((elapsedSeconds) =>
          delays.push(elapsedSeconds),
        ),
      );
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const sites = [
      ...seeds.map((url) => ({ seed: url, delay: 0 })),
      { seed: `http://127.0.0.1:${server.address().port}/0`, delay: '500ms' },
    ];
    let isCrawling = true;
    const crawl = client.crawl({ sites }).then(() => {
      isCrawling = false;
    });
    const times = [];
    for (const query of drawQueries(pages, 5000, seed)) {
      if (!isCrawling) break;
      times.push(1000 * (await measureSeconds(() => createSearcher(client)(query))));
      await sleep(20);
    }
    await crawl;
    await Promise.all(probes);
    server.close();
    console.log(
      `During a crawl: ${times.length} queries, median ${quantile(times, 0.5).toFixed(1)} ms, p99 ${quantile(times, 0.99).toFixed(0)} ms.`,
    );
    console.log(
      `From fetch to searchable: median ${quantile(delays, 0.5).toFixed(1)} s, longest ${Math.max(...delays).toFixed(1)} s.`,
    );
  });
}
