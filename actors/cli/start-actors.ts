import { type RetryListener, retryTransient } from '../../protocol/transport/retry.ts';
import { type ActorSpec, type ProcessSpec, Runtime } from '../runtime/runtime.ts';

/** Covers a restart of nats-server or a JetStream leader election. */
const CONNECT_TIMEOUT_MS = 30_000;

type ActorModule<Kind extends ActorSpec['kind']> = { start(runtime: Runtime, spec: ActorSpec<Kind>): Promise<void> };

const ACTOR_LOADERS: { [Kind in ActorSpec['kind']]: () => Promise<ActorModule<Kind>> } = {
  domain: () => import('../domain/actor.ts'),
  shard: () => import('../shard/actor.ts'),
  broker: () => import('../broker/actor.ts'),
  verifier: () => import('../verifier/actor.ts'),
  alerts: () => import('../alerts/actor.ts'),
  gateway: () => import('../gateway/actor.ts'),
};

/** Connects this process to the cluster, starts the actors in `spec` and acquires the process's lease. */
export async function startActors(spec: ProcessSpec, onRetry?: RetryListener): Promise<Runtime> {
  const [runtime, ...modules] = await Promise.all([
    retryTransient(CONNECT_TIMEOUT_MS, () => Runtime.connect(spec), onRetry),
    ...spec.actors.map(({ kind }) => ACTOR_LOADERS[kind]()),
  ]);
  await Promise.all(
    spec.actors.map((actor, index) => (modules[index] as ActorModule<typeof actor.kind>).start(runtime, actor)),
  );
  runtime.holdLease(runtime.actors[0]);
  // After the flush the server has registered every subscription, so requests cannot fail with "no responders".
  await retryTransient(CONNECT_TIMEOUT_MS, () => runtime.bus.flush(), onRetry);
  return runtime;
}
