import { hash, randomUUID } from 'node:crypto';
import { createClient, type KachiClient } from '../../../protocol/client.ts';
import { getErrorMessage, KachiError } from '../../../protocol/errors.ts';
import { ACTOR_KINDS } from '../../../protocol/messages/status.ts';
import { requireCollection } from '../../../protocol/settings/collections.ts';
import { siteOverrides } from '../../../protocol/settings/crawl.ts';
import { retryTransient } from '../../../protocol/transport/retry.ts';
import { DEFAULT_PREFIX } from '../../../protocol/transport/subjects.ts';
import { sleep } from '../../common/async/concurrency.ts';
import { validateSeedSettings } from '../../common/http/site-settings.ts';
import { getSite } from '../../common/url/domains.ts';
import { TABLES } from '../../runtime/state/tables.ts';
import { getActorKinds } from '../../runtime/topology.ts';
import { CLUSTER_FILE, type DataDirectory, HOST_FILE, type HostInfo } from '../../supervisor/data-directory.ts';
import type { Machine } from '../../supervisor/machine.ts';
import { createMachine, writeHostFile } from '../connection.ts';
import {
  type CommandContext,
  createCommandContext,
  type GlobalOptions,
  readOption,
  requireNamedMachine,
} from '../context.ts';
import { type CrawlOptions, type CrawlSites, readCrawlSites, warnWithheldCredentials } from '../crawl/options.ts';
import { crawlWithProgress } from '../crawl/progress.ts';
import { clearProgress, formatCount, printStderr, waitForStopSignal } from '../terminal.ts';
import { WaitReporter } from '../wait-reporter.ts';

/** Timeout for the data directory's lock. It covers a short command, or the exit of a killed cluster's processes. */
const LOCK_TIMEOUT_MS = 5000;
const LOCK_POLL_INTERVAL_MS = 50;
/** Records the origin under which Kachi's user manual was last indexed. */
const MANUAL_FILE = 'manual.json';

export async function runMachine(urls: string[], options: GlobalOptions & CrawlOptions): Promise<void> {
  const context = await createCommandContext(options);
  const sites = listInitialSites(context, urls, options);
  warnWithheldCredentials(context.settings, sites);
  const { crawl, domains } = context.settings;
  validateSeedSettings(
    domains.map(({ seed, ...siteSettings }) => [seed, { ...crawl, ...siteSettings }]),
    'bad_setting',
  );
  requireNamedMachine(context);
  await acquireHostLock(context.directory);
  const isDaemon = true;
  const machine = await createMachine(context, getActorKinds(context.settings, context.machine), isDaemon);
  const stopped = waitForStopSignal();
  try {
    await Promise.race([startMachine(context, machine, sites).then(() => stopped), stopped]);
  } finally {
    clearProgress();
    context.directory.removeConnectionFiles();
    await machine.stop();
  }
}

/**
 * Returns the sites in `urls` and in the `domains` setting. `--collection` applies to the sites in `urls`, or, if there
 * are none, to the entries of `domains` that specify no collection.
 */
function listInitialSites({ settings }: CommandContext, urls: string[], options: CrawlOptions): CrawlSites {
  const argumentSites = readCrawlSites(urls, options);
  const argumentSiteNames = new Set(argumentSites.map(({ seed }) => getSite(seed)));
  const collection = readOption('--collection', siteOverrides.collection, options.collection);
  requireCollection(settings, collection);
  const configured = settings.domains.flatMap(({ seed, collection: configuredCollection }) => {
    const takesCollection =
      argumentSites.length > 0 ? argumentSiteNames.has(getSite(seed)) : configuredCollection === undefined;
    const { seeds: _seeds, collection: _collection, ...overrides } = options;
    return readCrawlSites([seed], takesCollection && collection ? { ...overrides, collection } : overrides);
  });
  return [...argumentSites, ...configured];
}

async function acquireHostLock(directory: DataDirectory): Promise<void> {
  const deadline = performance.now() + LOCK_TIMEOUT_MS;
  while (!directory.tryLockAsHost()) {
    if (performance.now() > deadline) {
      const pid = directory.readJson<HostInfo>(HOST_FILE)?.pid;
      throw new KachiError(
        'failed',
        `Another kachi${pid ? ` (process ${pid})` : ''} is using ${directory.path}. Stop it, or give --data.`,
      );
    }
    await sleep(LOCK_POLL_INTERVAL_MS);
  }
}

async function startMachine(context: CommandContext, machine: Machine, sites: CrawlSites): Promise<void> {
  await machine.start();
  const { membership, bus } = machine.runtime;
  const http = membership.listKnown('gateway').find((gateway) => gateway.machine === context.machine)?.url;
  const { prefix, otherServers, ...queryConnection } = machine.queryConnection;
  writeHostFile(context, machine, [...ACTOR_KINDS]);
  context.directory.writeJson(CLUSTER_FILE, {
    ...queryConnection,
    otherServers: otherServers?.length ? otherServers : undefined,
    http,
    prefix: prefix === DEFAULT_PREFIX ? undefined : prefix,
  });
  if (http) {
    const token = await retryTransient(Number.POSITIVE_INFINITY, () => machine.runtime.access.getToken());
    printStderr(`To manage it, sign in at ${http}/signin?token=${token}`);
  }
  printStderr(`Kachi is up. Search ${http ? `at ${http}/ or ` : ''}with "kachi search". Ctrl-C stops it.`);

  // The supervisor restarts failed processes indefinitely, so requests are retried without a timeout.
  const reporter = new WaitReporter();
  const client = createClient(bus, { retryTimeoutMs: Number.POSITIVE_INFINITY, onRetry: reporter.onRetry });
  try {
    const initialSites =
      sites.length === 0 && context.settings.manual && http
        ? await prepareManualCrawl(client, context.directory, http)
        : sites;
    if (initialSites.length === 0) return;
    using _statusWatch = reporter.watchStatus(bus);
    if (context.settings.machines.length > 0)
      await client.startCrawl({ id: await getSharedCrawlId(machine, initialSites), sites: initialSites });
    else
      printStderr(
        `${formatCount((await crawlWithProgress(client, initialSites)).indexed, 'page')} searchable at ${http}/`,
      );
  } catch (error) {
    printStderr(`kachi: The crawl failed: ${getErrorMessage(error)}`);
  }
}

/**
 * Returns a crawl id that changes only with `sites` and the crawl settings. All machines have the same `domains`, so
 * they start a single crawl, and a restart starts no new one.
 */
async function getSharedCrawlId({ runtime: { state, settings } }: Machine, sites: CrawlSites): Promise<string> {
  const digest = hash('sha1', JSON.stringify([sites, settings.domains, settings.crawl]));
  const newCrawl = { digest, id: randomUUID() as string };
  const table = state.table<typeof newCrawl>(TABLES.configuredCrawls);
  const started = await retryTransient(Number.POSITIVE_INFINITY, () =>
    table.update('domains', (last) => (last?.digest === digest ? last : newCrawl)),
  );
  return started.id;
}

/**
 * Returns the crawl of the manual at `origin`, after removing any pages indexed under a previous origin, whose URLs are
 * dead.
 */
async function prepareManualCrawl(client: KachiClient, directory: DataDirectory, origin: string): Promise<CrawlSites> {
  const previousOrigin = directory.readJson<{ origin: string }>(MANUAL_FILE)?.origin;
  if (previousOrigin && previousOrigin !== origin) await client.removePages({ target: previousOrigin });
  directory.writeJson(MANUAL_FILE, { origin });
  return [{ seed: `${origin}/manual/`, delay: 0 }];
}
