import { afterEach, expect, test, vi } from 'vitest';
import { Membership } from '../../../actors/runtime/membership.ts';
import { CLUSTER_VERSION } from '../../../protocol/messages/status.ts';
import { Bus } from '../../../protocol/transport/bus.ts';
import { startNats } from '../../support/servers/nats.ts';

afterEach(() => vi.useRealTimers());

test('hasStableMajority requires statuses from most machines without interruption', async () => {
  const bus = await Bus.connect({ nats: await startNats() });
  vi.useFakeTimers({ toFake: ['performance'] });
  const membership = new Membership(bus, 3);
  const publishStatuses = async (seconds, machines) => {
    for (let second = 0; second < seconds; second++) {
      vi.advanceTimersByTime(1000);
      for (const machine of machines) {
        const status = { kind: 'broker', id: machine, machine, state: 'ready', clusterVersion: CLUSTER_VERSION };
        bus.nats.publish(`kachi.status.broker.${machine}`, JSON.stringify(status));
      }
      await bus.flush();
    }
    return membership.hasStableMajority(5000);
  };
  expect(await publishStatuses(3, ['a', 'b'])).toBe(false);
  expect(await publishStatuses(3, ['a', 'b'])).toBe(true);
  expect(await publishStatuses(6, ['a'])).toBe(false);
  expect(await publishStatuses(3, ['a', 'c'])).toBe(false);
  expect(await publishStatuses(3, ['a', 'c'])).toBe(true);
  await bus.close();
});
