import { API } from '../../../protocol/messages/api.ts';
import type { Settings } from '../../../protocol/settings/schema.ts';
import { getEndpointSubject, getStatusRequestSubject } from '../../../protocol/transport/subjects.ts';
import { MIB } from '../../../protocol/units.ts';
import { derivePassword, formatHostPort, listNatsMachines } from '../../runtime/topology.ts';

export interface Listener {
  host: string;
  port: number;
  secret: string;
}

const HANDSHAKE_TIMEOUT_SECONDS = 10;

/** The configuration of the nats-server that `machine` runs. The server reads JSON as one form of its own syntax. */
export function createNatsConfig({ host, port, secret }: Listener, settings: Settings, machine: string): object {
  const { prefix, routePort, tls: files } = settings.nats;
  const publicSubjects = Object.values(API)
    .filter(({ access }) => access === 'public')
    .map((endpoint) => getEndpointSubject(prefix, endpoint));
  const permissions = {
    publish: { allow: [...publicSubjects, getStatusRequestSubject(prefix)] },
    subscribe: { allow: [`${prefix}.status.>`, '_INBOX.>'] },
  };
  const servers = listNatsMachines(settings);
  const tls =
    files && servers.length > 0
      ? { cert_file: files.cert, key_file: files.key, ca_file: files.ca, timeout: HANDSHAKE_TIMEOUT_SECONDS }
      : undefined;
  const routePassword = derivePassword('route', secret);
  const cluster = {
    name: prefix,
    host,
    port: routePort,
    tls,
    authorization: { user: 'route', password: routePassword, timeout: HANDSHAKE_TIMEOUT_SECONDS },
    routes: servers
      .filter(({ name }) => name !== machine)
      .map(({ address }) => `nats://route:${routePassword}@${formatHostPort(address, routePort)}`),
  };
  return {
    server_name: machine,
    host,
    port,
    tls,
    max_payload: 8 * MIB,
    // Queue groups keep choosing a frozen actor or a lost server until its pings time out. See also `ResendPolicy`.
    ping_interval: '1s',
    ping_max: servers.length > 1 ? 2 : 5,
    jetstream: {
      store_dir: 'nats',
      // The default limit is a fraction of the disk space that is free at the start, which may be none.
      max_file_store: 1024 * 1024 * MIB,
      // Without this, a power cut loses acknowledged writes, and a damaged copy reports itself as current.
      sync_interval: 'always',
    },
    authorization: {
      timeout: HANDSHAKE_TIMEOUT_SECONDS,
      users: [
        { user: 'operator', password: derivePassword('operator', secret) },
        { user: 'query', password: derivePassword('query', secret), permissions },
      ],
    },
    cluster: servers.length > 1 ? cluster : undefined,
  };
}
