import { expect } from 'vitest';
import { connectState, searchUrls } from './cluster.ts';

/** Every fifth page, from the second on, is private. */
export function createPages(host, count, text = 'stored') {
  return Array.from({ length: count }, (_, number) => ({
    url: `http://${host}/${number}`,
    text: `${text} n${number}`,
    ...(number % 5 === 1 && { collection: 'private' }),
  }));
}

export async function listStores(client) {
  return (await client.overview({})).actors.filter(({ kind, health }) => kind === 'domain' && health === 'up');
}

/** Reads the owner row in JetStream, since status messages omit a domain that has private pages. */
export async function findStoreId(cluster, domain) {
  const { state } = await connectState(cluster);
  return (await state.owners.get(domain)).store;
}

export async function listRepairKinds(client) {
  return ((await client.overview({})).repairs ?? []).map(({ kind }) => kind);
}

/** Waits until no domain is migrating, and the stores and the hits for "stored" match `pages` and their collections. */
export async function expectPages(client, pages) {
  const countStored = async () => (await listStores(client)).reduce((sum, store) => sum + store.pages, 0);
  await expect.poll(countStored).toBe(pages.length);
  await expect.poll(async () => (await client.overview({})).problem).toBeUndefined();
  await expect.poll(async () => (await client.search('stored', { count: true })).total).toBe(pages.length);
  const countPrivate = async () => (await client.search('stored', { collections: ['private'], count: true })).total;
  await expect.poll(countPrivate).toBe(pages.filter(({ collection }) => collection === 'private').length);
  const { sites } = await client.listSites({});
  expect(sites.reduce((sum, { indexed }) => sum + indexed, 0)).toBe(pages.length);
  if (pages.length <= 1000) expect(await searchUrls(client, 'stored')).toEqual(pages.map(({ url }) => url).sort());
}
