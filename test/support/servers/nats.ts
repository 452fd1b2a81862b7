import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { findNatsServer } from '../../../actors/supervisor/nats-server/binary.ts';
import { createTempDirectory, registerCleanup } from '../temporary.ts';

async function spawnNatsServer(args) {
  const server = spawn(await findNatsServer(), ['-js', ...args], {
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  registerCleanup(() => server.kill('SIGKILL'));
  return new Promise((resolve, reject) => {
    createInterface({ input: server.stderr })
      .on('line', (line) => {
        const address = /client connections on (\S+)/.exec(line)?.[1];
        if (address) resolve({ server, url: `nats://${address}` });
      })
      .on('close', () => reject(new Error('nats-server did not start')));
  });
}

/** Starts a nats-server with default limits, including the 1 MiB message size, and returns its URL. */
export async function startNats(...options) {
  return (await spawnNatsServer(['-a', '127.0.0.1', '-p', '-1', '-sd', createTempDirectory(), ...options])).url;
}

const PORT = 20_000 + (process.pid % 2000) * 2;

/** Starts a nats-server at a fixed `address` and port. `restart` kills it, and starts it again on the same data. */
export async function startRestartableNats(address, ...options) {
  const args = ['-n', address, '-a', address, '-p', String(PORT), '-sd', createTempDirectory(), ...options];
  let { server, url } = await spawnNatsServer(args);
  const restart = async () => {
    server.kill('SIGKILL');
    await once(server, 'exit');
    ({ server } = await spawnNatsServer(args));
  };
  return { name: address, url, restart };
}

export function startNatsCluster(addresses) {
  const getRouteUrl = (address) => `nats://${address}:${PORT + 1}`;
  const start = (address) => {
    const routes = addresses.filter((other) => other !== address).map(getRouteUrl);
    const cluster = ['--cluster_name', 'test', '--cluster', getRouteUrl(address), '--routes', routes.join()];
    return startRestartableNats(address, ...cluster);
  };
  return Promise.all(addresses.map(start));
}
