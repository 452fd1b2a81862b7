import { Session } from 'node:inspector/promises';
import { runPeriodically, sleep } from '../common/async/concurrency.ts';

const SAMPLE_INTERVAL_MS = 1000;
/** Below this fraction of a core, a process counts as idle. */
const IDLE_CPU_FRACTION = 0.03;
/**
 * Under a light load V8 slowly grows its heap to the limit, so it is also collected periodically below this fraction.
 */
const LIGHT_LOAD_CPU_FRACTION = 0.15;
const LIGHT_LOAD_GC_INTERVAL_MS = 60_000;
const MIN_RSS_GROWTH_BYTES = 24 * 2 ** 20;

/**
 * Calls `release` and forces a garbage collection after a burst of work. V8 would keep its grown heap, and the buffers
 * of dead objects, until the next allocations, and a cluster has many processes that are mostly idle.
 */
export async function releaseMemoryWhenIdle(signal: AbortSignal, release: () => Promise<unknown>): Promise<void> {
  let baselineRss = process.memoryUsage.rss();
  let collectedAt = performance.now();
  const collectIfIdle = async ({ user, system }: NodeJS.CpuUsage): Promise<void> => {
    const cpuFraction = (user + system) / 1000 / SAMPLE_INTERVAL_MS;
    const isDue =
      cpuFraction < IDLE_CPU_FRACTION ||
      (cpuFraction < LIGHT_LOAD_CPU_FRACTION && performance.now() - collectedAt > LIGHT_LOAD_GC_INTERVAL_MS);
    if (!isDue || process.memoryUsage.rss() < baselineRss + MIN_RSS_GROWTH_BYTES) return;
    await release();
    await collectGarbage();
    await sleep(SAMPLE_INTERVAL_MS, signal);
    baselineRss = process.memoryUsage.rss();
    collectedAt = performance.now();
  };
  let previousUsage = process.cpuUsage();
  await runPeriodically(SAMPLE_INTERVAL_MS, signal, async () => {
    await collectIfIdle(process.cpuUsage(previousUsage));
    previousUsage = process.cpuUsage();
  });
}

/** Of the ways to request a collection from V8, only this one also shrinks the heap. It opens no port. */
async function collectGarbage(): Promise<void> {
  const session = new Session();
  session.connect();
  await session.post('HeapProfiler.collectGarbage');
  session.disconnect();
}
