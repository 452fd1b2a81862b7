// Starts a new cluster of three machines on loopback addresses again and again, and fails if a start is slow.
// Usage: npm run build && node test/faults/starts.js [COUNT]
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect } from '../../protocol/index.ts';
import { quantile } from '../bench/support/cluster.js';
import { Host, MACHINE_NAMES, writeSettings } from './hosts.js';
import { waitUntilHealthy } from './workload.js';

const MAX_START_SECONDS = 10;
const [countArgument = '100'] = process.argv.slice(2);
assert.match(countArgument, /^[1-9]\d*$/, `COUNT must be a positive whole number, not ${countArgument}`);
const nats = { port: 14_000 + (process.pid % 2000), routePort: 17_000 + (process.pid % 2000) };

/** The seconds until every machine says that it is up, and until the overview is healthy. */
async function measureStart(directory) {
  const hosts = MACHINE_NAMES.map((name, index) => new Host(directory, name, `127.0.25.${index + 1}`));
  writeSettings(directory, hosts, { nats, log: 'info' });
  const startedAt = performance.now();
  const getElapsedSeconds = () => (performance.now() - startedAt) / 1000;
  let client;
  try {
    await Promise.all(hosts.map((host) => host.start()));
    const upSeconds = getElapsedSeconds();
    client = await connect(hosts[0].read('operator.json').connection);
    await waitUntilHealthy(client, hosts);
    return { upSeconds, healthySeconds: getElapsedSeconds() };
  } catch (cause) {
    throw new Error(`The start failed. Its logs are in ${directory}`, { cause });
  } finally {
    await client?.close();
    await Promise.all(hosts.map((host) => host.stop('SIGKILL')));
  }
}

const starts = [];
for (let number = 1; number <= Number(countArgument); number++) {
  const directory = mkdtempSync(join(tmpdir(), 'kachi-starts-'));
  const { upSeconds, healthySeconds } = await measureStart(directory);
  const isSlow = healthySeconds > MAX_START_SECONDS;
  starts.push({ upSeconds, healthySeconds, isSlow });
  const times = `up after ${upSeconds.toFixed(1)} s, healthy after ${healthySeconds.toFixed(1)} s`;
  console.log(`${number}: ${times}${isSlow ? `; the logs are in ${directory}` : ''}`);
  if (!isSlow) rmSync(directory, { recursive: true, maxRetries: 5 });
}

function formatTimes(field) {
  const times = starts.map((start) => start[field]);
  return `median ${quantile(times, 0.5).toFixed(1)} s, maximum ${Math.max(...times).toFixed(1)} s`;
}
const slowCount = starts.filter(({ isSlow }) => isSlow).length;
console.log(`${starts.length} starts. Up: ${formatTimes('upSeconds')}. Healthy: ${formatTimes('healthySeconds')}.`);
assert.equal(slowCount, 0, `${slowCount} of ${starts.length} starts took over ${MAX_START_SECONDS} s`);
