// Crawls many slow hosts at the default delay, and checks on the server for overlapping requests and short gaps.
// Usage: npm run bench -- pace [HOSTS] [PAGES_PER_HOST]
import { withNewCluster } from '../support/cluster.js';
import { sendPage, withHosts } from '../support/hosts.js';

const [hostCount = 2000, pagesPerHost = 20] = process.argv.slice(2).map(Number);
const LATENCY_MS = 50;
const DELAY_MS = 1000;
const MIN_PAGES_PER_SECOND = hostCount / 2;

const endedAt = new Map();
const pageTimes = [];
let overlapCount = 0;
let minGapMs = Number.POSITIVE_INFINITY;

function handleRequest({ url, headers: { host } }, response) {
  if (endedAt.get(host) === null) overlapCount++;
  else if (endedAt.has(host)) minGapMs = Math.min(minGapMs, performance.now() - endedAt.get(host));
  endedAt.set(host, null);
  setTimeout(() => {
    endedAt.set(host, performance.now());
    if (url === '/robots.txt') return response.end('User-agent: *\nDisallow: /private\n');
    pageTimes.push(performance.now());
    const number = Number(url.slice(1));
    sendPage(
      response,
      number,
      [2 * number + 1, 2 * number + 2].filter((child) => child < pagesPerHost),
    );
  }, LATENCY_MS);
}

const result = await withHosts(handleRequest, (getOrigin) =>
  withNewCluster({}, ({ client }) =>
    client.crawl({ sites: Array.from({ length: hostCount }, (_, number) => ({ seed: `${getOrigin(number)}/` })) }),
  ),
);
const rate = Math.round((1000 * pageTimes.length) / (pageTimes.at(-1) - pageTimes[0]));
console.table({
  hosts: hostCount,
  indexed: result.indexed,
  'pages a second': rate,
  overlaps: overlapCount,
  'shortest gap, ms': Math.floor(minGapMs),
});
if (
  result.indexed !== hostCount * pagesPerHost ||
  rate < MIN_PAGES_PER_SECOND ||
  overlapCount > 0 ||
  minGapMs < DELAY_MS
)
  process.exitCode = 1;
