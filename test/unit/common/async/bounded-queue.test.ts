import { expect, test } from 'vitest';
import { BoundedQueue } from '../../../../actors/common/async/bounded-queue.ts';

test('a full queue rejects immediately, and accepts tasks again once it has capacity', async () => {
  const queue = new BoundedQueue({ concurrency: 1, capacity: 2, overloadMessage: 'Full.' });
  const { promise: blocked, resolve: unblock } = Promise.withResolvers();
  const accepted = [queue.run(() => blocked), queue.run(() => 2)];
  await expect(queue.run(() => 3)).rejects.toMatchObject({ code: 'overloaded', message: 'Full.' });
  unblock(1);
  expect(await Promise.all(accepted)).toEqual([1, 2]);
  expect(await queue.run(() => 4)).toBe(4);
});
