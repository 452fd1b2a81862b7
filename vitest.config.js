import { join } from 'node:path';
import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

/** The files with the longest wall time, in descending order. Started late, one would run alone at the end. */
const SLOWEST_FILES = [
  'integration/storage/release-fixtures',
  'integration/cluster/machines',
  'integration/cluster/ownership',
  'integration/storage/damage',
  'integration/storage/crash',
  'integration/storage/storage',
  'unit/runtime/state',
];

function getStartRank({ moduleId }) {
  const index = SLOWEST_FILES.findIndex((name) => moduleId.endsWith(`/${name}.test.ts`));
  return index >= 0 ? index : SLOWEST_FILES.length + (moduleId.includes('/test/integration/') ? 0 : 1);
}

/** Starts `SLOWEST_FILES` first, then the other integration tests, then the unit tests. */
class SlowestFirstSequencer extends BaseSequencer {
  async sort(files) {
    return (await super.sort(files)).toSorted((a, b) => getStartRank(a) - getStartRank(b));
  }
}

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/support/global-setup.ts',
    // A file waits on timers for about half of its time, so four workers keep two cores busy.
    maxWorkers: 4,
    sequence: { sequencer: SlowestFirstSequencer },
    // The tests start hundreds of processes, which share the bundles' code cache.
    env: { NODE_COMPILE_CACHE: join(import.meta.dirname, 'node_modules/.cache/node') },
    testTimeout: 90_000,
    hookTimeout: 90_000,
    expect: { poll: { timeout: 30_000, interval: 100 } },
  },
});
