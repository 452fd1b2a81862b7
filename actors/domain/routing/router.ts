import { formatMessage } from '../../../protocol/catalog/index.ts';
import { ignoreTransientError, KachiError, NoRespondersError } from '../../../protocol/errors.ts';
import { addStores } from '../../../protocol/messages/cluster.ts';
import { auditClaims, claimDomains } from '../../../protocol/messages/internal/store.ts';
import type { Status } from '../../../protocol/messages/status.ts';
import type { Endpoint, ReplyOf, RequestOf } from '../../../protocol/transport/endpoint.ts';
import { sumBy } from '../../common/arrays.ts';
import { mapConcurrent, Semaphore } from '../../common/async/concurrency.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { DomainOwnership } from './ownership.ts';

/** In a store's load, this many queued URLs count as one domain. */
const URLS_PER_DOMAIN = 1000;

/** The stores' replies to a claim audit. */
interface Holders {
  /** For each domain that some store has data for, the number of such stores. */
  holderCounts: Map<string, number>;
  unresponsiveStores: string[];
}

/** Sends work to the store that owns its domain, and first assigns a store to a domain that has none. */
export class Router {
  readonly #runtime: Runtime;
  readonly #owners: DomainOwnership;
  readonly #placement = new Semaphore();

  constructor(runtime: Runtime, owners: DomainOwnership) {
    this.#runtime = runtime;
    this.#owners = owners;
  }

  /** Sends each store one request for its partition of `items`. Returns the replies by store. */
  async sendToOwners<Item, E extends Endpoint>(
    endpoint: E,
    items: Item[],
    getDomain: (item: Item) => string,
    createRequest: (partition: Item[]) => RequestOf<E>,
  ): Promise<Map<string, ReplyOf<E>>> {
    const stores = await this.assignStores(items.map(getDomain));
    const partitions = [...Map.groupBy(items, (item) => stores.get(getDomain(item)) as string)];
    const replies = partitions.map(
      async ([to, partition]) =>
        [to, await this.#requestStore(to, () => partition.map(getDomain), endpoint, createRequest(partition))] as const,
    );
    return new Map(await Promise.all(replies));
  }

  /**
   * Sends `request` to the owner of `domain`. Returns undefined if no running store has it; it never assigns an owner.
   */
  async requestOwner<E extends Endpoint>(
    domain: string,
    endpoint: E,
    request: RequestOf<E>,
  ): Promise<ReplyOf<E> | undefined> {
    const to = (await this.#owners.findOwner(domain)) ?? (await this.#findUnrecordedOwners([domain])).get(domain);
    return to === undefined ? undefined : this.#requestStore(to, () => [domain], endpoint, request);
  }

  /** Like `requestOwner`, but throws while a second store has `domain`, or a store that may have it is unresponsive. */
  async requestVerifiedOwner<E extends Endpoint>(
    domain: string,
    endpoint: E,
    request: RequestOf<E>,
  ): Promise<ReplyOf<E> | undefined> {
    const { state } = this.#runtime;
    this.#owners.invalidate(domain);
    const registered = (await this.#owners.findOwner(domain)) ? [] : await state.stores.keys();
    const { holderCounts, unresponsiveStores } = await this.queryHolders([domain], registered);
    this.#owners.invalidate(domain);
    const to = await this.#owners.findOwner(domain);
    if ((holderCounts.get(domain) ?? 0) > (to === undefined ? 0 : 1)) throw createMovingError(domain);
    if (to !== undefined) return this.#requestStore(to, () => [domain], endpoint, request);
    const unresponsive = registered.find((store) => unresponsiveStores.includes(store));
    if (unresponsive === undefined) return undefined;
    const machine = (await state.stores.get(unresponsive))?.machine;
    throw new KachiError(
      'unavailable',
      formatMessage('cluster.storeUnresponsive', { store: unresponsive, machine, domain }),
    );
  }

  /** Requests an audit of `domains` from the stores that sent a status in the last minute, and from `otherStores`. */
  async queryHolders(domains: string[], otherStores: string[] = []): Promise<Holders> {
    const { bus, membership } = this.#runtime;
    const holders: Holders = { holderCounts: new Map(), unresponsiveStores: [] };
    const queryStore = async (to: string): Promise<void> => {
      const reply = await ignoreTransientError(bus.request(auditClaims, { domains }, { to }));
      if (!reply) holders.unresponsiveStores.push(to);
      for (const domain of reply?.heldDomains ?? [])
        holders.holderCounts.set(domain, (holders.holderCounts.get(domain) ?? 0) + 1);
    };
    const stores = new Set([...membership.listKnown('domain').map(({ id }) => id), ...otherStores]);
    await Promise.all([...stores].map(queryStore));
    return holders;
  }

  /**
   * Returns the store of each domain. An unowned domain gets its own process while there is capacity, and else a shared
   * one.
   */
  async assignStores(domains: string[], dedicated = false): Promise<Map<string, string>> {
    const stores = new Map<string, string>();
    const filterUnowned = async (candidates: string[]): Promise<string[]> => {
      const found = await Promise.all(candidates.map((domain) => this.#owners.findOwner(domain)));
      for (const [index, store] of found.entries()) if (store) stores.set(candidates[index], store);
      return candidates.filter((domain) => !stores.has(domain));
    };
    let unowned = await filterUnowned([...new Set(domains)]);
    if (unowned.length === 0) return stores;
    return this.#placement.run(async () => {
      for (const [domain, store] of await this.#findUnrecordedOwners(unowned)) stores.set(domain, store);
      await this.#assignExclusiveStores(
        unowned.filter((domain) => !stores.has(domain)),
        dedicated,
      );
      unowned = await filterUnowned(unowned);
      if (!dedicated) await this.#assignSharedStores(unowned);
      const [unassigned] = await filterUnowned(unowned);
      if (unassigned === undefined) return stores;
      const problem = this.#runtime.membership.listLive('domain').find((store) => store.problem)?.problem;
      throw new KachiError('unavailable', problem ?? formatMessage('cluster.noStore', { domain: unassigned }));
    });
  }

  /** Selects a migration target: an empty or a new store if there is capacity, or else the least loaded. */
  async selectMigrationTarget(
    dedicated: boolean,
    isActive: (store: string) => boolean,
    busy: Set<string>,
  ): Promise<string | undefined> {
    const open = this.#listOpenStores().filter(({ id }) => isActive(id));
    const empty = open.find((store) => store.dedicated === dedicated && store.domainCount === 0 && !busy.has(store.id));
    if (empty) return empty.id;
    for (const to of await this.#listMachinesByLoad()) {
      const [added] = await this.#addStores(to, 1, dedicated);
      if (added) return added;
    }
    const shared = open.filter((store) => !store.dedicated);
    return shared.sort((a, b) => Number(busy.has(a.id)) - Number(busy.has(b.id)) || getLoad(a) - getLoad(b))[0]?.id;
  }

  /** The owners of those of `domains` that a store holds although JetStream had no row. That store rewrites the row. */
  async #findUnrecordedOwners(domains: string[]): Promise<Map<string, string>> {
    const findOwner = async (domain: string): Promise<[string, string]> => {
      const store = await this.#owners.findOwner(domain);
      if (store === undefined) throw createMovingError(domain);
      return [domain, store];
    };
    return new Map(await Promise.all([...(await this.queryHolders(domains)).holderCounts.keys()].map(findOwner)));
  }

  /** After a failure the domains may have moved, so their owner is looked up again. */
  async #requestStore<E extends Endpoint>(
    to: string,
    listDomains: () => string[],
    endpoint: E,
    request: RequestOf<E>,
  ): Promise<ReplyOf<E>> {
    try {
      return await this.#runtime.bus.request(endpoint, request, { to });
    } catch (error) {
      const domains = [...new Set(listDomains())];
      for (const domain of domains) this.#owners.invalidate(domain);
      throw error instanceof NoRespondersError ? await this.#handleAbsentStore(to, domains) : error;
    }
  }

  /** Returns the error for the caller. A row that names a retired store is outdated, and is deleted. */
  async #handleAbsentStore(store: string, domains: string[]): Promise<KachiError> {
    const { state } = this.#runtime;
    const record = await state.stores.get(store);
    if (record && !record.leaving) {
      return new KachiError(
        'unavailable',
        formatMessage('cluster.storeDown', { store, machine: record.machine, domain: domains[0] }),
      );
    }
    if (!record && (await state.retired.get(store)))
      await mapConcurrent(domains, (domain) =>
        state.owners.update(domain, (row) => (row?.store === store ? undefined : row)),
      );
    return createMovingError(domains[0]);
  }

  #listOpenStores(): Status<'domain'>[] {
    return this.#runtime.membership.listLive('domain').filter(({ state, problem }) => state !== 'draining' && !problem);
  }

  async #listMachinesByLoad(): Promise<string[]> {
    const { membership, state } = this.#runtime;
    const getMachineLoad = (machine: string): number =>
      sumBy(membership.listKnown('domain'), (store) => (store.machine === machine ? 1 + getLoad(store) : 0));
    return (await state.machines.keys()).sort((a, b) => getMachineLoad(a) - getMachineLoad(b));
  }

  async #addStores(to: string, count: number, dedicated: boolean): Promise<string[]> {
    return (
      (await ignoreTransientError(this.#runtime.bus.request(addStores, { count, dedicated }, { to })))?.stores ?? []
    );
  }

  async #assignExclusiveStores(domains: string[], dedicated: boolean): Promise<void> {
    const waiting = [...domains];
    const claimInStores = async (stores: string[]): Promise<void> => {
      for (const to of stores) {
        if (waiting.length === 0) return;
        const request = { domains: waiting.slice(0, 1), as: dedicated ? 'dedicated' : 'alone' } as const;
        if ((await ignoreTransientError(this.#runtime.bus.request(claimDomains, request, { to })))?.claimed)
          waiting.shift();
      }
    };
    await claimInStores(this.#listOpenStores().flatMap(({ id, domainCount }) => (domainCount === 0 ? [id] : [])));
    if (waiting.length === 0) return;
    const machines = await this.#listMachinesByLoad();
    for (const [index, to] of machines.entries()) {
      const count = Math.ceil(waiting.length / (machines.length - index));
      if (count > 0) await claimInStores(await this.#addStores(to, count, dedicated));
    }
  }

  async #assignSharedStores(domains: string[]): Promise<void> {
    const stores = this.#listOpenStores().flatMap((store) =>
      store.dedicated ? [] : [{ id: store.id, load: getLoad(store), domains: [] as string[] }],
    );
    if (stores.length === 0) return;
    for (const domain of domains) {
      const leastLoaded = stores.reduce((best, store) => (store.load < best.load ? store : best));
      leastLoaded.domains.push(domain);
      leastLoaded.load++;
    }
    const chosen = stores.filter((store) => store.domains.length > 0);
    await Promise.all(
      chosen.map((store) =>
        this.#runtime.bus.request(claimDomains, { domains: store.domains, as: 'shared' }, { to: store.id }),
      ),
    );
  }
}

function createMovingError(domain: string): KachiError {
  return new KachiError('unavailable', formatMessage('cluster.writesBlocked', { domain }));
}

function getLoad({ domainCount, queued }: Status<'domain'>): number {
  return domainCount + queued / URLS_PER_DOMAIN;
}
