import { formatMessage } from '../../protocol/catalog/index.ts';
import type { EngineSettings } from '../../protocol/settings/engines.ts';
import { BoundedQueue } from '../common/async/bounded-queue.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { DomainRules } from './fusion/domain-rules.ts';
import type { Metasearch } from './fusion/metasearch.ts';
import { SearcherManager } from './index/searcher-manager.ts';

/** The state that the broker's handlers share. */
export class BrokerContext {
  readonly runtime: Runtime;
  readonly searchers: SearcherManager;
  readonly domainRules: DomainRules;
  readonly enabledEngines: EngineSettings[];
  /** Published in the status, under these names. */
  readonly counters = { queries: 0, errors: 0, refused: 0, verified: 0, queryMs: 0 };
  /**
   * One queue per class of query, so that slow classes never delay fast ones. The slow classes wait on the network and
   * not on this process, so they are rejected instead of queued.
   */
  readonly queues = {
    plain: createQueue('plain', 64, 1024),
    metasearch: createQueue('metasearch', 256),
    verified: createQueue('verified', 32),
  };
  #metasearch: Metasearch | undefined;

  constructor(runtime: Runtime) {
    this.runtime = runtime;
    this.searchers = new SearcherManager(runtime.bus, runtime.membership);
    this.domainRules = new DomainRules(runtime.settings.fusion);
    this.enabledEngines = runtime.settings.engines.filter(({ enabled }) => enabled);
  }

  /** The module is imported on first use, since many clusters search only their own index. */
  async loadMetasearch(): Promise<Metasearch> {
    if (this.#metasearch) return this.#metasearch;
    const { Metasearch } = await import('./fusion/metasearch.ts');
    this.#metasearch ??= new Metasearch(this.runtime, this.searchers, this.domainRules);
    return this.#metasearch;
  }

  /** Why requests to the engine `name` are suspended, if its circuit breaker is open. */
  getBackoffReason(name: string): string | undefined {
    return this.#metasearch?.getBackoffReason(name);
  }
}

function createQueue(kind: string, concurrency: number, capacity = concurrency): BoundedQueue {
  return new BoundedQueue({ concurrency, capacity, overloadMessage: formatMessage('query.overloaded', { kind }) });
}
