// Runs three machines as network namespaces under a load of crawls, writes and queries, and injects seeded faults.
// It stops at the first violation, and leaves the evidence in its directory. Several runs can share a computer.
// Needs root, iproute2, nftables, e2fsprogs and loop devices.
//
//   npm run faults -- [--seed N] [--faults N]
//       [--skip-latency]   omit the machine losses and the rolling restart, whose checks need an idle computer
//       [--slowdown N]     divide the rates of the load by N, so that several runs fit in few cores
//       [--only PATTERN]   inject only the kinds of fault that match; implies --skip-latency
//       [--soak MINUTES]   inject nothing, and watch memory and descriptors
import assert from 'node:assert/strict';
import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import {
  checkBackup,
  checkContents,
  checkMachineLoss,
  checkResourceGrowth,
  checkRollingRestart,
  checkStateCopies,
} from './checks.js';
import { log, TestCluster } from './cluster.js';
import { planFaults } from './fault-table.js';
import { waitUntil } from './hosts.js';
import { enterNamespaces } from './namespaces.js';
import { formatSummary, saveEvidence, writeJson } from './report.js';

const MAX_FAULT_GAP_MS = 1000;
const WARMUP_WRITE_COUNT = 10;

const { values: options } = parseArgs({
  options: {
    seed: { type: 'string', default: '1' },
    faults: { type: 'string', default: '200' },
    soak: { type: 'string', default: '0' },
    slowdown: { type: 'string', default: '1' },
    only: { type: 'string' },
    'skip-latency': { type: 'boolean' },
  },
});
const [seed, faultCount, soakMinutes, slowdown] = ['seed', 'faults', 'soak', 'slowdown'].map((name) => {
  assert.match(options[name], /^\d+$/, `--${name} must be a whole number, not ${options[name]}`);
  return Number(options[name]);
});
const plan = planFaults({ seed, count: faultCount, pattern: options.only });

async function injectFaults(cluster) {
  // Damage to empty stores and shards would test nothing.
  await waitUntil('the first writes', () => cluster.ledger.writeCount >= WARMUP_WRITE_COUNT);
  for (const [index, { kind, inject, random }] of plan.entries()) {
    const host = cluster.hosts[Math.floor(random() * cluster.hosts.length)];
    const gapMs = random() * MAX_FAULT_GAP_MS;
    const fault = { number: index + 1, kind, machine: host.name, startedAt: new Date(), details: {} };
    cluster.faults.push(fault);
    log(`${fault.number}: ${kind} (${host.name})`);
    await inject({ cluster, host, random, details: fault.details });
    fault.endedAt = new Date();
    if (Object.keys(fault.details).length > 0) log(`   ${JSON.stringify(fault.details)}`);
    await cluster.sleep(gapMs);
  }
}

async function runPhases(cluster) {
  let slowRecoveries = [];
  if (soakMinutes > 0) await checkResourceGrowth(cluster, soakMinutes);
  else {
    if (!options.only && !options['skip-latency']) {
      slowRecoveries = await checkMachineLoss(cluster);
      await checkRollingRestart(cluster);
    }
    await injectFaults(cluster);
  }
  log('waiting for a healthy cluster');
  await cluster.waitUntilHealthy();
  log('stopping the load');
  await Promise.all([cluster.load.stop(), cluster.subscriptions.suspend()]);
  await cluster.waitUntilHealthy();
  await checkContents(cluster);
  log('the pages and subscriptions are those of an undisturbed run');
  await checkStateCopies(cluster);
  await checkBackup(cluster);
  assert.deepEqual(slowRecoveries, []);
}

enterNamespaces();
const cluster = new TestCluster(mkdtempSync(join(tmpdir(), `kachi-faults-seed${seed}-`)));
log(`The logs are in ${cluster.directory}`);
let hasFailed = false;
try {
  await cluster.start();
  await Promise.race([cluster.runLoad(seed, slowdown), runPhases(cluster)]);
} catch (error) {
  hasFailed = true;
  cluster.abort();
  console.error(error);
  await saveEvidence(cluster, error).catch(console.error);
  log(`The evidence is in ${cluster.directory}`);
}
writeJson(cluster, 'faults', cluster.faults);
const outcome = `${hasFailed ? 'FAILED' : 'PASSED'} seed ${seed} in ${Math.round(process.uptime())} s`;
log(cluster.load ? `${outcome} | ${formatSummary(cluster)}` : outcome);
process.exit(hasFailed ? 1 : 0);
