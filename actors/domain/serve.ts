import type { Endpoint, ParsedRequestOf, ReplyOf, RequestOf } from '../../protocol/transport/endpoint.ts';
import type { Caller } from '../runtime/access-control.ts';
import type { MailboxOptions } from '../runtime/mailbox.ts';
import type { DomainContext } from './context.ts';

type Reply<E extends Endpoint> = ReplyOf<E> | Promise<ReplyOf<E>>;
type StoreHandler<E extends Endpoint> = (request: ParsedRequestOf<E>) => Reply<E>;

export interface OwnerRoute<E extends Endpoint> {
  /**
   * Serves `entryEndpoint` in every domain process, and forwards each request to the owner of its domain, so that callers
   * need not know the owners. `handleUnowned` replies for a domain that has no owner.
   */
  forwardRequests<Entry extends Endpoint & { reply: E['reply'] }>(
    entryEndpoint: Entry,
    createRequest: (request: ParsedRequestOf<Entry>, caller: Caller) => ParsedRequestOf<E>,
    handleUnowned: StoreHandler<E>,
  ): OwnerRoute<E>;
}

/** Serves the requests that are addressed to this store by its id. */
export function serveAtStore<E extends Endpoint>(
  { runtime, store }: DomainContext,
  endpoint: E,
  options: MailboxOptions<E>,
  handler: StoreHandler<E>,
): void {
  runtime.serve(endpoint, { ...options, actorId: store.id }, handler);
}

/** Like `serveAtStore`, but rejects a request with a transient error unless this store owns all of `listDomains`. */
export function serveAtOwner<E extends Endpoint>(
  context: DomainContext,
  endpoint: E,
  options: MailboxOptions<E>,
  listDomains: (request: ParsedRequestOf<E>) => string[],
  handler: StoreHandler<E>,
): OwnerRoute<E> {
  const { runtime, owners, router } = context;
  serveAtStore(context, endpoint, options, async (request) => {
    await owners.requireOwnership(listDomains(request));
    return handler(request);
  });
  const route: OwnerRoute<E> = {
    forwardRequests(entryEndpoint, createRequest, handleUnowned) {
      runtime.serve(entryEndpoint, {}, async (entryRequest, caller) => {
        const request = createRequest(entryRequest, caller);
        const [domain] = listDomains(request);
        return (await router.requestOwner(domain, endpoint, request as RequestOf<E>)) ?? handleUnowned(request);
      });
      return route;
    },
  };
  return route;
}
