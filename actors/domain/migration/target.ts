import { ignoreTransientError, KachiError } from '../../../protocol/errors.ts';
import { releaseDomains, scanStore } from '../../../protocol/messages/internal/migration.ts';
import type { Ownership } from '../../../protocol/messages/internal/store.ts';
import { unpack } from '../../../protocol/transport/codec.ts';
import { mapConcurrent, Semaphore } from '../../common/async/concurrency.ts';
import type { DecommissionReason, MigrationRecord } from '../../runtime/state/cluster-state.ts';
import type { DomainContext } from '../context.ts';
import type { CrawlService } from '../crawl-service.ts';
import { isSearchable } from '../ingest/searchable.ts';
import { outranks } from '../routing/ownership.ts';
import { DOMAINS, type DomainRecord, IDEMPOTENCY_RECORDS } from '../store/schema.ts';
import { copyDomain, copyEntries } from './copy.ts';
import { recoverDomains } from './recovery.ts';

/** By domain. */
type Claims = Map<string, Ownership>;

const UPDATE_CONCURRENCY = 64;
const DOMAINS_PER_SYNC = 256;
const ACTIVE: Partial<DomainRecord> = { isArriving: undefined, from: undefined };

/**
 * Takes over the domains of a store that is being decommissioned. Each step can be repeated after a crash:
 *
 * 1. Make sure that the source no longer fetches or writes.
 * 2. Claim its domains under a new epoch. `from` keeps them closed, and says where their pages are.
 * 3. Bring the pages: from the source if it was drained, or else from the shards.
 * 4. Sync, open the domains, confirm the migration and retire the source.
 */
export class MigrationTarget {
  readonly #context: DomainContext;
  readonly #crawlService: CrawlService;
  readonly #semaphore = new Semaphore();
  readonly #pendingSources = new Set<string>();

  constructor(context: DomainContext, crawlService: CrawlService) {
    this.#context = context;
    this.#crawlService = crawlService;
  }

  /** A transient failure ends the attempt. The coordinator will ask again. */
  start(source: string): void {
    if (this.#pendingSources.has(source)) return;
    this.#pendingSources.add(source);
    this.#semaphore
      .run(() => ignoreTransientError(this.#migrate(source)))
      .then(() => this.#pendingSources.delete(source), this.#context.runtime.fail);
  }

  waitUntilIdle(): Promise<void> {
    return this.#semaphore.run(() => undefined);
  }

  async #migrate(source: string): Promise<void> {
    const { runtime, store, owners } = this.#context;
    const record = await runtime.state.stores.get(source);
    if (record?.heir !== store.id || owners.isDecommissioning || !runtime.lease.isHeld) return;
    runtime.disk.requireSpace();
    await (record.leaving === 'drained' ? this.#migrateDrained(source) : this.#migrateLost(source));
  }

  async #migrateDrained(source: string): Promise<void> {
    const { runtime, store } = this.#context;
    const { head, serial } = await runtime.bus.request(releaseDomains, {}, { to: source });
    // If the source fails during the copy, the shards must have all its changes. After the copy starts, they may fence
    // it.
    if (!store.meta.isInheriting && !(await isSearchable(runtime, { [source]: head })))
      throw new KachiError('unavailable', `The shards have not reached log entry ${head} of store ${source}.`);
    await store.setMigrationTarget(true, serial);
    const sourceClaims = await this.#readSourceClaims(source);
    const claims = await this.#takeOwnership(source, sourceClaims);

    await copyEntries(runtime, store, source, IDEMPOTENCY_RECORDS);
    const copiedClaims = [...claims].filter(([, { from }]) => from?.length === 1);
    for (let start = 0; start < copiedClaims.length; start += DOMAINS_PER_SYNC) {
      const batch = new Map(copiedClaims.slice(start, start + DOMAINS_PER_SYNC));
      await this.#prepareDomains(batch);
      const incoming = [...batch.keys()].filter((domain) => store.incoming.has(domain));
      for (const domain of incoming) await copyDomain(runtime, store, source, domain);
      await store.updateDomains(incoming.map((domain) => [domain, { ...ACTIVE, copiedFrom: source }]));
      await this.#crawlService.reload([...batch.keys()]);
      await this.#openDomains([...batch.keys()]);
      for (const domain of batch.keys()) claims.delete(domain);
    }
    // These domains were still migrating into the source.
    if (claims.size > 0) await this.#recoverFromShards(source, claims);

    if (sourceClaims.keys().every((domain) => store.domains.get(domain)?.copiedFrom === source))
      return this.#retireSource(source, 'drained', { target: store.id });
    // Some domain was not copied, so the source is marked as lost. It then keeps its directory and merges it.
    await runtime.state.stores.update(source, (record) => record && { ...record, leaving: 'lost' });
  }

  async #migrateLost(source: string): Promise<void> {
    const { runtime, store } = this.#context;
    // A store reads its record after every renewal, so one whose lease is gone now will never hold it again.
    if (await runtime.state.leases.get(`domain.${source}`))
      throw new KachiError('unavailable', `The lease of store ${source} has not expired.`);
    await store.setMigrationTarget(true);
    const { recoveredSequence, pageCount } = await this.#recoverFromShards(source, await this.#takeOwnership(source));
    await this.#retireSource(source, 'lost', { target: store.id, recoveredSequence });
    await runtime.reportRepair({ kind: 'store-recovered', subject: source, count: pageCount });
  }

  /** The source's own list of its domains, which does not depend on JetStream's rows. */
  async #readSourceClaims(source: string): Promise<Claims> {
    const claims: Claims = new Map();
    for await (const entries of scanStore(this.#context.runtime.bus, source, { prefix: DOMAINS })) {
      for (const [key, value] of entries) {
        const { epoch, isArriving } = unpack<DomainRecord>(value);
        if (!isArriving) claims.set(key.slice(DOMAINS.length), { store: source, epoch });
      }
    }
    return claims;
  }

  /** Returns the claims of the domains that are migrating from `source`, whether taken now or in an earlier attempt. */
  async #takeOwnership(source: string, sourceClaims: Claims = new Map()): Promise<Claims> {
    const { runtime, store, owners } = this.#context;
    // An earlier attempt's rows may have been lost.
    await owners.audit([...store.incoming.keys(), ...sourceClaims.keys()]);
    const rows = await runtime.state.owners.entries();
    const claims: Claims = new Map();
    const takeDomain = async (domain: string): Promise<void> => {
      const take = (row: Ownership | undefined): Ownership | undefined => {
        const listed = sourceClaims.get(domain);
        const owner = listed && (!row || outranks(listed, row)) ? listed : row;
        if (owner?.store !== source) return row;
        return { store: store.id, epoch: Math.max(owner.epoch + 1, Date.now()), from: [...(owner.from ?? []), source] };
      };
      const row = rows.get(domain);
      const owner = take(row) === row ? row : await runtime.state.owners.update(domain, take);
      if (owner?.store === store.id && owner.from?.at(-1) === source) claims.set(domain, owner);
    };
    await mapConcurrent([...new Set([...rows.keys(), ...sourceClaims.keys()])], takeDomain, UPDATE_CONCURRENCY);
    if (claims.keys().some((domain) => store.superseded.has(domain)))
      throw new KachiError('unavailable', 'A superseded domain must be reinstated first.');
    return claims;
  }

  #prepareDomains(claims: Claims): Promise<void> {
    const { store } = this.#context;
    const newClaims = claims.entries().filter(([domain]) => !store.domains.has(domain));
    return store.updateDomains(
      newClaims.map(([domain, { epoch, from }]) => [domain, { epoch, from, isArriving: true }]),
    );
  }

  async #recoverFromShards(source: string, claims: Claims): Promise<{ recoveredSequence: number; pageCount: number }> {
    const domains = [...claims.keys()];
    const earlierSources = new Set(claims.values().flatMap(({ from = [] }) => from));
    // The shards may still hold the source's pages under the name of a store that it took them from.
    const migrations = await this.#context.runtime.state.migrations.entries();
    const predecessors = new Set([source]);
    for (const store of predecessors)
      for (const [retired, { target }] of migrations) if (target === store) predecessors.add(retired);
    for (const store of predecessors) earlierSources.add(store);
    earlierSources.delete(source);
    await this.#prepareDomains(claims);
    const { crawledUrls, ...result } = await recoverDomains(this.#context, [source, ...earlierSources], domains);
    await this.#context.store.updateDomains(domains.map((domain) => [domain, ACTIVE]));
    await this.#crawlService.reload(domains);
    for (const domain of domains) await this.#crawlService.restartDomain(domain, crawledUrls.get(domain) ?? []);
    await this.#openDomains(domains);
    return result;
  }

  async #openDomains(domains: string[]): Promise<void> {
    const { runtime, store } = this.#context;
    // Once `from` is cleared, no later attempt copies the pages again, so they must be durable first.
    await store.sync();
    const open = (owner?: Ownership): Ownership | undefined =>
      owner?.store === store.id ? { store: owner.store, epoch: owner.epoch } : owner;
    await mapConcurrent(domains, (domain) => runtime.state.owners.update(domain, open), UPDATE_CONCURRENCY);
  }

  async #retireSource(source: string, reason: DecommissionReason, confirmation: MigrationRecord): Promise<void> {
    const { runtime, store } = this.#context;
    const rows = [...(await runtime.state.owners.entries()).values()];
    if (rows.some((owner) => owner.store === source || owner.from?.includes(source)))
      throw new KachiError('unavailable', `Another migration still needs the pages of store ${source}.`);
    await store.setMigrationTarget(rows.some((owner) => owner.store === store.id && owner.from !== undefined));
    await store.sync();
    await runtime.state.migrations.update(source, (earlier) => earlier ?? confirmation);
    await runtime.state.retired.put(source, reason);
    await runtime.state.stores.delete(source);
    runtime.log.info({ source }, 'took over the domains of a store');
  }
}
