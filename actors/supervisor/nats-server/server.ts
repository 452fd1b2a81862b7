import { spawn } from 'node:child_process';
import { randomBytes, randomInt } from 'node:crypto';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Logger } from 'pino';
import { z } from 'zod';
import { KachiError } from '../../../protocol/errors.ts';
import type { Settings } from '../../../protocol/settings/schema.ts';
import type { BusOptions } from '../../../protocol/transport/bus.ts';
import { derivePassword, listNatsMachines } from '../../runtime/topology.ts';
import type { DataDirectory } from '../data-directory.ts';
import type { Launch } from '../supervisor.ts';
import { findNatsServer } from './binary.ts';
import { createNatsConfig, type Listener } from './config.ts';

const LISTENER_FILE = 'nats.json';
const CONFIG_FILE = 'nats.conf';
const LOOPBACK = '127.0.0.1';
/** Below the ephemeral port range, so that no outgoing connection takes the port during a restart. */
const PORT_RANGE = [20_000, 32_000] as const;
const LISTENER_SCHEMA = z.object({
  host: z.literal(LOOPBACK),
  port: z.int().min(1).max(65_535),
  secret: z.hex().min(1),
});

/**
 * A single machine's server listens on loopback. Its port and secret persist, so that clients reconnect after a
 * restart.
 */
export async function createPrivateListener(directory: DataDirectory): Promise<Listener> {
  const listener = directory.readRebuildable(LISTENER_FILE, LISTENER_SCHEMA) ?? {
    host: LOOPBACK,
    port: randomInt(...PORT_RANGE),
    secret: randomBytes(24).toString('hex'),
  };
  while (!(await isPortFree(listener.port))) listener.port = randomInt(...PORT_RANGE);
  directory.writeJson(LISTENER_FILE, listener);
  return listener;
}

export function getConnectionOptions(
  { host, port, secret }: Listener,
  { nats }: Settings,
  user: 'operator' | 'query',
): BusOptions {
  return { nats: `nats://${host}:${port}`, user, password: derivePassword(user, secret), prefix: nats.prefix };
}

/** Returns the listener of this machine's member of the NATS cluster, or undefined if it runs none. */
export function getSharedListener(settings: Settings, machine: string): Listener | undefined {
  const host = listNatsMachines(settings).find(({ name }) => name === machine)?.address;
  const { port, secret } = settings.nats;
  return host && secret ? { host, port, secret } : undefined;
}

export interface NatsServerOptions {
  listener: Listener;
  settings: Settings;
  machine: string;
  directory: DataDirectory;
  log: Logger;
  /** Called when the server logs that a write failed for lack of disk space. */
  onDiskFull(): void;
}

/** Finds or downloads nats-server, writes its configuration, and returns the function that launches it. */
export async function prepareNatsServer({
  listener,
  settings,
  machine,
  directory,
  log,
  onDiskFull,
}: NatsServerOptions): Promise<() => Launch<void>> {
  const binary = await findNatsServer(() => process.stderr.write('Getting nats-server. This happens once.\n'));
  directory.writeJson(CONFIG_FILE, createNatsConfig(listener, settings, machine));
  return () => {
    const server = spawn(binary, ['-c', join(directory.path, CONFIG_FILE)], {
      cwd: directory.path,
      detached: true,
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    const { promise: ready, resolve, reject } = Promise.withResolvers<void>();
    let lastLine = '';
    createInterface({ input: server.stderr })
      .on('line', (line) => {
        lastLine = line;
        if (line.includes('no space left on device')) onDiskFull();
        if (line.endsWith('Server is ready')) resolve();
        log[line.includes('[FTL]') ? 'error' : /\[(ERR|WRN)]|leader/.test(line) ? 'info' : 'debug'](
          { line },
          'nats-server',
        );
      })
      .on('close', () => reject(new KachiError('failed', `nats-server did not start: ${lastLine}`)));
    return { process: server, ready };
  };
}

function isPortFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const probe = createServer().once('error', () => resolve(false));
    probe.listen(port, LOOPBACK, () => probe.close(() => resolve(true)));
  });
}
