// Crawls many domains of three pages beside one large one, and reports memory, fairness and the cost of a URL.
// Usage: npm run bench -- domains [SMALL_DOMAINS] [URLS_OF_THE_LARGE_ONE]   The full size is 100000 1000000.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { listChildProcesses } from '../../support/processes.js';
import { withNewCluster } from '../support/cluster.js';
import { getLoopbackAddress, sendPage, withHosts } from '../support/hosts.js';

const [smallDomains = 10_000, largeUrls = 100_000] = process.argv.slice(2).map(Number);
const FAN_OUT = 10;
const MAX_MEGABYTES = 500;
const MAX_COST_GROWTH = 1.5;
const TICK_MICROSECONDS = 10_000;
const SAMPLE_COUNT = 10;
const IDLE_MERGE_MS = 30_000;

const startedAt = performance.now();
const getElapsedSeconds = () => Math.round((performance.now() - startedAt) / 1000);
const served = { small: 0, large: 0 };
const peaks = {};
const kinds = new Map();
/** The domain processes' CPU time and the pages served, at each tenth of the large domain. */
const cpuSamples = [];
let smallDone;

function sampleCpuTime() {
  let ticks = 0;
  for (const [pid, kind] of kinds) {
    if (kind !== 'domain') continue;
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
    ticks += Number(fields[11]) + Number(fields[12]);
  }
  cpuSamples.push({ ticks, ...served });
}

/** Reads each process's peak RSS (VmHWM), so that no peak between two samples is missed. */
function recordPeakMemory(supervisor) {
  kinds.set(supervisor, 'supervisor');
  for (const { pid, command } of listChildProcesses(supervisor))
    if (command.includes('nats-server')) kinds.set(pid, 'nats');
  for (const [pid, kind] of kinds) {
    const kilobytes = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1];
    peaks[kind] = Math.max(peaks[kind] ?? 0, Math.round(kilobytes / 1024));
  }
}

function handleRequest({ url, socket }, response) {
  if (url === '/robots.txt') return response.writeHead(404).end();
  const number = Number(url.slice(1));
  const isLarge = socket.localAddress === getLoopbackAddress(0);
  const children = Array.from({ length: FAN_OUT }, (_, index) => FAN_OUT * number + index + 1);
  sendPage(response, number, ['/', ...children.filter((child) => child < (isLarge ? largeUrls : 3))]);
  if (isLarge && ++served.large % Math.floor(largeUrls / SAMPLE_COUNT) === 0) sampleCpuTime();
  if (!isLarge && ++served.small === 3 * smallDomains)
    smallDone = { seconds: getElapsedSeconds(), large: served.large };
}

const result = await withHosts(handleRequest, (getOrigin) =>
  withNewCluster({ crawl: { delay: 0 } }, async ({ client, pid: supervisor }) => {
    client.onStatus(({ kind, pid }) => kinds.has(pid) || kinds.set(pid, kind));
    const reporter = setInterval(() => {
      recordPeakMemory(supervisor);
      console.error(`${getElapsedSeconds()} s: ${JSON.stringify({ ...served, peaks })}`);
    }, 10_000);
    const sites = Array.from({ length: smallDomains + 1 }, (_, number) => ({ seed: `${getOrigin(number)}/` }));
    const crawled = { ...(await client.crawl({ sites })), seconds: getElapsedSeconds() };
    // The largest merge runs when the shards become idle.
    await sleep(IDLE_MERGE_MS);
    clearInterval(reporter);
    recordPeakMemory(supervisor);
    return crawled;
  }),
);

// A small domain's page costs more, so only the tenths in which the large one ran alone are compared.
const costs = cpuSamples
  .slice(1)
  .flatMap(({ ticks, large, small }, index) =>
    small === cpuSamples[index].small
      ? [Math.round(((ticks - cpuSamples[index].ticks) * TICK_MICROSECONDS) / (large - cpuSamples[index].large))]
      : [],
  );
console.table({
  indexed: result.indexed,
  seconds: result.seconds,
  'small domains done after, s': smallDone.seconds,
  'URLs of the large one by then': smallDone.large,
  ...Object.fromEntries(Object.entries(peaks).map(([kind, peak]) => [`peak MB, ${kind}`, peak])),
  'CPU µs a URL, by tenths': costs.join(' '),
});
const isComplete = result.indexed === 3 * smallDomains + largeUrls && served.small + served.large === result.indexed;
const isWithinLimits = Math.max(...Object.values(peaks)) < MAX_MEGABYTES && costs.at(-1) <= MAX_COST_GROWTH * costs[0];
if (!isComplete || !isWithinLimits || smallDone.large === largeUrls) process.exitCode = 1;
