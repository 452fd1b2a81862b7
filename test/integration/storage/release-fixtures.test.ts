import { execFileSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { appendFileSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { connect } from '../../../protocol/client.ts';
import { createUrl, Deployment, renderPage } from '../../fixtures/deployment.js';
import { listRepairKinds } from '../../support/cluster-data.ts';
import { serveMail } from '../../support/servers/mail.js';
import { createTempDirectory } from '../../support/temporary.ts';

// Opens the data that each release wrote, and checks every kind of record that test/fixtures/generate.js stores.
// Kachi's clock is set to `ageMs` after the fixture was written, so no result depends on the real date.
const PACKAGE_DIRECTORY = join(import.meta.dirname, '../../..');
const FIXTURE_DIRECTORY = join(import.meta.dirname, '../../fixtures');
const HOUR_MS = 3_600_000;
const YEAR_MS = 365 * 24 * HOUR_MS;

const connectAsOperator = (options) => connect({ ...options, asOperator: true });
const fixtureNames = readdirSync(FIXTURE_DIRECTORY).filter((name) => /^release-.*\.tar\.gz$/.test(name));
const scenarios = [
  ...fixtureNames.map((fixtureName) => ({ fixtureName, source: 'data directory', ageMs: HOUR_MS })),
  // A backup does not depend on the version of nats-server. Every TTL has passed, and every scheduled job is due at once.
  { fixtureName: 'release-0.1.0-nats-2.10.27-single.tar.gz', source: 'backup', ageMs: 5 * YEAR_MS },
];

for (const { fixtureName, source, ageMs } of scenarios) {
  const isExpired = ageMs > YEAR_MS;

  describe(`the ${source} of ${fixtureName}, ${isExpired ? 'years' : 'an hour'} later`, () => {
    let manifest;
    let deployment;
    let mailServer;

    const getRequests = (siteName) => deployment.requests.filter(({ url }) => url.startsWith(createUrl(siteName)));
    const getRequestedPaths = (siteName) => getRequests(siteName).map(({ url }) => new URL(url).pathname);
    const getSite = async (siteName) => (await deployment.client.listSites({ contains: siteName })).sites[0];
    const getWatchedUrls = async () => (await deployment.client.listWatches({})).watches.map(({ url }) => url);
    const getMailTexts = (address) => mailServer.to(address).map(({ text }) => text);

    /** Sorted, or undefined while the reply is partial. */
    async function searchUrls(query) {
      const { hits, partial } = await deployment.client.search(query, { match: 'all' });
      return partial ? undefined : hits.map(({ url }) => url).sort();
    }

    beforeAll(async () => {
      const directory = createTempDirectory();
      execFileSync('tar', ['--no-same-owner', '-xzf', join(FIXTURE_DIRECTORY, fixtureName), '-C', directory]);
      manifest = JSON.parse(readFileSync(join(directory, 'manifest.json'), 'utf8'));
      mailServer = await serveMail({ disabledCommands: ['STARTTLS'] });
      const { machineNames, writtenAt } = manifest;
      deployment = new Deployment({
        packageDirectory: PACKAGE_DIRECTORY,
        directory,
        machineNames,
        smtpUrl: mailServer.url,
      });
      deployment.clockOffsetMs = writtenAt + ageMs - Date.now();
      // A page that was fetched before answers 304, so its text and its links can only come from the fixture.
      const respondNotModified = (response) => response.writeHead(304).end();
      for (const siteName of ['finished', 'private', 'target', 'paused']) {
        deployment.routes[createUrl(siteName)] = respondNotModified;
      }
      Object.assign(deployment.routes, {
        [createUrl('finished', '/wren')]: respondNotModified,
        [createUrl('private', '/first')]: renderPage('A kestrel hovers.'),
        [createUrl('private', '/second')]: renderPage('A kestrel dives.'),
        [createUrl('target', '/linked')]: renderPage('An egret wades.'),
        [createUrl('paused', '/queued')]: renderPage('A nuthatch climbs.'),
        [createUrl('throttled')]: renderPage('A swift never lands.'),
        [createUrl('removed')]: renderPage('An obsolete site.'),
        [createUrl('watched', '/baseline')]: renderPage('Seed costs twelve coins.'),
        [createUrl('watched', '/queued')]: renderPage('The hide is open.'),
      });
      if (source === 'backup') {
        for (const name of machineNames) rmSync(join(directory, name), { recursive: true });
        await Promise.all(
          machineNames.map((name) => deployment.runCommand(name, 'restore', 'backup', '--machine', name)),
        );
      } else if (machineNames.length === 1) {
        // Concurrent runs would all try the stored port of nats-server.
        const listenerPath = join(directory, machineNames[0], 'nats.json');
        const listener = JSON.parse(readFileSync(listenerPath, 'utf8'));
        writeFileSync(listenerPath, JSON.stringify({ ...listener, port: randomInt(20_000, 32_000) }));
      }
      await deployment.start(connectAsOperator);
    });

    afterAll(async () => {
      await deployment?.close();
      mailServer?.close();
    });

    test('the first query after the upgrade finds no public page that was fetched with credentials', async () => {
      expect((await deployment.client.search('owl', { collections: ['default'] })).hits).toEqual([]);
    });

    test('imported and crawled pages are searchable, with their text and their links', async () => {
      await expect
        .poll(() => searchUrls('nest | 둥지'))
        .toEqual([
          createUrl('finished'),
          createUrl('finished', '/wren'),
          'https://imported.example/ko',
          'https://imported.example/magpie',
        ]);
      expect(await deployment.client.readPage({ url: 'https://imported.example/ko' })).toMatchObject({
        title: '까치',
        text: '까치가 둥지를 짓는다.',
      });
      expect((await deployment.client.backlinks({ target: createUrl('finished', '/wren') })).links).toMatchObject([
        { from: createUrl('finished'), anchor: 'next page' },
      ]);
    });

    test('the operator token signs in, and another token does not', async () => {
      const signIn = (token) => fetch(`${deployment.gatewayUrl}/signin?token=${token}`, { redirect: 'manual' });
      const [cookie] = (await signIn(manifest.operatorToken)).headers.get('set-cookie').split(';');
      expect((await fetch(`${deployment.gatewayUrl}/api/status`, { headers: { cookie } })).status).toBe(200);
      expect((await signIn('another')).status).toBe(401);
    });

    test('the crawl resumes from its frontier, and sends its credentials to its own origin only', async () => {
      await expect
        .poll(async () => (await deployment.client.crawlProgress({ id: manifest.crawlId })).state)
        .toBe('done');
      await expect
        .poll(() => searchUrls('kestrel'))
        .toEqual([createUrl('private', '/first'), createUrl('private', '/second')]);
      if (!isExpired) expect(getRequestedPaths('private')).toEqual(['/first', '/second']);
      for (const { url, headers } of deployment.requests) {
        expect([headers.authorization, headers['x-fixture']], url).toEqual(
          url.startsWith(createUrl('private'))
            ? [`Basic ${btoa('fixture:not-a-secret')}`, 'stored']
            : [undefined, undefined],
        );
      }
    });

    test('the pages that were fetched with credentials are private, until they are moved', async () => {
      const searchPublicUrls = async () =>
        (await deployment.client.search('owl | kestrel | heron', { collections: ['default'] })).hits.map(
          ({ url }) => url,
        );
      expect(await searchPublicUrls()).toEqual([createUrl('target')]);
      expect(await getSite('private')).toMatchObject({ collection: 'private', indexed: 3 });
      expect(await getSite('imported')).toMatchObject({ collection: 'default', indexed: 2, state: 'imported' });
      await deployment.client.moveToCollection({ target: 'private.example', collection: 'default' });
      expect(await searchPublicUrls()).toHaveLength(4);
    });

    test('the link in the outbox reaches the store of its domain', async () => {
      await expect.poll(() => searchUrls('egret')).toEqual([createUrl('target', '/linked')]);
    });

    test('the paused site fetches nothing until it is resumed', async () => {
      expect(await getSite('paused')).toMatchObject({ state: 'paused', queued: 1 });
      expect(getRequestedPaths('paused')).toEqual([]);
      await deployment.client.resumeSite({ site: 'paused.example' });
      await expect.poll(() => searchUrls('nuthatch')).toEqual([createUrl('paused', '/queued')]);
    });

    if (isExpired) {
      test('the Retry-After has passed, so its site is crawled', async () => {
        await expect.poll(() => searchUrls('swift')).toEqual([createUrl('throttled')]);
      });
    } else {
      test('the Retry-After still applies', async () => {
        expect((await getSite('throttled')).heldUntil).toBeGreaterThan(manifest.writtenAt + ageMs);
        expect(getRequestedPaths('throttled')).toEqual([]);
      });
    }

    test('the dead-link report is kept', async () => {
      const { report } = await deployment.client.deadLinks({ site: createUrl('finished') });
      expect(JSON.stringify(report)).toContain(createUrl('finished', '/dead'));
    });

    test('a recrawl sends the stored ETag', async () => {
      if (!isExpired) await deployment.client.recrawlSite({ site: 'finished.example' });
      await expect
        .poll(() => getRequests('finished').find(({ url }) => url.endsWith('/wren'))?.headers)
        .toMatchObject({ 'if-none-match': '"wren-1"' });
    });

    test('the removed site and the removed page stay removed', async () => {
      // Within its TTL, the idempotency record makes a late copy of the page's import a no-op.
      if (!isExpired) await deployment.client.importPages(manifest.removedImport);
      await expect.poll(() => searchUrls('obsolete')).toEqual([]);
      expect(await getSite('removed')).toBeUndefined();
      expect(getRequestedPaths('removed')).toEqual([]);
    });

    test('the queued notice is mailed, and its feed and unsubscribe links open', async () => {
      await expect.poll(() => getMailTexts('queued@example.org')).toEqual([expect.stringMatching(/closed.*open/s)]);
      const [unsubscribePath] = /\/unsubscribe\/[\w.-]+\w/.exec(getMailTexts('queued@example.org')[0]);
      expect((await fetch(deployment.gatewayUrl + unsubscribePath)).status).toBe(200);
      const feed = await fetch(deployment.gatewayUrl + manifest.feedPath);
      expect(await feed.text()).toContain(createUrl('watched', '/queued'));
    });

    test('the watch keeps its options, and compares the page with its stored baseline', async () => {
      const target = createUrl('watched', '/baseline');
      expect((await deployment.client.listWatches({ target })).watches).toMatchObject([
        { email: 'watch@example.org', selector: 'p', ignore: ['^Advert.*'], everyMs: 366 * 24 * HOUR_MS },
      ]);
      await deployment.client.checkWatches({ target });
      await expect.poll(() => getMailTexts('watch@example.org')).toEqual([expect.stringMatching(/ten.*twelve/s)]);
    });

    test('the profile reports only what is not in its stored baseline', async () => {
      const url = 'https://imported.example/new';
      await deployment.client.importPages({ pages: [{ url, text: 'Another magpie.' }] });
      await deployment.client.runProfiles({ target: 'magpie' });
      await expect.poll(() => getMailTexts('profile@example.org')).toEqual([expect.stringContaining(url)]);
      expect(getMailTexts('profile@example.org')[0]).not.toContain('https://imported.example/magpie');
    });

    test('the subject has its stored results', async () => {
      expect(await deployment.client.showSubject({ path: 'Birds/Wrens' })).toMatchObject({
        query: 'wren',
        hits: [{ url: createUrl('finished', '/wren') }],
      });
    });

    test(`the pending subscription ${isExpired ? 'has expired' : 'can be confirmed'}`, async () => {
      const listProfiles = async () =>
        (await deployment.client.listProfiles({ email: 'visitor@example.org' })).profiles;
      expect(await listProfiles()).toEqual([]);
      const response = await fetch(`${deployment.gatewayUrl}/confirm/${manifest.confirmationToken}`, {
        method: 'POST',
      });
      expect(response.status).toBe(isExpired ? 404 : 200);
      expect(await listProfiles()).toMatchObject(isExpired ? [] : [{ query: 'rook', isVisitor: true }]);
    });

    test('deleted watches stay deleted, with a tombstone or without', async () => {
      expect(await getWatchedUrls()).toEqual([createUrl('watched', '/baseline'), createUrl('watched', '/queued')]);
      expect(getMailTexts('deleted@example.org')).toEqual([]);
    });

    test('after SIGKILL and a restart, new deletions hold and no live row is lost', async () => {
      await deployment.client.removeWatch({ target: createUrl('watched', '/baseline') });
      await deployment.client.removeSubject({ path: 'Birds' });
      await deployment.client.removePages({ target: 'https://imported.example/ko' });
      await deployment.stop('SIGKILL');
      await deployment.start(connectAsOperator);

      const watchedUrls = await getWatchedUrls();
      expect(watchedUrls).toContain(createUrl('watched', '/queued'));
      expect(watchedUrls).not.toContain(createUrl('watched', '/baseline'));
      expect(await deployment.client.listSubjects({})).toEqual({ subjects: [] });
      await expect
        .poll(() => searchUrls('obsolete | 둥지 | domed | egret'))
        .toEqual([createUrl('target', '/linked'), 'https://imported.example/magpie']);
      expect(await getSite('removed')).toBeUndefined();
      expect((await getSite('paused')).state).not.toBe('paused');
      expect((await deployment.client.listProfiles({ target: 'magpie' })).total).toBe(1);
      expect(deployment.log).toContain(`token=${manifest.operatorToken}`);
      // A notice whose outbox entry had returned would be sent again here.
      expect((await deployment.client.checkWatches({})).delivery).toMatchObject({ sent: 0, waiting: 0 });
      expect(getMailTexts('queued@example.org')).toHaveLength(1);
    });

    test('after that restart, the watches that the release deleted stay deleted', async () => {
      expect(await getWatchedUrls()).toEqual([createUrl('watched', '/queued')]);
    });
  });
}

test('pages with credentials are private when their store of format 1 is recovered from the shards, and when it returns', async () => {
  const directory = createTempDirectory();
  const fixturePath = join(FIXTURE_DIRECTORY, 'release-0.1.0-nats-2.10.27-single.tar.gz');
  execFileSync('tar', ['--no-same-owner', '-xzf', fixturePath, '-C', directory]);
  const { machineNames, writtenAt } = JSON.parse(readFileSync(join(directory, 'manifest.json'), 'utf8'));
  const data = join(directory, machineNames[0]);
  rmSync(join(data, 'nats.json'));
  renameSync(join(data, 'stores/shared-1'), join(directory, 'away'));
  const deployment = new Deployment({ packageDirectory: PACKAGE_DIRECTORY, directory, machineNames });
  // The store's record has the path that the fixture was written at, so only its lease shows that it is lost.
  appendFileSync(join(directory, 'cluster.yaml'), 'adoptAfter: 1s\n');
  deployment.clockOffsetMs = writtenAt + HOUR_MS - Date.now();
  // No fetch succeeds, so only the recovery and the merge can assign the collection.
  deployment.routes[createUrl('private')] = () => {};
  const getCollections = async () => (await deployment.client.search('owl')).hits.map(({ collection }) => collection);
  try {
    await deployment.start(connectAsOperator);
    await expect.poll(() => listRepairKinds(deployment.client)).toContain('store-recovered');
    // The index of the release has another analyser, but is kept until the store is recovered from it.
    await expect.poll(getCollections).toEqual(['private']);
    renameSync(join(directory, 'away'), join(data, 'stores/shared-9'));
    await expect.poll(() => listRepairKinds(deployment.client)).toContain('store-merged');
    await expect.poll(getCollections).toEqual(['private']);
  } finally {
    await deployment.close();
  }
});
