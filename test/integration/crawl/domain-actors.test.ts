import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { connectState, searchUrls, startCluster } from '../../support/cluster.ts';
import { renderPage, serveSite } from '../../support/servers/site.ts';
import { waitUntil } from '../../support/wait.ts';

const SETTINGS = { crawl: { delay: 0 } };

test('after a store is lost, its crawl ends with the same pages, and pauses and removals persist', async () => {
  const [source, target, removed, paused] = await Promise.all(
    [1, 2, 3, 4].map((number) =>
      serveSite({ '/': renderPage('front', '', ['/old']), '/old': renderPage('old') }, `127.0.13.${number}`),
    ),
  );
  const first = await startCluster(SETTINGS);
  const sites = [source, target, removed, paused].map(({ origin }) => ({
    seed: origin,
    dedicated: origin === source.origin,
  }));
  await first.client.crawl({ sites });
  await first.client.pauseSite({ site: paused.host });

  // Only the surviving store has a link to /forwarded, and the store that is lost never completes its fetch.
  source.routes['/'] = renderPage('front', '', ['/old', `${target.origin}/forwarded`, `${removed.origin}/old`]);
  target.routes['/forwarded'] = () => {};
  const { id } = await first.client.startCrawl({ sites });
  await waitUntil(() => target.paths().includes('/forwarded'));
  await first.client.removePages({ target: removed.host });
  await first.stop();
  rmSync(join(first.dataDirectory, 'stores', 'shared-1'), { recursive: true });

  Object.assign(target.routes, {
    '/': renderPage('front'),
    '/old': { status: 404 },
    '/forwarded': renderPage('forwarded'),
  });
  for (const { requests } of [removed, paused]) requests.length = 0;
  const { client } = await first.restart();
  await waitUntil(async () => (await client.crawlProgress({ id })).state === 'done');
  expect(await searchUrls(client, `site:${target.host}`)).toEqual([`${target.origin}/`, `${target.origin}/forwarded`]);
  expect(await searchUrls(client, `site:${paused.host}`)).toHaveLength(2);
  expect(await searchUrls(client, `site:${removed.host}`)).toEqual([]);
  expect([removed.requests, paused.requests]).toEqual([[], []]);
});

test('a retired store is quarantined even if it registered again just after its retirement', async () => {
  const first = await startCluster(SETTINGS);
  const { state } = await connectState(first);
  const [id] = await state.stores.keys();
  await state.retired.put(id, 'lost');

  const { client } = await first.restart();
  await waitUntil(() =>
    readdirSync(join(first.dataDirectory, 'stores')).some((name) => name.startsWith(`shared-1.lost-${id}-`)),
  );
  const site = await serveSite({ '/': renderPage('front') }, '127.0.13.5');
  await client.crawl({ sites: [{ seed: site.origin }] });
  expect(await searchUrls(client, 'front')).toEqual([`${site.origin}/`]);
});
