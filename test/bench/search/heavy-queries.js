// Measures ordinary queries on an idle cluster, and again while ten clients send the heaviest legal queries.
// Usage: npm run bench -- heavy-queries [DOCUMENT_COUNT] [DIRECTORY] [SECONDS]
// DIRECTORY keeps the imported cluster for the next run. Each phase takes SECONDS. The exit status is 1 if an ordinary
// query is incomplete, if their p99 exceeds 10 times the idle one, or if a heavy query fails without a named error.

import { once } from 'node:events';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { stringify } from 'yaml';
import { connect } from '../../../protocol/index.ts';
import { MAX_LIMIT, MAX_OFFSET, MAX_QUERY_LENGTH } from '../../../protocol/messages/query.ts';
import { createSeededRandom } from '../../support/generators/random.js';
import { quantile, withCluster, withNewCluster } from '../support/cluster.js';

const VOCABULARY_SIZE = 50_000;
const HOST_COUNT = 2000;
const IMPORT_BATCH_SIZE = 5000;
const HEAVY_CLIENT_COUNT = 10;
const ORDINARY_QUERY_COUNT = 300;
const QUERY_INTERVAL_MS = 10;
const MAX_SLOWDOWN = 10;
const NAMED_ERRORS = ['too_large', 'timeout', 'overloaded'];
const SETTINGS = { manual: false, http: { listen: '127.0.0.1:0' } };

const random = createSeededRandom(1);
const CONSONANTS = 'bcdfghjklmnprtvz';
/** A pronounceable word for each frequency rank. The final `x` keeps the stemmer from changing it. */
const createWord = (rank) =>
  `${[...rank.toString(16)].reduceRight((word, digit) => word + CONSONANTS[Number.parseInt(digit, 16)] + 'aou'[word.length % 3], '')}x`;
const VOCABULARY = Array.from({ length: VOCABULARY_SIZE }, (_, rank) => createWord(rank));
/** Words with Zipf frequencies, from the `rankCount` commonest. */
const drawWords = (count, rankCount = VOCABULARY_SIZE) =>
  Array.from({ length: count }, () => VOCABULARY[Math.floor(rankCount ** random()) - 1]);
const joinWithinLimit = (words, separator) => {
  const text = words.join(separator);
  return text.length <= MAX_QUERY_LENGTH ? text : text.slice(0, text.lastIndexOf(separator, MAX_QUERY_LENGTH));
};
const createPrefixes = () => [...CONSONANTS].map((consonant) => `${consonant}*`);
const createDates = () =>
  Array.from({ length: 16 }, (_, index) => `after:${2000 + index}-${1 + Math.floor(random() * 12)}`);
const createSyllable = () => String.fromCharCode(0xac00 + Math.floor(random() * 11_172));

/** Each gives a query's text and options. */
const HEAVY_QUERIES = {
  '1,000 pasted words': () => [joinWithinLimit(drawWords(1000), ' ')],
  '1,000 common words, count, sites': () => [
    joinWithinLimit(VOCABULARY.slice(0, 1000), ' '),
    { count: true, sites: 1000 },
  ],
  '1,000 new Korean words': () => [
    Array.from({ length: 1000 }, () => Array.from({ length: 4 }, createSyllable).join('')).join(' '),
  ],
  'prefixes and dates': () => [
    [...createPrefixes(), ...createDates()].join(' | '),
    { filter: createPrefixes().join(' | '), count: true },
  ],
  'phrases of common words': () => [
    joinWithinLimit(
      Array.from({ length: 300 }, () => `"${drawWords(6, 8).join(' ')}"`),
      ' | ',
    ),
    { count: true },
  ],
  'one long phrase': () => [`"${drawWords(1500, 4).join(' ')}"`],
  'big OR, limit 1,000': () => [joinWithinLimit(drawWords(1000), '|'), { limit: MAX_LIMIT }],
  'deepest offset': () => [VOCABULARY.slice(0, 4).join(' | '), { limit: MAX_LIMIT, offset: MAX_OFFSET }],
  'deepest offset, perSite': () => [VOCABULARY[0], { limit: MAX_LIMIT, offset: MAX_OFFSET, perSite: 100, sites: 1000 }],
};

if (isMainThread) await runBenchmark();
else await sendHeavyQueries(workerData);

/** Runs on a thread of its own, so that decoding large replies does not delay those that are being timed. */
async function sendHeavyQueries({ info, durationMs }) {
  const kinds = Object.keys(HEAVY_QUERIES);
  const outcomes = [];
  const endsAt = performance.now() + durationMs;
  async function runClient(_, clientIndex) {
    const client = await connect({ ...info, patienceMs: 0 });
    for (let iteration = clientIndex; performance.now() < endsAt; iteration++) {
      const kind = kinds[iteration % kinds.length];
      const sentAt = performance.now();
      const outcome = await client.search(...HEAVY_QUERIES[kind]()).then(
        ({ partial }) => (partial ? 'partial' : 'complete'),
        (error) => error.code ?? error.message,
      );
      outcomes.push({ kind, outcome, latencyMs: performance.now() - sentAt });
    }
    await client.close();
  }
  parentPort.postMessage('started');
  await Promise.all(Array.from({ length: HEAVY_CLIENT_COUNT }, runClient));
  parentPort.postMessage(outcomes);
}

async function importDocuments(client, documentCount) {
  for (let start = 0; start < documentCount; start += IMPORT_BATCH_SIZE) {
    const pages = Array.from({ length: Math.min(IMPORT_BATCH_SIZE, documentCount - start) }, (_, index) => ({
      url: `http://host${(start + index) % HOST_COUNT}.example/${start + index}`,
      title: drawWords(4).join(' '),
      text: `${drawWords(50).join(' ')}\n\n${drawWords(50).join(' ')}`,
    }));
    await client.importPages({ pages });
  }
}

/** Waits until the shards have every document and have stopped merging, so that the idle phase is idle. */
async function waitUntilSettled(client, documentCount) {
  for (let previous; ;) {
    const shards = (await client.status(5000)).filter(({ kind }) => kind === 'shard');
    const current = JSON.stringify(shards.map(({ bytes }) => bytes));
    if (current === previous && shards.reduce((sum, { documents }) => sum + documents, 0) >= documentCount) return;
    previous = current;
  }
}

function createOrdinaryQueries() {
  const randomQuery = createSeededRandom(2);
  const drawWord = () => VOCABULARY[Math.floor(10 * (VOCABULARY_SIZE / 10) ** randomQuery())];
  const shapes = [
    () => drawWord(),
    () => `${drawWord()} ${drawWord()}`,
    () => `${drawWord()} ${drawWord()} ${drawWord()}`,
    () => `"${drawWord()} ${drawWord()}"`,
    () => `${drawWord()} -${drawWord()}`,
  ];
  return Array.from({ length: ORDINARY_QUERY_COUNT }, (_, index) => shapes[index % shapes.length]());
}

async function measureCluster({ client, info }, documentCount, durationMs) {
  await waitUntilSettled(client, documentCount);
  const reader = await connect({ ...info, patienceMs: 0 });
  const queries = createOrdinaryQueries();
  const summarise = ({ total, hits }) => JSON.stringify([total, hits.map(({ url }) => url)]);
  const expected = new Map();
  // Three rounds warm up the caches and the compiler.
  for (const query of [...queries, ...queries, ...queries]) expected.set(query, summarise(await reader.search(query)));

  async function measurePhase() {
    const latencies = [];
    let incomplete = 0;
    for (const endsAt = performance.now() + durationMs; performance.now() < endsAt; await sleep(QUERY_INTERVAL_MS)) {
      const query = queries[latencies.length % queries.length];
      const sentAt = performance.now();
      const reply = await reader.search(query).catch(() => undefined);
      latencies.push(performance.now() - sentAt);
      if (!reply || reply.partial || summarise(reply) !== expected.get(query)) incomplete++;
    }
    const getQuantile = (fraction) => Number(quantile(latencies, fraction).toFixed(1));
    return {
      queries: latencies.length,
      incomplete,
      'median, ms': getQuantile(0.5),
      'p99, ms': getQuantile(0.99),
      'max, ms': getQuantile(1),
    };
  }

  const idle = await measurePhase();
  const worker = new Worker(import.meta.filename, { workerData: { info, durationMs } });
  await once(worker, 'message');
  const [loaded, [outcomes]] = await Promise.all([measurePhase(), once(worker, 'message')]);
  await reader.close();

  const heavyRows = Object.entries(Object.groupBy(outcomes, ({ kind }) => kind)).map(([kind, kindOutcomes]) => {
    const counts = Object.entries(Object.groupBy(kindOutcomes, ({ outcome }) => outcome)).map(([name, { length }]) => [
      name,
      length,
    ]);
    return [
      kind,
      {
        'max, ms': Math.round(Math.max(...kindOutcomes.map(({ latencyMs }) => latencyMs))),
        ...Object.fromEntries(counts),
      },
    ];
  });
  console.table(Object.fromEntries(heavyRows));
  console.table({ idle, 'beside heavy queries': loaded });
  const slowdown = loaded['p99, ms'] / idle['p99, ms'];
  const isNamed = outcomes.every(({ outcome }) => outcome === 'complete' || NAMED_ERRORS.includes(outcome));
  const hasPassed = isNamed && idle.incomplete + loaded.incomplete === 0 && slowdown <= MAX_SLOWDOWN;
  console.log(
    `${documentCount} documents: p99 is ${slowdown.toFixed(1)} times the idle one. ${hasPassed ? 'Passed' : 'Failed'}.`,
  );
  if (!hasPassed) process.exitCode = 1;
}

async function runBenchmark() {
  const [count = 200_000, directory, seconds = 30] = process.argv.slice(2);
  const marker = directory && join(directory, `imported-${count}`);
  async function run(cluster) {
    if (!marker || !existsSync(marker)) await importDocuments(cluster.client, Number(count));
    if (marker) writeFileSync(marker, '');
    await measureCluster(cluster, Number(count), 1000 * seconds);
  }
  if (!directory) return withNewCluster(SETTINGS, run);
  mkdirSync(directory, { recursive: true });
  writeFileSync(join(directory, 'cluster.yaml'), stringify(SETTINGS));
  await withCluster(directory, run);
}
