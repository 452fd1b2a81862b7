import { jetstreamManager } from '@nats-io/jetstream';
import { expect, test } from 'vitest';
import { AccessControl, OPERATOR } from '../../../actors/runtime/access-control.ts';
import { ClusterState } from '../../../actors/runtime/state/cluster-state.ts';
import { StateAuditor } from '../../../actors/supervisor/state/auditor.ts';
import { settingsSchema } from '../../../protocol/settings/schema.ts';
import { Bus } from '../../../protocol/transport/bus.ts';
import { startNats } from '../../support/servers/nats.ts';
import { createTempDirectory, registerCleanup } from '../../support/temporary.ts';

const settings = settingsSchema.parse({});

async function connectProcess(url) {
  const bus = await Bus.connect({ nats: url });
  registerCleanup(() => bus.close());
  const state = await ClusterState.open(bus, { nats: { replicas: 1 } });
  return { bus, state, access: new AccessControl(bus, state, settings) };
}

test("while JetStream fails, only the operator's current token and sessions are accepted", async () => {
  const url = await startNats();
  const { bus, state, access: supervisor } = await connectProcess(url);
  const auditor = new StateAuditor({ state, dataDirectory: createTempDirectory(), settings, reportRepair() {} }, true);
  await auditor.audit();
  await auditor.close();
  const { access: gateway, bus: gatewayBus } = await connectProcess(url);

  const oldToken = await gateway.getToken();
  const oldSession = await gateway.createSession(oldToken);
  const token = await supervisor.rotateToken();
  const [session, endedSession] = [await supervisor.createSession(token), await supervisor.createSession(token)];
  const key = await supervisor.createKey('reader', ['private']);
  await gateway.loadOperatorCredentials();
  await supervisor.deleteSession(endedSession);
  await gatewayBus.flush();
  await (await jetstreamManager(bus.nats)).streams.delete('KV_kachi-state');

  const newSession = await gateway.createSession(token);
  for (const credential of [token, session, newSession]) expect(await gateway.authenticate(credential)).toBe(OPERATOR);
  await gateway.deleteSession(newSession);
  for (const credential of [oldToken, oldSession, endedSession, newSession, key, 'wrong'])
    await expect(gateway.authenticate(credential)).rejects.toMatchObject({ code: 'unavailable' });
});
