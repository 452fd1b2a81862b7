import { expect, test } from 'vitest';
import { countDocuments, MetricsHistory } from '../../../actors/gateway/metrics-history.ts';

test('rates exclude counts from before the history started, and handle an actor restart', () => {
  const history = new MetricsHistory(3, 100);
  const takeSample = (seconds, fetched, queries, queryMs, startedAt = 0) => {
    const statuses = [
      { kind: 'domain', id: 'a', startedAt, fetched, failed: 0, queued: 5 },
      { kind: 'broker', id: 'b', startedAt: 0, queries, errors: 0, queryMs },
    ];
    for (const status of statuses) history.recordStatus(status);
    history.takeSample(statuses, seconds * 1000);
  };
  takeSample(0, 1000, 50, 500);
  expect(history.samples).toEqual([{ crawlRate: 0, queued: 5, lag: 0, latency: undefined }]);
  takeSample(2, 1040, 54, 512);
  takeSample(4, 6, 54, 512, 200);
  takeSample(6, 6, 54, 512, 200);
  expect(history.samples.map(({ crawlRate }) => crawlRate)).toEqual([20, 3, 0]);
  expect([history.getLatestValue('latency'), history.totals.fetched]).toEqual([3, 46]);
});

test('a restarted actor counts from 0 even if it exceeds its previous count, and a repeated older status adds nothing', () => {
  const history = new MetricsHistory(3, 100);
  const recordStatus = (startedAt, fetched) =>
    history.recordStatus({ kind: 'domain', id: 'a', startedAt, fetched, failed: 0 });
  recordStatus(100, 10);
  recordStatus(200, 30);
  recordStatus(200, 20);
  recordStatus(200, 31);
  expect(history.totals.fetched).toBe(41);
});

test('a document counts once across replicas and layouts', () => {
  const createStatus = (layout, number, documents) => ({ kind: 'shard', layout, shard: number, documents });
  expect(
    countDocuments([createStatus(1, 0, 10), createStatus(1, 0, 9), createStatus(1, 1, 5), createStatus(2, 0, 4)]),
  ).toBe(15);
});
