import { DEFAULT_COLLECTION } from '../../../protocol/settings/collections.ts';
import type { DatabaseReader, WriteBatch } from '../../common/storage/database.ts';
import { getUrlDomain } from '../../common/url/domains.ts';
import { getOrigin } from '../../common/url/urls.ts';
import { createKeyPrefix, PAGE_COUNTS, type UrlRecord } from './schema.ts';

/** The number of indexed pages of one origin in one collection. */
export interface PageCount {
  domain: string;
  origin: string;
  collection: string;
  count: number;
}

/** One transaction's changes to the page counts. */
export class PageCountChanges {
  readonly #deltas = new Map<string, number>();

  /** Adds `delta` if `record` is that of an indexed page. */
  add(url: string, record: Pick<UrlRecord, 'digest' | 'collection'> | undefined, delta: number): void {
    if (record?.digest === undefined) return;
    const key =
      createKeyPrefix(PAGE_COUNTS, getUrlDomain(url), getOrigin(url)) + (record.collection ?? DEFAULT_COLLECTION);
    this.#deltas.set(key, (this.#deltas.get(key) ?? 0) + delta);
  }

  async write(database: DatabaseReader, batch: WriteBatch): Promise<void> {
    const changes = [...this.#deltas].filter(([, delta]) => delta !== 0);
    const counts = await database.getMany<number>(changes.map(([key]) => key));
    for (const [index, [key, delta]] of changes.entries()) {
      const count = (counts[index] ?? 0) + delta;
      if (count > 0) batch.put(key, count);
      else batch.delete(key);
    }
  }
}

/** The counts of one domain, or of all. */
export async function readPageCounts(database: DatabaseReader, onlyDomain?: string): Promise<PageCount[]> {
  const prefix = onlyDomain === undefined ? '' : `${onlyDomain}\0`;
  return [...(await database.getAll<number>(PAGE_COUNTS + prefix))].map(([key, count]) => {
    const [domain, origin, collection] = (prefix + key).split('\0');
    return { domain, origin, collection, count };
  });
}
