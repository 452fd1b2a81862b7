import { readFileSync } from 'node:fs';
import { checkServerIdentity } from 'node:tls';
import { AuthorizationError, connect, credsAuthenticator, type NatsConnection } from '@nats-io/transport-node';
import { getErrorMessage, KachiError } from '../errors.ts';

export interface ConnectionOptions {
  /** One NATS URL, or several to try in order. */
  nats: string | string[];
  /** More servers of the same cluster. */
  otherServers?: string[];
  /** Pins the connection to `nats`: no failover to `otherServers` or to discovered servers. */
  staysPut?: boolean;
  user?: string;
  password?: string;
  token?: string;
  /** The path of a NATS credentials file. */
  credentials?: string;
  /** Requires TLS. Each value is the path of a PEM file. */
  tls?: { ca?: string; cert?: string; key?: string };
}

function readCredentialFile(path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (cause) {
    throw new KachiError('bad_setting', `Cannot read a file that the NATS settings name: ${getErrorMessage(cause)}`, {
      cause,
    });
  }
}

/** For a server that is given by its IP address, the NATS client would look for "localhost" in the certificate. */
function createIdentityCheck(servers: string[]): typeof checkServerIdentity {
  const hosts = servers.map(
    (server) => URL.parse(server.includes('://') ? server : `nats://${server}`)?.hostname.replace(/^\[|\]$/g, '') ?? '',
  );
  return (name, certificate) => {
    const errors = (name === 'localhost' ? hosts : [name]).map((host) => checkServerIdentity(host, certificate));
    return errors.includes(undefined) ? undefined : errors[0];
  };
}

/** Opens a connection that reconnects indefinitely once it is established. */
export async function connectToNats(options: ConnectionOptions, inboxPrefix: string): Promise<NatsConnection> {
  const servers = [options.nats, (!options.staysPut && options.otherServers) || []].flat();
  const pems = Object.entries(options.tls ?? {}).flatMap(([name, path]) =>
    path ? [[name, readCredentialFile(path).toString()]] : [],
  );
  const authenticator = options.credentials ? credsAuthenticator(readCredentialFile(options.credentials)) : undefined;
  try {
    return await connect({
      servers,
      // A machine lists its own server first, so that it stays connected when another machine fails.
      noRandomize: true,
      ignoreClusterUpdates: options.staysPut,
      user: options.user,
      pass: options.password,
      token: options.token,
      authenticator,
      ...(options.tls && { tls: { ...Object.fromEntries(pems), checkServerIdentity: createIdentityCheck(servers) } }),
      inboxPrefix,
      noAsyncTraces: true,
      timeout: 2000,
      // The defaults give up after 10 reconnects, and notice a frozen server only after minutes.
      maxReconnectAttempts: -1,
      reconnectTimeWait: 100,
      reconnectJitterTLS: 100,
      pingInterval: 1000,
      maxPingOut: 2,
    });
  } catch (cause) {
    const serverList = servers.map((server) => server.replace(/\/\/.*@/, '//')).join(', ');
    if (cause instanceof AuthorizationError)
      throw new KachiError('denied', `NATS at ${serverList} refused the credentials.`, { cause });
    throw new KachiError('unavailable', `Cannot reach NATS at ${serverList}: ${getErrorMessage(cause)}.`, { cause });
  }
}
