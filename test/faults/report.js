import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { log } from './cluster.js';
import { runCommand } from './namespaces.js';

const EVIDENCE_TIMEOUT_MS = 8000;

function formatCounts(items) {
  const groups = Map.groupBy(items, ({ kind }) => kind);
  return (
    [...groups]
      .map(([kind, group]) => `${kind} ${group.length}`)
      .sort()
      .join(', ') || 'none'
  );
}

export function formatSummary({ faults, repairs, load, ledger, subscriptions }) {
  const { stats } = load;
  return [
    `${faults.length} faults: ${formatCounts(faults)}`,
    `repairs: ${formatCounts(repairs.values())}`,
    `${stats.queryCount} queries: ${stats.partialCount} partial, ${stats.failedQueries.length} failed, ${stats.wrongReplies.length} wrong`,
    `${ledger.writeCount} writes, ${ledger.newDomainCount} new domains`,
    `removals: ${ledger.confirmedRemovalCount} answered 1, ${ledger.emptyRemovalCount} answered 0`,
    `${stats.crawlCount} crawls, ${stats.lostCrawlCount} lost with their row`,
    `${subscriptions.removalCount} saved queries removed, ${subscriptions.checkCount} lists checked`,
  ].join(' | ');
}

export function writeJson({ directory }, name, value) {
  writeFileSync(join(directory, `${name}.json`), `${JSON.stringify(value ?? null, null, 2)}\n`);
}

/** Saves what is needed to diagnose `error` in the run's directory, and kills the machines. */
export async function saveEvidence(cluster, error) {
  const { directory, hosts, ledger, subscriptions, load, web } = cluster;
  writeFileSync(join(directory, 'error.txt'), `${new Date().toISOString()} ${inspect(error)}\n`);
  writeJson(cluster, 'ledger', { pages: ledger, subscriptions, web: web && Object.fromEntries(web.versions) });
  writeJson(cluster, 'wrong-replies', {
    replies: load?.stats.wrongReplies,
    overlaps: web?.overlaps,
    failedQueries: load?.stats.failedQueries,
  });
  // The cluster may be unable to answer.
  const saveReply = async (name, request) => {
    const timeout = sleep(EVIDENCE_TIMEOUT_MS, { error: `No reply within ${EVIDENCE_TIMEOUT_MS} ms` });
    writeJson(
      cluster,
      name,
      await Promise.race([Promise.try(request).catch(({ message }) => ({ error: message })), timeout]),
    );
  };
  await Promise.all([
    saveReply('overview', () => cluster.getOverview()),
    saveReply('jetstream-rows', () => cluster.state.readRows()),
  ]);
  await cluster.stopHosts('SIGKILL');
  // The disks vanish with the mount namespace.
  mkdirSync(join(directory, 'data'));
  for (const { data, name } of hosts)
    await runCommand('cp', '-a', data, join(directory, 'data', name)).catch(({ message }) => log(message));
}
