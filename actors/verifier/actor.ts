import { formatMessage } from '../../protocol/catalog/index.ts';
import { KachiError } from '../../protocol/errors.ts';
import { verifyPages } from '../../protocol/messages/internal/verifier.ts';
import type { ActorSpec, Runtime } from '../runtime/runtime.ts';
import type { Verifier } from './verifier.ts';

/** Each page in flight may hold a socket and a response body. */
const MAX_PAGES_IN_FLIGHT = 4000;
const MAX_BATCHES = 512;

/** The verifier fetches hits and checks them against the query. Its only state is caches, so any number may run. */
export async function start(runtime: Runtime, { id }: ActorSpec<'verifier'>): Promise<void> {
  const counters = { pages: 0, dropped: 0, inFlight: 0 };
  let loading: Promise<Verifier> | undefined;
  const loadVerifier = (): Promise<Verifier> => {
    loading ??= import('./verifier.ts').then((module) => new module.Verifier(runtime));
    return loading;
  };
  // Many clusters never verify, so the module is loaded lazily. One with external engines probably will.
  if (runtime.settings.engines.length > 0) await loadVerifier();

  runtime.serve(verifyPages, { actorId: id, concurrency: MAX_BATCHES, capacity: MAX_BATCHES }, async (request) => {
    const { length } = request.pages;
    if (counters.inFlight + length > MAX_PAGES_IN_FLIGHT) {
      throw new KachiError('overloaded', formatMessage('verify.overloaded'));
    }
    counters.inFlight += length;
    try {
      const deadline = performance.now() + request.timeoutMs;
      const verifier = await loadVerifier();
      const verdicts = await verifier.verify({ ...request, timeoutMs: Math.max(0, deadline - performance.now()) });
      counters.pages += length;
      counters.dropped += verdicts.filter(({ state }) => state === 'dropped').length;
      return { verdicts };
    } finally {
      counters.inFlight -= length;
    }
  });
  runtime.announce('verifier', id, () => ({ state: 'ready', ...counters }));
}
