import { pino } from 'pino';
import { beforeAll, expect, test } from 'vitest';
import { ReplicaSet } from '../../../../actors/broker/index/replica-set.ts';
import { Mailbox } from '../../../../actors/runtime/mailbox.ts';
import { termStatistics } from '../../../../protocol/messages/internal/shard.ts';
import { Bus } from '../../../../protocol/transport/bus.ts';
import { startNats } from '../../../support/servers/nats.ts';
import { registerCleanup } from '../../../support/temporary.ts';

const REQUEST = { terms: [] };
let bus;
let replicaCount = 0;

beforeAll(async () => {
  bus = await Bus.connect({ nats: await startNats() });
  registerCleanup(() => bus.close());
});

/** Replicas whose status says `ready`, and that give these replies. */
function createReplicaSet(...replies) {
  const mailboxes = [];
  const statuses = replies.map((reply) => {
    const id = `replica${++replicaCount}`;
    mailboxes.push(new Mailbox(bus, pino({ level: 'silent' }), termStatistics, { actorId: id }, () => reply));
    return { id, state: 'ready' };
  });
  return { set: new ReplicaSet(bus, { isUnresponsive: () => false }, 0, statuses), mailboxes };
}

test('a reply marked stale causes failover to another replica, although the status is ready', async () => {
  for (let rotation = 0; rotation < 2; rotation++) {
    const { set } = createReplicaSet({ documents: 1, mayBeStale: true }, { documents: 2 });
    expect([(await set.request(termStatistics, REQUEST)).reply, set.failure]).toEqual([{ documents: 2 }, undefined]);
  }
  const { set } = createReplicaSet({ documents: 1, mayBeStale: true });
  expect((await set.request(termStatistics, REQUEST)).reply.documents).toBe(1);
  expect(set.failure).toMatch(/may be behind/);
});

test('a follow-up request for hits goes only to the replica that returned them', async () => {
  const { set, mailboxes } = createReplicaSet({ documents: 0 }, { documents: 1 });
  const { reply, replica } = await set.request(termStatistics, REQUEST);
  await mailboxes[reply.documents].close(1000);
  expect((await set.request(termStatistics, REQUEST)).reply.documents).toBe(1 - reply.documents);
  expect(await replica(termStatistics, REQUEST)).toBeUndefined();
});
