// Freezes the leader of JetStream's three copies again and again, and checks the two things that Kachi's state relies
// on: no acknowledged write is lost, and no read after `verifyCopy` is stale.
// Usage: npm run build && node test/faults/state.js [ROUNDS] [NATS-SERVER]
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { mapConcurrent } from '../../actors/common/async/concurrency.ts';
import { Bucket, WATERMARK_KEY } from '../../actors/runtime/state/bucket.ts';
import { derivePassword } from '../../actors/runtime/topology.ts';
import { findNatsServer } from '../../actors/supervisor/nats-server/binary.ts';
import { createNatsConfig } from '../../actors/supervisor/nats-server/config.ts';
import { Bus } from '../../protocol/transport/bus.ts';
import { retryTransient } from '../../protocol/transport/retry.ts';
import { electStateLeader } from '../support/stream-leader.js';
import { MACHINE_NAMES } from './hosts.js';

const [rounds = 40, binary = await findNatsServer()] = process.argv.slice(2);
const FROZEN_MS = 9000;
const secret = 'for this test and nothing else';
const port = 14_000 + (process.pid % 2000);
const machines = MACHINE_NAMES.map((name, index) => ({ name, address: `127.0.22.${index + 1}`, nats: true }));
const settings = { machines, nats: { prefix: 'kachi', routePort: port + 3000 } };
const withRetry = (attempt) => retryTransient(120_000, attempt);

async function startMember({ name, address }) {
  const cwd = mkdtempSync(join(tmpdir(), 'kachi-faults-'));
  const configuration = createNatsConfig({ host: address, port, secret }, settings, name);
  writeFileSync(join(cwd, 'nats.conf'), JSON.stringify(configuration));
  const server = spawn(binary, ['-c', 'nats.conf'], { cwd, stdio: 'ignore' });
  process.on('exit', () => {
    server.kill('SIGKILL');
    rmSync(cwd, { recursive: true, force: true, maxRetries: 5 });
  });
  const login = { nats: `nats://${address}:${port}`, user: 'operator', password: derivePassword('operator', secret) };
  const { nats } = await withRetry(() => Bus.connect(login));
  const bucket = await withRetry(() => Bucket.open(nats, { name: 'kachi-state', replicas: MACHINE_NAMES.length }));
  await withRetry(() => bucket.put(WATERMARK_KEY, { rowCount: 0 }));
  return { name, server, nats, bucket };
}

const members = await Promise.all(machines.map(startMember));
const acknowledged = [];
const stale = [];
let readCount = 0;
let isRunning = true;

async function runLoop(step) {
  while (isRunning) await Promise.all([step().catch(() => undefined), sleep(20)]);
}
let attemptCount = 0;
const loops = members.flatMap(({ bucket }) => [
  runLoop(async () => {
    const key = `row.${attemptCount++}`;
    await bucket.put(key, true);
    acknowledged.push(key);
  }),
  runLoop(async () => {
    const key = acknowledged.at(-1);
    await bucket.verifyCopy();
    if (key && !(await bucket.getRow(key))) stale.push(key);
    readCount++;
  }),
]);

const lost = new Set();
for (let round = 1; round <= Number(rounds) && lost.size === 0; round++) {
  const { name, server, nats, bucket } = members[round % members.length];
  await electStateLeader(nats, name);
  const firstIndex = acknowledged.length;
  await sleep(1000);
  server.kill('SIGSTOP');
  await sleep(FROZEN_MS);
  server.kill('SIGCONT');
  await sleep(4000);
  await electStateLeader(nats, name);
  await mapConcurrent(acknowledged.slice(firstIndex), async (key) => {
    if (!(await withRetry(() => bucket.read(key))).value) lost.add(key);
  });
  console.log(`${round}: ${acknowledged.length} writes, ${lost.size} lost; ${readCount} reads, ${stale.length} stale`);
}
isRunning = false;
await Promise.all(loops);
assert.ok(acknowledged.length > 0 && readCount > 0);
assert.deepEqual({ lost: [...lost], stale }, { lost: [], stale: [] });
process.exit(0);
