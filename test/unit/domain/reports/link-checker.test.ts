import { expect, test } from 'vitest';
import { SiteScope } from '../../../../actors/common/url/site-scope.ts';
import { storeResponses } from '../../../../actors/domain/reports/archive-import.ts';
import { LinkCheckJobs } from '../../../../actors/domain/reports/link-check-jobs.ts';
import { LinkChecker } from '../../../../actors/domain/reports/link-checker.ts';
import { DomainStore } from '../../../../actors/domain/store/store.ts';
import { settingsSchema } from '../../../../protocol/settings/schema.ts';
import { renderPage } from '../../../support/servers/site.ts';
import { createTempDirectory, registerCleanup } from '../../../support/temporary.ts';

/** A store with one page of a.example, which contains `links`. */
async function createStore(links) {
  const store = await DomainStore.open(createTempDirectory(), {
    dedicated: false,
    onFailure: expect.unreachable,
    getTime: Date.now,
  });
  registerCleanup(() => store.close());
  await store.updateDomains([['a.example', { epoch: 1 }]]);
  const response = { url: 'http://a.example/', status: 200, headers: {}, body: Buffer.from(renderPage('', '', links)) };
  await storeResponses({ store, runtime: { settings: settingsSchema.parse({}) } }, { responses: [response] });
  return store;
}

/** Checks `links` against `responses`, a status or failure kind per host. Returns the link states and requested URLs. */
async function runLinkCheck(links, responses) {
  const store = await createStore(links);
  const requestedUrls = [];
  const checkUrl = async ({ url }) => {
    requestedUrls.push(url);
    const response = responses[new URL(url).host];
    const outcome =
      typeof response === 'number'
        ? { status: response }
        : { status: 0, failure: { kind: response, message: response } };
    return { url, headers: {}, ...outcome };
  };
  const report = await new LinkChecker(store, new SiteScope('a.example'), checkUrl).run(true);
  return { states: report.links.map(({ state }) => state), requestedUrls };
}

test('an unresolved host is dead only if another external host responds', async () => {
  const links = ['http://gone.example/', 'http://live.example/'];
  const getStates = async (live) =>
    (await runLinkCheck(links, { 'gone.example': 'unresolved', 'live.example': live })).states;
  expect(await getStates(200)).toEqual(['dead']);
  expect(await getStates('unresolved')).toEqual(['unknown', 'unknown']);
});

test('the remaining URLs of a server are skipped after five consecutive 429 responses', async () => {
  const links = Array.from({ length: 20 }, (_, number) => `http://busy.example/${number}`);
  expect(await runLinkCheck(links, { 'busy.example': 429 })).toEqual({
    states: links.map(() => 'blocked'),
    requestedUrls: links.slice(0, 5),
  });
});

test('a check that a restart interrupted is reported as failed', async () => {
  const store = await createStore(['http://slow.example/']);
  const site = new SiteScope('a.example');
  const createJobs = () => new LinkCheckJobs(store, { lastCrawl: async () => ({}) }, () => new Promise(() => {}));
  const jobs = createJobs();
  await expect.poll(() => jobs.pollCheck(site, { id: 'first', outside: true }).total).toBe(1);
  expect(await jobs.getLastResult(site)).toMatchObject({ isChecking: true, progress: { checked: 0, total: 1 } });
  expect(await createJobs().getLastResult(site)).toMatchObject({
    isChecking: false,
    lastError: { message: expect.stringContaining('stopped during the link check') },
  });
});
