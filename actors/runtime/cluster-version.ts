import { formatMessage } from '../../protocol/catalog/index.ts';
import { createClient } from '../../protocol/client.ts';
import { ignoreTransientError, KachiError } from '../../protocol/errors.ts';
import { CLUSTER_VERSION, type Status } from '../../protocol/messages/status.ts';
import { Bus, type BusOptions } from '../../protocol/transport/bus.ts';

export function describeIncompatibleMachines(machines: string[]): string {
  return formatMessage('cluster.incompatibleVersion', { machines: machines.join(' and ') });
}

/**
 * Throws if an actor of another cluster version is running. It queries each NATS server, since the servers of two
 * versions have no route between them.
 */
export async function requireCompatibleCluster(connection: BusOptions): Promise<void> {
  const getStatuses = async (nats: string): Promise<Status[]> => {
    const bus = await ignoreTransientError(Bus.connect({ ...connection, nats, staysPut: true }));
    const statuses = bus && (await createClient(bus).status());
    await bus?.close();
    return statuses ?? [];
  };
  const servers = [connection.nats, connection.otherServers ?? []].flat();
  const statuses = (await Promise.all(servers.map(getStatuses))).flat();
  const machines = statuses.flatMap(({ clusterVersion, machine }) =>
    clusterVersion === CLUSTER_VERSION ? [] : machine,
  );
  if (machines.length > 0)
    throw new KachiError('bad_setting', describeIncompatibleMachines([...new Set(machines)].sort()));
}
