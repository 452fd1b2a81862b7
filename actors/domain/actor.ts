import { formatMessage } from '../../protocol/catalog/index.ts';
import { KachiError } from '../../protocol/errors.ts';
import { retryTransient } from '../../protocol/transport/retry.ts';
import { sumBy } from '../common/arrays.ts';
import { parseSite } from '../common/url/domains.ts';
import type { ActorSpec, Runtime, StatusPublisher } from '../runtime/runtime.ts';
import { LEASE_TTL_MS } from '../runtime/state/cluster-state.ts';
import { createContext, type DomainContext } from './context.ts';
import { CrawlService } from './crawl-service.ts';
import {
  serveCrawlMessages,
  serveMigrationMessages,
  serveOwnershipMessages,
  servePageMessages,
  serveReportMessages,
} from './handlers.ts';
import { PageWriter } from './ingest/page-writer.ts';
import { MigrationService } from './migration/service.ts';
import { openOrReplaceStore } from './migration/set-aside.ts';
import { MigrationSource } from './migration/source.ts';
import { upgradeStore } from './migration/upgrade.ts';
import { ReportService } from './reports/service.ts';
import { AUDIT_BATCH_DOMAINS, runRollingAudit } from './routing/claim-audit.ts';
import { DomainOwnership } from './routing/ownership.ts';
import { Router } from './routing/router.ts';
import type { DomainStore } from './store/store.ts';

const DOMAINS_IN_STATUS = 20;

/** Starts the domain actors of one process. They share its store, its connections and one status message. */
export async function start(runtime: Runtime, spec: ActorSpec<'domain'>): Promise<void> {
  const store = await openOrReplaceStore(runtime, spec.directory, spec.dedicated);
  runtime.onStop(() => store.close());
  runtime.onIdle(() => runtime.disk.hasSpace() && store.database.flush());
  const owners = new DomainOwnership(runtime, store);
  const router = new Router(runtime, owners);
  const source = new MigrationSource(runtime, store, owners, spec.directory);
  await retryTransient(LEASE_TTL_MS, async () => {
    await source.checkState();
    await owners.register(spec.directory);
    await owners.audit([...store.domains.keys().take(AUDIT_BATCH_DOMAINS)]);
  });
  runtime.holdLease(`domain.${store.id}`, async () => {
    if (!(await source.checkState()).isRegistered) await owners.register(spec.directory);
  });
  await retryTransient(LEASE_TTL_MS, () => upgradeStore(runtime, store));
  if (spec.domain) await claimNamedDomain({ owners, router, store }, spec.domain);

  let statusPublisher: StatusPublisher | undefined;
  const context = await createContext({
    runtime,
    store,
    owners,
    router,
    crawlsSince: spec.crawlsSince,
    waitUntilPermitted: () => source.waitUntilPermitted(),
    onActivity: () => statusPublisher?.publishIfChanged(),
  });
  const crawlService = await CrawlService.open(context);
  serveCrawlMessages(context, crawlService);
  crawlService.start();
  serveReportMessages(context, crawlService, await ReportService.open(context));

  const migrations = new MigrationService(context, crawlService, source);
  serveMigrationMessages(context, migrations);
  migrations.start();
  serveOwnershipMessages(context, () => statusPublisher?.publish());
  runRollingAudit(context).catch(runtime.fail);
  servePageMessages(context, new PageWriter(context, crawlService.controls));

  statusPublisher = runtime.announce('domain', store.id, () => ({
    ...crawlService.getStatusFields(),
    ...getProblem(runtime, owners),
    domains: listPublicDomains(store, runtime.access.anonymous.collections),
    domainCount: store.domains.size,
    dedicated: store.meta.dedicated,
    pages: sumBy(store.domains.values(), ({ pages }) => pages),
    head: store.head,
    run: store.runId,
  }));
}

/** The `query` NATS user can read status messages, so a domain that has had a private page is omitted. */
function listPublicDomains({ domains }: DomainStore, publicCollections: string[]): string[] {
  return domains
    .entries()
    .filter(([, { collections = [] }]) => collections.every((name) => publicCollections.includes(name)))
    .map(([domain]) => domain)
    .take(DOMAINS_IN_STATUS)
    .toArray();
}

/** The status fields that say why the process cannot crawl, or none if it can. */
function getProblem(
  { disk, lease }: Runtime,
  owners: DomainOwnership,
): { state?: 'draining' | 'paused'; problem?: string } {
  if (owners.isDecommissioning) return { state: 'draining' };
  const problem = disk.problem ?? (lease.hasExpired ? formatMessage('cluster.leaseUnreachable') : undefined);
  return problem ? { state: 'paused', problem } : {};
}

async function claimNamedDomain(
  { owners, router, store }: Pick<DomainContext, 'owners' | 'router' | 'store'>,
  name: string,
): Promise<void> {
  const { domain } = parseSite(name, 'bad_setting');
  await retryTransient(LEASE_TTL_MS, async () => {
    await router.queryHolders([domain]);
    await owners.claim([domain], 'dedicated');
  });
  if (!store.domains.has(domain)) {
    throw new KachiError(
      'bad_setting',
      `${domain} already belongs to the domain process ${await owners.findOwner(domain)}.`,
    );
  }
}
