import { setImmediate } from 'node:timers/promises';
import { pino } from 'pino';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { planText } from '../../../../actors/broker/index/planner.ts';
import { createQueryContext, ReplicaSet } from '../../../../actors/broker/index/replica-set.ts';
import { runToCompletion, Scheduler } from '../../../../actors/common/async/scheduler.ts';
import { Mailbox } from '../../../../actors/runtime/mailbox.ts';
import { searchShard, termStatistics } from '../../../../protocol/messages/internal/shard.ts';
import { Bus } from '../../../../protocol/transport/bus.ts';
import { createSeededRandom } from '../../../support/generators/corpus.ts';
import { analyser, createChange, createIndexEngine, createShardTask } from '../../../support/index-engine.ts';
import { startNats } from '../../../support/servers/nats.ts';
import { registerCleanup } from '../../../support/temporary.ts';
import { waitUntil } from '../../../support/wait.ts';

const random = createSeededRandom(31);
const createText = (length) => Array.from({ length }, () => `w${Math.floor(2000 ** random())}`).join(' ');
const PAGES = Array.from({ length: 2000 }, (_, number) => ({
  url: `http://a.example/${number}`,
  text: createText(30),
}));
const PASTED_TEXT = Array.from({ length: 1000 }, (_, number) => `w${number}`).join(' ');

function* spinForever(onEnd = () => {}) {
  try {
    for (;;) yield;
  } finally {
    onEnd();
  }
}

test('an ordinary query is answered in full while ten queries of 1,000 pasted words are running', async () => {
  const engine = await createIndexEngine(PAGES);
  const expected = await engine.answer('w5 w9');
  let finishedCount = 0;
  const heavy = Array.from({ length: 10 }, () =>
    engine.answer(PASTED_TEXT, { count: true }).finally(() => finishedCount++),
  );
  for (let turn = 0; turn < 50; turn++) await setImmediate();
  expect([await engine.answer('w5 w9'), finishedCount]).toEqual([expected, 0]);
  for (const reply of await Promise.all(heavy)) expect(reply).toMatchObject({ total: PAGES.length, partial: false });
});

test('a suspended search is unaffected by updates, merges and other searches', async () => {
  const engine = await createIndexEngine(PAGES.slice(0, 1000));
  await engine.apply(PAGES.slice(1000));
  const [index] = engine.indexes;
  const startSearch = (text) => {
    const plan = planText(text, analyser);
    const statistics = runToCompletion(
      createShardTask(termStatistics, { terms: plan.rank.map(({ term }) => term) }, index),
    );
    return createShardTask(searchShard, { plan, statistics, limit: 10, count: false }, index);
  };
  const expected = runToCompletion(startSearch(PASTED_TEXT));
  const task = startSearch(PASTED_TEXT);
  let step = task.next();
  await index.apply(
    PAGES.slice(0, 1500).map(({ url }) => createChange({ url, text: 'w1 w2 w3' })),
    {},
  );
  await index.merge(0, index.segments.length);
  for (; !step.done; step = task.next()) runToCompletion(startSearch('w200 w300'));
  expect(step.value).toEqual(expected);
});

test('a task over its work budget fails with too_large, and is cleaned up', async () => {
  const onEnd = vi.fn();
  await expect(new Scheduler({ budgetMs: 5 }).run(spinForever(onEnd))).rejects.toMatchObject({ code: 'too_large' });
  expect(onEnd).toHaveBeenCalledOnce();
});

test('too many heavy tasks fail with overloaded', async () => {
  const scheduler = new Scheduler({ maxHeavyTasks: 1, budgetMs: 80 });
  const errors = await Promise.all([1, 2].map(() => scheduler.run(spinForever()).catch(({ code }) => code)));
  expect(errors.sort()).toEqual(['overloaded', 'too_large']);
});

describe('over NATS', () => {
  let nats;
  let bus;
  let replicaCount = 0;
  beforeAll(async () => {
    nats = await startNats();
    bus = await Bus.connect({ nats, privateInbox: true });
    registerCleanup(() => bus.close());
  });

  /** A replica whose task never finishes. */
  function serveReplica(limits = { budgetMs: 60_000 }) {
    const replica = { id: `replica${++replicaCount}`, state: 'ready', isStarted: false, isEnded: false };
    new Mailbox(bus, pino({ level: 'silent' }), termStatistics, { actorId: replica.id }, (_, isCancelled) => {
      replica.isStarted = true;
      return new Scheduler(limits).run(
        spinForever(() => Object.assign(replica, { isEnded: true })),
        isCancelled,
      );
    });
    return replica;
  }
  const requestStatistics = (replica, context) =>
    new ReplicaSet(bus, { isUnresponsive: () => false }, 0, [replica], context).request(termStatistics, { terms: [] });

  test('a query past its deadline fails with timeout, and its work on the shard is cancelled', async () => {
    const replica = serveReplica();
    await expect(requestStatistics(replica, createQueryContext(undefined, 100))).rejects.toMatchObject({
      code: 'timeout',
    });
    await waitUntil(() => replica.isEnded);
  });

  test('a query over its work budget fails, and gets no partial reply', () =>
    expect(requestStatistics(serveReplica({ budgetMs: 5 }))).rejects.toMatchObject({ code: 'too_large' }));

  test('the work of a caller that disconnects is cancelled', async () => {
    const replica = serveReplica();
    await bus.flush();
    const caller = await Bus.connect({ nats });
    const failure = caller
      .request(termStatistics, { terms: [] }, { to: replica.id, timeoutMs: 60_000 })
      .catch(({ code }) => code);
    await waitUntil(() => replica.isStarted);
    await caller.close();
    expect(await failure).toBe('unavailable');
    await waitUntil(() => replica.isEnded);
  });
});
