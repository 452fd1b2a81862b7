// Measures query latency during a full-speed loopback crawl, and the crawl's rate with and without queries.
// Usage: npm run bench -- contention [KACHI_JS] [SECONDS] [HOSTS]
// KACHI_JS is the dist/bin/kachi.js of the build to measure (default: this one). Each of three phases takes SECONDS.

import { once } from 'node:events';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { createSeededRandom } from '../../support/generators/random.js';
import { BIN, quantile, withNewCluster } from '../support/cluster.js';
import { withHosts } from '../support/hosts.js';

const DOCUMENT_COUNT = 5000;
const VOCABULARY_SIZE = 5000;
const QUERY_INTERVAL_MS = 20;
/** Lets a phase reach its steady state before it is measured. */
const WARM_UP_MS = 3000;

const random = createSeededRandom(1);
/** Words with a skewed frequency, as in natural text. */
const createText = (wordCount) =>
  Array.from({ length: wordCount }, () => `w${Math.floor(VOCABULARY_SIZE ** random())}`).join(' ');

if (isMainThread) await runBenchmark();
else await serveSites(workerData);

/** Serves sites without end, on a thread of its own so that it does not delay the replies that are being timed. */
function serveSites({ hostCount, pageCounter }) {
  const paragraphs = Array.from({ length: 512 }, () => `<p>${createText(80)}</p>`);
  const handleRequest = ({ url }, response) => {
    if (url === '/robots.txt') return response.end();
    Atomics.add(pageCounter, 0, 1);
    const number = Number(url.slice(1)) || 0;
    const body = Array.from({ length: 10 }, () => paragraphs[Math.floor(random() * paragraphs.length)]);
    const links = [1, 2, 3].map((offset) => `<a href="/${3 * number + offset}">next</a>`);
    response.writeHead(200, { 'content-type': 'text/html' });
    response.end(`<title>Page ${number}</title>${body.join('')}${links.join(' ')}`);
  };
  return withHosts(handleRequest, (getOrigin) => {
    parentPort.postMessage(Array.from({ length: hostCount }, (_, index) => getOrigin(index)));
    return once(parentPort, 'message');
  });
}

async function runBenchmark() {
  const [bin = BIN, seconds = 10, hostCount = 8] = process.argv.slice(2);
  const pageCounter = new Int32Array(new SharedArrayBuffer(4));
  const server = new Worker(import.meta.filename, { workerData: { hostCount: Number(hostCount), pageCounter } });
  const [origins] = await once(server, 'message');

  async function measurePhase(sendQuery) {
    let result;
    for (const durationMs of [WARM_UP_MS, 1000 * seconds]) {
      const [startedAt, startPageCount] = [performance.now(), Atomics.load(pageCounter, 0)];
      const latencies = [];
      for (; performance.now() - startedAt < durationMs; await sleep(QUERY_INTERVAL_MS)) {
        if (!sendQuery) continue;
        const sentAt = performance.now();
        if ((await sendQuery()).partial) process.exitCode = 1;
        latencies.push(performance.now() - sentAt);
      }
      const pageCount = Atomics.load(pageCounter, 0) - startPageCount;
      const getQuantile = (fraction) => Number(quantile(latencies, fraction).toFixed(1));
      result = {
        'pages a second': Math.round((1000 * pageCount) / (performance.now() - startedAt)),
        ...(sendQuery && { 'median, ms': getQuantile(0.5), 'p90, ms': getQuantile(0.9), 'p99, ms': getQuantile(0.99) }),
      };
    }
    return result;
  }

  async function measurePhases({ client }) {
    const pages = Array.from({ length: DOCUMENT_COUNT }, (_, index) => ({
      url: `http://a.example/${index}`,
      title: createText(4),
      text: createText(100),
    }));
    await client.importPages({ pages });
    // The filter keeps the set of matches the same, however many pages the build has crawled.
    const sendQuery = () => client.search(`${createText(2)} site:a.example`);
    const queriesAlone = await measurePhase(sendQuery);
    await client.startCrawl({ sites: origins.map((origin) => ({ seed: `${origin}/`, delay: 0, maxPages: 1e6 })) });
    const crawlAlone = await measurePhase();
    console.table({ 'queries alone': queriesAlone, 'crawl alone': crawlAlone, both: await measurePhase(sendQuery) });
  }

  await withNewCluster({ manual: false }, measurePhases, resolve(bin)).finally(() => server.terminate());
}
