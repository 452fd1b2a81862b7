import { createHmac } from 'node:crypto';
import { ACTOR_KINDS, type ActorKind, CLUSTER_VERSION } from '../../protocol/messages/status.ts';
import type { MachineSettings } from '../../protocol/settings/machines.ts';
import type { Settings } from '../../protocol/settings/schema.ts';
import type { BusOptions } from '../../protocol/transport/bus.ts';
import type { Layout } from './state/cluster-state.ts';

// The topology that follows from `machines` and `nats` in cluster.yaml. Every machine derives the same one.

export type NatsUser = 'operator' | 'query' | 'route';

export function derivePassword(user: NatsUser, secret: string): string {
  // The servers of different cluster versions must not join each other.
  const name = user === 'route' ? `route ${CLUSTER_VERSION}` : user;
  return createHmac('sha256', secret).update(name).digest('hex').slice(0, 48);
}

export function formatHostPort(address: string | undefined, port: number): string {
  return `${address?.includes(':') ? `[${address}]` : address}:${port}`;
}

export function listNatsMachines({ machines }: Settings): MachineSettings[] {
  return machines.filter(({ nats }) => nats);
}

export function getActorKinds({ machines }: Settings, machine: string): ActorKind[] {
  return machines.find(({ name }) => name === machine)?.run ?? [...ACTOR_KINDS];
}

/**
 * Returns the connection options of `machine` for the configured servers, or undefined if none is configured
 * and the machine must run its own NATS server.
 */
export function getConfiguredConnection(
  settings: Settings,
  machine: string,
  user: 'operator' | 'query',
): BusOptions | undefined {
  const { nats } = settings;
  const common = { prefix: nats.prefix, tls: nats.tls };
  if (nats.servers.length > 0) {
    const [first, ...otherServers] = nats.servers;
    const { token, credentials } = nats;
    const authentication =
      user === 'query'
        ? { user: nats.queryUser, password: nats.queryPassword }
        : { user: nats.user, password: nats.password, token, credentials };
    return { nats: first, otherServers, ...authentication, ...common };
  }
  const [first, ...otherServers] = listNatsMachines(settings)
    .sort((a, b) => Number(b.name === machine) - Number(a.name === machine))
    .map(({ address }) => `nats://${formatHostPort(address, nats.port)}`);
  if (!first || !nats.secret) return undefined;
  return {
    nats: first,
    otherServers,
    user,
    password: derivePassword(user, nats.secret),
    ...common,
    tls: nats.tls && { ca: nats.tls.ca },
  };
}

export interface Replica {
  machine: string;
  layout: Layout;
  shard: number;
  /** The index of this replica among the replicas of its shard, from 0. */
  copy: number;
}

/**
 * Assigns a layout's replicas to the machines round-robin, so that the replicas of a shard are on different machines.
 */
export function assignReplicas(layout: Layout, settings: Settings, thisMachine: string): Replica[] {
  const shardMachines = settings.machines.filter(({ run }) => run.includes('shard')).map(({ name }) => name);
  const machines = shardMachines.length > 0 ? shardMachines : [thisMachine];
  const replicaCount = settings.index.replicas;
  return Array.from({ length: layout.shards * replicaCount }, (_, index) => ({
    machine: machines[index % machines.length],
    layout,
    shard: Math.floor(index / replicaCount),
    copy: index % replicaCount,
  }));
}

export function getReplicaId({ machine, layout, shard, copy }: Replica): string {
  return `${machine}-${layout.id}-${shard}-${copy}`;
}
