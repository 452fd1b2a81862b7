import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { BIN, quantile, withCluster } from './cluster.js';
import { drawQueries, formatQuery, writeLines } from './corpus.js';
import {
  getDirectoryMegabytes,
  getMemoryMegabytes,
  measureLatency,
  measureSeconds,
  measureThroughput,
  printComparison,
} from './measure.js';
import { OpenSearch } from './opensearch.js';

/** Both engines need JIT warm-up. */
const WARM_UP_QUERY_COUNT = 3000;

/** Each phase has queries of its own, so that no cache has seen them. */
async function measureQueries([warmUp, single, parallel], sendQuery, pid) {
  await measureThroughput(warmUp, sendQuery);
  const { median, p99, replies } = await measureLatency(single, sendQuery);
  const perSecond = await measureThroughput(parallel, sendQuery);
  const memory = getMemoryMegabytes(pid);
  const totals = (await measureLatency(single.slice(0, 100), (query) => sendQuery(query, true))).replies.map(
    ({ total }) => total,
  );
  return { median, p99, perSecond, memory, totals, hits: replies.reduce((sum, { hits }) => sum + hits.length, 0) };
}

async function measureOpenSearch(server, file, count, phases) {
  await server.start();
  await server.load('cold', file);
  await server.call('DELETE', '/cold');
  const indexing = await measureSeconds(async () => assert.equal(await server.load('warm', file), count));
  const disk = await server.settle('warm');
  const sendQuery = (query, isCounted) => server.search('warm', query, isCounted);
  const queries = await measureQueries(phases, sendQuery, server.process.pid);
  await server.stop();
  const start = await measureSeconds(() => server.start().then(() => sendQuery(phases[0][0])));
  await server.call('DELETE', '/warm');
  await server.stop();
  return { indexing, disk, start, ...queries };
}

/** Waits until the shards have stopped merging. Their status is the same throughout a merge, but their files grow. */
export async function waitForMerges(directory) {
  for (let previousSize, unchangedCount = 0; unchangedCount < 8; await sleep(700)) {
    const size = getDirectoryMegabytes(join(directory, 'kachi-data/shards'));
    unchangedCount = size === previousSize ? unchangedCount + 1 : 0;
    previousSize = size;
  }
}

export async function importFile(directory, file) {
  const { stdout } = await promisify(execFile)(process.execPath, [BIN, 'import', '--json', file], { cwd: directory });
  return JSON.parse(stdout).indexed;
}

async function measureKachi(directory, file, count, phases) {
  mkdirSync(directory);
  writeFileSync(join(directory, 'cluster.yaml'), 'http: { listen: 0 }');
  const createSearcher = (client) => (query, isCounted) =>
    client.search(formatQuery(query), { match: 'all', count: isCounted });
  const metrics = await withCluster(directory, async ({ client, pid }) => {
    const indexing = await measureSeconds(async () => assert.equal(await importFile(directory, file), count));
    await waitForMerges(directory);
    return {
      indexing,
      disk: getDirectoryMegabytes(join(directory, 'kachi-data/shards')),
      ...(await measureQueries(phases, createSearcher(client), pid)),
    };
  });
  const startedAt = performance.now();
  const start = await withCluster(directory, async ({ client }) => {
    assert.equal((await createSearcher(client)(phases[0][0])).partial, false);
    return (performance.now() - startedAt) / 1000;
  });
  return { ...metrics, start };
}

export async function compareWithOpenSearch({ prefix, tempDirectory, corpora, seed }) {
  const server = new OpenSearch(prefix, tempDirectory);
  for (const [name, documents] of Object.entries(corpora)) {
    const file = await writeLines(join(tempDirectory, `${name}.jsonl`), documents);
    const count = name === 'pages' ? 500 : 2000;
    const phases = [0, 1, 2].map((phase) =>
      drawQueries(documents, phase === 0 ? WARM_UP_QUERY_COUNT : count, seed + phase),
    );
    const peerMetrics = await measureOpenSearch(server, file, documents.length, phases).finally(() => server.stop());
    const kachiMetrics = await measureKachi(join(tempDirectory, name), file, documents.length, phases);

    // The two analysers differ a little, so the same work means nearly the same matches.
    const matchRatio = quantile(
      kachiMetrics.totals.map((total, index) => (total + 1) / (peerMetrics.totals[index] + 1)),
      0.5,
    );
    console.log(
      `${documents.length} ${name}: ${kachiMetrics.hits} hits against ${peerMetrics.hits}; the median query matches ${matchRatio.toFixed(2)} times as many`,
    );
    assert.ok(
      Math.abs(kachiMetrics.hits / peerMetrics.hits - 1) < 0.05 && Math.abs(matchRatio - 1) < 0.2,
      'the two sides did different work',
    );
    const labels = {
      indexing: 'indexing, s',
      median: 'median, ms',
      p99: 'p99, ms',
      perSecond: 'queries a second',
      memory: 'memory, MB',
      disk: 'index on disk, MB',
      start: 'start to first answer, s',
    };
    printComparison(
      'OpenSearch',
      Object.entries(labels).map(([key, label]) => [label, peerMetrics[key], kachiMetrics[key], key === 'perSecond']),
    );
  }
}
