import { hash } from 'node:crypto';
import { formatMessage } from '../../../protocol/catalog/index.ts';
import { getErrorMessage } from '../../../protocol/errors.ts';
import { type Verdict, type VerifyRequest, verifyPages } from '../../../protocol/messages/internal/verifier.ts';
import { STATUS_INTERVAL_MS } from '../../../protocol/messages/status.ts';
import type { Bus } from '../../../protocol/transport/bus.ts';
import type { Deadline } from '../../common/async/concurrency.ts';
import type { Membership } from '../../runtime/membership.ts';

type Page = VerifyRequest['pages'][number];
export type VerificationQuery = Pick<VerifyRequest, 'query' | 'filter' | 'collections'>;

/** Returns a verdict for each of `pages`, in order. It never rejects. */
export type VerifyPages = (
  verificationQuery: VerificationQuery,
  pages: Page[],
  deadline: Deadline,
) => Promise<Verdict[]>;

const TARGET_BATCH_SIZE = 50;
/** A verifier enforces the deadline itself. This is the extra time for its reply to arrive. */
const REPLY_GRACE_MS = 1000;
const MAX_ATTEMPTS = 2;

/** Returns a function that distributes pages over the running verifiers, and retries a failed batch on another. */
export function createDispatcher(bus: Bus, membership: Membership): VerifyPages {
  return async (verificationQuery, pages, deadline) => {
    const verdicts = new Map<Page, Verdict>();
    const markUnverified = (failedPages: Page[], reason: string): void => {
      for (const page of failedPages) verdicts.set(page, { state: 'unverified', reason });
    };

    async function dispatchPages(assigned: Page[], verifiers: string[], attempt: number): Promise<void> {
      const batches = createBatches(assigned, verifiers).map(async ({ verifier, pages: batch }) => {
        const timeoutMs = deadline.remainingMs;
        try {
          const options = { to: verifier, timeoutMs: timeoutMs + REPLY_GRACE_MS };
          const reply = await bus.request(verifyPages, { ...verificationQuery, pages: batch, timeoutMs }, options);
          for (const [index, page] of batch.entries()) verdicts.set(page, reply.verdicts[index]);
        } catch (error) {
          const others = verifiers.filter((id) => id !== verifier);
          if (others.length > 0 && attempt < MAX_ATTEMPTS && deadline.remainingMs > 0)
            await dispatchPages(batch, others, attempt + 1);
          else markUnverified(batch, formatMessage('verify.failed', { cause: getErrorMessage(error) }));
        }
      });
      await Promise.all(batches);
    }

    const listVerifiers = (): string[] =>
      membership.listKnown('verifier').flatMap((status) => (membership.isUnresponsive(status) ? [] : status.id));
    await membership.changed.waitUntil(
      () => listVerifiers().length > 0,
      Math.min(STATUS_INTERVAL_MS, deadline.remainingMs),
    );
    if (listVerifiers().length === 0) markUnverified(pages, formatMessage('verify.noVerifier'));
    else if (deadline.remainingMs === 0) markUnverified(pages, formatMessage('verify.deadline'));
    else await dispatchPages(pages, listVerifiers(), 1);
    return pages.map((page) => verdicts.get(page) as Verdict);
  };
}

/**
 * Groups `pages` into batches of about `TARGET_BATCH_SIZE` without splitting a host. Every broker sends a host to the
 * same verifier, which can then limit its connections and cache its robots.txt.
 */
export function createBatches<P extends { url: string }>(
  pages: P[],
  verifiers: string[],
): { verifier: string; pages: P[] }[] {
  const hosts = Map.groupBy(pages, ({ url }) => new URL(url).host);
  return [...Map.groupBy(hosts, ([host]) => selectVerifier(host, verifiers))].flatMap(([verifier, assigned]) => {
    const batches: P[][] = [];
    for (const [, group] of assigned) {
      const last = batches.at(-1);
      if (last && last.length + group.length <= TARGET_BATCH_SIZE) last.push(...group);
      else batches.push(group);
    }
    return batches.map((batch) => ({ verifier, pages: batch }));
  });
}

/** Rendezvous hashing, so that few hosts move when a verifier starts or stops. */
function selectVerifier(host: string, verifiers: string[]): string {
  if (verifiers.length === 1) return verifiers[0];
  // `bid` is the hash of the verifier and the host. The verifier with the highest hash is selected.
  const weights = verifiers.map((id) => ({ id, bid: hash('sha1', `${id} ${host}`) }));
  return weights.reduce((best, other) => (other.bid > best.bid ? other : best)).id;
}
