import {
  createKey,
  listKeys,
  listReadableCollections,
  revokeKey,
  rotateToken,
} from '../../protocol/messages/access.ts';
import { isReadable, listCollections } from '../../protocol/settings/collections.ts';
import type { Runtime } from '../runtime/runtime.ts';

/** Answers the requests about collections, keys and the token. */
export function serveAccessRequests(runtime: Runtime): void {
  const { access, settings } = runtime;
  runtime.serve(listReadableCollections, {}, (_request, caller) => ({
    collections: [...listCollections(settings)]
      .filter(([name]) => isReadable(caller.collections, name))
      .map(([name, collectionAccess]) => ({ name, access: collectionAccess })),
  }));
  runtime.serve(createKey, {}, async ({ name, collections: requested }) => {
    const collections = [...new Set(requested)];
    return { name, key: await access.createKey(name, collections), collections };
  });
  runtime.serve(listKeys, {}, async () => ({ keys: await access.listKeys() }));
  runtime.serve(revokeKey, {}, async ({ name }) => {
    await access.revokeKey(name);
    return { name };
  });
  runtime.serve(rotateToken, {}, async () => ({ token: await access.rotateToken() }));
}
