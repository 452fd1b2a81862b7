import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { JobWorker, WORKER_EXIT_ERROR } from '../../../actors/common/async/job-worker.ts';
import { createTempDirectory } from '../../support/temporary.ts';

const MODULE_URL = new URL('../../../actors/common/async/job-worker.ts', import.meta.url);

function startWorker(isolation) {
  const script = `import { serveJobs } from '${MODULE_URL}';
    let callCount = 0;
    serveJobs({
      countCalls: () => ++callCount,
      throwError: (message) => { throw Object.assign(new Error(message), { name: 'CustomError' }); },
      exitWorker: () => process.exit(1),
    }, '${isolation}');`;
  const worker = new JobWorker(join(createTempDirectory({ 'worker.mjs': script }), 'worker.mjs'), { isolation });
  onTestFinished(() => worker.close());
  return worker;
}

test.each([
  ['thread', 2],
  ['process', 1],
])('after a failed job in a %s, the call count is %i', async (isolation, expectedCount) => {
  const worker = startWorker(isolation);
  expect(await worker.run('countCalls')).toBe(1);
  await expect(worker.run('throwError', 'invalid')).rejects.toMatchObject({ name: 'CustomError', message: 'invalid' });
  expect(await worker.run('countCalls')).toBe(expectedCount);
});

test.each(['thread', 'process'])('a %s that exits fails its job, and a new one runs the next', async (isolation) => {
  const worker = startWorker(isolation);
  const [exited, queued] = await Promise.allSettled([worker.run('exitWorker'), worker.run('countCalls')]);
  expect([exited.reason.name, queued.value]).toEqual([WORKER_EXIT_ERROR, 1]);
});
