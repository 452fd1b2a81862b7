import { availableParallelism } from 'node:os';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { CpuThrottle } from '../../../../actors/domain/fetch/cpu-throttle.ts';

// Time is simulated: it advances only while a fetch uses the CPU or the throttle sleeps.
const clock = vi.hoisted(() => ({ nowMs: 0, cpuMs: 0 }));
vi.mock('../../../../actors/common/async/concurrency.ts', async (importOriginal) => ({
  ...(await importOriginal()),
  async sleep(ms) {
    clock.nowMs += Math.max(0, Math.ceil(ms));
  },
}));
vi.mock('node:os', () => ({ availableParallelism: () => 2 }));

beforeEach(() => {
  vi.spyOn(performance, 'now').mockImplementation(() => clock.nowMs);
  vi.spyOn(process, 'cpuUsage').mockImplementation((start) => ({
    user: 1000 * clock.cpuMs - (start?.user ?? 0),
    system: 0,
  }));
});
afterEach(() => vi.restoreAllMocks());

/** A throttle on machine `a`, and a function that crawls for 20 s and returns the fraction of the cores that it used. */
function createCrawl(crawlerCount = 1) {
  let publishStatus;
  const membership = {
    onStatus(listener) {
      publishStatus = listener;
    },
    listLive: () => [
      ...Array(crawlerCount).fill({ machine: 'a', state: 'crawling' }),
      { machine: 'a', state: 'idle' },
      { machine: 'b', state: 'crawling' },
    ],
  };
  const throttle = new CpuThrottle({ machine: 'a', membership, signal: new AbortController().signal });
  return async (createStatus, cpuMsPerFetch = 2) => {
    const start = { ...clock };
    while (clock.nowMs - start.nowMs < 20_000) {
      publishStatus({ kind: 'shard', id: 's', machine: 'a', ...createStatus(Math.floor(clock.nowMs / 1000)) });
      await throttle.acquire();
      clock.nowMs += cpuMsPerFetch;
      clock.cpuMs += cpuMsPerFetch;
    }
    return (clock.cpuMs - start.cpuMs) / (clock.nowMs - start.nowMs) / availableParallelism();
  };
}

test('a crawl uses its whole thread while no query is served on its machine', async () => {
  expect(await createCrawl()(() => ({ queries: 7 }))).toBe(0.5);
  expect(await createCrawl()((second) => ({ machine: 'b', queries: second }))).toBe(0.5);
  expect(await createCrawl()((second) => ({ queries: 1e6 - second }))).toBe(0.5);
});

test.for([
  ['shard', 1, 0.25],
  ['broker', 4, 0.25 / 4],
])('while a %s serves queries, each of %i crawling processes uses %f of the cores', async ([kind, count, expected]) => {
  const measureCpuFraction = createCrawl(count);
  const createStatus = (second) => ({ kind, queries: second });
  await measureCpuFraction(createStatus);
  expect(await measureCpuFraction(createStatus)).toBeCloseTo(expected, 2);

  await measureCpuFraction(() => ({ kind, queries: 0 }));
  expect(await measureCpuFraction(() => ({ kind, queries: 0 }))).toBe(0.5);
});
