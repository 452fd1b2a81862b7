import { LRUCache } from 'lru-cache';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError, NoRespondersError } from '../../../protocol/errors.ts';
import { storeHead } from '../../../protocol/messages/internal/migration.ts';
import type { Ownership } from '../../../protocol/messages/internal/store.ts';
import { Semaphore } from '../../common/async/concurrency.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { DomainRecord } from '../store/schema.ts';
import type { DomainStore } from '../store/store.ts';

const LOOKUP_CONCURRENCY = 128;
const LEASE_TIMEOUT_MS = 2000;

export function outranks(claim: Ownership, other: Ownership): boolean {
  return claim.epoch === other.epoch ? claim.store > other.store : claim.epoch > other.epoch;
}

/**
 * Tracks which store owns each domain. JetStream's rows are the routing table; `store.domains` is what this store
 * holds.
 */
export class DomainOwnership {
  /** The store is being decommissioned, and accepts no new domains. */
  isDecommissioning = false;
  /** The store accepts no more writes. */
  isClosed: boolean;
  readonly #runtime: Runtime;
  readonly #store: DomainStore;
  readonly #cache = new LRUCache<string, string>({ max: 20_000 });
  readonly #lookups = new Semaphore(LOOKUP_CONCURRENCY);
  readonly #claims = new Semaphore();

  constructor(runtime: Runtime, store: DomainStore) {
    this.#runtime = runtime;
    this.#store = store;
    this.isClosed = store.meta.isReleased === true;
  }

  /** Whether domains are migrating in or out, so that this store's crawl progress is incomplete. */
  get isMigrating(): boolean {
    return this.isDecommissioning || this.#store.meta.isInheriting === true;
  }

  /** Registers the store in JetStream. If its row is missing, the claims to its domains are restored first. */
  async register(directory: string): Promise<void> {
    const { state, machine } = this.#runtime;
    const { id, domains, incoming, meta } = this.#store;
    if (!(await state.stores.get(id))) {
      await this.audit([...domains.keys(), ...incoming.keys()]);
      await this.#markPredecessorsLost(directory);
    }
    // A store that has released its domains can only finish its drain.
    const leaving = meta.isReleased ? ('drained' as const) : undefined;
    await state.stores.update(id, (record) => ({
      leaving,
      ...record,
      machine,
      folder: directory,
      dedicated: meta.dedicated,
    }));
    // The store may have been retired while this process stalled, and a row in `stores` would hide that.
    if (await state.retired.get(id)) await state.stores.delete(id);
  }

  /** The id of the domain's store. Undefined means only that JetStream has no row, so the stores must be asked. */
  async findOwner(domain: string): Promise<string | undefined> {
    if (this.#store.domains.has(domain)) return this.#store.id;
    const store = this.#cache.get(domain) ?? (await this.#lookUp(domain))?.store;
    if (store) this.#cache.set(domain, store);
    return store;
  }

  invalidate(domain: string): void {
    this.#cache.delete(domain);
  }

  /**
   * Claims those of `domains` that have no owner. Returns false, and claims none, if this store is not eligible for
   * `as`.
   */
  claim(domains: string[], as: 'shared' | 'alone' | 'dedicated'): Promise<boolean> {
    return this.#claims.run(async () => {
      const { id, meta, domains: ownedDomains } = this.#store;
      if (this.isDecommissioning || meta.dedicated !== (as === 'dedicated')) return false;
      if (as !== 'shared' && (meta.isInheriting || ownedDomains.keys().some((domain) => !domains.includes(domain))))
        return false;
      await this.requireLease();
      const claim: Ownership = { store: id, epoch: Date.now() };
      const owners = await Promise.all(domains.map((domain) => this.#update(domain, (owner) => owner ?? claim)));
      await this.#addDomains(domains, owners);
      return true;
    });
  }

  /** Throws a transient error unless this store holds its lease and owns every one of `domains`. */
  async requireOwnership(domains: Iterable<string>): Promise<void> {
    await this.requireLease();
    const { id, domains: ownedDomains } = this.#store;
    for (const domain of new Set(domains)) {
      if (this.isClosed) throw new KachiError('not_owner', formatMessage('cluster.domainMoving', { domain }));
      if (ownedDomains.has(domain)) continue;
      // The process may have crashed after it wrote the claim to JetStream and before it wrote it to the store.
      const owner = await this.#lookUp(domain);
      if (owner?.store !== id) throw new KachiError('not_owner', formatMessage('cluster.notOwner', { domain }));
      await this.#addDomains([domain], [owner]);
      if (!ownedDomains.has(domain))
        throw new KachiError('unavailable', formatMessage('cluster.domainArriving', { domain }));
    }
  }

  /** Throws unless the lease is held, since a store without it may have been replaced. */
  async requireLease(): Promise<void> {
    if (await this.#runtime.lease.isHeldWithin(LEASE_TIMEOUT_MS)) return;
    throw new KachiError('unavailable', formatMessage('cluster.leaseUnreachable'));
  }

  /**
   * Compares this store's claims to `domains` with JetStream's rows. It rewrites a row that is missing or outranked, and
   * stops serving a domain whose row outranks its claim. Returns the domains whose row names this store.
   */
  async audit(domains: string[]): Promise<{ confirmed: string[]; repairCount: number }> {
    const { id, domains: ownedDomains, incoming } = this.#store;
    const confirmed: string[] = [];
    const restored: string[] = [];
    const superseded: string[] = [];
    const auditDomain = async (domain: string): Promise<void> => {
      const record = ownedDomains.get(domain) ?? incoming.get(domain);
      if (!record || this.isClosed) return;
      const claim: Ownership = { store: id, epoch: record.epoch, from: record.from };
      const owner = await this.#update(domain, (row) => (!row || outranks(claim, row) ? claim : row));
      if (owner === claim) restored.push(domain);
      if (owner.store === id) confirmed.push(domain);
      else if (!owner.from?.includes(id) && !this.isClosed) superseded.push(domain);
    };
    await Promise.all(domains.map(auditDomain));
    if (superseded.length > 0)
      await this.#store.updateDomains(
        superseded
          .values()
          .filter((domain) => ownedDomains.has(domain) || incoming.has(domain))
          .map((domain) => [domain, { isSuperseded: true }]),
      );
    for (const [kind, names] of [
      ['claim-restored', restored],
      ['double-claim', superseded],
    ] as const)
      if (names.length > 0) void this.#runtime.reportRepair({ kind, subject: names[0], count: names.length });
    return { confirmed, repairCount: restored.length + superseded.length };
  }

  /** Moves this store's claim to an epoch after `epoch`. Returns false if the row names another store. */
  async raiseEpoch(domain: string, epoch: number): Promise<boolean> {
    const { id, domains } = this.#store;
    const owner = await this.#update(domain, (row) =>
      row?.store === id && row.epoch <= epoch ? { ...row, epoch: epoch + 1 } : row,
    );
    if (owner?.store !== id || !domains.has(domain)) return false;
    await this.#store.updateDomains([[domain, { epoch: owner.epoch }]]);
    return true;
  }

  /** Marks as lost each other store that is registered with `directory` on this machine. It was damaged or deleted. */
  async #markPredecessorsLost(directory: string): Promise<void> {
    const { bus, state, machine } = this.#runtime;
    for (const [id, record] of await state.stores.entries()) {
      if (id === this.#store.id || record.machine !== machine || record.folder !== directory) continue;
      // Two machines may have the same name and paths, so a store that responds is not marked.
      const reply = await bus.request(storeHead, {}, { to: id }).catch((error: unknown) => error);
      if (!(reply instanceof NoRespondersError)) continue;
      await state.stores.update(id, (current) => current && { ...current, leaving: 'lost' });
      // This process holds the directory's lock, so the other has exited and its lease can be deleted before it
      // expires.
      await state.leases.delete(`domain.${id}`);
    }
  }

  #lookUp(domain: string): Promise<Ownership | undefined> {
    return this.#lookups.run(() => this.#runtime.state.owners.get(domain));
  }

  #update<Result extends Ownership | undefined>(domain: string, change: (row?: Ownership) => Result): Promise<Result> {
    return this.#lookups.run(() => this.#runtime.state.owners.update(domain, change));
  }

  /** Records those of `domains` that are new to this store and whose row, at the same index of `owners`, names it. */
  #addDomains(domains: string[], owners: Ownership[]): Promise<void> {
    const store = this.#store;
    // The iterator runs within the transaction.
    const changes = domains.values().flatMap((domain, index): [string, Partial<DomainRecord>][] => {
      const { store: owner, epoch, from } = owners[index];
      return owner === store.id && !from && !store.hasData(domain) ? [[domain, { epoch }]] : [];
    });
    return store.updateDomains(changes);
  }
}
