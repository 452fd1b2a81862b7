import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { listChildProcesses } from '../../support/processes.js';
import { quantile } from './cluster.js';

export async function measureSeconds(operation) {
  const startedAt = performance.now();
  await operation();
  return (performance.now() - startedAt) / 1000;
}

/** Median and p99 in milliseconds, one query at a time, and the replies. */
export async function measureLatency(queries, sendQuery) {
  const times = [];
  const replies = [];
  for (const query of queries)
    times.push(1000 * (await measureSeconds(async () => replies.push(await sendQuery(query)))));
  return { median: quantile(times, 0.5), p99: quantile(times, 0.99), replies };
}

/** Queries per second at a concurrency of 8. */
export async function measureThroughput(queries, sendQuery) {
  const pendingQueries = queries.values();
  const worker = async () => {
    for (const query of pendingQueries) await sendQuery(query);
  };
  return queries.length / (await measureSeconds(() => Promise.all(Array.from({ length: 8 }, worker))));
}

/** The summed PSS of process `pid` and its descendants, which counts a shared page once. */
export function getMemoryMegabytes(pid) {
  const ownMegabytes = Number(/^Pss:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))[1]) / 1024;
  return listChildProcesses(pid).reduce((sum, child) => sum + getMemoryMegabytes(child.pid), ownMegabytes);
}

export function getDirectoryMegabytes(directory) {
  const sizes = readdirSync(directory, { recursive: true }).map(
    (name) => statSync(join(directory, name), { throwIfNoEntry: false })?.size ?? 0,
  );
  return sizes.reduce((sum, size) => sum + size, 0) / 2 ** 20;
}

const roundValue = (value) => Number(value.toPrecision(3));

/**
 * Prints `[operation, peerValue, kachiValue, isHigherBetter]` rows. The last column is above 1 where Kachi is better.
 */
export function printComparison(peer, rows) {
  const entries = rows.map(([operation, peerValue, kachiValue, isHigherBetter]) => [
    operation,
    {
      [peer]: roundValue(peerValue),
      Kachi: roundValue(kachiValue),
      'times better': roundValue(isHigherBetter ? kachiValue / peerValue : peerValue / kachiValue),
    },
  ]);
  console.table(Object.fromEntries(entries));
}
