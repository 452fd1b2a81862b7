import { z } from 'zod';
import { formatMessage } from '../catalog/index.ts';
import { KachiError } from '../errors.ts';

/** The public collection of every page that names no other. */
export const DEFAULT_COLLECTION = 'default';
/** The collection of pages that were fetched with credentials, unless their site names another. */
export const PRIVATE_COLLECTION = 'private';

const BUILT_IN_COLLECTIONS = {
  [DEFAULT_COLLECTION]: { access: 'public' },
  [PRIVATE_COLLECTION]: { access: 'private' },
} as const;

export const collectionName = z
  .string()
  .trim()
  .normalize()
  .toLowerCase()
  .regex(/^[\p{L}\p{N}][\p{L}\p{N}_-]{0,63}$/u, formatMessage('validation.identifier'));

const collectionSettings = z.strictObject({
  access: z
    .enum(['public', 'private'])
    .default('private')
    .describe('`private`: only the operator, and keys that name the collection, can read its pages.'),
});

export const collectionsSettings = z
  .record(collectionName, collectionSettings)
  .superRefine((collections, context) => {
    for (const [name, { access }] of Object.entries(BUILT_IN_COLLECTIONS))
      if (collections[name] && collections[name].access !== access)
        context.addIssue({ code: 'custom', path: [name], message: `is always ${access}` });
  })
  .default({})
  .describe(
    'Collections by name, each as `{access: public}` or `{access: private}`, in addition to `default` and `private`.',
  );

interface CollectionSource {
  collections: z.output<typeof collectionsSettings>;
}

export type CollectionAccess = z.output<typeof collectionSettings>['access'];

/** The access of every collection, by name, with the built-in ones first. */
export function listCollections({ collections }: CollectionSource): Map<string, CollectionAccess> {
  return new Map(
    Object.entries({ ...BUILT_IN_COLLECTIONS, ...collections }).map(([name, { access }]) => [name, access]),
  );
}

/** A collection that the settings no longer declare is private. */
export function listPublicCollections(settings: CollectionSource): string[] {
  return [...listCollections(settings)].flatMap(([name, access]) => (access === 'public' ? name : []));
}

/** The error for a `name` that the settings do not declare, or undefined. */
export function checkCollection(settings: CollectionSource, name: string | undefined): KachiError | undefined {
  if (name === undefined || Object.hasOwn(BUILT_IN_COLLECTIONS, name) || Object.hasOwn(settings.collections, name))
    return undefined;
  const names = [...listCollections(settings).keys()].join(', ');
  return new KachiError('bad_request', formatMessage('request.unknownCollection', { name, collections: names }));
}

export function requireCollection(settings: CollectionSource, name: string | undefined): void {
  const error = checkCollection(settings, name);
  if (error) throw error;
}

/** Whether a caller who reads `readable` (all, if undefined) may read a page of `collection`. */
export function isReadable(readable: readonly string[] | undefined, collection = DEFAULT_COLLECTION): boolean {
  return readable?.includes(collection) ?? true;
}
