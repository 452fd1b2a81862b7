import { hasPages } from '../../protocol/messages/internal/shard.ts';
import { retryTransient } from '../../protocol/transport/retry.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { LinkSigner } from './notifications/link-signer.ts';

/** The context that the services of one alerts actor share. */
export interface AlertsContext {
  runtime: Runtime;
  /** Identifies this actor in job claims. It is unique among running alerts actors, and stable across a restart. */
  claimantId: string;
  links: LinkSigner;
}

/** How long a request is retried while another actor or JetStream is unavailable. */
export const RETRY_TIMEOUT_MS = 15_000;

/** Returns the subset of `urls` that is currently indexed in one of `collections`. */
export async function findIndexedUrls({ bus }: Runtime, urls: string[], collections: string[]): Promise<Set<string>> {
  if (urls.length === 0) return new Set();
  const { exists } = await retryTransient(RETRY_TIMEOUT_MS, () => bus.request(hasPages, { urls, collections }));
  return new Set(urls.filter((_, index) => exists[index]));
}
